"""Dense correspondence: a scan in the model's frame, with one point per model point (chapter 3)."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter

from facefuse_lib.data.scan import Scan, ScanSource
from facefuse_lib.errors import InputError, raise_if_system_failure
from facefuse_lib.geometry import move
from facefuse_lib.memo import call_memoised
from facefuse_lib.registration.average_face import GRID, OUTLINE, AverageFace
from facefuse_lib.registration.cloud import is_spike, thin
from facefuse_lib.registration.raster import compute_depth_normals, fill_holes, rasterise
from facefuse_lib.registration.search import CROP_RADIUS, locate_face, near_face
from facefuse_lib.registration.texture_mapping import map_texture
from facefuse_lib.registration.verdict import Fit

BLUR = 2.0  # The surface through a scan's points is smoothed over this many mm.
MAX_DEPTH_OFFSET = 20.0  # Points farther above or below the average face are not part of the face.


@dataclass(frozen=True, eq=False, repr=False)
class RegisteredFace:
    """A scan after registration. Lengths are millimetres, in the model's frame.

    Attributes:
        name: The scan's name.
        model: The average face that it was registered to.
        motion: The rigid transform from the scan's frame to the model's.
        fit: The quality measures of that pose.
        failure: Why registration failed, or None. After a failure the arrays are empty.
        depth: The z of the scan's surface at each pixel of `GRID`, with its holes filled.
        seen: Shape (m,): the visibility mask. False where `depth` is filled in, not measured.
        cloud: Shape (n, 3): the measured points on the face, downsampled to 2 mm, without outliers.
        texture: The 8-bit RGB of each pixel of `GRID`, from `map_texture`. Empty without colour.
    """

    name: str
    model: AverageFace
    motion: np.ndarray = field(default_factory=lambda: np.eye(4))
    fit: Fit = field(default_factory=Fit)
    failure: str | None = None
    depth: np.ndarray = field(default_factory=lambda: np.empty((0, GRID.shape[1]), np.float32))
    seen: np.ndarray = field(default_factory=lambda: np.empty(0, bool))
    cloud: np.ndarray = field(default_factory=lambda: np.empty((0, 3), np.float32))
    texture: np.ndarray = field(default_factory=lambda: np.empty((0, GRID.shape[1], 3), np.uint8))
    features: dict[tuple, tuple] = field(default_factory=dict, init=False)

    @property
    def points(self) -> np.ndarray:
        """The corresponding points, shape (m, 3). Row k matches model point k on every face."""
        return self.feature(_compute_corresponding_points)

    @property
    def facing(self) -> np.ndarray:
        """The cosine between the surface normal and the direction of the scanner, on `GRID`."""
        normals = compute_depth_normals(gaussian_filter(self.model.depth, 1.5), GRID.spacing)
        return normals @ self.motion[:3, 2]

    def feature(self, function: Callable[..., np.ndarray], *settings: Any) -> np.ndarray:
        """Return `function(self, *settings)`, memoised across folds and matchers."""
        return call_memoised(self.features, function, self, *settings)

    def __repr__(self) -> str:
        return f"RegisteredFace({self.name!r}, {self.failure or f'{self.seen.mean():.0%} seen'})"


def _compute_corresponding_points(face: RegisteredFace) -> np.ndarray:
    """Project each model point along its normal onto the scan's surface. Returns shape (m, 3).

    The paper takes the nearest measured point, but that adds the sample spacing to every distance,
    and maps the points in a hole to its boundary.
    """
    if face.failure:
        raise InputError(
            f"{face.name} was not registered (failure={face.failure!r}). Leave it out."
        )
    heights = (face.depth - face.model.depth)[OUTLINE] * face.model.normals[:, 2]
    return (face.model.points + heights[:, None] * face.model.normals).astype(np.float32)


def is_on_face(points: np.ndarray, model: AverageFace) -> np.ndarray:
    """Return a mask (n,) of the `points`, in the model's frame, on or near the face."""
    cells, inside = GRID.cells(points)
    return inside & (np.abs(points[:, 2] - model.depth.flat[cells]) < MAX_DEPTH_OFFSET)


def correspond(cloud: np.ndarray, model: AverageFace) -> tuple[np.ndarray, np.ndarray]:
    """Resample an aligned `cloud` on the model's grid. Returns its depth and visibility mask.

    The direction is opposite to ICP's: from the model to the scan. A hole is filled with the
    average face's shape, offset to meet the hole's boundary.
    """
    offsets = rasterise(cloud, cloud[:, 2], GRID, BLUR) - model.depth
    return (model.depth + fill_holes(offsets)).astype(np.float32), np.isfinite(offsets[OUTLINE])


def load_and_locate_face(source: ScanSource, model: AverageFace) -> tuple[Scan, RegisteredFace]:
    """Load a scan and estimate its pose. The face has `motion`, `fit` and `failure` only."""
    try:
        scan = source.load()
    except InputError as error:
        raise_if_system_failure(error, source.name)
        return Scan(np.empty((0, 3))), RegisteredFace(source.name, model, failure=str(error))
    motion, fit = locate_face(scan.points, model)
    return scan, RegisteredFace(scan.name, model, motion, fit, fit.failure)


def register(scan: ScanSource, model: AverageFace) -> RegisteredFace:
    """Find the face in a raw scan, align it to `model`, and establish correspondence.

    It does not raise if the scan is unreadable or has no face: check the result's `failure`.
    """
    scan, face = load_and_locate_face(scan, model)
    if face.failure:
        return face
    indexed_points = np.column_stack([scan.points, np.arange(len(scan.points))])
    rows = near_face(indexed_points, face.motion, CROP_RADIUS)
    rows[:, :3] = move(rows[:, :3], face.motion)
    rows = rows[is_on_face(rows, model)]
    cloud = thin(rows[:, :3], GRID.spacing)
    cloud = cloud[~is_spike(cloud)]
    depth, seen = correspond(cloud, model)
    face = replace(face, depth=depth, seen=seen, cloud=cloud.astype(np.float32))
    if scan.colours is None:
        return face
    smoothed_depth = model.depth + gaussian_filter(depth - model.depth, 2 * BLUR / GRID.spacing)
    return replace(
        face, texture=map_texture(scan, rows[:, 3].astype(int), face.motion, smoothed_depth)
    )
