import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.feature import local_binary_pattern
from sklearn.metrics.pairwise import additive_chi2_kernel

from facefuse_lib.features.lbp import (
    BINS,
    UNIFORM,
    chi_square,
    lbp_bins,
    lbp_codes,
    window_histograms,
)

IMAGE = np.random.default_rng(0).integers(0, 256, (138, 118)).astype(np.uint8)


def test_lbp_codes_are_invariant_to_offset():
    assert (lbp_codes(np.full((6, 7), 3.9)) == 255).all()
    np.testing.assert_array_equal(lbp_codes(IMAGE / 7 + 1000), lbp_codes(IMAGE / 7))


def test_lbp_codes_match_hand_calculation():
    patch = np.array([[6, 5, 2], [7, 6, 1], [9, 8, 7]])  # Clockwise: 1 0 0 0 1 1 1 1.
    assert lbp_codes(patch)[1, 1] == 1 + 16 + 32 + 64 + 128
    assert lbp_codes(np.kron(patch, np.ones((2, 2))), radius=2)[2, 2] == 241
    assert lbp_bins(np.array([[9, 0, 9], [0, 5, 0], [9, 0, 9]]))[1, 1] == 58
    assert len(UNIFORM) == 58


def test_lbp_codes_match_scikit_image():
    actual = lbp_codes(IMAGE)
    expected = local_binary_pattern(IMAGE, 4, 1).astype(int)
    for expected_bit, actual_bit in enumerate([3, 1, 7, 5]):  # Right, up, left, down.
        np.testing.assert_array_equal(
            (actual >> actual_bit & 1)[1:-1, 1:-1], (expected >> expected_bit & 1)[1:-1, 1:-1]
        )


@given(st.integers(0, 118), st.integers(0, 103))
def test_window_histograms_match_bincount(row, column):
    bins = lbp_bins(IMAGE)
    counts = window_histograms(bins)
    assert counts[..., :BINS].shape == (119, 104, 59)
    window = bins[row : row + 20, column : column + 15]
    np.testing.assert_array_equal(counts[row, column], np.bincount(window.ravel(), minlength=64))


def test_window_histograms_exceed_8_bits():
    assert window_histograms(lbp_bins(np.zeros((20, 15)))).max() == 300


def test_chi_square_matches_scikit_learn():
    counts = window_histograms(lbp_bins(IMAGE))[::30, 0]
    first, second = np.indices((4, 4)).reshape(2, -1)
    expected = -additive_chi2_kernel(counts.astype(float)).ravel()
    assert chi_square(counts, first, second) == pytest.approx(expected, rel=1e-5)
