"""The shift, scale and roll that fit a template to a face in a photograph (chapter 18).

Points are complex numbers: x + iy in millimetres on the face, and column + i row in the
photograph. A similarity transform is then one multiplication and one addition.
"""

from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter, map_coordinates

from facefuse_lib.memo import memoise
from facefuse_lib.registration.cascade import Box
from facefuse_lib.registration.raster import IMAGE, Grid

TEMPLATE_FILE = Path(__file__).with_name("face_template.npy")  # A mean of simulated faces.
PUPILS = np.array([-29.5 + 35.5j, 29.5 + 35.5j])  # In the template, and so in scans' images.
BOX_CENTRE = 6j  # Where the cascade's box lies on a face, and its side in mm.
BOX_SIZE = 162.0
ROLLS = (-16, -8, 0, 8, 16)  # Degrees, and factors, that are tried around a box.
SCALES = (0.76, 0.87, 1.0, 1.15)
MAX_SHIFT = 8  # In pixels of the region that is matched.

PATCH = Grid(left=-120, top=130, spacing=2, shape=(131, 121))  # The surroundings of a box.
FACE_REGION = Grid(left=-48, top=60, spacing=4, shape=(29, 25))
EYE_REGION = Grid(left=-16, top=10, spacing=1, shape=(21, 33))  # Relative to a pupil.


class Pose(NamedTuple):
    """A face's pose in a photograph: where its origin is, and the step for 1 mm to the right."""

    origin: complex
    step: complex

    @classmethod
    def from_pupils(cls, pupils: np.ndarray) -> Self:
        """Return the pose that projects `PUPILS` to these two points of the photograph."""
        step = (pupils[1] - pupils[0]) / (PUPILS[1] - PUPILS[0]).real
        return cls(pupils[0] - step * PUPILS[0].conjugate(), step)

    def project(self, points: np.ndarray) -> np.ndarray:
        """Map points from the face to the photograph, in which y points down."""
        return self.origin + self.step * np.conj(points)


def _get_points(grid: Grid, margin: int = 0) -> np.ndarray:
    """Return the complex pixel centres of `grid`, extended by `margin` pixels on each side."""
    height, width = grid.shape
    rows, columns = np.mgrid[-margin : height + margin, -margin : width + margin]
    return complex(grid.left, grid.top) + grid.spacing * (columns - 1j * rows)


def warp_image(image: Image.Image, pose: Pose, grid: Grid) -> np.ndarray:
    """Resample a one-channel photograph on `grid`. Beyond its edge, the edge is repeated."""
    pixels = pose.project(_get_points(grid))
    # Averaging blocks of pixels first prevents aliasing.
    factor = max(int(abs(pose.step) * grid.spacing), 1)
    pixels = pixels / factor - (0.5 + 0.5j)
    reduced = np.asarray(image.reduce(factor))
    return map_coordinates(reduced, [pixels.imag, pixels.real], np.float32, 1, mode="nearest")


def normalise_contrast(grey: np.ndarray, spacing: float = 1.0) -> np.ndarray:
    """Keep detail between 1 and 8 mm, at equal local contrast. `spacing` is mm per pixel."""
    logarithm = np.log(grey.astype(np.float32) + 16)
    detail = gaussian_filter(logarithm, 1 / spacing) - gaussian_filter(logarithm, 8 / spacing)
    return detail / np.sqrt(gaussian_filter(detail**2, 12 / spacing) + 1e-3)


@memoise()
def _load_template(blur: float = 0.0) -> np.ndarray:
    """Return the template on `IMAGE`, blurred over `blur` mm."""
    return gaussian_filter(np.load(TEMPLATE_FILE), blur)


def _interpolate(image: np.ndarray, grid: Grid, points: np.ndarray) -> np.ndarray:
    return map_coordinates(image, grid.pixels(points.real, points.imag), order=1, mode="nearest")


