"""Projective data association between surfaces on one grid, for `matchers.surface_fit`."""

import numpy as np
from numba import njit

BATCH_SIZE = 32  # This many gallery surfaces fit in the CPU cache.


@njit(cache=True, nogil=True, fastmath={"contract"}, error_model="numpy")
def pair_by_projection(
    samples: np.ndarray, transforms: np.ndarray, gallery: np.ndarray, grid: tuple, scale: float
) -> np.ndarray:
    """Pair each transformed sample with the gallery pixel at its x and y.

    Args:
        samples: Shape (3 or more, n), with x, y and z first.
        transforms: Shape (g, 4, 4): one per gallery surface.
        gallery: Shape (g, rows, columns, 8): a point, its normal, a weight and an unused channel.
        grid: The left and top coordinates, and the pixels per mm, as floats.
        scale: The residual in mm at which the Cauchy function halves a weight.

    Returns:
        Shape (g, 10, n): the transformed sample, the gallery point, its normal and the weight.
    """
    face_count, height, width, _ = gallery.shape
    left, top, pixels_per_mm = grid
    n = samples.shape[1]
    pairs = np.empty((face_count, 10, n), np.float32)
    pixels = np.empty(n, np.uint32)
    for g in range(face_count):
        surface = np.ascontiguousarray(gallery[g]).reshape(-1, 8)
        p = pairs[g]
        for axis in range(3):  # Each step has a separate loop, so that it vectorises.
            a, b, c, offset = transforms[g, axis]
            for i in range(n):
                p[axis, i] = a * samples[0, i] + b * samples[1, i] + c * samples[2, i] + offset
        for i in range(n):
            row = min(max(np.int32((top - p[1, i]) * pixels_per_mm + 0.5), 0), height - 1)
            column = min(max(np.int32((p[0, i] - left) * pixels_per_mm + 0.5), 0), width - 1)
            pixels[i] = row * width + column
        for i in range(n):
            for k in range(7):
                p[3 + k, i] = surface[pixels[i], k]
        for i in range(n):
            residual = (p[3, i] - p[0, i]) * p[6, i] + (p[4, i] - p[1, i]) * p[7, i]
            residual += (p[5, i] - p[2, i]) * p[8, i]
            p[9, i] /= 1 + (residual / scale) ** 2
    return pairs
