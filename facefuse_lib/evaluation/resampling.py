"""Confidence intervals and paired tests for verification metrics (chapters 12 and 20).

A bootstrap over subjects gives a metric's standard error, and Student's t turns that into an
interval or a p-value. It has fewer degrees of freedom when a few subjects cause most errors.

The subject of a trial is that of its probe, so the references are treated as fixed. A non-mated
trial involves a second subject, whose variation is left out: if a few references attract most
false matches, the interval is too narrow for a new gallery.
"""

import inspect
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np
import scipy

from facefuse_lib.errors import InputError
from facefuse_lib.evaluation.resampled_metrics import METRICS, Metric, Resampling
from facefuse_lib.evaluation.uncertainty import (
    TAILS,
    Interval,
    bound_constant_difference,
    draw_bootstrap_weights,
)
from facefuse_lib.evaluation.verification import comparisons
from facefuse_lib.scores import Comparisons, Scores, Truth

MAX_CLUSTERS = 2000
MAX_JACKKNIFE_GROUPS = 200
MIN_RESAMPLES = 20
MIN_STANDARD_ERROR = 1e-12  # A smaller one is rounding error: all resamples are equal.

ResamplingUnit = Literal["subject", "trial"]


class MetricInterval(NamedTuple):
    """A metric and its 95% confidence interval.

    Attributes:
        estimate, low, high: Rates are fractions.
        metric: The metric's name.
        resampling_unit: "subject", or "trial" without subject ids. Resampling trials assumes that
            they are independent, and gives too narrow an interval if errors cluster by subject.
        unit_count: The number of subjects or trials.
    """

    estimate: float
    low: float
    high: float
    metric: str
    resampling_unit: ResamplingUnit
    unit_count: int


class SystemComparison(NamedTuple):
    """A paired test of two systems on the same trials.

    Attributes:
        difference: The first system's metric minus the second's.
        low, high: The 95% confidence interval of the difference.
        p_value: Two-sided, for the null hypothesis of no difference.
        metric, resampling_unit, unit_count: As in `MetricInterval`.
    """

    difference: float
    low: float
    high: float
    p_value: float
    metric: str
    resampling_unit: ResamplingUnit
    unit_count: int


class ResampledMetric(NamedTuple):
    """One system's metric on every resample: the input of its interval and of its paired tests.

    Attributes:
        estimate: The exact value.
        replicates, is_jackknife: Shape (resamples,). Infinite scores can give non-finite values.
        cluster_count: Kish's effective count: less than the actual if a few hold most trials.
        metric, resampling_unit, unit_count: As in `MetricInterval`.
    """

    estimate: float
    replicates: np.ndarray
    is_jackknife: np.ndarray
    cluster_count: float
    metric: str
    resampling_unit: ResamplingUnit
    unit_count: int


class _Variability(NamedTuple):
    """The sampling variability of a statistic."""

    standard_error: float
    degrees_of_freedom: float
    cluster_count: float

    @property
    def margin(self) -> float:
        """The half-width of Student's t interval. It is not finite for a single cluster."""
        return float(scipy.special.stdtrit(self.degrees_of_freedom, TAILS[1]) * self.standard_error)


def estimate_interval(
    pairs: Comparisons,
    metric: str = "eer",
    *,
    resamples: int = 1000,
    seed: int = 0,
    **parameters: float,
) -> MetricInterval:
    """Estimate a verification metric and its 95% confidence interval, by resampling subjects.

    Args:
        pairs: The trials. Without `subject_ids`, trials are resampled instead.
        metric: "eer", "auc", "cllr", "min_cllr", "min_dcf" or "d_prime"; "fnmr_at_fmr", which
            requires `fmr`; or "fmr", "fnmr", "hter", "apcer", "bpcer" or "iapmr", which require
            `threshold`.
        resamples: The number of bootstrap resamples.
        seed: The seed of the resamples.
        **parameters: `fmr`, `threshold`, or the keyword arguments of `min_dcf`.

    >>> subject_ids = np.repeat(range(20), 2)
    >>> pairs = Comparisons.from_labels([1, 0] * 20, [0.9, 0.1] * 20, subject_ids=subject_ids)
    >>> interval = estimate_interval(pairs)
    >>> interval.estimate, round(interval.high, 2), interval.resampling_unit
    (0.0, 0.17, 'subject')
    """
    resampled = resample_metric(pairs, metric, resamples=resamples, seed=seed, **parameters)
    return compute_interval(resampled)


