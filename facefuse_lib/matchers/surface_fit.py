"""BEST-3D: the residual after registering the probe to each gallery face (chapter 17)."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.ndimage import binary_dilation, gaussian_filter, map_coordinates

from facefuse_lib._kernels.point_to_plane import compute_plane_steps
from facefuse_lib._kernels.projective_pairs import BATCH_SIZE, pair_by_projection
from facefuse_lib.errors import InputError
from facefuse_lib.matchers.matcher import Matcher
from facefuse_lib.parallel import map_threads, split_chunks
from facefuse_lib.registration.average_face import GRID, LATTICE, OUTLINE, X, Y
from facefuse_lib.registration.correspondence import BLUR, RegisteredFace
from facefuse_lib.registration.raster import compute_depth_normals, fill_holes, rasterise

OUTLINE_WITH_JAW = OUTLINE | (
    binary_dilation(OUTLINE, iterations=4) & (Y < 45)
)  # The forehead is not extended.
GRID_PARAMETERS = (float(GRID.left), float(GRID.top), 1 / GRID.spacing)  # `GRID`, for a kernel.
DAMPING = (750.0,) * 3 + (0.3,) * 3  # Fixes the parameters that the overlap leaves undetermined.
VISIBILITY = 6
ROUGHNESS = 7  # Channels of a surface, after x, y, z and the normal.


def measure_roughness(face: RegisteredFace) -> float:
    """Return the median absolute depth residual, in mm, of a scan's points from its surface.

    It is about 0.2 for a laser scanner, and 1 for a depth camera.
    """
    x, y, z = face.cloud.T
    return float(np.median(np.abs(z - map_coordinates(face.depth, GRID.pixels(x, y), order=1))))


def _compute_surface(face: RegisteredFace, blur: float) -> np.ndarray:
    """Return (rows, columns, 8) on `GRID`: x, y, z, the normal, visibility (0 or 1), roughness.

    Only the offset from the average face is smoothed, so the nose keeps its shape.
    """
    x, y, z = face.cloud.T
    offsets = rasterise(face.cloud, z - face.model.depth_at(x, y), GRID, blur)
    visible = np.isfinite(offsets + rasterise(face.cloud, z, GRID, BLUR))
    # At grazing angles, a depth camera's points are displaced towards the background.
    visible &= face.facing > 0.15
    depth = gaussian_filter(face.model.depth, 1) + fill_holes(offsets)
    normals = compute_depth_normals(depth, GRID.spacing)
    roughness_channel = np.full(GRID.shape, measure_roughness(face))
    return np.dstack([X, Y, depth, normals, visible, roughness_channel]).astype(np.float32)


@dataclass
class SurfaceFit(Matcher):
    """A distance between two surfaces after pairwise registration. Each part can be disabled.

    Attributes:
        only_seen: Compare only what both scans measured, not their filled holes.
        blur: Smoothing in mm, which suppresses a depth camera's quantisation steps.
        jaw: Include the jaw line and the sides of the cheeks.
        refit: Run ICP against each gallery face. Two scans that are each aligned to the average
            face need not be aligned to each other, above all when they overlap only in part.
        robust: Bound each point's cost, so that an expression or occlusion has only a local effect.
        normals: The weight of the normals' term, relative to the depth term. An expression affects
            depths more than normals, and noise the reverse. So the default is 2 over the squared
            roughness of the probe or the gallery's median, whichever is larger.
        gap_scale: The scale of the depth residual in mm. The cost saturates at a few times this.
        bend_scale: The scale of the angle between two normals, in degrees.
        reaches: For each iteration of ICP, the residual in mm that halves a point's weight.
    """

    only_seen: bool = True
    blur: float = 3.5
    jaw: bool = True
    refit: bool = True
    robust: bool = True
    normals: float | None = None
    gap_scale: float = 2.0
    bend_scale: float = 3.0
    reaches: tuple[float, ...] = (4.0, 3.0, 2.0, 2.0, 1.5)

    def describe(self, face: RegisteredFace) -> np.ndarray:
        """Return the smoothed surface (rows, columns, 8): point, normal, visibility, roughness."""
        for name in ("blur", "gap_scale", "bend_scale", "reaches"):
            value = getattr(self, name)
            if np.any(np.less_equal(value, 0)):
                raise InputError(f"SurfaceFit's {name}={value} must be above 0.")
        surface = face.feature(_compute_surface, self.blur)
        return surface if self.only_seen else np.where(np.arange(8) == VISIBILITY, 1, surface)

    def learn(self, features: np.ndarray, identities: Sequence[str]) -> None:
        self.roughness_ = float(np.median(features[:, 0, 0, ROUGHNESS]))

    def slope_weight(self, probe: np.ndarray) -> float:
        """Return the weight of the normals' term: `normals`, or its default for this probe."""
        if self.normals is not None:
            return self.normals
        return 2 / max(self.roughness_, float(probe[0, 0, ROUGHNESS]), 0.1) ** 2

    def point_costs(self, probe: np.ndarray, gallery: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the mask of the probe's pixels, and their costs and visibility: (g, pixels)."""
        region = OUTLINE_WITH_JAW if self.jaw else OUTLINE
        mask = LATTICE & region & (probe[..., VISIBILITY] > 0)
        samples = probe[mask].T.copy()
        motions = np.tile(np.eye(4), (len(gallery), 1, 1))
        for scale in self.reaches if self.refit else ():
            pairs = pair_by_projection(samples, motions, gallery, GRID_PARAMETERS, float(scale))
            motions = compute_plane_steps(pairs, DAMPING) @ motions
        residuals, cosine_distances, visible = _compute_residuals(samples, motions, gallery)
        if self.robust:
            depth_costs = 1 - np.exp(-((residuals / self.gap_scale) ** 2))
        else:
            depth_costs = np.abs(residuals)
        cosine_scale = float(1 - np.cos(np.radians(self.bend_scale)))
        normal_costs = cosine_distances / (cosine_distances + cosine_scale)
        weight = self.slope_weight(probe)
        return mask, (depth_costs + weight * normal_costs) / (1 + weight), visible

    def compare(self, probes: np.ndarray, gallery: np.ndarray) -> np.ndarray:
        def compute_mean_costs(probe: np.ndarray, start: int) -> np.ndarray:
            _, costs, visible = self.point_costs(probe, gallery[start : start + BATCH_SIZE])
            with np.errstate(invalid="ignore"):  # Without overlap, the score is NaN.
                return (costs * visible).sum(axis=1) / visible.sum(axis=1)

        jobs = split_chunks(list(product(probes, range(0, len(gallery), BATCH_SIZE))), 8)
        results = map_threads(
            lambda chunk: np.hstack([compute_mean_costs(*job) for job in chunk]), jobs
        )
        return np.hstack(list(results)).reshape(len(probes), len(gallery))


def _compute_residuals(samples: np.ndarray, motions: np.ndarray, gallery: np.ndarray) -> tuple:
    """Return the residuals in mm, 1 - cos between the normals, and the visibility: each (g, n)."""
    pairs = pair_by_projection(samples, motions, gallery, GRID_PARAMETERS, np.inf)
    moving = pairs[:, :3]
    fixed = pairs[:, 3:6]
    normals = pairs[:, 6:9]
    visible = pairs[:, 9]
    residuals = np.einsum("gin,gin->gn", fixed - moving, normals)
    cosines = np.einsum("gin,gin->gn", motions[:, :3, :3].astype("f4") @ samples[3:6], normals)
    return residuals, np.maximum(1 - cosines, 0), visible
