"""Verification metrics as functions of per-cluster sums, so that a resample is a matrix product.

Each metric needs only sums over trials: error counts at a few hundred thresholds, or moments. They
are computed once per cluster of trials, and a bootstrap resample only reweights the clusters.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from facefuse_lib.evaluation import detection_cost, verification
from facefuse_lib.scores import Comparisons, polarity_sign

GRID_SIZE = 64  # Order statistics on each side of the operating point.


class Resampling(NamedTuple):
    """The resamples of a set of trials.

    Attributes:
        genuine_clusters: The cluster index of each genuine trial.
        impostor_clusters: The cluster index of each impostor trial.
        weights: Shape (resamples, clusters): how often each cluster is drawn.
        is_jackknife: Shape (resamples,): False for a bootstrap resample.
    """

    genuine_clusters: np.ndarray
    impostor_clusters: np.ndarray
    weights: np.ndarray
    is_jackknife: np.ndarray


Replicates = tuple[float, np.ndarray]
"""A metric's exact value, and its value on each resample."""


def _resample_means(values: np.ndarray, clusters: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the mean of `values` on each resample. NaN values are excluded."""
    is_valid = ~np.isnan(values)
    sums = np.bincount(clusters[is_valid], values[is_valid], minlength=weights.shape[1])
    counts = np.bincount(clusters[is_valid], minlength=weights.shape[1])
    return (weights @ sums) / (weights @ counts)


def _resample_rejection_rates(
    similarities: np.ndarray, thresholds: np.ndarray, clusters: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the fraction of trials below each sorted threshold: (resamples, thresholds)."""
    bins = np.searchsorted(thresholds, similarities, side="right")
    bins[np.isnan(similarities)] = 0
    shape = (weights.shape[1], len(thresholds) + 1)
    bins += clusters * shape[1]
    histograms = np.bincount(bins, minlength=shape[0] * shape[1])
    counts = (weights @ histograms.reshape(shape).astype(float)).cumsum(axis=1)
    return counts[:, :-1] / counts[:, -1:]


def _resample_curves(
    pairs: Comparisons, thresholds: np.ndarray, resampling: Resampling
) -> tuple[np.ndarray, np.ndarray]:
    """Return FMR and FNMR at sorted similarity thresholds, each (resamples, thresholds)."""
    genuine, impostor = pairs.as_similarities()
    genuine_clusters, impostor_clusters, weights, _ = resampling
    fmr = 1 - _resample_rejection_rates(impostor, thresholds, impostor_clusters, weights)
    fnmr = _resample_rejection_rates(genuine, thresholds, genuine_clusters, weights)
    return fmr, fnmr


def _select_order_statistics(
    similarities: np.ndarray, quantile: float, grid_size: int = GRID_SIZE
) -> np.ndarray:
    """Return distinct scores: every one near `quantile`, and geometrically fewer further away.

    The grid's spacing is then a small fraction of a resample's deviation, at any sample size.
    """
    ordered = np.sort(np.where(np.isnan(similarities), -np.inf, similarities))
    distinct = np.unique(ordered)
    if len(distinct) <= 2 * grid_size:
        return distinct
    offsets = np.geomspace(1, len(ordered), grid_size).round().astype(int)
    indices = round(quantile * len(ordered)) + np.r_[-offsets, 0, offsets]
    return np.unique(ordered[indices.clip(0, len(ordered) - 1)])


def _resample_roc_metric(
    evaluate: Callable[[np.ndarray, np.ndarray], float],
    pairs: Comparisons,
    resampling: Resampling,
    fnmr: float,
) -> np.ndarray:
    """Apply `evaluate(fmr, fnmr)` to each resample's ROC, which is most detailed near `fnmr`."""
    steps = _select_order_statistics(pairs.as_similarities()[0], fnmr)
    curves = _resample_curves(pairs, verification.get_corner_thresholds(steps), resampling)
    return np.array([evaluate(*curve) for curve in zip(*curves, strict=True)])


def _resample_eer(pairs: Comparisons, resampling: Resampling) -> Replicates:
    def interpolate_eer(fmr: np.ndarray, fnmr: np.ndarray) -> float:
        return float(np.interp(0, fnmr - fmr, fnmr))

    eer = verification.equal_error_rate(pairs)
    return eer, _resample_roc_metric(interpolate_eer, pairs, resampling, fnmr=eer)


def _resample_auc(pairs: Comparisons, resampling: Resampling) -> Replicates:
    replicates = _resample_roc_metric(verification.integrate_roc, pairs, resampling, fnmr=0)
    return verification.roc_auc(pairs), replicates


def _resample_min_cllr(pairs: Comparisons, resampling: Resampling) -> Replicates:
    replicates = _resample_roc_metric(detection_cost.minimise_cllr, pairs, resampling, fnmr=0)
    return detection_cost.min_cllr(pairs), replicates


def _resample_min_dcf(
    pairs: Comparisons,
    resampling: Resampling,
    *,
    target_prior: float = 0.01,
    miss_cost: float = 1,
    false_match_cost: float = 1,
) -> Replicates:
    def compute_costs(fmr: np.ndarray, fnmr: np.ndarray) -> np.ndarray:
        return detection_cost.compute_detection_cost(
            fmr, fnmr, target_prior, miss_cost, false_match_cost
        )

    def minimise_cost(fmr: np.ndarray, fnmr: np.ndarray) -> float:
        return float(compute_costs(fmr, fnmr).min(initial=1))

    _, fmr, fnmr = verification.error_curve(pairs)
    optimal_fnmr = fnmr[compute_costs(fmr, fnmr).argmin()]
    replicates = _resample_roc_metric(minimise_cost, pairs, resampling, optimal_fnmr)
    return minimise_cost(fmr, fnmr), replicates


def _resample_fnmr_at_fmr(pairs: Comparisons, resampling: Resampling, *, fmr: float) -> Replicates:
    estimate = verification.fnmr_at_fmr(pairs, fmr).fnmr
    steps = _select_order_statistics(pairs.as_similarities()[1], 1 - fmr, 2 * GRID_SIZE)
    fmrs, fnmrs = _resample_curves(pairs, np.nextafter(steps, np.inf), resampling)
    # Each resample chooses its threshold again: the first one that meets the target.
    return estimate, fnmrs.min(axis=1, where=fmrs <= fmr + 1e-12, initial=1)


def _resample_error_rate(
    fmr_weight: float, pairs: Comparisons, resampling: Resampling, *, threshold: float
) -> Replicates:
    """Resample a weighted mean of FMR and FNMR at a fixed threshold."""
    _, fmr, fnmr = verification.error_rates(pairs, threshold)
    thresholds = np.array([polarity_sign(pairs.polarity) * threshold], dtype=float)
    fmrs, fnmrs = _resample_curves(pairs, thresholds, resampling)
    estimate = fmr_weight * fmr + (1 - fmr_weight) * fnmr
    return estimate, fmr_weight * fmrs[:, 0] + (1 - fmr_weight) * fnmrs[:, 0]


def _resample_cllr(pairs: Comparisons, resampling: Resampling) -> Replicates:
    genuine_losses, impostor_losses = detection_cost.compute_log_losses(pairs)
    genuine_clusters, impostor_clusters, weights, _ = resampling
    genuine_means = _resample_means(genuine_losses, genuine_clusters, weights)
    impostor_means = _resample_means(impostor_losses, impostor_clusters, weights)
    return detection_cost.cllr(pairs), (genuine_means + impostor_means) / 2


def _resample_d_prime(pairs: Comparisons, resampling: Resampling) -> Replicates:
    means = []
    variances = []
    for scores, clusters in zip(pairs.as_similarities(), resampling[:2], strict=True):
        offset = np.nanmean(scores)  # Centring avoids cancellation in the variance.
        mean = _resample_means(scores - offset, clusters, resampling.weights)
        mean_square = _resample_means((scores - offset) ** 2, clusters, resampling.weights)
        means.append(offset + mean)
        variances.append(mean_square - mean**2)
    return verification.d_prime(pairs), (means[0] - means[1]) / np.sqrt(np.mean(variances, axis=0))


class Metric(NamedTuple):
    """A metric that can be resampled.

    Attributes:
        resample: Takes the comparisons, a `Resampling` and the metric's parameters.
        classes: The classes of trials on which the metric depends.
        bounds: The range of its values.
        is_optimised: Whether it is a minimum over fitted parameters, and so biased low.
    """

    resample: Callable[..., Replicates]
    classes: tuple[str, ...] = ("genuine", "impostor")
    bounds: tuple[float, float] = (0, 1)
    is_optimised: bool = False


METRICS = {
    "eer": Metric(_resample_eer),
    "fnmr_at_fmr": Metric(_resample_fnmr_at_fmr),
    "auc": Metric(_resample_auc),
    "min_dcf": Metric(_resample_min_dcf, is_optimised=True),
    "min_cllr": Metric(_resample_min_cllr, is_optimised=True),
    "cllr": Metric(_resample_cllr, bounds=(0, np.inf)),
    "d_prime": Metric(_resample_d_prime, bounds=(-np.inf, np.inf)),
    "hter": Metric(partial(_resample_error_rate, 0.5)),
    **dict.fromkeys(["fnmr", "bpcer"], Metric(partial(_resample_error_rate, 0), ("genuine",))),
    **dict.fromkeys(
        ["fmr", "apcer", "iapmr"], Metric(partial(_resample_error_rate, 1), ("impostor",))
    ),
}
