"""The reliability of a rank-1 decision (chapter 10; Gökberk and Akarun, section 4)."""

from typing import Literal

import numpy as np

from facefuse_lib.errors import InputError
from facefuse_lib.fusion.normalisation import MAX_MAGNITUDE
from facefuse_lib.scores import Scores

Cutoff = Literal["dynamic", "median"] | int


def sorted_distances(scores: Scores) -> np.ndarray:
    """Return each probe's scores as distances, shape (probes, identities): ascending, NaN last."""
    return np.sort(-scores.similarity, axis=1)


def cutoff_ranks(distances: np.ndarray, cutoff: Cutoff = "dynamic") -> np.ndarray:
    """Return the rank K, counted from 1, whose distance scales the margin. Shape (probes,).

    The paper puts K at the steepest step "along the tails". The steepest step
    overall is usually the first, which would make every reliability 1. So the
    dynamic K is the rank just before the steepest step in the far half of the
    list: the last identity before the outliers.

    Args:
        distances: The result of `sorted_distances`.
        cutoff: "dynamic", "median" or a fixed rank. K is at least 3, given three scores.
    """
    score_counts = np.isfinite(distances).sum(axis=1)
    if cutoff == "dynamic":
        steps = np.diff(distances, axis=1, append=np.nan)
        ranks = np.arange(1, distances.shape[1] + 1)
        last_ranks = score_counts[:, None]
        in_far_half = (ranks >= last_ranks / 2) & (ranks < last_ranks)
        k = np.where(in_far_half, steps, -np.inf).argmax(axis=1) + 1
    elif cutoff == "median":
        k = (score_counts + 1) // 2
    elif isinstance(cutoff, int | np.integer):
        k = np.full(len(distances), cutoff)
    else:
        raise InputError(f"cutoff={cutoff!r} must be 'dynamic', 'median' or an integer.")
    return np.minimum(np.maximum(k, 3), score_counts)


def reliability(scores: Scores, cutoff: Cutoff = "dynamic") -> np.ndarray:
    """Return the relative rank-1 margin (s2 - s1) / (sK - s1), from 0 to 1. Shape (probes,).

    It is not a probability. It is invariant to scaling and shifting the scores.
    It is 0 if the first K scores are equal, or if there are fewer than three.

    >>> reliability(Scores.distances([1, 3, 4, 5, 6, 20]))  # K = 5, before the outlier
    array([0.4])
    """
    if len(scores.identities) < 3:
        return np.zeros(len(scores.probes))
    distances = np.maximum(sorted_distances(scores), -MAX_MAGNITUDE)
    k = cutoff_ranks(distances, cutoff)
    margin = distances[:, 1] - distances[:, 0]
    spread = distances[np.arange(len(k)), k - 1] - distances[:, 0]
    is_defined = (k >= 3) & (spread > 0)
    return np.divide(margin, spread, out=np.zeros(len(k)), where=is_defined)
