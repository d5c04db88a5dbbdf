"""Sliding-window histograms and chi-square distances, for `features.lbp`."""

import numpy as np
from numba import njit

PADDED_BINS = 64  # The 59 LBP bins, padded with zeros to a multiple of the SIMD width.


@njit(cache=True, nogil=True)
def fill_window_histograms(images: np.ndarray, height: int, width: int, counts: np.ndarray) -> None:
    """Write every window's histogram into `counts` (images, top, left, PADDED_BINS).

    Moving a window right adds one column's histogram and subtracts another's.
    """
    for n, image in enumerate(images):
        column_counts = np.zeros((image.shape[1], PADDED_BINS), np.uint16)  # Over `height` rows.
        for bottom in range(len(image)):
            for column in range(len(column_counts)):
                column_counts[column, image[bottom, column]] += 1
            top = bottom - height + 1
            if top < 0:
                continue
            out = counts[n, top].ravel()  # One row of windows, flattened.
            leaving = column_counts.ravel()
            entering = column_counts[width:].ravel()
            out[:PADDED_BINS] = 0
            for column in range(width):
                for k in range(PADDED_BINS):
                    out[k] += column_counts[column, k]
            for k in range(len(entering)):
                out[k + PADDED_BINS] = out[k] + entering[k] - leaving[k]
            for column in range(len(column_counts)):
                column_counts[column, image[top, column]] -= 1


@njit(cache=True, nogil=True, fastmath={"reassoc", "nsz", "contract"}, error_model="numpy")
def compute_chi_square(histograms: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Return chi-square distances (windows, n) for `pairs` (2, n) of rows of `histograms`.

    `histograms` has shape (faces, windows, bins), with at most `PADDED_BINS` bins.
    """
    face_count, window_count, bin_count = histograms.shape
    counts = np.zeros((face_count, PADDED_BINS), np.float32)  # Unsigned counts would wrap around.
    distances = np.empty((window_count, pairs.shape[1]), np.float32)
    for window in range(window_count):
        for face in range(face_count):
            for k in range(bin_count):
                counts[face, k] = histograms[face, window, k]
        for pair in range(pairs.shape[1]):
            i, j = pairs[0, pair], pairs[1, pair]
            total = np.float32(0)
            for k in range(PADDED_BINS):
                a, b = counts[i, k], counts[j, k]
                total += (a - b) * (a - b) / (a + b + np.float32(1e-20))
            distances[window, pair] = total
    return distances
