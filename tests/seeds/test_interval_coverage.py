"""Coverage of `estimate_interval` and size of `compare_systems`. `pytest -s` prints the rates."""

import pytest
from clustered_trials import Population, measure_coverage, measure_false_positive_rate

RUN_COUNT = 1000  # A rate of 95% then has a standard error of 0.7 points.
POPULATIONS = {
    "20 subjects": Population(20),
    "50 subjects": Population(50),
    "200 subjects": Population(200),
    "goats": Population(50, goat_fraction=0.1),
    "unbalanced": Population(50, is_balanced=False),
    "few errors": Population(50, separation=4),
}
METRICS = {"eer": {"resamples": 200}, "fnmr_at_fmr": {"resamples": 200, "fmr": 0.01}}


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("name", POPULATIONS)
def test_estimate_interval_coverage(name, metric):
    coverage = measure_coverage(POPULATIONS[name], RUN_COUNT, metric, **METRICS[metric])
    print(f"{name}, {metric}: coverage {coverage:.1%}")
    assert 0.92 <= coverage <= 0.98


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("name", POPULATIONS)
def test_compare_systems_false_positive_rate(name, metric):
    rate = measure_false_positive_rate(POPULATIONS[name], RUN_COUNT, metric, **METRICS[metric])
    print(f"{name}, {metric}: equal systems differ in {rate:.1%}")
    assert rate <= 0.08


def test_estimate_interval_omits_reference_variance():
    """The documented limitation: only the probe's subject is resampled."""
    population = Population(50, reference_variance=0.5)
    eer_coverage = measure_coverage(population, RUN_COUNT, resamples=200)
    fmr_coverage = measure_coverage(population, RUN_COUNT, "fmr", expected=0.05, threshold=1.64485)
    print(f"Reference effects: coverage {eer_coverage:.1%} for EER, {fmr_coverage:.1%} for FMR")
    assert fmr_coverage < 0.92
