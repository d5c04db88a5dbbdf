"""The point cloud type, `Scan`, and the protocol for loading one lazily (chapter 2)."""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from facefuse_lib.errors import InputError

WHITE_LEVELS = (255, 1023, 4095, 65535)  # Of 8, 10, 12 and 16 bits.
MAX_UNDERSHOOT = 0.05  # Resampling leaves values below 0 by up to this fraction of white.


def scale_colours(colours: ArrayLike) -> np.ndarray:
    """Convert colour values of any bit depth to uint8. NaN becomes 0, which means no data.

    uint8 is returned unchanged. Otherwise the maximum determines the range: 0 to 1 if it is below
    2, else the smallest of `WHITE_LEVELS` that holds it.

    >>> scale_colours([0, 0.2, 1]).tolist(), scale_colours([0, 205, 1023]).tolist()
    ([0, 51, 255], [0, 51, 255])
    """
    values = np.asarray(colours)
    if values.dtype == np.uint8:
        return values
    values = np.nan_to_num(values, posinf=0, neginf=0)
    minimum = float(values.min(initial=0))
    maximum = float(values.max(initial=0))
    white = 1 if maximum < 2 else next((w for w in WHITE_LEVELS if maximum <= w + 1), None)
    if white is None or minimum < -MAX_UNDERSHOOT * white:
        raise InputError(
            f"colours range from {minimum:g} to {maximum:g}. "
            "Rescale them to 0 to 1, or to unsigned integers of 8, 10, 12 or 16 bits."
        )
    return np.rint(values * (255 / white)).clip(0, 255).astype(np.uint8)


def _convert_to_rgb(colours: ArrayLike, ndim: int, scan_name: str) -> np.ndarray:
    """Convert grey, RGB or RGBA values to uint8 RGB with `ndim` axes."""
    values = np.asarray(colours)
    if values.ndim == ndim - 1:
        values = np.stack([values] * 3, axis=-1)
    if values.ndim != ndim or values.shape[-1] not in (3, 4):
        raise InputError(
            f"{scan_name}: colours must be grey, RGB or RGBA, not shape {values.shape}."
        )
    try:
        return scale_colours(values[..., :3])
    except InputError as error:
        raise InputError(f"{scan_name}: {error}") from error


@dataclass(frozen=True, eq=False, repr=False)
class Scan:
    """A point cloud of one head, with optional colour. It carries no subject id.

    Attributes:
        points: Shape (n, 3), in millimetres: x right, y up, z towards the scanner. Their order
            and origin are arbitrary. Points with a NaN are missing data, and are dropped.
            A scan that is only a photograph has n = 0.
        name: Identifies the scan in scores and messages.
        photo: Shape (rows, columns, 3), 8-bit RGB, if there is a photograph.
        pixels: Shape (n, 2): each point's (row, column) in the photograph.
        colours: Shape (n, 3), 8-bit RGB. With a photograph, they are read from it.
            Both accept grey, RGB or RGBA, from 0 to 1 or of 8, 10, 12 or 16 bits.
    """

    points: np.ndarray
    name: str = "scan"
    photo: np.ndarray | None = None
    pixels: np.ndarray | None = None
    colours: np.ndarray | None = None

    def __post_init__(self) -> None:
        points = np.asarray(self.points, dtype=float)
        if points.ndim != 2 or points.shape[1] != 3:
            raise InputError(f"{self.name}: points must have shape (n, 3), not {points.shape}.")
        if (self.photo is None) != (self.pixels is None):
            raise InputError(f"{self.name}: photo and pixels must both be set, or both be None.")
        for attribute, ndim in (("photo", 3), ("colours", 2)):
            if (values := getattr(self, attribute)) is not None:
                object.__setattr__(self, attribute, _convert_to_rgb(values, ndim, self.name))
        is_finite = np.isfinite(np.einsum("ij->i", points))
        for attribute in ("points", "pixels", "colours"):
            values = points if attribute == "points" else getattr(self, attribute)
            if values is None:
                continue
            if len(values) != len(points):
                raise InputError(
                    f"{self.name}: len({attribute})={len(values)} must equal "
                    f"len(points)={len(points)}: give one row per point."
                )
            object.__setattr__(self, attribute, np.compress(is_finite, values, axis=0))
        if self.photo is not None and self.pixels is not None:
            max_index = np.subtract(self.photo.shape[:2], 1)
            rows, columns = np.clip(np.rint(self.pixels), 0, max_index).astype(int).T
            object.__setattr__(self, "colours", self.photo[rows, columns])

    def load(self) -> Self:
        """Return `self`, so that a loaded scan satisfies `ScanSource`."""
        return self

    def __repr__(self) -> str:
        colour = "no colour" if self.colours is None else "in colour"
        return f"Scan({self.name!r}, {len(self.points):,} points, {colour})"


class ScanSource(Protocol):
    """A lazy loader of one scan, such as a file or a simulated capture.

    Datasets hold these, not scans, so a large set never has to fit in memory. Make it a
    dataclass: the cache then keys on its fields, and on the content of any `Path` among them.
    """

    @property
    def name(self) -> str:
        """The name of the scan that it loads."""

    def load(self) -> Scan:
        """Load the scan. Raises `InputError` if it cannot be read."""
