"""A scan file of any supported format, converted to millimetres and standard axes (chapter 18)."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from facefuse_lib.data.readers.range_files import Intrinsics
from facefuse_lib.data.readers.scan_formats import get_suffix, read_scan
from facefuse_lib.data.scan import Scan
from facefuse_lib.errors import InputError

UNIT_MM = {"um": 0.001, "mm": 1.0, "cm": 10.0, "dm": 100.0, "m": 1000.0, "in": 25.4, "ft": 304.8}
UNIT_ALIASES = {"µm": "um", "inch": "in", "inches": "in"}
COMMON_UNITS = ("mm", "cm", "m", "0.1mm")


def parse_length_mm(length: str) -> float:
    """Convert a length such as "m", "0.25mm" or "1e-4 m" to millimetres.

    >>> parse_length_mm("2 in")
    50.8
    """
    if match := re.fullmatch(r"(\d*\.?\d+(?:e[-+]?\d\d?)?)? *(\w+)", str(length).strip().lower()):
        unit = UNIT_ALIASES.get(match[2], match[2])
        if millimetres := float(match[1] or 1) * UNIT_MM.get(unit, 0):
            return millimetres
    raise InputError(
        f"units={length!r} must be a length such as m or 0.25mm, in {', '.join(UNIT_MM)}."
    )


def compute_extent(points: np.ndarray) -> float:
    """Return the longest side of a cloud's bounding box, without outliers. It is positive."""
    return max(float(np.ptp(np.quantile(points, [0.02, 0.98], axis=0), axis=0).max()), 1e-9)


@dataclass(frozen=True)
class Frame:
    """A file's coordinate frame: its axes and its unit of length.

    Attributes:
        axes: Which of the file's axes point right, up and at the scanner. A camera's are "x,-y,-z".
        units: The length of one unit, as in "m" or "0.25mm". If None, whichever of mm, cm, m and
            0.1mm brings the scan's extent nearest to `usual`.
        usual: The expected extent in mm. The default suits a cropped face up to a head and chest.
    """

    axes: str = "x,y,z"
    units: str | None = None
    usual: float = 330.0

    def __post_init__(self) -> None:
        if sorted(re.sub(r"(^|,)-", r"\1", self.axes).split(",")) != ["x", "y", "z"]:
            raise InputError(
                f"axes={self.axes!r} must name each axis once, as in x,y,z or x,-y,-z."
            )
        if self.units is not None:
            parse_length_mm(self.units)

    @property
    def basis(self) -> np.ndarray:
        """Shape (3, 3): the directions right, up and towards the scanner, in the file's axes."""
        return replace(self, units="mm").apply(np.eye(3)).T

    def apply(self, points: np.ndarray) -> np.ndarray:
        """Convert `points` to millimetres, with x right, y up and z towards the scanner."""
        axes = self.axes.split(",")
        signs = [-1 if axis[0] == "-" else 1 for axis in axes]
        oriented = points[:, ["xyz".index(axis[-1]) for axis in axes]] * signs
        return oriented * parse_length_mm(self.unit_of(points))

    def unit_of(self, points: np.ndarray) -> str:
        """Return `units`, or else the unit that is inferred from the extent of `points`."""
        if self.units:
            return self.units
        ideal_mm = self.usual / compute_extent(points)
        return min(COMMON_UNITS, key=lambda unit: abs(np.log(parse_length_mm(unit) / ideal_mm)))


@dataclass(frozen=True)
class ScanFile:
    """A `ScanSource` for a file, with the other files and settings that its format needs.

    Attributes:
        image: The aligned photograph of a range image.
        materials: A mesh's material libraries and texture maps, so that the cache keys on them.
    """

    path: Path
    name: str
    image: Path | None = None
    camera: Intrinsics | None = None
    frame: Frame = Frame()
    materials: tuple[Path, ...] = ()

    @property
    def depth_scale_mm(self) -> float | None:
        """Millimetres per level, if this is a depth image whose camera declares it."""
        return self.camera.step if self.camera and get_suffix(self.path) == ".png" else None

    def read_raw(self) -> Scan:
        """Read the scan in the file's axes and units, which are mm if `depth_scale_mm` is set."""
        return replace(read_scan(self.path, self.image, self.camera), name=self.name)

    def load(self) -> Scan:
        """Read the scan in millimetres and standard axes."""
        scan = read_scan(self.path, self.image, self.camera, up=self.frame.basis[1])
        frame = Frame(self.frame.axes, "mm") if self.depth_scale_mm else self.frame
        return replace(scan, points=frame.apply(scan.points), name=self.name)
