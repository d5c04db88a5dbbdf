from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from clustered_trials import Population, measure_coverage, measure_false_positive_rate
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from facefuse_lib import Comparisons, Scores, compare_systems, estimate_interval, evaluation
from facefuse_lib.errors import InputError
from facefuse_lib.evaluation.resampled_metrics import METRICS
from facefuse_lib.evaluation.resampling import _draw_resamples

EXACT_METRICS = {
    "eer": (evaluation.equal_error_rate, {}),
    "fnmr_at_fmr": (lambda pairs, fmr: evaluation.fnmr_at_fmr(pairs, fmr).fnmr, {"fmr": 0.05}),
    "auc": (evaluation.roc_auc, {}),
    "min_dcf": (evaluation.min_dcf, {"target_prior": 0.2}),
    "cllr": (evaluation.cllr, {}),
    "min_cllr": (evaluation.min_cllr, {}),
    "d_prime": (evaluation.d_prime, {}),
    "hter": (evaluation.half_total_error_rate, {"threshold": -1}),
    "fmr": (evaluation.iapmr, {"threshold": -1}),
    "fnmr": (evaluation.bpcer, {"threshold": -1}),
    "apcer": (evaluation.apcer, {"threshold": -1}),
    "bpcer": (evaluation.bpcer, {"threshold": -1}),
    "iapmr": (evaluation.iapmr, {"threshold": -1}),
}


@pytest.fixture
def trials():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"label": rng.random(600) < 0.3, "subject": rng.integers(30, size=600)})
    table["first"] = rng.normal(2 * table["label"])
    table["second"] = table["first"] + rng.normal(0, 1, 600)
    return table


def select_system(trials, name):
    return Comparisons.from_labels(trials["label"], trials[name], subject_ids=trials["subject"])


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("has_ties", [True, False])
def test_replicates_match_metric_of_explicit_resample(metric, has_ties):
    pairs, _ = Population(60).sample_systems(np.random.default_rng(0))
    genuine, impostor = (-scores.round(1 if has_ties else 9) for scores in pairs.as_similarities())
    genuine[::50] = impostor[::70] = np.nan
    pairs = replace(pairs, genuine=genuine, impostor=impostor, polarity="distance")
    resampling, _, _ = _draw_resamples(pairs, 20, seed=0)
    compute_metric, parameters = EXACT_METRICS[metric]
    expected = [
        compute_metric(
            Comparisons(
                genuine.repeat(weights[resampling.genuine_clusters]),
                impostor.repeat(weights[resampling.impostor_clusters]),
                "distance",
            ),
            **parameters,
        )
        for weights in resampling.weights[:20].astype(int)
    ]
    estimate, replicates = METRICS[metric].resample(pairs, resampling, **parameters)
    assert estimate == pytest.approx(compute_metric(pairs, **parameters))
    # With many distinct scores, the grid of thresholds adds an error well below the standard error.
    assert np.std(replicates[:20] - expected) < (1e-9 if has_ties else 0.15 * np.std(expected))
    interval = estimate_interval(pairs, metric, resamples=50, **parameters)
    assert interval.low < interval.estimate == estimate < interval.high


def test_interval_by_trial_matches_clopper_pearson():
    pairs = Comparisons(np.arange(50_000) % 20, np.zeros(70_000))  # Merged into 2,000 clusters.
    interval = estimate_interval(pairs, "fnmr", threshold=1)
    expected = stats.binomtest(2500, 50_000).proportion_ci()
    assert interval.high - interval.low == pytest.approx(expected.high - expected.low, rel=0.08)
    assert (interval.resampling_unit, interval.unit_count) == ("trial", 120_000)


@pytest.mark.parametrize("subject_count", [50, 3000])
def test_interval_by_subject_ignores_repeated_trials(subject_count):
    rng = np.random.default_rng(0)
    labels = np.tile([1, 0], subject_count)
    columns = [labels, rng.normal(2 * labels), np.repeat(range(subject_count), 2)]
    original, repeated = (
        estimate_interval(Comparisons.from_labels(y, scores, subject_ids=ids), "auc", resamples=200)
        for y, scores, ids in (columns, [np.tile(column, 5) for column in columns])
    )
    assert repeated[:3] == pytest.approx(original[:3], abs=0.02 * (original.high - original.low))
    assert (repeated.resampling_unit, repeated.unit_count) == ("subject", subject_count)


def test_interval_covers_clustered_eer_only_by_subject():
    # The limits allow for the sampling error of 200 runs. tests/seeds has the full simulation.
    assert 0.91 <= measure_coverage(Population(30), 200, resamples=100) <= 0.99
    assert measure_coverage(Population(30), 60, by_subject=False, resamples=100) < 0.88


def test_compare_systems_false_positive_rate():
    assert measure_false_positive_rate(Population(30), 150, resamples=100) <= 0.08


def test_compare_systems_matches_paired_t_test():
    rng = np.random.default_rng(0)
    subject_ids = np.tile(np.repeat(range(40), 10), 2)
    first, second = (
        Comparisons(rng.normal(mean, 1, 400), np.zeros(400), subject_ids=subject_ids)
        for mean in (0.5, 0.7)
    )
    rates = [(pairs.genuine < 0).reshape(40, 10).mean(axis=1) for pairs in (first, second)]
    expected = stats.ttest_rel(*rates)
    result = compare_systems(first, second, "fnmr", threshold=0, resamples=20_000)
    # The t statistic is the same, but a kurtosis above 3 lowers the degrees of freedom from 39.
    assert 0.9 * expected.pvalue < result.p_value < 2 * stats.t.sf(abs(expected.statistic), 20)
    assert (result.low, result.high) == pytest.approx(expected.confidence_interval(), abs=0.002)


