"""Test cases, reference solutions and common mistakes for chapter 13's exercises."""

import numpy as np

from facefuse_lib.features import lbp
from facefuse_lib.viz.lesson import Exercise


def _is_uniform_pattern(bits: list[int]) -> bool:
    """Return whether `bits`, least significant first, are a uniform LBP code."""
    return lbp.is_uniform(sum(bit << k for k, bit in enumerate(bits)))


def _count_bins(bins: np.ndarray, bin_count: int) -> np.ndarray:
    """Return the histogram of `bins` over the first `bin_count` values."""
    return np.array([np.sum(bins == k) for k in range(bin_count)])


is_uniform = Exercise(
    reference=_is_uniform_pattern,
    cases=[([code >> k & 1 for k in range(8)],) for code in range(256)],
    hint="Count the bits that differ from the next one around the circle.",
    mistakes={
        "All zeros and all ones are uniform too.": (
            lambda bits: _is_uniform_pattern(bits) and 0 < sum(bits) < 8
        ),
        "A run of ones may wrap around from the last bit to the first.": (
            lambda bits: "0" not in "".join(map(str, bits)).strip("0")
        ),
    },
)

BIN_IMAGE = np.array([[0, 1, 1, 4], [2, 1, 0, 4], [2, 2, 3, 0], [0, 3, 3, 1]])

compute_histogram = Exercise(
    reference=lambda bins, top, left, height, width, bin_count: _count_bins(
        bins[top:, left:][:height, :width], bin_count
    ),
    cases=[(BIN_IMAGE, 0, 1, 3, 2, 5), (BIN_IMAGE, 1, 0, 2, 4, 6)],
    hint="Slice out the window, and count how often each bin occurs in it.",
    mistakes={
        "An empty bin still needs a count of 0, so that all histograms have one length.": (
            lambda bins, top, left, height, width, bin_count: np.bincount(
                bins[top:, left:][:height, :width].ravel()
            )
        ),
        "Rows come first: `top` and `height` go together.": (
            lambda bins, top, left, height, width, bin_count: _count_bins(
                bins[left:, top:][:width, :height], bin_count
            )
        ),
        "Count the window alone, not the whole image.": (
            lambda bins, top, left, height, width, bin_count: _count_bins(bins, bin_count)
        ),
    },
)
