"""Aligned depth and grey images of a face (chapter 13; Li et al., section 2)."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Literal, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from scipy.ndimage import gaussian_filter, map_coordinates

from facefuse_lib.data.cache import cached, map_scans
from facefuse_lib.data.scan import Scan, ScanSource
from facefuse_lib.errors import InputError, UnsupportedDataError
from facefuse_lib.geometry import move
from facefuse_lib.memo import memoise
from facefuse_lib.registration.average_face import GRID, OUTLINE, AverageFace
from facefuse_lib.registration.camera import Camera, fit_camera
from facefuse_lib.registration.correspondence import is_on_face, load_and_locate_face
from facefuse_lib.registration.face_detection import (
    Detection,
    Photograph,
    explain_failure,
    load_photograph,
    search_faces,
)
from facefuse_lib.registration.raster import IMAGE, Grid, fill_holes, rasterise
from facefuse_lib.registration.search import CROP_RADIUS, near_face
from facefuse_lib.registration.template_fit import warp_image

Modality = Literal["3D", "2D"]
LUMA = np.array([0.299, 0.587, 0.114])  # The luma weights of red, green and blue.
MAX_CROP_PIXELS = 320  # The longer side of a photograph that may count as already cropped.
MIN_CROP_FRACTION = 0.8  # Of its width, that the face's box spans.


@dataclass(frozen=True, eq=False, repr=False)
class FaceImages:
    """One capture as two aligned 138 x 118 images, at 1 mm per pixel.

    Attributes:
        name: The scan's name.
        depth: The z in mm in the frontal pose; larger is nearer. None after a failure,
            or for a photograph alone.
        grey: 8-bit, from the photograph. None after a failure, or if the scan has no colour.
        failure: Why no face was found, or None.
        face_count: How many faces a photograph shows. None if no detector ran.
    """

    name: str
    depth: np.ndarray | None = None
    grey: np.ndarray | None = None
    failure: str | None = None
    face_count: int | None = None

    def image(self, modality: Modality) -> np.ndarray:
        """Return the depth image for "3D", or the grey image for "2D"."""
        if modality not in ("3D", "2D"):
            raise InputError(f"modality={modality!r} must be '3D' or '2D'.")
        image = self.depth if modality == "3D" else self.grey
        if image is None:
            channel = "depth" if modality == "3D" else "colour"
            raise UnsupportedDataError(f"needs {channel} with every scan, and {self.name} has none")
        return image


@dataclass(frozen=True, eq=False)
class DepthFilter:
    """The preprocessing of a depth image before LBP. The paper has none.

    Attributes:
        smoothing: The standard deviation of a Gaussian blur, in millimetres.
        mean: A mean depth image to subtract, or None.
    """

    smoothing: float = 0.0
    mean: np.ndarray | None = field(default=None, repr=False)

    @classmethod
    def of(cls, training: Sequence[FaceImages], smoothing: float, less_mean: bool) -> Self:
        """Build a filter that, if `less_mean`, subtracts the mean of the `training` faces."""
        depths = [face.depth for face in training if face.depth is not None]
        return cls(smoothing, np.mean(depths, axis=0) if less_mean and depths else None)

    def image(self, face: FaceImages, modality: Modality) -> np.ndarray:
        """Return the filtered depth image for "3D", or the unchanged grey image for "2D"."""
        image = face.image(modality)
        if modality == "2D":
            return image
        return gaussian_filter(image if self.mean is None else image - self.mean, self.smoothing)


UNFILTERED = DepthFilter()


def _apply_median_filter(image: np.ndarray) -> np.ndarray:
    """Return the median of the valid pixels in each 3 x 3 window. NaN is ignored, and stays NaN."""
    shifted = sliding_window_view(np.pad(image, 1, constant_values=np.nan), image.shape)
    windows = np.array(shifted).reshape(9, -1)
    for i, j in combinations(range(9), 2):  # A sorting network, which puts NaN last.
        windows[i], windows[j] = np.fmin(windows[i], windows[j]), np.maximum(windows[i], windows[j])
    valid_counts = np.isfinite(windows).sum(axis=0)
    pixels = np.arange(image.size)
    median = (windows[(valid_counts - 1) // 2, pixels] + windows[valid_counts // 2, pixels]) / 2
    return np.where(np.isnan(image), np.nan, median.reshape(image.shape))


@memoise(maxsize=1)
def _get_average_image(model: AverageFace) -> np.ndarray:
    """Return the average face's depth on `IMAGE`."""
    return model.depth_at(*IMAGE.xy).astype(np.float32)


