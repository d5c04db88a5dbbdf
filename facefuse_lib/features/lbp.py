"""Local binary patterns and their histograms (chapter 13; Li et al., section 2)."""

import numpy as np

from facefuse_lib._kernels.histograms import PADDED_BINS, compute_chi_square, fill_window_histograms
from facefuse_lib.errors import InputError

WINDOW = (20, 15)  # Rows and columns.
BINS = 59
NEIGHBOURS = ((-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1))  # Clockwise.


def is_uniform(code: int) -> bool:
    """Return whether the circular 8-bit pattern `code` has at most two transitions."""
    return (code ^ (code >> 1 | (code & 1) << 7)).bit_count() <= 2


UNIFORM = [code for code in range(256) if is_uniform(code)]
BIN_OF_CODE = bytes(UNIFORM.index(code) if is_uniform(code) else BINS - 1 for code in range(256))


def lbp_codes(image: np.ndarray, radius: int = 1) -> np.ndarray:
    """Return each pixel's LBP code, 0..255: bit k is set if neighbour k >= the pixel.

    The neighbours are the corners and mid-sides of a square, clockwise from the top left, with
    no interpolation. The image is padded with its edge values.

    Args:
        image: Shape (..., rows, columns). The result has the same shape.
        radius: Half the square's side, in pixels.

    >>> int(lbp_codes(np.array([[9, 9, 1], [1, 5, 5], [1, 1, 1]]))[1, 1])  # 1 + 2 + 8
    11
    """
    if radius < 1:
        raise InputError(f"radius={radius} must be at least 1 pixel.")
    rows, columns = image.shape[-2:]
    padded = np.pad(image, [(0, 0)] * (image.ndim - 2) + [(radius, radius)] * 2, mode="edge")
    codes = np.zeros(image.shape, np.uint8)
    for row_offset, column_offset in reversed(NEIGHBOURS):
        top = radius * (1 + row_offset)
        left = radius * (1 + column_offset)
        codes += codes  # Shifts left by one bit.
        codes += (padded[..., top : top + rows, left : left + columns] >= image).view(np.uint8)
    return codes


def lbp_bins(image: np.ndarray, radius: int = 1) -> np.ndarray:
    """Return each pixel's bin: 0..57 for the uniform codes in order, 58 for all the others."""
    codes = lbp_codes(image, radius)
    return np.frombuffer(bytearray(codes).translate(BIN_OF_CODE), np.uint8).reshape(codes.shape)


def window_histograms(bins: np.ndarray, window: tuple[int, int] = WINDOW) -> np.ndarray:
    """Return the histogram of every window inside the image, indexed by its top left pixel.

    Args:
        bins: Shape (..., rows, columns), from `lbp_bins`.
        window: The height and width, in pixels.

    Returns:
        Counts, of shape (..., rows - height + 1, columns - width + 1, PADDED_BINS).
        The first `BINS` entries are the histogram, and the rest are 0.
    """
    rows, columns = bins.shape[-2:]
    height, width = window
    if not (0 < height <= rows and 0 < width <= columns):
        raise InputError(f"window={window} must fit in the image, of shape {(rows, columns)}.")
    if bins.max() >= BINS:
        raise InputError(f"bins.max()={bins.max()} must be below {BINS}: use `lbp_bins`.")
    counts = np.empty(
        (*bins.shape[:-2], rows - height + 1, columns - width + 1, PADDED_BINS), np.uint16
    )
    images = np.ascontiguousarray(bins, np.uint8).reshape(-1, rows, columns)
    fill_window_histograms(images, height, width, counts.reshape(-1, *counts.shape[-3:]))
    return counts


def chi_square(histograms: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return chi-square distances: the sum of (a - b)^2 / (a + b) over the non-empty bins.

    Args:
        histograms: Shape (n, bins) or (n, windows, bins): counts, with at most `PADDED_BINS` bins.
        first, second: Shape (pairs,): the rows to compare.

    Returns:
        Shape (pairs,) or (pairs, windows).

    >>> chi_square(np.array([[4, 0, 2], [0, 0, 6]]), np.array([0]), np.array([1])).round(4)
    array([6.], dtype=float32)
    """
    pairs = np.array([first, second], np.intp)
    if pairs.min() < 0 or pairs.max() >= len(histograms):
        raise InputError(
            f"first and second range from {pairs.min()} to {pairs.max()}, "
            f"but must index len(histograms)={len(histograms)} rows."
        )
    if histograms.shape[-1] > PADDED_BINS:
        raise InputError(f"histograms.shape={histograms.shape}: use at most {PADDED_BINS} bins.")
    windows = histograms.reshape(len(histograms), -1, histograms.shape[-1])
    distances = compute_chi_square(np.ascontiguousarray(windows), pairs.view(np.uint64))
    return distances.T.reshape(-1, *histograms.shape[1:-1])
