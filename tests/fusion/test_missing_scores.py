"""`Rule.fuse` returns NaN exactly where every matcher failed."""

from copy import deepcopy

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from facefuse_lib import Scores, fusion
from facefuse_lib.studies.rules import SCORE_RULES

RULES = SCORE_RULES | {
    "CBF": fusion.ConfidenceWeightedSum(),
    "margin-weighted": fusion.LeadWeightedSum(),
    "WS with zero weights": fusion.WeightedSum([1, 0, 0]),
    "CV-W with zero weights": fusion.WeightedVote([1, 0, 0]),
    "SUM with Z-norm": fusion.Sum(normaliser=fusion.ZNorm()),
}


def test_sum_redistributes_weight_of_missing_score():
    matchers = [Scores.similarities([4, 2, 0, np.nan]), Scores.similarities([np.nan, 1, 0, np.nan])]
    np.testing.assert_allclose(fusion.Sum().fuse(matchers).values, [[2, 1.5, 0, np.nan]])


def test_weighted_sum_averages_zero_weight_matchers_if_all_others_failed():
    first = Scores.similarities([np.nan, 4, 0, np.nan])
    second = Scores.similarities([3, 0, 4, np.nan])
    third = Scores.similarities([1, 0, 4, np.nan])
    fused = fusion.WeightedSum([1, 0]).fuse([first, second])
    np.testing.assert_allclose(fused.values, [[0.75, 1, 0, np.nan]])
    fused = fusion.WeightedSum([1, 0, 0]).fuse([first, second, third])
    np.testing.assert_allclose(fused.values, [[0.5, 1, 0, np.nan]])


@pytest.mark.parametrize("name", RULES)
@pytest.mark.parametrize("extreme_score", [0, -np.inf, np.inf])
@settings(max_examples=4)
@given(seed=st.integers(0, 999), failure_rate=st.sampled_from([0.3, 0.7]))
def test_fuse_is_nan_only_where_all_matchers_failed(name, extreme_score, seed, failure_rate):
    rng = np.random.default_rng(seed)
    validation, values = rng.normal(size=(2, 3, 8, 8)) + 2 * np.eye(8)
    values[rng.random(values.shape) < 0.1] = extreme_score
    values[rng.random(values.shape) < failure_rate] = np.nan
    values[0, 0] = np.nan
    values[:, 1] = np.nan
    truth = {str(index): str(index) for index in range(8)}
    rule = deepcopy(RULES[name]).fit([Scores.similarities(v) for v in validation], truth)
    fused = rule.fuse([Scores.similarities(matrix) for matrix in values])
    np.testing.assert_array_equal(np.isnan(fused.values), np.isnan(values).all(axis=0))
