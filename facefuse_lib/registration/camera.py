"""The camera of a photograph, estimated from 3D points and their pixels."""

from typing import NamedTuple

import numpy as np


class Camera(NamedTuple):
    """A pinhole camera: pixel = origin + (p A + b) / (1 + p . c), in rows and columns.

    Attributes:
        matrix: Shape (4, 2): A above b.
        perspective: Shape (3,): c. It is 0 for an affine camera.
        origin: Shape (2,): a reference pixel, which keeps the fit well conditioned.
    """

    matrix: np.ndarray
    perspective: np.ndarray = np.zeros(3)
    origin: np.ndarray = np.zeros(2)

    def project(self, points: np.ndarray) -> np.ndarray:
        """Return the pixels (m, 2) of `points` (m, 3)."""
        numerators = points @ self.matrix[:3] + self.matrix[3]
        return self.origin + numerators / (1 + points @ self.perspective)[:, None]


def fit_camera(points: np.ndarray, pixels: np.ndarray, *, affine: bool = False) -> Camera:
    """Fit the camera that projects `points` (n, 3) to `pixels` (n, 2), by linear least squares.

    Multiplied by its denominator, the camera's equation is linear in A, b and c: the direct
    linear transformation. If `affine`, c is fixed at 0.
    """
    homogeneous = np.column_stack([points, np.ones(len(points))])
    if affine:
        return Camera(np.linalg.lstsq(homogeneous, pixels)[0])
    origin = pixels.mean(axis=0)
    targets = (pixels - origin).T.reshape(-1, 1)  # All rows, then all columns.
    design = np.hstack([np.kron(np.eye(2), homogeneous), -targets * np.tile(points, (2, 1))])
    solution = np.linalg.lstsq(design, targets.ravel())[0]
    return Camera(solution[:8].reshape(2, 4).T, solution[8:], origin)
