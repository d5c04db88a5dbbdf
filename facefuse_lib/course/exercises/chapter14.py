"""Test cases, reference solutions and common mistakes for chapter 14's exercises."""

from itertools import combinations

import numpy as np

from facefuse_lib.viz.lesson import Exercise


def _count_pairs(scan_counts: list[int]) -> tuple[int, int]:
    """Return the numbers of genuine and impostor pairs, by enumerating all pairs."""
    subject_ids = np.repeat(range(len(scan_counts)), scan_counts)
    is_genuine = [first == second for first, second in combinations(subject_ids, 2)]
    return sum(is_genuine), len(is_genuine) - sum(is_genuine)


def _compute_threshold_errors(
    levels: np.ndarray, labels: np.ndarray, weights: np.ndarray, level_count: int
) -> np.ndarray:
    """Return, for each threshold, the weighted error of predicting +1 at or below it."""
    return np.array(
        [weights[(levels <= threshold) != (labels > 0)].sum() for threshold in range(level_count)]
    )


count_pairs = Exercise(
    reference=_count_pairs,
    cases=[([2, 3],), ([4, 4, 1, 3],)],
    hint="A group of n captures makes n(n - 1)/2 pairs. Every other pair is an impostor pair.",
    mistakes={
        "Two captures make one pair, whichever comes first.": (
            lambda scan_counts: [2 * count for count in _count_pairs(scan_counts)]
        ),
        "Your second number counts all the pairs, the genuine ones too.": (
            lambda scan_counts: np.cumsum(_count_pairs(scan_counts))
        ),
    },
)

compute_stump_errors = Exercise(
    reference=_compute_threshold_errors,
    cases=[
        (np.array([0, 1, 1, 3]), np.array([1, 1, -1, -1]), np.array([0.1, 0.4, 0.2, 0.3]), 4),
        (np.array([2, 0, 1, 2]), np.array([1, -1, 1, -1]), np.array([0.5, 0.1, 0.1, 0.3]), 5),
    ],
    hint="Errors are genuine pairs above the threshold, and impostor pairs at or below it.",
    mistakes={
        "A level equal to the threshold predicts +1.": (
            lambda levels, labels, weights, level_count: _compute_threshold_errors(
                levels + 1, labels, weights, level_count
            )
        ),
        "That is the weight that each stump classifies correctly.": (
            lambda levels, labels, weights, level_count: _compute_threshold_errors(
                levels, -labels, weights, level_count
            )
        ),
        "Add up the weights of the errors, instead of counting them.": (
            lambda levels, labels, weights, level_count: _compute_threshold_errors(
                levels, labels, np.full(len(weights), 1 / len(weights)), level_count
            )
        ),
    },
)
