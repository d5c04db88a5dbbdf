"""Texture mapping: the colours of a registered surface, from the scan's photograph (chapter 17).

Transforming each coloured point to the frontal pose would keep its depth error, which displaces
the colours sideways on a rotated head. Projecting a smoothed surface avoids that error.
"""

import numpy as np
from scipy.ndimage import map_coordinates, uniform_filter

from facefuse_lib.data.scan import Scan
from facefuse_lib.geometry import move
from facefuse_lib.registration.average_face import GRID
from facefuse_lib.registration.camera import fit_camera
from facefuse_lib.registration.raster import Grid, rasterise


def project(queries: np.ndarray, points: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Return the pixels (m, 2) of `queries` (m, 3), in a photograph with `points` at `pixels`."""
    return fit_camera(points, pixels).project(queries)


def sample_colours(photo: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Sample `photo` at `pixels` (rows, columns, 2) with anti-aliasing. Returns (rows, columns, 3).

    Pure black marks missing data. It is ignored, and is returned where no valid pixel is near.
    """
    pixels = pixels.clip(-1, photo.shape[:2])
    top, left = pixels.min(axis=(0, 1)).clip(0)
    bottom, right = pixels.max(axis=(0, 1)) + 2
    crop = photo[int(top) : int(bottom), int(left) : int(right)]
    # The box filter spans one output pixel. An odd width keeps it centred.
    width = 1 + 2 * int(np.median(np.linalg.norm(np.diff(pixels, axis=0), axis=-1)) / 2)
    coordinates = np.moveaxis(pixels - (int(top), int(left)), -1, 0)
    *colours, valid = (
        map_coordinates(uniform_filter(channel.astype(np.float32), width), coordinates, order=1)
        for channel in (*np.moveaxis(crop, -1, 0), crop.any(axis=-1))
    )
    return np.dstack(colours) / np.where(valid > 0.1, valid, np.inf)[..., None]


def map_texture(
    scan: Scan, face_indices: np.ndarray, motion: np.ndarray, depth: np.ndarray
) -> np.ndarray:
    """Return the 8-bit RGB (rows, columns, 3) of each pixel of `GRID`; black where it is missing.

    Args:
        scan: With a photograph, or with a colour for each point.
        face_indices: The indices of the scan's points that lie on the face.
        motion: The rigid transform from the scan's frame to the model's.
        depth: The smoothed surface, on `GRID`.
    """
    assert scan.colours is not None
    surface = np.dstack([*GRID.xy, depth]).reshape(-1, 3)
    if scan.photo is not None and scan.pixels is not None:
        photo = scan.photo
        sample = face_indices[:: 1 + len(face_indices) // 500]
        pixels = project(surface, move(scan.points[sample], motion), scan.pixels[sample])
    else:  # Render the coloured points orthographically, in the scan's frame.
        x, y, _ = move(surface, np.linalg.inv(motion)).T
        grid = Grid(x.min(), y.max(), 1, (int(np.ptp(y)) + 2, int(np.ptp(x)) + 2))
        valid = face_indices[scan.colours[face_indices].any(axis=1)]
        point_colours = scan.colours[valid].astype(float)
        photo = np.nan_to_num(rasterise(scan.points[valid], point_colours, grid, blur=1.2))
        pixels = grid.pixels(x, y).T
    colours = sample_colours(photo, pixels.reshape(*GRID.shape, 2))
    return colours.clip(0, 255).round().astype(np.uint8)