def resample_metric(
    pairs: Comparisons, metric: str, *, resamples: int = 1000, seed: int = 0, **parameters: Any
) -> ResampledMetric:
    """Evaluate a metric on resamples, which depend only on `seed` and the trials' subjects.

    The arguments are those of `estimate_interval`.
    """
    definition = _get_metric(metric, parameters)
    resampling, unit, unit_count = _draw_resamples(pairs, resamples, seed)
    with np.errstate(divide="ignore", invalid="ignore"):
        estimate, replicates = definition.resample(pairs, resampling, **parameters)
    sizes = [np.bincount(getattr(resampling, f"{name}_clusters")) for name in definition.classes]
    cluster_count = float(min(size.sum() ** 2 / (size**2).sum() for size in sizes))
    is_jackknife = resampling.is_jackknife
    return ResampledMetric(
        float(estimate), replicates, is_jackknife, cluster_count, metric, unit, unit_count
    )


def compute_interval(resampled: ResampledMetric) -> MetricInterval:
    """Return the 95% confidence interval of a resampled metric."""
    estimate, replicates, is_jackknife, _, metric, unit, unit_count = resampled
    definition = METRICS[metric]
    variability = _estimate_variability(resampled)

    low, high = definition.bounds
    if np.isfinite(variability.margin) and definition.bounds == (0, 1):
        low, high = _bound_proportion(estimate, variability)
        if definition.is_optimised:
            optimism = estimate - replicates[~is_jackknife].mean()
            high = min(1, high + max(0, optimism))
    elif np.isfinite(variability.margin):
        low = max(low, estimate - variability.margin)
        high = estimate + variability.margin
    low = float(min(low, estimate))
    high = float(max(high, estimate))
    return MetricInterval(estimate, low, high, metric, unit, unit_count)


def compare_systems(
    first: Comparisons,
    second: Comparisons,
    metric: str = "eer",
    *,
    resamples: int = 1000,
    seed: int = 0,
    **parameters: Any,
) -> SystemComparison:
    """Test whether two systems differ in a metric, by a paired bootstrap over subjects.

    Both systems get the same resamples, so the variation that they share cancels. They must hold
    the same trials; their scales and polarities may differ. The arguments are those of
    `estimate_interval`, and `threshold` may be a pair, with one value per system. For several
    tests, pass the p-values to `adjust_p_values`.

    If a rate's difference is equal in every resample, as for identical systems, the interval still
    has a width: the systems may differ on a fraction of subjects too small to occur in the sample.
    """
    first, second = _pair_trials(first, second)
    system_parameters = [parameters, parameters]
    if np.ndim(thresholds := parameters.get("threshold", 0)):
        if np.shape(thresholds) != (2,):
            raise InputError(f"threshold={thresholds} must be one number, or one per system.")
        system_parameters = [parameters | {"threshold": threshold} for threshold in thresholds]
    first_resampled, second_resampled = (
        resample_metric(pairs, metric, resamples=resamples, seed=seed, **arguments)
        for pairs, arguments in zip((first, second), system_parameters, strict=True)
    )
    return compare_resampled(first_resampled, second_resampled)


def compare_resampled(first: ResampledMetric, second: ResampledMetric) -> SystemComparison:
    """Run the test of `compare_systems`. Both must come from the same trials, order and seed."""
    *_, metric, unit, unit_count = first
    definition = METRICS[metric]
    difference = first.estimate - second.estimate
    with np.errstate(invalid="ignore"):
        replicates = first.replicates - second.replicates
    variability = _estimate_variability(first._replace(replicates=replicates))
    standard_error, degrees_of_freedom, cluster_count = variability
    margin = variability.margin
    max_difference = definition.bounds[1] - definition.bounds[0]
    low, high = -max_difference, max_difference
    p_value = 1.0
    if np.isfinite(margin):
        low = max(low, difference - margin)
        high = min(high, difference + margin)
        if standard_error < MIN_STANDARD_ERROR and definition.bounds == (0, 1):
            _, low, high = bound_constant_difference(difference, cluster_count)
        t_statistic = abs(difference) / max(standard_error, MIN_STANDARD_ERROR)
        p_value = 2 * scipy.special.stdtr(degrees_of_freedom, -t_statistic)
        # No evidence is stronger than a sign test in which every cluster agrees.
        p_value = max(p_value, 2 ** (1 - cluster_count))
    return SystemComparison(
        difference, float(low), float(high), float(p_value), metric, unit, unit_count
    )


