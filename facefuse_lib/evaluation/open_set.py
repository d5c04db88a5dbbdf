"""Open-set identification rates, for probes whose subject may not be enrolled (chapter 1)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from facefuse_lib.errors import UnsupportedDataError
from facefuse_lib.evaluation.identification import hits
from facefuse_lib.evaluation.verification import (
    compute_match_rate,
    require_comparable,
    threshold_for_rate,
)
from facefuse_lib.scores import Scores, Truth, genuine_mask, polarity_sign, true_columns


class OpenSetRates(NamedTuple):
    """Open-set error rates, each with the shape of the requested thresholds.

    Attributes:
        threshold: In the units of the scores.
        fpir: The fraction of non-mated probes for which any identity meets the threshold.
        fnir: The fraction of mated probes whose mate is outranked or does not meet it.
    """

    threshold: np.ndarray
    fpir: np.ndarray
    fnir: np.ndarray


def _get_non_mated_maxima(scores: Scores, truth: Truth) -> np.ndarray:
    """Return the highest similarity of each non-mated probe."""
    require_comparable(scores)
    is_non_mated = true_columns(scores, truth) < 0
    if not is_non_mated.any():
        raise UnsupportedDataError("FPIR needs probes of subjects who are not enrolled.")
    return np.fmax.reduce(scores.similarity[is_non_mated], axis=1)


def open_set_rates(
    scores: Scores, truth: Truth, threshold: ArrayLike, rank: int = 1
) -> OpenSetRates:
    """Return FPIR and FNIR at one or more thresholds, for a candidate list of length `rank`."""
    thresholds = np.asarray(threshold, dtype=float)
    similarity_thresholds = polarity_sign(scores.polarity) * thresholds
    fpir = compute_match_rate(_get_non_mated_maxima(scores, truth), similarity_thresholds)
    is_genuine = genuine_mask(scores, truth)
    mated_hits = hits(scores, truth, rank)[is_genuine.any(axis=1)]
    is_match = scores.similarity[is_genuine] >= similarity_thresholds[..., None]
    return OpenSetRates(thresholds, fpir, 1 - (mated_hits * is_match).mean(axis=-1))


def fnir_at_fpir(scores: Scores, truth: Truth, fpir: float, rank: int = 1) -> OpenSetRates:
    """Return the rates at the most lenient threshold whose FPIR is at most `fpir`."""
    maxima = _get_non_mated_maxima(scores, truth)
    similarity_threshold = threshold_for_rate(maxima, fpir, "non-mated probes")
    threshold = polarity_sign(scores.polarity) * similarity_threshold
    return open_set_rates(scores, truth, threshold, rank)
