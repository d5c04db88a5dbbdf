"""Confidence intervals and significance tests for per-probe outcomes (chapter 12).

The outcomes of one subject's probes are correlated, and folds reuse the same probes. The
resampling unit is therefore the subject. For verification metrics, see `resampling`.
"""

from collections.abc import Mapping, Sequence
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from facefuse_lib.errors import InputError
from facefuse_lib.scores import align_columns

CONFIDENCE = 0.95
TAILS = ((1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2)


class Interval(NamedTuple):
    """An estimate and its 95% confidence interval."""

    estimate: float
    low: float
    high: float


class PairedTest(NamedTuple):
    """The first method's mean minus the second's, and the two-sided p-value of no difference."""

    difference: Interval
    p_value: float


def sum_by_subject(values: ArrayLike, subjects: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return each subject's sum and count of `values`. NaN values are excluded."""
    columns, _ = align_columns({"values": values, "subjects": subjects})
    numbers = columns["values"].to_numpy(dtype=float, na_value=np.nan)
    is_valid = ~np.isnan(numbers)
    _, subject_indices = np.unique(columns["subjects"].to_numpy()[is_valid], return_inverse=True)
    return np.bincount(subject_indices, numbers[is_valid]), np.bincount(subject_indices)


def draw_bootstrap_weights(count: int, resamples: int, seed: Any) -> np.ndarray:
    """Return how often each of `count` units is drawn with replacement: (resamples, count)."""
    indices = np.random.default_rng(seed).integers(count, size=(resamples, count))
    indices += count * np.arange(resamples)[:, None]
    return np.bincount(indices.ravel(), minlength=indices.size).reshape(indices.shape).astype(float)


def bootstrap_interval(
    values: ArrayLike, subjects: Sequence[str], *, resamples: int = 2000, seed: int = 0
) -> Interval:
    """Return the mean of per-probe `values`, with a percentile bootstrap interval by subject.

    A resample only reweights the subjects, so their sums are computed once.
    """
    sums, counts = sum_by_subject(values, subjects)
    weights = draw_bootstrap_weights(len(sums), resamples, seed)
    low, high = np.quantile((weights @ sums) / (weights @ counts), TAILS)
    return Interval(float(sums.sum() / counts.sum()), float(low), float(high))


def wilson_interval(successes: float, trials: float) -> Interval:
    """Return Wilson's score interval for a proportion of independent trials.

    >>> [round(bound, 3) for bound in wilson_interval(184, 193)]
    [0.953, 0.914, 0.975]
    """
    z = NormalDist().inv_cdf(TAILS[1])
    centre = (successes + z**2 / 2) / (trials + z**2)
    margin = z * (successes * (trials - successes) / trials + z**2 / 4) ** 0.5 / (trials + z**2)
    return Interval(successes / trials, max(0.0, centre - margin), min(1.0, centre + margin))


def rate_interval(hits: ArrayLike, subjects: Sequence[str], *, seed: int = 0) -> Interval:
    """Return the success rate of per-probe `hits` in 0..1, with a bootstrap interval by subject.

    With no errors, the bootstrap interval has zero width. The result is therefore never narrower
    than Wilson's interval, which treats the probes as independent.
    """
    bootstrap = bootstrap_interval(hits, subjects, seed=seed)
    sums, counts = sum_by_subject(hits, subjects)
    wilson = wilson_interval(float(sums.sum()), int(counts.sum()))
    low = min(bootstrap.low, wilson.low)
    high = max(bootstrap.high, wilson.high)
    return Interval(bootstrap.estimate, low, high)


def bound_constant_difference(difference: float, subject_count: float) -> Interval:
    """Return an interval for a difference in -1..1 that is the same for every subject.

    The bootstrap interval has zero width then. Wilson's upper limit for zero events bounds the
    fraction of the population whose difference could be anything else.
    """
    fraction = wilson_interval(0, subject_count).high
    low = difference - fraction * (1 + difference)
    high = difference + fraction * (1 - difference)
    return Interval(difference, low, high)


def paired_test(
    first: ArrayLike,
    second: ArrayLike,
    subjects: Sequence[str],
    *,
    resamples: int = 10_000,
    seed: int = 0,
) -> PairedTest:
    """Run a paired permutation test on two methods' hits, `first` and `second`, on the same probes.

    Under the null hypothesis, each subject's net gain is as likely to be negative as positive.
    The p-value is the fraction of random sign flips whose total is as large as the observed one.
    """
    columns, _ = align_columns({"first": first, "second": second, "subjects": subjects})
    difference = columns["first"].astype(float) - columns["second"].astype(float).to_numpy()
    subjects = columns["subjects"].to_numpy()
    gains, _ = sum_by_subject(difference, subjects)
    signs = np.random.default_rng(seed).choice([-1.0, 1.0], (resamples, len(gains)))
    extreme_count = np.count_nonzero(np.abs(signs @ gains) >= abs(gains.sum()) - 1e-9)
    interval = bootstrap_interval(difference, subjects, seed=seed)
    if np.isclose(interval.low, interval.high):
        interval = bound_constant_difference(interval.estimate, len(gains))
    return PairedTest(interval, float((extreme_count + 1) / (resamples + 1)))


def adjust_p_values(p_values: Any) -> Any:
    """Apply Holm's correction for multiple comparisons. Compare the results with the usual level.

    A mapping gives a dict, a Series gives a Series, and any other sequence gives an array.

    >>> adjust_p_values({"SUM": 0.01, "MAX": 0.04, "MIN": 0.03})
    {'SUM': 0.03, 'MAX': 0.06, 'MIN': 0.06}
    """
    if isinstance(p_values, Mapping):
        return dict(zip(p_values, adjust_p_values(list(p_values.values())).tolist(), strict=True))
    values = np.asarray(p_values, dtype=float)
    if values.ndim != 1 or not ((values >= 0) & (values <= 1)).all():
        raise InputError(f"p_values={values} must be a sequence of numbers from 0 to 1.")
    order = np.argsort(values)
    adjusted = np.empty(len(values))
    remaining_counts = np.arange(len(values), 0, -1)
    adjusted[order] = np.maximum.accumulate(values[order] * remaining_counts).clip(0, 1)
    return pd.Series(adjusted, p_values.index) if isinstance(p_values, pd.Series) else adjusted
