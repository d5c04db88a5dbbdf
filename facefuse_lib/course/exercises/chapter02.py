"""Test cases, reference solutions and common mistakes for chapter 2's exercises."""

import numpy as np

from facefuse_lib.geometry import unit
from facefuse_lib.viz.lesson import Exercise

RAYS = np.array([[-0.1, 0.1, -1], [0, 0.1, -1], [0.1, 0.1, -1], [0, 0, -1]])


def _back_project_all(depths: np.ndarray, rays: np.ndarray, camera_z: float) -> np.ndarray:
    """Return the 3D point of every pixel, including those with a depth of 0 (missing)."""
    return np.array([0, 0, camera_z]) + depths[:, None] * rays


back_project = Exercise(
    reference=lambda depths, rays, camera_z: _back_project_all(
        depths[depths > 0], rays[depths > 0], camera_z
    ),
    cases=[(np.array([900.0, 0, 910, 850]), RAYS, 1000)],
    hint="Keep the measured pixels, scale each ray by its depth, and add the camera's position.",
    mistakes={
        "A depth of 0 is a hole: omit that pixel.": _back_project_all,
        "The rays start at the camera, which is at (0, 0, D).": (
            lambda depths, rays, _: _back_project_all(depths[depths > 0], rays[depths > 0], 0)
        ),
        "Do not normalise the rays: depth is measured along z.": (
            lambda depths, rays, camera_z: _back_project_all(
                depths[depths > 0], unit(rays[depths > 0]), camera_z
            )
        ),
    },
)

quantise_depths = Exercise(
    reference=lambda z, f, b, step: f * b / (step * np.rint(f * b / z / step)),
    cases=[
        (np.array([900.0, 901, 902, 1800, 1803, 1806]), 600, 75, 0.125),
        (np.array([1000.0, 1002, 1004]), 1000, 200, 1),
    ],
    hint="Convert each depth to a disparity, round it to a whole number of steps, and invert.",
    mistakes={
        "The steps are steps of disparity, not of depth.": (
            lambda z, f, b, step: step * np.rint(z / step)
        ),
        "Round to the nearest step, not down.": (
            lambda z, f, b, step: f * b / (step * np.floor(f * b / z / step))
        ),
        "A step need not be a whole pixel.": lambda z, f, b, step: f * b / np.rint(f * b / z),
    },
)
