"""The fast filters, compared with NumPy's and SciPy's reference implementations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter, generic_filter
from scipy.spatial import KDTree

from facefuse_lib.geometry import move, rigid_motion
from facefuse_lib.matchers.texture import _blur_weighted
from facefuse_lib.registration.average_face import GRID
from facefuse_lib.registration.cloud import is_spike
from facefuse_lib.registration.images import _apply_median_filter

generators = st.integers(0, 2**32 - 1).map(np.random.default_rng)


@given(generators, st.integers(5, 200), st.sampled_from([0, 6]))
def test_is_spike_matches_kd_tree(rng, count, decimals):
    points = (3 * rng.standard_t(2, (count, 3))).round(decimals)  # Integers give ties.
    fourth = KDTree(points).query(points, k=5)[0][:, 4]
    assert (is_spike(points) == (fourth / np.quantile(fourth, 0.75) > 2.000001)).all()


@given(generators)
def test_is_spike_keeps_corners_of_rotated_grid(rng):
    grid = 2.7 * np.indices((30, 30, 1)).reshape(3, -1).T  # Corners lie on the threshold.
    assert not is_spike(move(grid, rigid_motion(*rng.normal(0, 30, 3)))).any()


@pytest.mark.filterwarnings("ignore:All-NaN")
@given(generators, st.floats(0, 0.9))
def test_median_filter_matches_nanmedian(rng, hole_fraction):
    image = np.where(rng.random((5, 7)) < hole_fraction, np.nan, rng.integers(9, size=(5, 7)))
    expected = generic_filter(image, np.nanmedian, 3, mode="constant", cval=np.nan)
    np.testing.assert_array_equal(
        _apply_median_filter(image), np.where(np.isnan(image), np.nan, expected)
    )


@given(generators, st.floats(0, 30))
def test_weighted_blur_matches_gaussian_filter(rng, sigma_mm):
    image, weight = rng.uniform(0.1, 1, (2, *GRID.shape))
    total, support = (
        gaussian_filter(a, sigma_mm / 2, mode="constant") for a in (image * weight, weight)
    )
    np.testing.assert_allclose(_blur_weighted(image, weight, sigma_mm), total / support, rtol=1e-6)
