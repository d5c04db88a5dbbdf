"""Test cases, reference solutions and common mistakes for chapter 3's exercises."""

import numpy as np

from facefuse_lib.geometry import move, rigid_motion
from facefuse_lib.registration.icp import point_to_point
from facefuse_lib.registration.surface import Pairs
from facefuse_lib.viz.lesson import Exercise

POINTS = np.array([[0.0, 0, 10], [40, 0, 0], [10, 30, 0], [20, -10, 5], [50, 20, 15]])


def _fit_point_to_point(moving: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    """Return the library's point-to-point ICP step, with equal weights."""
    return point_to_point(Pairs(moving, fixed, np.zeros_like(fixed), np.ones(len(moving))))


def _fit_with_centroid_translation(moving: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    """Return the correct rotation, with a translation that ignores it (a common mistake)."""
    motion = _fit_point_to_point(moving, fixed)
    motion[:3, 3] = fixed.mean(axis=0) - moving.mean(axis=0)
    return motion


def _fit_allowing_reflection(moving: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    """Return the least-squares orthogonal transform, which may be a reflection."""
    reflection = np.diag([-1.0, 1, 1, 1])
    candidates = [
        _fit_point_to_point(moving, fixed),
        _fit_point_to_point(move(moving, reflection), fixed) @ reflection,
    ]
    return min(candidates, key=lambda motion: np.linalg.norm(move(moving, motion) - fixed))


def _compute_rms(distances: np.ndarray, default: float = np.inf) -> float:
    """Return the root mean square of `distances`, or `default` if there are none."""
    return np.sqrt(np.mean(distances**2)) if len(distances) else default


fit_rigid_motion = Exercise(
    reference=_fit_point_to_point,
    cases=[
        (POINTS, move(POINTS, rigid_motion(30, 10, -20, (5, 0, 9)))),
        (POINTS, POINTS * (1, 1, -1)),
    ],
    hint="Centre both sets, take the SVD of their cross-covariance, then find the translation.",
    mistakes={
        "That motion takes `fixed` to `moving`.": (
            lambda moving, fixed: _fit_point_to_point(fixed, moving)
        ),
        "The rotation moves the centroid too. Allow for that in the translation.": (
            _fit_with_centroid_translation
        ),
        "One of your answers is a reflection. Check the determinant.": _fit_allowing_reflection,
    },
)

evaluate_alignment = Exercise(
    reference=lambda distances, max_distance: (
        _compute_rms(distances[distances < max_distance]),
        np.mean(distances < max_distance),
    ),
    cases=[
        (np.array([1.0, 7, 30, 12]), 10),
        (np.array([2.0, 5, 3]), 5),
        (np.array([40.0, 55]), 10),
    ],
    hint="Keep the distances below max_distance. Square them, take the mean, then the root.",
    mistakes={
        "The error is measured on the inliers only.": (
            lambda distances, max_distance: (
                _compute_rms(distances),
                np.mean(distances < max_distance),
            )
        ),
        "With no inliers, the error is infinite: neither 0 nor NaN.": (
            lambda distances, max_distance: (
                _compute_rms(distances[distances < max_distance], 0),
                np.mean(distances < max_distance),
            )
        ),
        "A pair at exactly max_distance is not an inlier.": (
            lambda distances, max_distance: (
                _compute_rms(distances[distances <= max_distance]),
                np.mean(distances <= max_distance),
            )
        ),
    },
)
