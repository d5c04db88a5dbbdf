"""Simulated verification trials whose errors cluster by subject, with known population metrics."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, stats

from facefuse_lib.evaluation import compare_systems, estimate_interval
from facefuse_lib.scores import Comparisons


@dataclass(frozen=True)
class Population:
    """Genuine scores are N(separation, 1) and impostor scores N(0, 1), over all subjects.

    Attributes:
        subject_count: The number of subjects in a sample.
        separation: The mean genuine score of a subject who is not a goat.
        goat_fraction: The fraction of subjects whose genuine scores are lower by 2.
        is_balanced: If False, the number of genuine trials per subject is geometric.
        reference_variance: The part of the impostor variance that is due to the reference.
    """

    subject_count: int
    separation: float = 2.6
    goat_fraction: float = 0
    is_balanced: bool = True
    reference_variance: float = 0

    def sample_systems(self, rng):
        """Return two equally accurate systems on the same trials, with different score scales."""
        count = self.subject_count
        trial_counts = np.full(count, 8) if self.is_balanced else rng.geometric(1 / 8, count)
        genuine_ids = np.repeat(np.arange(count), trial_counts)
        impostor_ids = np.repeat(np.arange(count), 5 * trial_counts)
        reference_ids = (impostor_ids + rng.integers(1, count, len(impostor_ids))) % count

        def draw(variance, size=count):
            return rng.normal(0, np.sqrt(variance), size)

        genuine_means = self.separation + draw(0.45) - 2 * (rng.random(count) < self.goat_fraction)
        impostor_means = draw(0.2)
        systems = []
        for scale in (1, 30):
            genuine = (genuine_means + draw(0.15))[genuine_ids] + draw(0.4, len(genuine_ids))
            impostor = (impostor_means + draw(0.1))[impostor_ids]
            impostor += draw(self.reference_variance)[reference_ids]
            impostor += draw(0.7 - self.reference_variance, len(impostor_ids))
            subject_ids = np.append(genuine_ids, impostor_ids)
            systems.append(Comparisons(scale * genuine, scale * impostor, subject_ids=subject_ids))
        return systems

    def compute_fnmr(self, threshold):
        rates = stats.norm.cdf(threshold, [self.separation, self.separation - 2])
        return rates @ [1 - self.goat_fraction, self.goat_fraction]

    def compute_metric(self, metric, fmr=None):
        """Return the population's "eer" or "fnmr_at_fmr"."""
        if metric == "fnmr_at_fmr":
            return self.compute_fnmr(stats.norm.isf(fmr))
        threshold = optimize.brentq(lambda t: self.compute_fnmr(t) - stats.norm.sf(t), -5, 10)
        return self.compute_fnmr(threshold)


def measure_coverage(
    population, run_count, metric="eer", by_subject=True, expected=None, **options
):
    """Return the fraction of samples whose interval contains the population's metric."""
    if expected is None:
        expected = population.compute_metric(metric, options.get("fmr"))
    rng = np.random.default_rng(0)
    covered_count = 0
    for seed in range(run_count):
        pairs, _ = population.sample_systems(rng)
        if not by_subject:
            pairs = Comparisons(pairs.genuine, pairs.impostor)
        interval = estimate_interval(pairs, metric, seed=seed, **options)
        covered_count += interval.low <= expected <= interval.high
    return covered_count / run_count


def measure_false_positive_rate(population, run_count, metric="eer", **options):
    """Return the fraction of samples in which two equal systems differ at the 5% level."""
    rng = np.random.default_rng(1)
    p_values = [
        compare_systems(*population.sample_systems(rng), metric, seed=seed, **options).p_value
        for seed in range(run_count)
    ]
    return np.mean(np.less(p_values, 0.05))
