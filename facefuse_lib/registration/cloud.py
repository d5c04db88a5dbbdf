"""Downsampling and outlier detection for unordered point clouds."""

import numpy as np

from facefuse_lib._kernels.neighbours import find_fourth_neighbour_distances

# Scanners quantise coordinates. This offset keeps such points off the cell boundaries.
GRID_OFFSET = 0.3183
MAX_EXTENT = 4000.0  # Points more than this many mm from a scan's median are discarded.


def thin(points: np.ndarray, spacing: float) -> np.ndarray:
    """Downsample `points` to their mean in each voxel of side `spacing` mm.

    Args:
        points: Shape (n, 3 or more). Columns after x, y and z, such as colour, are averaged too.

    Returns:
        Shape (m, columns), in a fixed pseudo-random order, so every kth row is an unbiased sample.
    """
    if not len(points):
        return points
    columns = points.T.copy()  # NumPy is several times faster along long rows.
    median = np.sort(columns[:3])[:, [(len(points) - 1) // 2, len(points) // 2]].mean(axis=1)
    offsets = columns[:3] - median[:, None]
    in_range = (np.abs(offsets) < MAX_EXTENT).all(axis=0)
    x, y, z = np.floor(offsets.compress(in_range, axis=1) / spacing + GRID_OFFSET).astype(np.int64)
    keys = x + (y << 21) + (z << 42)
    hashes = keys.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)  # Odd, so a bijection.
    _, voxel_indices, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    return np.column_stack(
        [np.bincount(voxel_indices, column[in_range]) / counts for column in columns]
    )


def is_spike(points: np.ndarray) -> np.ndarray:
    """Return an outlier mask (n,): fourth-neighbour distance above twice its upper quartile."""
    if len(points) <= 4:
        return np.ones(len(points), dtype=bool)
    order = np.argsort(points[:, 1])
    distances = np.empty(len(points))
    x, y, z = np.array(points[order].T, float, order="C")
    distances[order] = find_fourth_neighbour_distances(x, y, z)
    # On a regular grid many distances equal the threshold, so allow for rounding error.
    return distances > 2 * np.quantile(distances, 0.75) + 1e-6
