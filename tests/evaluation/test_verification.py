from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score, roc_curve

from facefuse_lib.errors import UnsupportedDataError
from facefuse_lib.evaluation import (
    comparisons,
    d_prime,
    equal_error_rate,
    equal_error_threshold,
    error_curve,
    error_rates,
    fnmr_at_fmr,
    half_total_error_rate,
    roc_auc,
)
from facefuse_lib.scores import Comparisons, Scores

small_score_lists = st.lists(st.integers(0, 9), min_size=1, max_size=15)


@pytest.mark.parametrize(
    ("genuine", "impostor", "eer"),
    [
        ([0.9, 0.6, 0.4], [0.5, 0.3], 1 / 3),
        ([1, 2, 2, 3], [0, 1, 2, 2], 0.375),
        ([2, 3, 1, 2], [2, 0, 2, 1], 0.375),
        ([5, 5, 5], [5, 5], 0.5),
        ([2, 3], [0, 1], 0),
        ([0, 1], [2, 3], 1),
        ([np.nan, 8, 9, 9], [0, 1, np.nan], 0.25),
    ],
)
def test_equal_error_rate_matches_worked_examples(genuine, impostor, eer):
    assert equal_error_rate(Comparisons(genuine, impostor)) == pytest.approx(eer)
    negated = Comparisons(np.negative(genuine), np.negative(impostor), "distance")
    assert equal_error_rate(negated) == pytest.approx(eer)


@given(small_score_lists, small_score_lists)
def test_eer_curve_and_auc_match_scikit_learn(genuine, impostor):
    labels = [1] * len(genuine) + [0] * len(impostor)
    fmr, tpr, thresholds = roc_curve(labels, genuine + impostor, drop_intermediate=False)
    pairs = Comparisons.from_labels(labels, genuine + impostor)
    assert roc_auc(pairs) == pytest.approx(roc_auc_score(labels, genuine + impostor))
    assert equal_error_rate(pairs) == pytest.approx(np.interp(0, fmr + tpr - 1, fmr))
    curve = error_curve(pairs, thresholds)
    assert (curve.fmr, curve.fnmr) == (pytest.approx(fmr), pytest.approx(1 - tpr))
    corners = error_curve(pairs)
    assert -np.trapezoid(1 - corners.fnmr, corners.fmr) == pytest.approx(np.trapezoid(tpr, fmr))


def test_equal_error_rate_matches_scikit_learn_on_large_sample():
    rng = np.random.default_rng(0)
    genuine = rng.normal(2, 1, 500).round(2)
    impostor = rng.normal(0, 1, 150_000).round(2)
    fmr, tpr, _ = roc_curve(np.arange(150_500) < 500, np.concatenate([genuine, impostor]))
    assert equal_error_rate(Comparisons(genuine, impostor)) == pytest.approx(
        np.interp(0, fmr + tpr - 1, fmr)
    )


def test_fnmr_at_fmr_threshold_reproduces_rates():
    pairs = Comparisons([7.5, 8.5, 9.5, 10.5], range(10))
    point = fnmr_at_fmr(pairs, 0.1)
    assert 8 < point.threshold <= 8.5
    assert point[1:] == error_rates(pairs, point.threshold)[1:] == (0.1, 0.25)
    negated = fnmr_at_fmr(Comparisons(-pairs.genuine, -pairs.impostor, "distance"), 0.1)
    assert negated == (-point.threshold, 0.1, 0.25)
    with pytest.raises(UnsupportedDataError, match=r"0\.001"):
        fnmr_at_fmr(pairs, 0.001)


def test_d_prime_matches_worked_example():
    assert d_prime(Comparisons([4, 6], [0, 2])) == 4
    assert d_prime(Comparisons([4, 6], [0, 2], "distance")) == -4


def test_comparisons_reject_per_probe_scales():
    with pytest.raises(UnsupportedDataError):
        comparisons(replace(Scores.distances([1, 2]), comparable=False), {"0": "0"})


def test_comparisons_carry_probe_subject_ids():
    scores = Scores.similarities([[1, 2], [3, 4], [5, 6]], "pqr", "AB")
    pairs = comparisons(scores, {"p": "B", "q": "X", "r": "A"})
    assert [*pairs.genuine, *pairs.impostor] == [2, 5, 1, 3, 4, 6]
    assert list(pairs.subject_ids) == list("BABXXA")


def test_roc_auc_ranks_failed_comparisons_last():
    # 2 beats both impostors; the failed genuine comparison loses one and ties one.
    assert roc_auc(Comparisons([2, np.nan], [1, np.nan])) == 2.5 / 4
    assert roc_auc(Comparisons([-2, np.nan], [-1, np.nan], "distance")) == 2.5 / 4


@pytest.mark.parametrize(("polarity", "sign"), [("similarity", 1), ("distance", -1)])
def test_half_total_error_rate_uses_development_threshold(polarity, sign):
    development = Comparisons(
        sign * np.array([3, 6, 7, 8]), sign * np.array([1, 2, 4, 9]), polarity
    )
    threshold = equal_error_threshold(development)
    assert threshold == sign * 5
    test = Comparisons(
        sign * np.array([4, 5, 9, np.nan]), sign * np.array([0, 1, 2, 3, 5]), polarity
    )
    assert half_total_error_rate(test, threshold) == pytest.approx((2 / 4 + 1 / 5) / 2)
