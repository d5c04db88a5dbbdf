"""Sums of distances between corresponding points, for `matchers.distances`."""

import numpy as np
from numba import njit


@njit(cache=True, nogil=True, fastmath={"reassoc", "nsz", "contract"}, error_model="numpy")
def sum_point_distances(probes: np.ndarray, gallery: np.ndarray) -> np.ndarray:
    """Return m times the mean of the distances that are not NaN, shape (probes, gallery).

    Both inputs are float32 of shape (faces, 1 or 3, m). With the points last, the loop vectorises.
    """
    result = np.empty((len(probes), len(gallery)))
    point_count = probes.shape[2]
    for g in range(len(gallery)):
        for p in range(len(probes)):
            a, b = probes[p], gallery[g]
            total = np.float32(0)
            valid_count = np.float32(0)
            for k in range(point_count):
                d = abs(a[0, k] - b[0, k])
                if len(a) == 3:
                    d = np.sqrt(d**2 + (a[1, k] - b[1, k]) ** 2 + (a[2, k] - b[2, k]) ** 2)
                total += np.float32(0) if np.isnan(d) else d
                valid_count += np.float32(0) if np.isnan(d) else np.float32(1)
            result[p, g] = total * point_count / valid_count
    return result
