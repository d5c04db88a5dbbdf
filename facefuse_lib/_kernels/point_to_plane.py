"""The linearised point-to-plane step of ICP, for `registration.icp` and `matchers.surface_fit`."""

from math import cos, sin

import numpy as np
from numba import njit


@njit(cache=True, nogil=True, fastmath=True)
def linearise_distances(
    p: np.ndarray, q: np.ndarray, n: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the Jacobian [p x n, n], shape (6, pairs), and the residuals (q - p) . n."""
    jacobian = np.empty((6, len(p)), n.dtype)
    residuals = np.empty(len(p), n.dtype)
    for i in range(len(p)):
        px, py, pz = p[i, 0], p[i, 1], p[i, 2]
        nx, ny, nz = n[i, 0], n[i, 1], n[i, 2]
        jacobian[0, i], jacobian[3, i] = py * nz - pz * ny, nx
        jacobian[1, i], jacobian[4, i] = pz * nx - px * nz, ny
        jacobian[2, i], jacobian[5, i] = px * ny - py * nx, nz
        residuals[i] = (q[i, 0] - px) * nx + (q[i, 1] - py) * ny + (q[i, 2] - pz) * nz
    return jacobian, residuals


@njit(cache=True, nogil=True, fastmath=True)
def solve_least_squares(
    jacobian: np.ndarray, residuals: np.ndarray, weights: np.ndarray, damping: tuple[float, ...]
) -> np.ndarray:
    """Return the x (6,) that minimises weights @ (x @ jacobian - residuals)^2 + damping @ x^2."""
    equations = np.empty((6, 7))
    for row in range(6):
        for column in range(row, 7):
            other = jacobian[column] if column < 6 else residuals
            total = residuals.dtype.type(0)
            for i in range(len(residuals)):
                total += weights[i] * jacobian[row, i] * other[i]
            equations[row, column] = total
        equations[row, row] += damping[row]
        for column in range(row):
            equations[row, column] = equations[column, row]
    for pivot in range(6):  # Gauss-Jordan elimination. At this size, calling LAPACK costs more.
        for row in range(6):
            factor = (row != pivot) * equations[row, pivot] / equations[pivot, pivot]
            for column in range(7):
                equations[row, column] -= factor * equations[pivot, column]
    return np.array([equations[row, 6] / equations[row, row] for row in range(6)])


@njit(cache=True, nogil=True, fastmath=True)
def convert_to_matrix(parameters: np.ndarray) -> np.ndarray:
    """Return the 4 x 4 transform for three angles about x, y and z (radians) and a translation."""
    a, b, c, x, y, z = parameters
    sa = sin(a)
    ca = cos(a)
    sb = sin(b)
    cb = cos(b)
    sc = sin(c)
    cc = cos(c)
    return np.array(
        (
            (cb * cc, sa * sb * cc - ca * sc, ca * sb * cc + sa * sc, x),
            (cb * sc, sa * sb * sc + ca * cc, ca * sb * sc - sa * cc, y),
            (-sb, sa * cb, ca * cb, z),
            (0.0, 0.0, 0.0, 1.0),
        )
    )


@njit(cache=True, nogil=True)
def compute_plane_steps(batch: np.ndarray, damping: tuple[float, ...]) -> np.ndarray:
    """Return one step (k, 4, 4) per set of pairs in `batch` (k, 10, n): p, q, n and the weights."""
    steps = np.empty((len(batch), 4, 4))
    for k in range(len(batch)):
        rows = batch[k]
        jacobian, residuals = linearise_distances(rows[:3].T, rows[3:6].T, rows[6:9].T)
        step = convert_to_matrix(solve_least_squares(jacobian, residuals, rows[9], damping))
        for row, column in np.ndindex(4, 4):
            steps[k, row, column] = step[row, column]
    return steps
