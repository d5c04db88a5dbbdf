import numpy as np
import pandas as pd
import pytest
from scipy import stats

from facefuse_lib.errors import InputError
from facefuse_lib.evaluation import (
    adjust_p_values,
    bootstrap_interval,
    paired_test,
    rate_interval,
    wilson_interval,
)


@pytest.mark.parametrize("successes", [0, 7, 184, 193])
def test_wilson_interval_matches_scipy(successes):
    expected = stats.binomtest(successes, 193).proportion_ci(method="wilson")
    assert wilson_interval(successes, 193)[1:] == pytest.approx(expected, abs=1e-12)


def test_bootstrap_interval_matches_scipy_and_ignores_repeated_probes():
    values = np.random.default_rng(0).random(60)
    subject_ids = np.arange(60)
    expected = stats.bootstrap([values], np.mean, method="percentile", rng=0).confidence_interval
    actual = bootstrap_interval(values, subject_ids)
    assert actual[1:] == pytest.approx(expected, abs=0.008)
    assert bootstrap_interval(np.tile(values, 4), np.tile(subject_ids, 4)) == pytest.approx(actual)


def test_rate_interval_has_positive_width_without_errors():
    assert rate_interval(np.ones(20), np.arange(20)).low == pytest.approx(0.839, abs=0.001)


def test_paired_test_equals_sign_test_for_one_probe_per_subject():
    first, second = np.repeat([[1, 0], [0, 1], [1, 1]], [9, 2, 30], axis=0).T
    result = paired_test(first, second, np.arange(41))
    assert result.p_value == pytest.approx(stats.binomtest(9, 11).pvalue, abs=0.01)
    assert result.difference.estimate == pytest.approx(7 / 41)
    assert paired_test(first, first, np.arange(41)).p_value == 1
    assert paired_test(np.ones(30), np.zeros(30), ["one subject"] * 30).p_value == 1


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [(1, 1, (0, -0.161, 0.161)), (1, 0, (1, 0.678, 1)), (0, 1 / 3, (-0.333, -0.441, -0.118))],
)
def test_paired_test_bounds_constant_difference(first, second, expected):
    subject_ids = np.repeat(np.arange(20), 3)  # Wilson's upper limit is 3.84 / (20 + 3.84).
    result = paired_test(np.full(60, first), np.full(60, second), subject_ids)
    assert result.difference == pytest.approx(expected, abs=1e-3)


def test_paired_test_bootstraps_varying_difference():
    subject_ids = np.arange(20)
    first = subject_ids > 0
    actual = paired_test(first, np.ones(20), subject_ids).difference
    assert actual == bootstrap_interval(first - 1.0, subject_ids)


def test_paired_test_and_intervals_align_series():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(2, size=(40, 2)), [f"probe{k}" for k in range(40)])
    table["subject"] = np.arange(40) // 4
    shuffled = table.sample(frac=1, random_state=0)
    expected = paired_test(*table.to_numpy().T)
    assert paired_test(table[0], shuffled[1], shuffled["subject"]) == expected
    assert rate_interval(table[0], shuffled["subject"]) == rate_interval(table[0], table["subject"])


def test_adjust_p_values_matches_worked_example():
    p_values = pd.Series([0.01, 0.04, 0.03, 0.005, 0.6, 0.7], list("abcdef"))
    expected = pd.Series([0.05, 0.12, 0.12, 0.03, 1, 1], list("abcdef"))
    pd.testing.assert_series_equal(adjust_p_values(p_values), expected)
    assert adjust_p_values(p_values.to_dict()) == pytest.approx(expected.to_dict())
    assert adjust_p_values({}) == {}
    with pytest.raises(InputError, match="nan"):
        adjust_p_values([0.1, np.nan])
