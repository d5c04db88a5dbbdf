import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facefuse_lib import InputError, Scores, Sum, comparisons
from facefuse_lib.errors import UnsupportedDataError
from facefuse_lib.fusion import (
    LogisticFusion,
    Minimum,
    TNorm,
    WeightedSum,
    ZNorm,
    and_decision,
    at_least,
    majority_decision,
    or_decision,
)

NAN = np.nan


def test_cohort_norms_match_cohorts_by_label():
    scores = Scores.distances([[1, 10], [4, NAN]], ["p", "q"], ["Ann", "Bo"])
    by_identity = Scores.distances([[30, 3], [10, 5], [NAN, NAN]], None, ["Bo", "Ann"])
    by_probe = Scores.distances([[2, 4], [4, 10]], ["q", "p"])
    z = ZNorm().fit(by_identity).transform(scores)
    t = TNorm().fit(by_probe).transform(scores)
    np.testing.assert_allclose(z.values, [[3, 1], [0, NAN]])
    np.testing.assert_allclose(t.values, [[2, -1], [-1, NAN]])
    assert comparisons(z, {"p": "Ann", "q": "Ann"}).genuine.tolist() == [3, 0]
    assert (t.polarity, t.comparable) == ("similarity", True)


@given(st.integers(0, 1000))
def test_t_norm_is_invariant_to_probe_scale_and_gallery_size(seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(4, 9))
    rescaled = values * rng.uniform(0.1, 9, (4, 1)) + rng.normal(size=(4, 1))
    expected, actual = (
        TNorm().fit(Scores.similarities(v[:, 3:])).transform(Scores.similarities(v[:, :size]))
        for v, size in ((values, 3), (rescaled, 1))
    )
    np.testing.assert_allclose(actual.values, expected.values[:, :1], atol=1e-9)


def test_cohort_norms_require_cohort_scores():
    scores = Scores.similarities([5, 5], ["p"], ["Ann", "Bo"])
    half_failed = Scores.similarities([[1, NAN], [3, NAN]], None, ["Ann", "Bo"])
    np.testing.assert_equal(ZNorm().fit(half_failed).transform(scores).values, [[3, NAN]])
    with pytest.raises(UnsupportedDataError, match="ZNorm"):
        ZNorm().transform(scores)
    with pytest.raises(InputError, match=r"identities.*Bo"):
        ZNorm().fit(half_failed.select(identities=["Ann"])).transform(scores)
    rule = Sum(normaliser=TNorm()).fit([half_failed], {"0": "Cy", "1": "Di"})
    with pytest.raises(InputError, match=r"probes.*'p'"):
        rule.fuse([scores])


def test_decision_rules_handle_distance_failure_and_tie():
    matchers = {
        "a": Scores.similarities([5, 5, 5, 5, 4]),
        "b": Scores.distances([2, 2, 2, 3, 3]),
        "c": Scores.similarities([1, 1, 0, 0, 0]),
        "d": Scores.similarities([9, NAN, 0, 0, NAN]),
    }  # The five columns have 4, 3, 2, 1 and 0 matches.
    thresholds = {"d": 9, "c": 1, "b": 2, "a": 5}
    assert and_decision(matchers, thresholds).values.tolist() == [[1, 0, 0, 0, 0]]
    assert majority_decision(matchers, thresholds).values.tolist() == [[1, 1, 0, 0, 0]]
    assert or_decision(matchers, thresholds).values.tolist() == [[1, 1, 1, 1, 0]]


def test_decision_rules_reject_invalid_arguments():
    scores = Scores.similarities([1, 2])
    with pytest.raises(InputError, match=r"thresholds.*'a'"):
        or_decision({"a": scores}, {"b": 1})
    with pytest.raises(InputError, match="needed=2"):
        at_least(2, {"a": scores}, {"a": 1})
    with pytest.raises(UnsupportedDataError, match=r"'a'.*comparable"):
        or_decision({"a": Sum().fuse([scores])}, {"a": 1})


@pytest.mark.parametrize("normaliser", [ZNorm(), TNorm()])
@pytest.mark.parametrize("rule_class", [Sum, WeightedSum, Minimum, LogisticFusion])
def test_rule_fits_cohort_norm_on_non_mated_scores_only(rule_class, normaliser):
    validation = Scores.similarities([[90, 1, 3], [3, 80, 1], [1, 3, 70]], "pqr", "ABC")
    truth = {"p": "A", "q": "B", "r": "C"}
    rule = rule_class(normaliser=normaliser).fit([validation], truth)
    # The non-mated scores of every row and column have mean 2 and standard deviation 1.
    np.testing.assert_allclose(rule.normalised([validation])[0], validation.values - 2)


def test_rule_with_cohort_norm_requires_truth():
    with pytest.raises(InputError, match="probe-1"):
        Sum(normaliser=ZNorm()).fit([Scores.similarities([1, 2], ["probe-1"])], truth={})