def depth_image(scan: Scan, model: AverageFace, motion: np.ndarray) -> np.ndarray:
    """Return the scan's depth on `IMAGE`: aligned, cropped, median filtered, with holes filled."""
    points = move(near_face(scan.points, motion, CROP_RADIUS), motion)
    points = points[is_on_face(points, model) & OUTLINE.flat[GRID.cells(points)[0]]]
    depth = _apply_median_filter(
        rasterise(points, points[:, 2], IMAGE, blur=1.2).astype(np.float32)
    )
    # Holes and corners get the average face's shape, offset to meet their boundary.
    average = _get_average_image(model)
    return average + fill_holes(depth - average)


def _get_grey_photo(scan: Scan, motion: np.ndarray) -> tuple[np.ndarray, Camera] | None:
    """Return the scan's photograph in grey, and its camera; or None if the scan has no colour.

    A scan with only a colour for each point is rendered orthographically.
    """
    if scan.photo is not None and scan.pixels is not None:
        # Over a region as small as a face, a camera is very nearly affine.
        rows = near_face(np.hstack([scan.points, scan.pixels]), motion)
        return scan.photo @ LUMA, fit_camera(rows[:, :3], rows[:, 3:], affine=True)
    if scan.colours is None:
        return None
    rows = near_face(np.column_stack([scan.points, scan.colours @ LUMA]), motion, CROP_RADIUS)
    grid = Grid(rows[:, 0].min(), rows[:, 1].max(), 1, (230, 230))
    photo = fill_holes(rasterise(rows, rows[:, 3], grid, blur=1.2))
    return photo, Camera(np.array([[0, 1], [-1, 0], [0, 0], [grid.top, -grid.left]]))


def _align_grey_image(scan: Scan, model: AverageFace, motion: np.ndarray) -> np.ndarray | None:
    """Apply the similarity transform to the photograph that maps the eyes to two fixed pixels.

    The eyes are the average face's, transformed to the scan's frame. This 2D alignment does not
    correct yaw or pitch, and is unaffected by holes in the scan.
    """
    if (result := _get_grey_photo(scan, motion)) is None:
        return None
    photo, camera = result
    eyes = camera.project(move(model.eyes, np.linalg.inv(motion)))
    # With points as complex numbers x + iy, rotation and scaling are one multiplication.
    left, right = eyes @ (-1j, 1)
    target_left, target_right = model.eyes[:, :2] @ (1, 1j)
    x, y = IMAGE.xy
    source = left + (x + 1j * y - target_left) * (right - left) / (target_right - target_left)
    grey = map_coordinates(photo, [-source.imag, source.real], order=1, mode="nearest")
    return grey.round().clip(0, 255).astype(np.uint8)


def face_images(source: ScanSource, model: AverageFace) -> FaceImages:
    """Locate the face in a scan or a photograph, and extract its images.

    A failure is recorded, not raised. A photograph that `_is_cropped_set` is only resized.
    """
    return _extract_images(source, model, is_cropped=None)


