"""The features of the two weak learners: how two faces differ in one window (chapter 14).

Li et al. threshold one histogram bin's difference in section 3, and a whole window's
chi-square distance in section 4. Both are here, quantised to integers below `LEVELS`.
"""

from typing import Literal

import numpy as np

from facefuse_lib._kernels.stumps import LEVELS, allocate_table, write_features
from facefuse_lib.errors import InputError
from facefuse_lib.features.lbp import PADDED_BINS, WINDOW, chi_square, window_histograms
from facefuse_lib.features.stump_search import Pool
from facefuse_lib.parallel import map_threads

Learner = Literal["chi2", "bins"]
LEARNERS = ("chi2", "bins")
MAX_POOL_BYTES = 4e9  # Enough for every bin of every window, for 5,000 faces.


def chi_square_levels(histograms: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return 3 * sqrt(`chi_square`) as integers: the steps are finest for the closest pairs."""
    levels = chi_square(histograms, first, second)
    levels **= 0.5  # In place, since there can be over a hundred million.
    levels *= 3
    return levels.clip(0, LEVELS - 1, out=levels).astype(np.uint8)


def bin_counts(histograms: np.ndarray) -> np.ndarray:
    """Return the counts clipped to 8 bits. Only a window of nearly one code exceeds 255."""
    return np.minimum(histograms, 255).astype(np.uint8)


def compute_pair_levels(
    histograms: np.ndarray, first: np.ndarray, second: np.ndarray, bin_index: int | None
) -> np.ndarray:
    """Return one feature of each pair, shape (pairs,), from a window's `histograms` (faces, bins).

    It is the difference in bin `bin_index`, or the chi-square distance if that is None.
    """
    if bin_index is None:
        return chi_square_levels(histograms, first, second)
    return Pool.from_differences(bin_counts(histograms[:, [bin_index]]), first, second).values(0)


def build_window_pool(
    bins: np.ndarray, first: np.ndarray, second: np.ndarray, learner: Learner, stride: int = 1
) -> tuple[Pool, np.ndarray]:
    """Build the pool of all features of every `stride`th window, for these pairs of faces.

    Args:
        bins: Shape (faces, rows, columns), from `lbp_bins`.
        first, second: Shape (pairs,): the two faces of each pair.
        learner: "chi2" for one feature per window, or "bins" for `PADDED_BINS` per window.
        stride: 1 puts a window at every pixel, as the paper does.

    Returns:
        The pool, and the (row, column) of each window's top left pixel, in the pool's order.
    """
    rows, columns = (range(0, bins.shape[1 + k] - WINDOW[k] + 1, stride) for k in (0, 1))
    by_bin = learner == "bins"
    row_features = len(columns) * (PADDED_BINS if by_bin else 1)
    size = (len(bins) if by_bin else len(first), len(rows) * row_features)
    if size[0] * size[1] > MAX_POOL_BYTES:
        raise InputError(
            f"learner={learner!r} with stride={stride} needs {size[0] * size[1] / 1e9:.0f} GB per "
            f"modality, and the limit is {MAX_POOL_BYTES / 1e9:.0f} GB. "
            "Use a larger stride, or the chi2 learner."
        )
    table = allocate_table(*size)

    def fill_window_row(k: int) -> None:  # All rows at once would take gigabytes.
        windows = window_histograms(bins[:, rows[k] : rows[k] + WINDOW[0]])[:, 0, ::stride]
        features = bin_counts(windows) if by_bin else chi_square_levels(windows, first, second)
        write_features(table, k * row_features, features.reshape(-1, row_features))

    map_threads(fill_window_row, range(len(rows)))
    corners = np.array([(row, column) for row in rows for column in columns])
    return Pool(table, np.array([first, second]) if by_bin else None), corners
