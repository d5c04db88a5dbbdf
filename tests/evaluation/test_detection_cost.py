import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.isotonic import IsotonicRegression
from sklearn.metrics import log_loss, roc_curve
from sklearn.utils.class_weight import compute_sample_weight

from facefuse_lib.errors import InputError
from facefuse_lib.evaluation import cllr, min_cllr, min_dcf
from facefuse_lib.scores import Comparisons

score_lists = st.lists(st.integers(-5, 5), min_size=1, max_size=15)


@given(score_lists, score_lists, st.sampled_from([("similarity", 1), ("distance", -1)]))
def test_costs_match_scikit_learn(genuine, impostor, orientation):
    polarity, sign = orientation
    labels = np.repeat([1, 0], [len(genuine), len(impostor)])
    scores = np.array(genuine + impostor, dtype=float)
    weights = compute_sample_weight("balanced", labels)
    pairs = Comparisons.from_labels(labels, sign * scores, polarity=polarity)

    def compute_bits(probabilities):
        return log_loss(labels, probabilities, sample_weight=weights) / np.log(2)

    calibrated = IsotonicRegression().fit_transform(scores, labels, sample_weight=weights)
    assert cllr(pairs) == pytest.approx(compute_bits(expit(scores)))
    assert min_cllr(pairs) == pytest.approx(compute_bits(calibrated), abs=1e-9)

    fmr, tpr, _ = roc_curve(labels, scores)
    expected = np.min(10 * 0.2 * (1 - tpr) + 0.8 * fmr) / 0.8
    assert min_dcf(pairs, target_prior=0.2, miss_cost=10) == pytest.approx(expected)


def test_costs_count_failed_comparisons():
    pairs = Comparisons([1000, 1000, 1000, np.nan], [-1000] * 4)
    assert cllr(pairs) == pytest.approx(1 / 8)
    assert min_dcf(pairs) == pytest.approx(1 / 4)
    # The failure is pooled with the four impostors, which gives a likelihood ratio of 1/4.
    assert min_cllr(pairs) == pytest.approx((np.log2(5) / 4 + np.log2(5 / 4)) / 2)


def test_min_dcf_rejects_invalid_prior():
    with pytest.raises(InputError, match="target_prior=5"):
        min_dcf(Comparisons([1], [0]), target_prior=5)