def _match_region(
    patch: np.ndarray, target: np.ndarray, region: Grid, offset: complex, factor: complex
) -> tuple[float, complex]:
    """Slide `target` up to `MAX_SHIFT` pixels around `offset + factor * region` in the patch.

    Returns the highest correlation, and the offset that gives it.
    """
    from skimage.feature import match_template  # Slow to import.

    searched = _interpolate(patch, PATCH, offset + factor * _get_points(region, MAX_SHIFT))
    correlations = match_template(searched, target)
    row, column = np.unravel_index(correlations.argmax(), correlations.shape)
    shift = complex(column - MAX_SHIFT, MAX_SHIFT - row) * region.spacing
    return correlations.max(), offset + factor * shift


def fit_template(grey: Image.Image, box: Box) -> Pose:
    """Return the pose of the face in `box`: search over scale, roll and shift, then for pupils."""
    step = box.size / BOX_SIZE * np.exp(1j * np.radians(box.roll))
    box_pose = Pose(complex(box.column, box.row) + step * BOX_CENTRE, step)
    patch = normalise_contrast(warp_image(grey, box_pose, PATCH), PATCH.spacing)
    blurred = gaussian_filter(patch, 1)
    face = _interpolate(_load_template(2), IMAGE, _get_points(FACE_REGION))
    eyes = [_interpolate(_load_template(), IMAGE, p + _get_points(EYE_REGION)) for p in PUPILS]

    hypotheses = []
    for scale in SCALES:
        factors = scale * np.exp(1j * np.radians(ROLLS))
        matches = [_match_region(blurred, face, FACE_REGION, 0, factor) for factor in factors]
        best = np.argmax([correlation for correlation, _ in matches])
        correlation, offset = matches[best]
        pupils = offset + factors[best] * PUPILS
        for side, eye in enumerate(eyes):
            eye_match = _match_region(patch, eye, EYE_REGION, pupils[side], factors[best])
            correlation += eye_match[0] / 2
            pupils[side] = eye_match[1]
        hypotheses.append((correlation, pupils))
    _, pupils = max(hypotheses, key=lambda hypothesis: hypothesis[0])
    return Pose.from_pupils(box_pose.project(pupils))


def measure_correlation(grey: Image.Image, pose: Pose) -> float:
    """Return the correlation with the template from the brows to the nose, which a smile spares."""
    upper_face = np.s_[12:85, 10:-10]
    face = normalise_contrast(warp_image(grey, pose, IMAGE))[upper_face]
    template = _load_template()[upper_face]
    return float(np.sum(face * template) / (np.linalg.norm(face) * np.linalg.norm(template) + 1e-3))


def find_template_candidates(grey: Image.Image, count: int = 4) -> list[Box]:
    """Return the `count` boxes that correlate best with the template, whether faces or not."""
    from skimage.feature import match_template  # Slow to import.

    points = _get_points(FACE_REGION)
    centre = points.mean()
    peaks = []
    for size in max(grey.size) * np.geomspace(1 / 12, 1.3, 16):
        factor = FACE_REGION.spacing * size / BOX_SIZE  # Pixels of `grey` per pixel of the region.
        shape = (round(grey.width / factor), round(grey.height / factor))
        if shape[0] < points.shape[1] or shape[1] < points.shape[0]:
            break
        resized = np.asarray(grey.resize(shape, Image.Resampling.BILINEAR, reducing_gap=2))
        detail = normalise_contrast(resized, FACE_REGION.spacing)
        for roll in (-12, 0, 12):
            rotated = centre + (points - centre) * np.exp(1j * np.radians(roll))
            target = _interpolate(_load_template(2), IMAGE, rotated)
            correlations = match_template(detail, target, pad_input=True)
            row, column = np.unravel_index(correlations.argmax(), correlations.shape)
            box = Box((row + 0.5) * factor, (column + 0.5) * factor, size, roll)
            peaks.append((correlations.max(), box))
    return [box for _, box in sorted(peaks, reverse=True)[:count]]
