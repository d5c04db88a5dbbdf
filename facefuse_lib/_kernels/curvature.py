"""The normal equations of local quadric fits, for `features.curvature`."""

import numpy as np
from numba import njit

LANES = 32  # Sums are padded to a multiple of this, since a remainder loop is not vectorised.


@njit(cache=True, nogil=True, fastmath=True)
def accumulate_quadric_equations(
    xyz: np.ndarray, centres: np.ndarray, frames: np.ndarray, radius: float
) -> np.ndarray:
    """Return each neighbourhood's augmented normal equations (m, 6, 7), in units of `radius`.

    Args:
        xyz: Shape (3, n), sorted by y, so that only a band is searched for each centre.
        centres: Shape (m, 3).
        frames: Shape (m, 3, 3): the unit vectors u, v and h at each centre, as rows.
        radius: A point at distance d < radius has the weight 1 - (d / radius)^2.
    """
    sums = np.zeros((len(centres), 6, 7))
    neighbours = np.empty(xyz.shape[1] + 1, np.int64)
    terms = np.zeros((7, xyz.shape[1] + LANES))
    weights = np.zeros(xyz.shape[1] + LANES)
    for centre in range(len(centres)):
        frame = frames[centre] / radius
        x, y, z = centres[centre]  # Read before `frame` is allocated, this is 30% slower.
        count = 0
        for i in range(np.searchsorted(xyz[1], y - radius), np.searchsorted(xyz[1], y + radius)):
            neighbours[count] = i
            count += (xyz[0, i] - x) ** 2 + (xyz[1, i] - y) ** 2 + (xyz[2, i] - z) ** 2 < radius**2
        for k in range(count):
            dx = xyz[0, neighbours[k]] - x
            dy = xyz[1, neighbours[k]] - y
            dz = xyz[2, neighbours[k]] - z
            u = frame[0, 0] * dx + frame[0, 1] * dy + frame[0, 2] * dz
            v = frame[1, 0] * dx + frame[1, 1] * dy + frame[1, 2] * dz
            h = frame[2, 0] * dx + frame[2, 1] * dy + frame[2, 2] * dz
            terms[0, k], terms[1, k], terms[2, k] = u * u, u * v, v * v
            terms[3, k], terms[4, k], terms[5, k], terms[6, k] = u, v, 1, h
            weights[k] = 1 - u * u - v * v - h * h
        weights[count : count + LANES] = 0
        for row in range(6):
            for column in range(row, 7):
                total = 0.0
                for k in range(-(-count // LANES) * LANES):
                    total += weights[k] * terms[row, k] * terms[column, k]
                sums[centre, row, column] = total
                if column < 6:
                    sums[centre, column, row] = total
    return sums
