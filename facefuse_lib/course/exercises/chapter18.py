"""Test cases, reference solutions and common mistakes for chapter 18's exercises."""

import numpy as np

from facefuse_lib.geometry import unit
from facefuse_lib.viz.lesson import Exercise

compute_cosines = Exercise(
    reference=lambda probes, gallery: unit(probes) @ unit(gallery).T,
    cases=[
        (np.array([[3.0, 4], [0, 2]]), np.array([[1.0, 0], [-4, 3], [6, 8]])),
        (np.array([[1.0, 2, 2]]), np.array([[2.0, -1, 2], [0, 0, -5]])),
    ],
    hint="Scale each row to length 1, then take every dot product.",
    mistakes={
        "Those are dot products, which favour long vectors.": (
            lambda probes, gallery: probes @ gallery.T
        ),
        "Scale each row by its own length: give norm an axis.": (
            lambda probes, gallery: (
                probes @ gallery.T / np.linalg.norm(probes) / np.linalg.norm(gallery)
            )
        ),
        "That is a distance. Return the similarity.": (
            lambda probes, gallery: 1 - unit(probes) @ unit(gallery).T
        ),
    },
)


def _back_project(
    v: float, u: float, depth: float, focal_length: float, cx: float, cy: float
) -> np.ndarray:
    """Return the 3D point of pixel (row `v`, column `u`), with x right, y down and z forward."""
    return np.array([(u - cx) / focal_length, (v - cy) / focal_length, 1]) * depth


back_project = Exercise(
    reference=lambda *pixel: _back_project(*pixel) * (1, -1, -1),
    cases=[(200, 340, 600, 500, 320, 240), (300, 100, 800, 400, 256, 212)],
    hint="Find the point in the camera's axes first. Which of them must you negate?",
    mistakes={
        "Those are the camera's axes: y down and z away.": _back_project,
        "That is a hollow mask: a nearer point must have a larger z.": (
            lambda *pixel: _back_project(*pixel) * (1, -1, 1)
        ),
        "The head is upside down: rows run downwards, and y runs up.": (
            lambda *pixel: _back_project(*pixel) * (1, 1, -1)
        ),
    },
)
