"""Iterative closest point (ICP) registration (chapter 3; Gökberk and Akarun, section 2)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from facefuse_lib._kernels.point_to_plane import (
    convert_to_matrix,
    linearise_distances,
    solve_least_squares,
)
from facefuse_lib.geometry import make_rigid_transform
from facefuse_lib.registration.surface import Pairs, Surface

MIN_PAIRS = 12  # A rigid transform has six degrees of freedom.

Schedule = Sequence[tuple[int | None, float]]
"""Per iteration: the approximate sample size (None for all), and the maximum pair distance (mm)."""

ROUGH: Schedule = [(250, max_distance) for max_distance in (22, 18, 15, 12, 10, 10)]
FINE: Schedule = [(1000, 10)] * 8 + [(None, 10)] * 3
DEFAULT_SCHEDULE: Schedule = [*ROUGH, *FINE]


@dataclass(frozen=True, eq=False)
class Alignment:
    """The result of ICP.

    Attributes:
        history: Shape (iterations + 1, 4, 4): the initial transform, then one per iteration.
        error: Root mean square distance of the last pairs in mm. Infinite if ICP failed.
    """

    history: np.ndarray
    error: float

    @property
    def motion(self) -> np.ndarray:
        """The final transform, from the scan's frame to the surface's."""
        return self.history[-1]

    @property
    def failed(self) -> bool:
        """Whether ICP stopped because fewer than `MIN_PAIRS` points were near the surface."""
        return self.error == np.inf


def point_to_point(pairs: Pairs) -> np.ndarray:
    """Return the rigid transform that minimises the weighted squared distances of the pairs.

    It aligns the two centroids, and takes the rotation from the SVD of the cross-covariance.
    """
    weights = pairs.weights / pairs.weights.sum()
    moving_centroid = weights @ pairs.moving
    fixed_centroid = weights @ pairs.fixed
    covariance = (pairs.fixed - fixed_centroid).T * weights @ (pairs.moving - moving_centroid)
    u, _, vt = np.linalg.svd(covariance)
    u[:, -1] *= np.sign(np.linalg.det(u @ vt))  # Excludes reflections.
    rotation = u @ vt
    return make_rigid_transform(rotation, fixed_centroid - rotation @ moving_centroid)


def point_to_plane(pairs: Pairs, damping: tuple[float, ...] = (1e-6,) * 6) -> np.ndarray:
    """Return the rigid transform that minimises the pairs' squared distances along the normals.

    A small rotation w and translation t reduce the residual (q - p) . n by (p x n) . w + n . t.
    That is linear, so weighted least squares gives all six parameters at once. A plane or a
    sphere leaves some of them undetermined, and `damping` keeps those at zero.
    """
    jacobian, residuals = linearise_distances(pairs.moving, pairs.fixed, pairs.normals)
    parameters = solve_least_squares(jacobian, residuals, pairs.weights, damping)
    return convert_to_matrix(parameters)


def icp(
    points: np.ndarray,
    surface: Surface,
    start: np.ndarray | None = None,
    *,
    step: Callable[[Pairs], np.ndarray] = point_to_plane,
    schedule: Schedule = DEFAULT_SCHEDULE,
) -> Alignment:
    """Align `points` (n, 3) rigidly to `surface`, from the initial transform `start`.

    Early iterations use few points and accept distant pairs; later ones use more points and only
    near pairs. `step` is `point_to_plane` or the classic `point_to_point` that the paper cites,
    which needs several times as many iterations.
    """
    history = [np.eye(4) if start is None else np.asarray(start, dtype=float)]
    for sample_size, max_distance in schedule:
        stride = max(1, len(points) // sample_size) if sample_size else 1
        pairs = surface.pair(points[::stride], history[-1], max_distance)
        if len(pairs.weights) < MIN_PAIRS:
            return Alignment(np.array(history), np.inf)
        history.append(step(pairs) @ history[-1])
    error = np.linalg.norm(pairs.moving - pairs.fixed) / len(pairs.weights) ** 0.5
    return Alignment(np.array(history), float(error))
