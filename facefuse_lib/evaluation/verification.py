"""Verification (1:1) error rates (chapter 1).

A comparison matches when its score equals the threshold or is more similar. Thresholds are in
the units of the scores. A failed comparison (NaN) never matches.
"""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from facefuse_lib.errors import InputError, UnsupportedDataError
from facefuse_lib.scores import (
    Comparisons,
    Scores,
    Truth,
    genuine_mask,
    get_subject_ids,
    polarity_sign,
)


class OperatingPoint(NamedTuple):
    """A threshold, with its false match rate and false non-match rate."""

    threshold: float
    fmr: float
    fnmr: float


class ErrorCurve(NamedTuple):
    """Error rates at many thresholds. A DET plots fnmr against fmr; a ROC plots 1 - fnmr."""

    thresholds: np.ndarray
    fmr: np.ndarray
    fnmr: np.ndarray


def require_comparable(scores: Scores) -> None:
    """Raise `UnsupportedDataError` if no global threshold applies to `scores`."""
    if not scores.comparable:
        raise UnsupportedDataError(
            "These scores have a different scale for each probe (votes, ranks, or per-probe "
            "normalisation), so one threshold is not safe for all. Use a rule that adds scores, "
            "and fit it on validation data."
        )


def comparisons(scores: Scores, truth: Truth) -> Comparisons:
    """Split a score matrix into genuine and impostor scores, with the probes' subject ids."""
    require_comparable(scores)
    is_genuine = genuine_mask(scores, truth)
    genuine_counts = is_genuine.any(axis=1)
    trial_counts = np.append(genuine_counts, len(scores.identities) - genuine_counts)
    subject_ids = pd.Categorical(get_subject_ids(scores, truth) * 2).repeat(trial_counts)
    return Comparisons(
        scores.values[is_genuine],
        scores.values[~is_genuine],
        scores.polarity,
        subject_ids=subject_ids,
    )


