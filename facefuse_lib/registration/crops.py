"""Aligned face crops, as a face network expects: upright, centred and to scale (chapter 21)."""

from dataclasses import dataclass, field
from typing import Literal, get_args

import numpy as np
from PIL import Image
from scipy.ndimage import binary_closing, binary_fill_holes, gaussian_filter

from facefuse_lib.data.scan import ScanSource
from facefuse_lib.errors import InputError, UnsupportedDataError
from facefuse_lib.geometry import move
from facefuse_lib.registration.correspondence import RegisteredFace, is_on_face
from facefuse_lib.registration.raster import Grid
from facefuse_lib.registration.template_fit import Pose, warp_image
from facefuse_lib.registration.texture_mapping import project, sample_colours

Region = Literal["face", "surroundings", "all"]
CENTRE = np.array([0.0, -2.0, -25.0])  # In the model's frame: behind the tip of the nose.


@dataclass(frozen=True, eq=False)
class FaceCrop:
    """A square crop of a scan's photograph.

    Attributes:
        name: The scan's name.
        picture: Shape (size, size, 3), 8-bit RGB. Empty after a failure.
        failure: Why no face was found, or None.
    """

    name: str
    picture: np.ndarray = field(repr=False)
    failure: str | None = None


def face_crop(
    source: ScanSource,
    face: RegisteredFace,
    size: int = 150,
    width: float = 180,
    keep: Region = "face",
) -> FaceCrop:
    """Crop the face from the scan's photograph, at the pose that registration estimated.

    The photograph is translated, rotated and scaled, but not warped to a frontal pose.

    Args:
        source: A scan with a photograph.
        face: The same scan, registered.
        size, width: The side of the square, in pixels and in mm. The defaults suit `DlibNetwork`.
        keep: The region that is not masked black. Hair and clothing identify a subject only
            within one session.
    """
    if keep not in get_args(Region):
        raise InputError(f"keep={keep!r} must be one of {get_args(Region)}.")
    if source.name != face.name:
        raise InputError(
            f"face.name={face.name!r} differs from source.name={source.name!r}. "
            "Register the same scan."
        )
    if face.failure:
        return FaceCrop(face.name, np.empty((0, 0, 3), np.uint8), face.failure)
    scan = source.load()
    if scan.photo is None or scan.pixels is None:
        raise UnsupportedDataError(f"A crop needs a photograph, and {scan.name} has none.")
    points = move(scan.points, face.motion)
    on_face = is_on_face(points, face.model)
    centre, axes = _compute_crop_frame(points[on_face], scan.pixels[on_face], face.motion[:3, 2])
    offsets_mm = (np.indices((size, size)).transpose(1, 2, 0) - (size - 1) / 2) * width / size
    picture = sample_colours(scan.photo, centre + offsets_mm @ axes)
    if keep != "all":
        mask = _build_face_mask((scan.pixels[on_face] - centre) @ np.linalg.inv(axes), size, width)
        picture *= (mask if keep == "face" else 1 - mask)[..., None]
    return FaceCrop(face.name, picture.clip(0, 255).round().astype(np.uint8))


def _compute_crop_frame(
    points: np.ndarray, pixels: np.ndarray, view: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return, in photograph pixels, the face's centre and the vectors for 1 mm down and right.

    Args:
        points, pixels: The face's points in the model's frame, and their pixels in the photograph.
        view: The direction of the scanner, in the model's frame.
    """
    right = np.cross([0, 1, 0], view)  # Level with the eyes, and normal to the line of sight.
    right /= np.linalg.norm(right)
    down = np.cross(right, view)
    sample = slice(None, None, 1 + len(points) // 2000)
    landmarks = np.array([CENTRE, CENTRE + down, CENTRE + right])
    centre, *steps = project(landmarks, points[sample], pixels[sample])
    return centre, np.array(steps) - centre


def _build_face_mask(offsets_mm: np.ndarray, size: int, width: float) -> np.ndarray:
    """Return a soft mask (size, size) of the area that the points `offsets_mm` (n, 2) cover."""
    mask = np.histogramdd(offsets_mm, size, [(-width / 2, width / 2)] * 2)[0] > 0
    mask = binary_fill_holes(binary_closing(mask, iterations=1 + round(5 * size / width)))
    return gaussian_filter(mask.astype(float), 2 * size / width)


def crop_photograph(
    image: Image.Image, pose: Pose, name: str, size: int = 150, width: float = 180
) -> FaceCrop:
    """Return the crop that `face_crop` gives with `keep="all"`, for a face that has no scan."""
    spacing = width / size
    half_side = (width - spacing) / 2
    grid = Grid(CENTRE[0] - half_side, CENTRE[1] + half_side, spacing, (size, size))
    channels = [warp_image(channel, pose, grid) for channel in image.split()]
    return FaceCrop(name, np.dstack(channels).round().astype(np.uint8))
