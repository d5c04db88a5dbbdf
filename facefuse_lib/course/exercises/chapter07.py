"""Test cases, reference solutions and common mistakes for chapter 7's exercises."""

import numpy as np

from facefuse_lib.features.curvature import shape_index
from facefuse_lib.viz.lesson import Exercise


def _compute_patch_shape_index(a: float, b: float, c: float) -> np.ndarray:
    """Return the shape index of h = a u² + b u v + c v²."""
    half_difference = np.hypot(a - c, b)
    return shape_index(a + c + half_difference, a + c - half_difference)


def _flip_towards(normals: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Return `normals`, each negated if its dot product with `directions` is negative."""
    return normals * np.sign(np.sum(normals * directions, axis=1, keepdims=True))


compute_shape_index = Exercise(
    reference=_compute_patch_shape_index,
    cases=[(-0.02, 0.04, -0.02), (0.03, 0.01, -0.01), (-0.05, 0.0, -0.05), (0.0, 0.0, 0.0)],
    hint="Take the eigenvalues of the Hessian, larger first, and use arctan2.",
    mistakes={
        "The second derivative of a u² is 2a.": (
            lambda a, b, c: _compute_patch_shape_index(a / 2, b, c / 2)
        ),
        "The cross term b matters too.": lambda a, b, c: _compute_patch_shape_index(a, 0, c),
        "Check the sign: a cap should give 1.": (
            lambda a, b, c: 1 - _compute_patch_shape_index(a, b, c)
        ),
        "A plane gave 0 / 0. Use arctan2.": (
            lambda a, b, c: _compute_patch_shape_index(a, b, c) if any([a, b, c]) else np.nan
        ),
    },
)

orient_normals = Exercise(
    reference=lambda points, normals, scanner: _flip_towards(normals, scanner - points),
    cases=[
        (np.array([[0, 0, 0], [9, 0, 0]]), np.array([[0, 0, -1], [0, 0, 1]]), np.array([0, 0, 99])),
        (
            np.array([[0, 0, 0], [90, 0, 0], [0, 5, 0]]),
            np.array([[0.8, 0, -0.6], [0.8, 0, 0.6], [-0.6, 0, -0.8]]),
            np.array([40, 0, 30]),
        ),
    ],
    hint="A normal faces the scanner if its dot product with scanner - point is positive.",
    mistakes={
        "These point away from the scanner.": (
            lambda points, normals, scanner: _flip_towards(normals, points - scanner)
        ),
        "The scanner need not lie along z.": (
            lambda points, normals, scanner: _flip_towards(normals, np.array([0, 0, 1]))
        ),
        "The direction to the scanner differs from point to point.": (
            lambda points, normals, scanner: _flip_towards(normals, scanner)
        ),
    },
)