def compute_match_rate(similarities: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Return the fraction of `similarities` at or above each threshold. NaN never matches."""
    # Scores below every finite threshold are not sorted: they can match only at minus infinity.
    is_unbounded = thresholds == -np.inf
    ordered = similarities[similarities >= np.min(thresholds, initial=np.inf, where=~is_unbounded)]
    ordered.sort()
    match_counts = len(ordered) - np.searchsorted(ordered, thresholds)
    scored_count = np.count_nonzero(~np.isnan(similarities))
    return np.where(is_unbounded, scored_count, match_counts) / len(similarities)


def error_rates(pairs: Comparisons, threshold: float) -> OperatingPoint:
    """Return FMR and FNMR at one threshold, such as one that was fixed on development data."""
    matches = np.greater_equal if pairs.polarity == "similarity" else np.less_equal
    fmr = np.count_nonzero(matches(pairs.impostor, threshold)) / len(pairs.impostor)
    fnmr = np.count_nonzero(~matches(pairs.genuine, threshold)) / len(pairs.genuine)
    return OperatingPoint(float(threshold), fmr, fnmr)


def get_corner_thresholds(genuine_similarities: np.ndarray) -> np.ndarray:
    """Return the similarity thresholds of the ROC's corners, in increasing order.

    FNMR changes only at genuine scores, so the corners lie at them and just above them.
    """
    steps = genuine_similarities[~np.isnan(genuine_similarities)]
    return np.unique(np.concatenate([[-np.inf], steps, np.nextafter(steps, np.inf), [np.inf]]))


def error_curve(pairs: Comparisons, thresholds: ArrayLike | None = None) -> ErrorCurve:
    """Return FMR and FNMR at `thresholds`, or by default at every corner, lenient to strict."""
    genuine, impostor = pairs.as_similarities()
    sign = polarity_sign(pairs.polarity)
    if thresholds is None:
        similarity_thresholds = get_corner_thresholds(genuine)
    else:
        similarity_thresholds = sign * np.asarray(thresholds, dtype=float)
    fmr = compute_match_rate(impostor, similarity_thresholds)
    fnmr = 1 - compute_match_rate(genuine, similarity_thresholds)
    return ErrorCurve(sign * similarity_thresholds, fmr, fnmr)


def equal_error_rate(pairs: Comparisons) -> float:
    """Return the EER: the error rate where the linearly interpolated ROC crosses FMR = FNMR.

    FNMR rises with the threshold and FMR falls, so they cross at the last genuine score where
    FNMR <= FMR, which bisection finds.

    >>> round(equal_error_rate(Comparisons([0.9, 0.6, 0.4], [0.5, 0.3])), 4)
    0.3333
    """
    sign = polarity_sign(pairs.polarity)
    steps = np.unique(sign * pairs.genuine[~np.isnan(pairs.genuine)])

    def fnmr_exceeds_fmr(similarity: float) -> bool:
        _, fmr, fnmr = error_rates(pairs, sign * similarity)
        return fnmr > fmr

    last = bisect_left(steps, True, key=fnmr_exceeds_fmr) - 1
    if last < 0:  # Failed comparisons alone keep FNMR above FMR.
        return float(np.isnan(pairs.genuine).mean())
    # The ROC segment from accepting that score to rejecting it. It slopes if an impostor ties.
    thresholds = sign * np.array([steps[last], np.nextafter(steps[last], np.inf)])
    ends = [error_rates(pairs, threshold) for threshold in thresholds]
    return float(np.interp(0, [end.fnmr - end.fmr for end in ends], [end.fnmr for end in ends]))


def equal_error_threshold(pairs: Comparisons) -> float:
    """Return the threshold that minimises `|FMR - FNMR|`, midway between two adjacent scores.

    Choose it on development data, and pass it to `half_total_error_rate` with the test data.

    >>> equal_error_threshold(Comparisons([6, 8], [1, 2]))
    4.0
    """
    sign = polarity_sign(pairs.polarity)
    similarities = np.unique(np.concatenate(pairs.as_similarities()))
    similarities = similarities[np.isfinite(similarities)]
    if not similarities.size:
        raise UnsupportedDataError("pairs has no finite score, so no threshold can be chosen.")
    midpoints = (similarities[:-1] + similarities[1:]) / 2
    curve = error_curve(pairs, sign * np.append(similarities[0], midpoints))
    imbalance = np.abs(curve.fmr - curve.fnmr).round(12)
    candidates = np.flatnonzero(imbalance == imbalance.min())
    return float(curve.thresholds[candidates[(curve.fmr + curve.fnmr)[candidates].argmin()]])


def half_total_error_rate(pairs: Comparisons, threshold: float) -> float:
    """Return the HTER, (FMR + FNMR) / 2, at a `threshold` that was fixed on development data."""
    _, fmr, fnmr = error_rates(pairs, threshold)
    return (fmr + fnmr) / 2


def integrate_roc(fmr: np.ndarray, fnmr: np.ndarray) -> float:
    """Return the area under a ROC, from error rates ordered from lenient to strict."""
    return float(-np.trapezoid(1 - np.r_[0, fnmr, 1], np.r_[1, fmr, 0]))


def roc_auc(pairs: Comparisons) -> float:
    """Return the area under the ROC: the probability that a genuine score beats an impostor's.

    A tie counts one half. A failed comparison ranks below every score.

    >>> roc_auc(Comparisons([0.35, 0.8], [0.1, 0.4]))
    0.75
    """
    _, fmr, fnmr = error_curve(pairs)
    return integrate_roc(fmr, fnmr)


def threshold_for_rate(similarities: np.ndarray, rate: float, description: str) -> float:
    """Return the lowest threshold that at most the fraction `rate` of `similarities` reach.

    `description` names the scores in the error message.
    """
    if not 0 < rate < 1:
        raise InputError(f"The target rate (fmr or fpir) must lie between 0 and 1, not {rate}.")
    max_matches = int(rate * len(similarities) + 1e-9)
    if max_matches < 1:
        raise UnsupportedDataError(
            f"{len(similarities)} {description} are too few to measure a rate of {rate:g}. "
            f"That takes at least {np.ceil(1 / rate):.0f}; choose a higher rate or add data."
        )
    values = np.where(np.isnan(similarities), -np.inf, similarities)
    highest_rejected = np.partition(values, -max_matches - 1)[-max_matches - 1]
    return float(np.nextafter(highest_rejected, np.inf))


def fnmr_at_fmr(pairs: Comparisons, fmr: float) -> OperatingPoint:
    """Return the operating point of the most lenient threshold whose FMR is at most `fmr`.

    Choose it on development data, then report `error_rates` on other subjects at that threshold.
    """
    similarity_threshold = threshold_for_rate(pairs.as_similarities()[1], fmr, "impostor scores")
    return error_rates(pairs, polarity_sign(pairs.polarity) * similarity_threshold)


def d_prime(pairs: Comparisons) -> float:
    """Return d': the difference of the two means, in pooled standard deviations.

    Failed comparisons are excluded. A negative value suggests that the polarity is wrong.
    """
    genuine, impostor = pairs.as_similarities()
    mean, variance = (np.nanmean, np.nanvar) if pairs.failed else (np.mean, np.var)  # For speed.
    mean_difference = mean(genuine) - mean(impostor)
    pooled_deviation = np.sqrt((variance(genuine) + variance(impostor)) / 2)
    with np.errstate(divide="ignore"):
        return float(mean_difference / pooled_deviation) if mean_difference else 0.0
