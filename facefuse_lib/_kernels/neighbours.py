"""Nearest-neighbour queries, for `registration.cloud` and `registration.surface`."""

import numpy as np
from numba import njit


@njit(cache=True, nogil=True)
def find_fourth_neighbour_distances(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Return each point's distance to its fourth nearest neighbour. `y` must be sorted.

    The search sweeps outwards until y alone exceeds that distance. On a face it beats a k-d tree.
    """
    distances = np.empty(len(x))
    for i in range(len(x)):
        a = b = c = d = np.inf  # The four smallest squared distances so far.
        for step in (1, -1):
            j = i + step
            while 0 <= j < len(x) and (y[j] - y[i]) ** 2 < d:
                squared = (x[j] - x[i]) ** 2 + (y[j] - y[i]) ** 2 + (z[j] - z[i]) ** 2
                d = min(d, max(c, squared))
                c = min(c, max(b, squared))
                b = min(b, max(a, squared))
                a = min(a, squared)
                j += step
        distances[i] = np.sqrt(d)
    return distances


@njit(cache=True, nogil=True)
def refine_closest(
    closest: np.ndarray, points: np.ndarray, neighbours: np.ndarray, voxel_size: float
) -> None:
    """Improve each voxel's point index in `closest`, by greedy descent over `neighbours` (m, k).

    `points` (m, 3) are relative to the corner of the voxel grid.
    """
    for i, j, k in np.ndindex(closest.shape):
        x, y, z = (i + 0.5) * voxel_size, (j + 0.5) * voxel_size, (k + 0.5) * voxel_size
        best = int(closest[i, j, k])
        previous = -1
        min_squared = np.inf
        while best != previous:
            previous = best
            for rank in range(neighbours.shape[1]):
                n = neighbours[previous, rank]
                squared = (
                    (points[n, 0] - x) ** 2 + (points[n, 1] - y) ** 2 + (points[n, 2] - z) ** 2
                )
                if squared < min_squared:
                    best = n
                    min_squared = squared
        closest[i, j, k] = best


@njit(cache=True, nogil=True)
def look_up_pairs(
    points: np.ndarray,
    transform: np.ndarray,
    max_distance: float,
    surface_points: np.ndarray,
    surface_normals: np.ndarray,
    closest: np.ndarray,
    corner: np.ndarray,
    voxel_size: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the transformed points, their closest surface points, the normals and the weights.

    `closest` holds a surface index per voxel, or -1. Points without a pair are omitted.
    """
    pairs = np.empty((3, len(points), 3))
    moving = pairs[0]
    fixed = pairs[1]
    normals = pairs[2]
    weights = np.empty(len(points))
    matches = np.empty(len(points), np.int32)
    m = transform
    voxels_per_mm = 1 / voxel_size
    for point in range(len(points)):
        a, b, c = points[point, 0], points[point, 1], points[point, 2]
        for axis in range(3):
            moving[point, axis] = m[axis, 0] * a + m[axis, 1] * b + m[axis, 2] * c + m[axis, 3]
        i = (moving[point, 0] - corner[0]) * voxels_per_mm
        j = (moving[point, 1] - corner[1]) * voxels_per_mm
        k = (moving[point, 2] - corner[2]) * voxels_per_mm
        inside = (
            min(i, j, k) >= 0 and i < len(closest) and j < closest.shape[1] and k < closest.shape[2]
        )
        matches[point] = closest[int(i), int(j), int(k)] if inside else -1
    count = 0
    for point, match in enumerate(matches):  # A separate loop, so the cache misses above overlap.
        squared = 0.0
        for axis in range(3):
            moving[count, axis] = moving[point, axis]
            fixed[count, axis] = surface_points[match, axis]
            normals[count, axis] = surface_normals[match, axis]
            squared += (moving[count, axis] - fixed[count, axis]) ** 2
        weights[count] = (1 - squared / max_distance**2) ** 2
        count += int((match >= 0) & (squared < max_distance**2))
    return moving[:count], fixed[:count], normals[:count], weights[:count]
