"""Distances between every probe and every gallery face."""

import numpy as np

from facefuse_lib._kernels.distances import sum_point_distances
from facefuse_lib.errors import InputError
from facefuse_lib.parallel import map_threads, split_chunks


def euclidean(probes: np.ndarray, gallery: np.ndarray) -> np.ndarray:
    """Return the Euclidean distances (p, g) between rows, from one matrix product."""
    # Centring avoids cancellation in the expansion. One row's NaN must not affect the others.
    centre = np.nan_to_num(gallery.mean(axis=0, dtype=float))
    a, b = probes - centre, gallery - centre
    squared = (a * a).sum(axis=1)[:, None] + (b * b).sum(axis=1) - 2 * a @ b.T
    return np.sqrt(np.maximum(squared, 0))


def summed_distances(probes: np.ndarray, gallery: np.ndarray) -> np.ndarray:
    """Return the sums (p, g) of the distances between corresponding points.

    Args:
        probes, gallery: Shapes (p, m, 3) and (g, m, 3); or (p, m) and (g, m) for one value per
            point. A point that is NaN on either side counts as the mean of the others.

    >>> summed_distances(np.array([[[3, 4, 0], [0, 0, 12]]]), np.zeros((1, 2, 3)))
    array([[17.]])
    """
    a, b = (np.array(np.atleast_3d(x).mT, np.float32, order="C") for x in (probes, gallery))
    if a.shape[1] not in (1, 3) or a.shape[1:] != b.shape[1:]:
        raise InputError(
            f"probes.shape={probes.shape} and gallery.shape={gallery.shape} must have the same "
            "number of points, each with 1 or 3 coordinates."
        )
    chunks = split_chunks(range(len(a)), 16)
    return np.vstack(map_threads(lambda rows: sum_point_distances(a[rows], b), chunks))
