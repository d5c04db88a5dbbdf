"""Test cases, reference solutions and common mistakes for chapter 19's exercises."""

import numpy as np

from facefuse_lib.evaluation.verification import error_rates
from facefuse_lib.scores import Comparisons
from facefuse_lib.viz.lesson import Exercise


def _compute_max_frr(genuine: np.ndarray, labels: np.ndarray, threshold: float) -> float:
    """Return the maximum FRR over the groups in `labels`."""
    groups = (Comparisons(genuine[labels == label], np.zeros(1)) for label in set(labels))
    return max(error_rates(pairs, threshold).fnmr for pairs in groups)


compute_max_frr = Exercise(
    reference=_compute_max_frr,
    cases=[
        (np.array([5, 6, 7, 2, 8, 3, np.nan, 1, 6]), np.array(list("AAAAABBBB")), 3),
        (np.array([1, 2, 9, 4, 5, 6, 7.0]), np.array(list("CCCDDDD")), 4),
    ],
    hint="For each label, find the fraction of its scores that do not reach the threshold.",
    mistakes={
        "That is the pooled rate. Measure each group separately.": (
            lambda scores, labels, threshold: _compute_max_frr(
                scores, np.zeros(len(scores)), threshold
            )
        ),
        "A failure to acquire is a rejection, but NaN < threshold is False.": (
            lambda scores, labels, threshold: _compute_max_frr(
                np.nan_to_num(scores, nan=threshold), labels, threshold
            )
        ),
        "A score equal to the threshold is a match.": (
            lambda scores, labels, threshold: _compute_max_frr(scores, labels, threshold + 1e-9)
        ),
    },
)

KEY = np.array([[1, 0, -1], [-2, 1, 1], [0, 3, -1], [1, -1, 2], [-1, -1, 1]])

compute_hamming_distance = Exercise(
    reference=lambda first, second, key: np.mean((key @ first > 0) != (key @ second > 0)),
    cases=[
        (np.array([3, 1, 2]), np.array([2, 1, 4]), KEY),
        (np.array([1, -2, 4]), np.array([3, -5, 11]), KEY),
        (np.array([1, 2, -1]), np.array([-2, -3, 1]), KEY),
    ],
    hint="`key @ first` holds every dot product. Convert those to bits before you compare.",
    mistakes={
        "That is the fraction of bits that agree.": (
            lambda first, second, key: np.mean((key @ first > 0) == (key @ second > 0))
        ),
        "That is a count. Return the fraction.": (
            lambda first, second, key: np.sum((key @ first > 0) != (key @ second > 0))
        ),
        "Take the bits from the dot products with the key, not from the vectors.": (
            lambda first, second, key: np.mean((first > 0) != (second > 0))
        ),
    },
)