def test_compare_systems_detects_difference_and_is_antisymmetric(trials):
    first, second = (select_system(trials, name) for name in ("first", "second"))
    result = compare_systems(first, second)
    assert result.difference == evaluation.equal_error_rate(first) - evaluation.equal_error_rate(
        second
    )
    assert result.low < result.difference < result.high < 0
    assert result.p_value < 0.05
    expected = (-result.difference, -result.high, -result.low, result.p_value)
    assert compare_systems(second, first)[:4] == pytest.approx(expected)


def test_compare_systems_ignores_scale_and_polarity(trials):
    first = select_system(trials, "first")
    second = replace(
        first, genuine=-8 * first.genuine, impostor=-8 * first.impostor, polarity="distance"
    )
    for result in (
        compare_systems(first, second),
        compare_systems(first, second, "hter", threshold=(1, -8)),
    ):
        assert (result.difference, result.p_value) == (0, 1)
        assert result.low < 0 < result.high


def test_compare_systems_pairs_equivalent_inputs(trials):
    first = select_system(trials, "first")
    expected = compare_systems(first, select_system(trials, "second"), resamples=50)
    for second in (
        select_system(trials.sample(frac=1, random_state=0), "second"),
        select_system(trials.astype({"subject": str}), "second"),
        Comparisons.from_labels(trials["label"].to_numpy(), trials["second"].to_numpy()),
    ):
        assert compare_systems(first, second, resamples=50) == expected


def test_compare_systems_rejects_different_trials(trials):
    shuffled = trials.sample(frac=1, random_state=0)
    for second in (
        select_system(trials[1:], "second"),
        select_system(shuffled.reset_index(drop=True), "second"),
        select_system(trials.set_axis(trials.index + 1000), "second"),
        select_system(trials.assign(subject=trials["subject"] % 7), "second"),
        Comparisons.from_labels(shuffled["label"].to_numpy(), shuffled["second"].to_numpy()),
    ):
        with pytest.raises(InputError, match="second"):
            compare_systems(select_system(trials, "first"), second)


def test_compare_systems_ignores_gallery_order():
    scores = Scores.similarities(np.eye(3), "pqr", "ABC")
    truth = dict(zip("pqr", "ABC", strict=True))
    reordered = scores.select(identities="CBA")
    pairs = [evaluation.comparisons(matrix, truth) for matrix in (scores, reordered)]
    assert compare_systems(*pairs).p_value == 1  # The order within one subject has no effect.


@pytest.mark.parametrize(("subject_count", "p_value"), [(1, 1), (2, 0.5), (3, 0.25), (5, 0.0625)])
def test_few_subjects_give_no_significance(subject_count, p_value):
    subject_ids = np.tile(range(subject_count), 100)
    ones = np.ones(50 * subject_count)
    perfect = Comparisons(ones, -ones, subject_ids=subject_ids)
    result = compare_systems(perfect, replace(perfect, polarity="distance"))
    assert (result.difference, result.p_value) == (-1, p_value)
    assert estimate_interval(perfect).high > 0.5


@given(st.lists(st.tuples(st.booleans(), st.sampled_from([0, 1, 2, np.nan]), st.integers(0, 3))))
def test_interval_and_p_value_are_valid_for_any_trials(rows):
    labels, scores, subject_ids = zip((True, 1, 0), (False, 1, 1), *rows, strict=True)
    pairs = Comparisons.from_labels(labels, scores, subject_ids=subject_ids)
    interval = estimate_interval(pairs, resamples=30)
    assert 0 <= interval.low <= interval.estimate <= interval.high <= 1
    assert interval.low < interval.high
    result = compare_systems(pairs, replace(pairs, polarity="distance"), resamples=30)
    assert -1 <= result.low <= result.difference <= result.high <= 1
    assert 0 < result.p_value <= 1


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"metric": "accuracy"}, "accuracy"),
        ({"metric": "fnmr_at_fmr"}, "fmr"),
        ({"metric": "eer", "threshold": 2}, "threshold"),
        ({"resamples": 1}, "resamples=1"),
    ],
)
def test_estimate_interval_rejects_invalid_options(options, named):
    with pytest.raises(InputError, match=named):
        estimate_interval(Comparisons([2, 3], [0, 1]), **options)


def test_eer_interval_equals_estimate_interval():
    scores = Scores.similarities(np.random.default_rng(1).normal(size=(60, 60)) + 2 * np.eye(60))
    truth = {name: name for name in scores.probes}
    expected = estimate_interval(evaluation.comparisons(scores, truth), resamples=200, seed=3)
    assert evaluation.eer_interval(scores, truth, resamples=200, seed=3) == expected[:3]


def test_eer_interval_has_positive_width_without_errors():
    scores = Scores.similarities(np.eye(20))
    interval = evaluation.eer_interval(scores, {name: name for name in scores.probes})
    assert interval == pytest.approx((0, 0, 1 - 0.025 ** (1 / 20)))
