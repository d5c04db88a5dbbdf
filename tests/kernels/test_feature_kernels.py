import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from scipy.spatial.transform import Rotation

from facefuse_lib._kernels import stumps
from facefuse_lib._kernels.curvature import accumulate_quadric_equations
from facefuse_lib._kernels.histograms import PADDED_BINS, compute_chi_square, fill_window_histograms
from facefuse_lib._kernels.stumps import LANES, LEVELS

generators = st.integers(0, 2**32 - 1).map(np.random.default_rng)


@given(generators, st.floats(0.5, 9))
def test_accumulate_quadric_equations_matches_numpy(rng, radius):
    cloud = rng.normal(0, 3, (150, 3))
    centres = rng.normal(0, 3, (3, 3))
    frames = Rotation.from_rotvec(rng.normal(size=(3, 3))).as_matrix()
    u, v, h = np.einsum("mij,mnj->imn", frames, cloud - centres[:, None]) / radius
    terms = np.array([u * u, u * v, v * v, u, v, np.ones_like(u), h])
    expected = np.einsum("mn,imn,jmn->mij", (1 - u**2 - v**2 - h**2).clip(0), terms[:6], terms)
    xyz = cloud[cloud[:, 1].argsort()].T.copy()
    assert accumulate_quadric_equations(xyz, centres, frames, radius) == pytest.approx(expected)


@given(generators, st.integers(1, 7), st.integers(1, 9))
def test_fill_window_histograms_matches_numpy(rng, height, width):
    images = rng.integers(59, size=(2, 7, 9), dtype=np.uint8)
    windows = sliding_window_view(images, (height, width), (1, 2))
    expected = (windows[..., None] == np.arange(PADDED_BINS)).sum(axis=(3, 4))
    actual = np.full(expected.shape, 999, np.uint16)
    fill_window_histograms(images, height, width, actual)
    np.testing.assert_array_equal(actual, expected)


@given(generators, st.integers(1, PADDED_BINS))
def test_compute_chi_square_matches_numpy(rng, bin_count):
    histograms = rng.integers(5, size=(6, 3, bin_count), dtype=np.uint16)
    pairs = rng.integers(6, size=(2, 10), dtype=np.uint64)
    a, b = histograms[pairs].astype(float)
    expected = ((a - b) ** 2 / np.maximum(a + b, 1)).sum(axis=2).T
    assert compute_chi_square(histograms, pairs) == pytest.approx(expected, rel=1e-5)


@given(generators, st.sampled_from([1, 2]))
def test_update_histograms_matches_numpy(rng, rows_per_example):
    matrix = rng.integers(LEVELS if rows_per_example == 1 else 256, size=(9, 2 * LANES))
    rows = rng.integers(9, size=(rows_per_example, 20), dtype=np.uint64)
    weights = rng.integers(-(2**52), 2**52, 20)
    histograms = rng.normal(size=(2, LANES * LEVELS))
    levels = matrix[rows[0]] if len(rows) == 1 else np.ptp(matrix[rows], axis=0).clip(0, LEVELS - 1)
    sums = [np.bincount(column, weights * stumps.FIXED_POINT_UNIT, LEVELS) for column in levels.T]
    expected = 0.7 * histograms + np.reshape(sums, histograms.shape)
    stumps._update_histograms(histograms, 0.7, stumps.pack_table(matrix), rows, weights)
    assert histograms == pytest.approx(expected)


@given(generators)
def test_stump_kernels_match_cumulative_sum(rng):
    histograms = rng.normal(0, 0.01, (3, LANES * LEVELS))
    errors = 0.49 - histograms.reshape(3, LANES, LEVELS).cumsum(axis=2)
    min_errors = np.minimum(errors, 1 - errors)
    assert stumps._find_min_errors(histograms, 0.49) == pytest.approx(min_errors.min(axis=(1, 2)))
    lane, level = divmod(min_errors[0].argmin(), LEVELS)
    expected = (min_errors[0].min(), lane, level, np.sign(0.5 - errors[0, lane, level]))
    assert stumps._find_best_stump(histograms[0], 0.49) == pytest.approx(expected)