def eer_interval(scores: Scores, truth: Truth, *, resamples: int = 1000, seed: int = 0) -> Interval:
    """Return the EER of a score matrix, with the confidence interval of `estimate_interval`."""
    result = estimate_interval(comparisons(scores, truth), "eer", resamples=resamples, seed=seed)
    return Interval(result.estimate, result.low, result.high)


def _get_metric(metric: str, parameters: dict[str, Any]) -> Metric:
    """Look up a metric by name, and validate the names of its parameters."""
    if metric not in METRICS:
        raise InputError(f"metric={metric!r} must be one of {list(METRICS)}.")
    try:
        inspect.signature(METRICS[metric].resample).bind(None, None, **parameters)
    except TypeError as error:
        raise InputError(
            f"metric={metric!r} with the parameters {parameters}: {error}. 'fnmr_at_fmr' requires "
            "fmr, and an error rate at a fixed threshold requires threshold."
        ) from None
    return METRICS[metric]


def _pair_trials(first: Comparisons, second: Comparisons) -> tuple[Comparisons, Comparisons]:
    """Return both systems in one trial order, with the same subject ids."""
    remedy = "A paired test needs the same trials: take both systems from one table."
    counts = [(pairs.genuine.size, pairs.impostor.size) for pairs in (first, second)]
    if counts[0] != counts[1]:
        raise InputError(
            f"first has {counts[0]} genuine and impostor trials, and second has {counts[1]}. "
            f"{remedy} Keep a failed comparison as NaN."
        )
    if first.trial_ids is not None and second.trial_ids is not None:
        if not first.trial_ids.equals(second.trial_ids):
            second = _reorder_trials(second, first.trial_ids, remedy)
    elif (
        first.input_rows is not None
        and second.input_rows is not None
        and not np.array_equal(first.input_rows, second.input_rows)
    ):
        raise InputError(f"first and second have their labels in different orders. {remedy}")

    if first.subject_ids is None:
        return replace(first, subject_ids=second.subject_ids), second
    if second.subject_ids is not None:
        first_ids = first.subject_ids.categories.astype(str)
        second_ids = second.subject_ids.categories.astype(str)
        second_codes = first_ids.get_indexer(second_ids)[second.subject_ids.codes]
        if mismatch_count := np.count_nonzero(first.subject_ids.codes != second_codes):
            raise InputError(
                f"first and second have different subject_ids in {mismatch_count} trials. {remedy}"
            )
    return first, replace(second, subject_ids=first.subject_ids)


def _reorder_trials(pairs: Comparisons, trial_ids: Any, remedy: str) -> Comparisons:
    """Reorder the trials of `pairs` to `trial_ids`, which must name the same ones in each class."""
    genuine_count = pairs.genuine.size
    order = np.array([-1])
    if pairs.trial_ids is not None and pairs.trial_ids.is_unique and trial_ids.is_unique:
        order = pairs.trial_ids.get_indexer(trial_ids)
    if order.min() < 0 or order[:genuine_count].max() >= genuine_count:
        raise InputError(f"first and second come from Series with different indexes. {remedy}")
    scores = np.append(pairs.genuine, pairs.impostor)[order]
    return replace(
        pairs,
        genuine=scores[:genuine_count],
        impostor=scores[genuine_count:],
        subject_ids=None if pairs.subject_ids is None else pairs.subject_ids[order],
        trial_ids=trial_ids,
    )


