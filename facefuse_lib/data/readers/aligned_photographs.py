"""Attaching a photograph to a range image, under either reading of its EXIF orientation."""

from pathlib import Path

import numpy as np

from facefuse_lib.data.readers.photographs import DecodedImage, read_image
from facefuse_lib.data.scan import Scan
from facefuse_lib.errors import InputError

MAX_ASPECT_RATIO_ERROR = 0.02
# Per EXIF orientation, the edge of the stored pixels that is displayed at the top.
STORED_TOP_EDGES = {3: "bottom", 4: "bottom", 5: "left", 6: "left", 7: "right", 8: "right"}


def _find_top_edge(points: np.ndarray, coordinates: np.ndarray, up: np.ndarray) -> str:
    """Return the edge of the range image towards which the direction `up` (3,) points."""
    is_finite = np.isfinite(points).all(axis=1)
    design = np.column_stack([coordinates[is_finite], np.ones(is_finite.sum())])
    down, right, _ = np.linalg.lstsq(design, points[is_finite] @ up)[0]
    slopes = {"top": -down, "bottom": down, "left": -right, "right": right}
    return max(slopes, key=slopes.__getitem__)


def _orient_by_pose(image: DecodedImage, photo: np.ndarray, top_edge: str, name: str) -> np.ndarray:
    """Return `photo` as displayed or as stored, whichever has its top at `top_edge`."""
    if top_edge == "top" and image.orientation in STORED_TOP_EDGES:
        return photo
    if top_edge == STORED_TOP_EDGES.get(image.orientation):
        return image.undo_orientation(photo)
    raise InputError(
        f"{name} has EXIF orientation {image.orientation}, and the face's pose does not show "
        "whether the depth is aligned with its stored or its displayed pixels. "
        "Save it without the tag, aligned with the depth."
    )


def attach_photograph(
    points: np.ndarray,
    coordinates: np.ndarray,
    path: Path | None,
    up: np.ndarray | None,
    aspect_ratio: float | None = None,
) -> Scan:
    """Build a scan whose points are coloured by the photograph at `path`, if there is one.

    Some cameras store the depth upright, and others store it rotated like the photograph but
    with no tag. The aspect ratio tells which; if it cannot, the face's pose does.

    Args:
        points: Shape (n, 3).
        coordinates: Shape (n, 2): each point's row and column, scaled to 0 to 1.
        up: Shape (3,): the face's up direction among `points`. If None, the tag is applied.
        aspect_ratio: The range image's rows divided by its columns, if it has a grid.
    """
    if path is None:
        return Scan(points)
    image = read_image(path)
    photo = image.to_rgb()
    coordinates = np.nan_to_num(coordinates).clip(0, 1)
    stored = image.undo_orientation(photo)
    fits_displayed, fits_stored = (
        aspect_ratio is None
        or abs(pixels.shape[0] / pixels.shape[1] / aspect_ratio - 1) <= MAX_ASPECT_RATIO_ERROR
        for pixels in (photo, stored)
    )
    if not fits_displayed and not fits_stored:
        raise InputError(
            f"{path} is {photo.shape[1]} x {photo.shape[0]} pixels, and its aspect ratio differs "
            "from the depth's. Give an aligned photograph."
        )
    if not fits_displayed:
        photo = stored
    elif fits_stored and image.orientation != 1 and up is not None:
        photo = _orient_by_pose(image, photo, _find_top_edge(points, coordinates, up), path.name)
    return Scan(points, photo=photo, pixels=coordinates * photo.shape[:2] - 0.5)


def attach_to_grid(grid: np.ndarray, path: Path | None, up: np.ndarray | None) -> Scan:
    """Build a scan from `grid` (rows, columns, 3) and a photograph of that view, at any scale."""
    shape = grid.shape[:2]
    coordinates = (np.indices(shape).reshape(2, -1).T + 0.5) / shape
    return attach_photograph(grid.reshape(-1, 3), coordinates, path, up, shape[0] / shape[1])