def all_face_images(sources: Sequence[ScanSource], model: AverageFace) -> dict[str, FaceImages]:
    """Return `face_images` of many scans by name, computed on all cores and through the cache.

    Photographs are preprocessed uniformly: either all are aligned, or all are only resized.
    """
    is_cropped = cached(_is_cropped_set, sources[:: 1 + len(sources) // 8])
    return map_scans(_resize_images if is_cropped else _extract_images, sources, model, "Aligning")


def _extract_images(
    source: ScanSource, model: AverageFace, is_cropped: bool | None = False
) -> FaceImages:
    scan, face = load_and_locate_face(source, model)
    if scan.photo is not None and not len(scan.points):
        grey = Image.fromarray(scan.photo).convert("L")
        if _is_cropped_set([scan]) if is_cropped is None else is_cropped:
            return FaceImages(face.name, grey=np.asarray(grey.resize(IMAGE.shape[::-1])))
        return extract_aligned_face(grey, search_faces(grey), face.name)
    if face.failure:
        return FaceImages(face.name, failure=face.failure)
    depth = depth_image(scan, model, face.motion)
    return FaceImages(face.name, depth, _align_grey_image(scan, model, face.motion))


def _resize_images(source: ScanSource, model: AverageFace) -> FaceImages:
    return _extract_images(source, model, is_cropped=True)


def _is_cropped_set(sources: Sequence[ScanSource]) -> bool:
    """Return whether these are small photographs that are already cropped to the face."""
    fractions = []
    for source in sources:
        try:
            scan = source.load()
        except InputError:  # It is reported when its images are extracted.
            continue
        if scan.photo is None or len(scan.points) or max(scan.photo.shape) > MAX_CROP_PIXELS:
            return False
        grey = Image.fromarray(scan.photo).convert("L")
        fractions += [face.box.size / grey.width for face in search_faces(grey)[:1]]
    return not fractions or bool(np.median(fractions) >= MIN_CROP_FRACTION)


def align_face(image: Photograph, name: str = "photograph") -> FaceImages:
    """Detect the face in a photograph, and warp it so that its pupils land on fixed pixels.

    Of several faces it takes the clearly largest, and logs a warning. With no face, or none that
    is clearly the largest, the result has a `failure` and no `grey` image.

    Args:
        image: A path, or an array of shape (rows, columns) or (rows, columns, 3).
        name: For the result, and for messages.

    >>> from facefuse_lib.data.simulation import LASER, Person
    >>> align_face(LASER.scan(Person(0).head()).photo).grey.shape
    (138, 118)
    """
    grey = load_photograph(image).convert("L")
    face = extract_aligned_face(grey, search_faces(grey), name)
    warn_of_other_faces(face)
    return face


def extract_aligned_face(grey: Image.Image, detections: list[Detection], name: str) -> FaceImages:
    """Warp the largest of a photograph's `detections` to `IMAGE`, or record why it cannot be."""
    if failure := explain_failure(detections):
        return FaceImages(name, failure=failure, face_count=len(detections))
    aligned = warp_image(grey, detections[0].pose, IMAGE).round().astype(np.uint8)
    return FaceImages(name, grey=aligned, face_count=len(detections))


def warn_of_other_faces(face: FaceImages) -> None:
    """Log a warning if `face` was chosen from among several."""
    if not face.failure and (face.face_count or 0) > 1:
        message = "%s shows %d faces, and the largest was used."
        logging.getLogger(__name__).warning(message, face.name, face.face_count)


def describe_treatment(faces: Collection[FaceImages]) -> list[str]:
    """Return notes on how a set of photographs was prepared. There are none for a set of scans."""
    if all(face.depth is not None or face.failure for face in faces):
        return []
    if all(face.face_count is None for face in faces):
        return ["The photographs are already cropped to the face, so they were only resized."]
    notes = ["In each photograph the face was detected, and aligned by shift, scale and roll."]
    if names := [face.name for face in faces if (face.face_count or 0) > 1 and not face.failure]:
        notes.append(f"Of several faces, the largest was used in: {', '.join(names)}.")
    return notes