def _draw_resamples(
    pairs: Comparisons, resamples: int, seed: int
) -> tuple[Resampling, ResamplingUnit, int]:
    """Return bootstrap and jackknife resamples of clusters, the unit, and the number of units.

    A cluster is one unit (subject or trial). More than MAX_CLUSTERS units are merged at random
    into that many clusters. These are still independent, so the standard error is unbiased, and
    its relative error of 1 / sqrt(2 * MAX_CLUSTERS) is less than that from 1,000 resamples.
    """
    if resamples < MIN_RESAMPLES:
        raise InputError(f"resamples={resamples} must be at least {MIN_RESAMPLES}.")
    unit: ResamplingUnit
    if pairs.subject_ids is None:
        unit = "trial"
        clusters = np.arange(pairs.genuine.size + pairs.impostor.size)
        unit_count = len(clusters)
    else:
        unit = "subject"
        is_used = np.bincount(pairs.subject_ids.codes) > 0  # Categories may include unused ones.
        clusters = (is_used.cumsum() - 1)[pairs.subject_ids.codes]
        unit_count = int(is_used.sum())
    rng = np.random.default_rng(seed)
    if unit_count > MAX_CLUSTERS:
        clusters = rng.integers(MAX_CLUSTERS, size=unit_count)[clusters]
    cluster_count = min(unit_count, MAX_CLUSTERS)
    group_count = min(cluster_count, MAX_JACKKNIFE_GROUPS)
    jackknife_weights = np.arange(cluster_count) % group_count != np.arange(group_count)[:, None]
    weights = np.vstack([draw_bootstrap_weights(cluster_count, resamples, rng), jackknife_weights])

    class_clusters = np.split(clusters, [pairs.genuine.size])
    class_sizes = np.column_stack([np.bincount(c, minlength=cluster_count) for c in class_clusters])
    rows = np.flatnonzero((weights @ class_sizes).all(axis=1))  # Error rates need both classes.
    resampling = Resampling(class_clusters[0], class_clusters[1], weights[rows], rows >= resamples)
    return resampling, unit, unit_count


def _estimate_variability(resampled: ResampledMetric) -> _Variability:
    """Estimate the standard error by the bootstrap, and its degrees of freedom by the jackknife."""
    _, replicates, is_jackknife, cluster_count, *_ = resampled
    bootstrap = replicates[np.isfinite(replicates) & ~is_jackknife]
    jackknife = replicates[np.isfinite(replicates) & is_jackknife]
    if cluster_count <= 1 or min(len(bootstrap), len(jackknife)) < 2:
        return _Variability(np.inf, 0, cluster_count)
    # The bootstrap's variance is too small by the factor (n - 1) / n.
    standard_error = bootstrap.std(ddof=1) * np.sqrt(cluster_count / (cluster_count - 1))

    # Satterthwaite: a sample variance of n values has 2 n / (kurtosis - 1) degrees of freedom.
    degrees_of_freedom = cluster_count - 1
    if jackknife.std() > MIN_STANDARD_ERROR:
        kurtosis = np.mean(((jackknife - jackknife.mean()) / jackknife.std()) ** 4)
        degrees_of_freedom = min(degrees_of_freedom, 2 * len(jackknife) / max(kurtosis - 1, 2))
    return _Variability(float(standard_error), degrees_of_freedom, cluster_count)


def _bound_proportion(rate: float, variability: _Variability) -> tuple[float, float]:
    """Return the Clopper-Pearson interval of `rate`, for an effective number of trials.

    That is the number of independent trials that would give the same margin. Unlike rate ± margin,
    the result has the skew of a small rate. With no variation, each cluster counts as one trial.
    """
    trial_count = variability.cluster_count
    if variability.standard_error > MIN_STANDARD_ERROR and 0 < rate < 1:
        trial_count = rate * (1 - rate) * (scipy.special.ndtri(TAILS[1]) / variability.margin) ** 2
    events = rate * trial_count
    non_events = trial_count - events
    low = scipy.special.betaincinv(events, non_events + 1, TAILS[0]) if events > 0 else 0
    high = scipy.special.betaincinv(events + 1, non_events, TAILS[1]) if non_events > 0 else 1
    return low, high
