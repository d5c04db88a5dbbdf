"""Face candidates in a photograph, from a cascade of boosted LBP classifiers (chapter 14)."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

MIN_WINDOW = 24  # Pixels: the size that the cascade was trained at.
SCALE_FACTOR = 1.15  # Between successive window sizes.


class Box(NamedTuple):
    """A square: its centre and side in pixels, and its clockwise roll in degrees."""

    row: float
    column: float
    size: float
    roll: float = 0.0


@cache
def _load_cascade() -> Any:
    from skimage import data, feature  # Slow to import.

    return feature.Cascade(data.lbp_frontal_face_cascade_filename())


def find_candidates(
    photograph: np.ndarray | Image.Image,
    search_size: int = 320,
    roll: float = 0.0,
    min_neighbours: int = 2,
) -> list[Box]:
    """Return the windows that pass every stage of the cascade. Some are false detections.

    Args:
        photograph: 8-bit grey or RGB.
        search_size: It is resized to this many pixels along its longer side. The smallest window
            is `MIN_WINDOW` of those pixels.
        roll: The cascade finds faces within about 15 degrees of this clockwise rotation.
        min_neighbours: How many overlapping windows must pass. They are merged into one box.
    """
    image = Image.fromarray(photograph) if isinstance(photograph, np.ndarray) else photograph
    scale = search_size / max(image.size)
    size = (max(round(image.width * scale), 1), max(round(image.height * scale), 1))
    resized = image.convert("L").resize(size, Image.Resampling.BILINEAR, reducing_gap=2)
    windows = _load_cascade().detect_multi_scale(
        np.asarray(resized.rotate(roll, Image.Resampling.BILINEAR)),
        scale_factor=SCALE_FACTOR,
        step_ratio=SCALE_FACTOR,
        min_size=(MIN_WINDOW, MIN_WINDOW),
        max_size=(search_size, search_size),
        min_neighbor_number=min_neighbours,
    )
    boxes = []
    for window in windows:
        # As complex numbers, column + i row, a rotation is one multiplication.
        centre = complex(window["c"] + window["width"] / 2, window["r"] + window["height"] / 2)
        offset = (centre - complex(*size) / 2) * np.exp(1j * np.radians(roll)) / scale
        centre = complex(*image.size) / 2 + offset
        boxes.append(Box(centre.imag, centre.real, window["width"] / scale, roll))
    return boxes
