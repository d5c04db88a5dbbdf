"""Face detection in a photograph: the cascade proposes, and the template verifies (chapter 18)."""

from math import ceil
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from facefuse_lib.data.readers.photographs import read_image
from facefuse_lib.data.readers.tables import guard_input_file
from facefuse_lib.data.scan import Scan, ScanSource
from facefuse_lib.errors import InputError
from facefuse_lib.registration.cascade import MIN_WINDOW, Box, find_candidates
from facefuse_lib.registration.raster import Grid
from facefuse_lib.registration.template_fit import (
    BOX_CENTRE,
    BOX_SIZE,
    PUPILS,
    Pose,
    find_template_candidates,
    fit_template,
    measure_correlation,
    warp_image,
)

Photograph = np.ndarray | Image.Image | ScanSource | Path | str
# The cascade's search size and roll. Once a face is found, later searches are coarser or skipped.
SEARCHES = ((240, 0), (320, 0), (320, -20), (320, 20), (640, 0))
MIN_CORRELATION = 0.25
STRONG_CORRELATION = 0.4  # No false candidate reached this with two neighbours, in development.
SETTLED_CORRELATION = 0.5  # A fit this good is not tried again from an overlapping box.
MIN_SIZE_RATIO = 1.5  # A face is clearly the largest if it is this many times as wide as the next.
# The cascade compares mean grey levels of blocks. On a logarithmic scale a bright background
# dominates them less, so it misses fewer dark-skinned faces.
LOG_CURVE = (255 * np.log1p(np.arange(256) / 4) / np.log1p(64)).astype(np.uint8)
VERIFICATION_GRID = Grid(left=-114, top=120, spacing=4, shape=(58, 58))


class Detection(NamedTuple):
    """A face in a photograph.

    Attributes:
        pose: The similarity transform from the face, in mm, to the photograph.
        correlation: Between the aligned face and the template, up to 1.
    """

    pose: Pose
    correlation: float

    @property
    def box(self) -> Box:
        """A square around the face."""
        centre = complex(self.pose.project(np.array(BOX_CENTRE)))
        size = float(abs(self.pose.step)) * BOX_SIZE
        return Box(centre.imag, centre.real, size, float(np.angle(self.pose.step, deg=True)))

    @property
    def pupils(self) -> np.ndarray:
        """Shape (2, 2): the (row, column) of the pupil on the picture's left, then on its right."""
        pixels = self.pose.project(PUPILS)
        return np.column_stack([pixels.imag, pixels.real]) - 0.5  # The first pixel's centre is 0.


def load_photograph(image: Photograph) -> Image.Image:
    """Return an upright RGB image, from a path, an array, a Pillow image or a scan's photograph."""
    if isinstance(image, str | Path):
        with guard_input_file(Path(image)):
            image = read_image(Path(image)).to_rgb()
    if isinstance(image, Image.Image):
        image = ImageOps.exif_transpose(image)
        pixels = np.asarray(image if image.mode[0] in "IF" else image.convert("RGB"))
    elif isinstance(image, np.ndarray):
        pixels = image
    elif hasattr(image, "load") and (photo := image.load().photo) is not None:
        pixels = photo
    else:
        raise InputError(f"image={image!r:.60} is no photograph. Give a path or an array.")
    if pixels.ndim < 2 or min(pixels.shape[:2]) < MIN_WINDOW:
        raise InputError(
            f"image has shape {pixels.shape}, but a photograph needs {MIN_WINDOW} pixels along "
            "each side. For 3D points, give `Scan(points)`."
        )
    rgb = Scan(np.empty((0, 3)), "image", pixels, np.empty((0, 2))).photo
    return Image.fromarray(np.asarray(rgb))


def detect_faces(image: Photograph) -> list[Detection]:
    """Return the nearly frontal faces in a photograph, largest first.

    A face must span about 4% of the longer side. Once one is found, the search skips those that
    are too small both for its first pass (10%) and to compete with the largest.

    Args:
        image: A path, or an array of shape (rows, columns) or (rows, columns, 3).

    >>> from facefuse_lib.data.simulation import LASER, Capture, Person
    >>> (face,) = detect_faces(LASER.scan(Person(0).head(), Capture(roll=10)).photo)
    >>> 7 < abs(face.box.roll) < 13
    True
    """
    return search_faces(load_photograph(image).convert("L"))


def search_faces(grey: Image.Image) -> list[Detection]:
    """`detect_faces` for a grey image that is already loaded."""
    longer_side = max(grey.size)
    brightened = grey.point(LOG_CURVE.tolist())
    detections: list[Detection] = []
    searched_sizes: dict[float, int] = {}  # By roll.
    for index, (max_size, roll) in enumerate(SEARCHES):
        search_size = min(max_size, longer_side)
        if detections:  # Only a face that rivals the largest can still change the outcome.
            rival_size = max(face.box.size for face in detections) / MIN_SIZE_RATIO
            search_size = min(search_size, ceil(MIN_WINDOW * longer_side / rival_size))
        if search_size <= searched_sizes.get(roll, 0):
            continue
        searched_sizes[roll] = search_size
        min_neighbours = 2 if detections or index == 0 else 1
        for box in find_candidates(brightened, search_size, roll, min_neighbours):
            detections = _add_candidate(grey, box, detections)
        if index == 0 and not detections:
            # The cascade misses some faces, and all that are cropped inside its window.
            centre = (grey.height / 2, grey.width / 2)
            whole_image = [Box(*centre, factor * min(grey.size)) for factor in (1.0, 1.35)]
            for box in whole_image + find_template_candidates(grey):
                detections = _add_candidate(grey, box, detections)
    return sorted(detections, key=lambda face: -face.box.size)


def _add_candidate(grey: Image.Image, box: Box, known: list[Detection]) -> list[Detection]:
    """Return `known` with the face in `box`, if any. Of two that overlap, the better fit stays."""
    if any(face.correlation > SETTLED_CORRELATION and _overlaps(face.box, box) for face in known):
        return known
    pose = fit_template(grey, box)
    detection = Detection(pose, measure_correlation(grey, pose))
    overlapping = [face for face in known if _overlaps(face.box, detection.box)]
    if detection.correlation <= max([MIN_CORRELATION, *(f.correlation for f in overlapping)]):
        return known
    if not _is_confirmed(grey, detection):
        return known
    return [*(face for face in known if face not in overlapping), detection]


def _is_confirmed(grey: Image.Image, detection: Detection) -> bool:
    """Return whether the cascade accepts the face again, once it is upright and centred."""
    upright = LOG_CURVE[warp_image(grey, detection.pose, VERIFICATION_GRID).astype(np.uint8)]
    expected = Box(len(upright) / 2, len(upright) / 2, BOX_SIZE / VERIFICATION_GRID.spacing)
    min_neighbours = 2 if detection.correlation >= STRONG_CORRELATION else 5
    boxes = find_candidates(upright, 2 * MIN_WINDOW, min_neighbours=min_neighbours)
    return any(_overlaps(expected, box, max_distance=0.3) for box in boxes)


def _overlaps(first: Box, second: Box, max_distance: float = 0.55) -> bool:
    """Return whether the centres are within `max_distance` times the larger box's side."""
    distance = np.hypot(first.row - second.row, first.column - second.column)
    return distance < max_distance * max(first.size, second.size)


def explain_failure(detections: list[Detection]) -> str | None:
    """Return why `detections[0]` cannot be taken as the photograph's subject, or None."""
    if not detections:
        return "no face found in the photograph; it must be nearly frontal and upright"
    sizes = [face.box.size for face in detections]
    if len(sizes) > 1 and sizes[0] < MIN_SIZE_RATIO * sizes[1]:
        return f"{len(sizes)} faces found, and none is clearly the largest; crop the photograph"
    return None
