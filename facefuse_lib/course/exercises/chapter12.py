"""Test cases, reference solutions and common mistakes for chapter 12's exercises."""

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

from facefuse_lib.evaluation.uncertainty import sum_by_subject
from facefuse_lib.viz.lesson import Exercise


def _compute_sign_flip_p_value(
    first: np.ndarray,
    second: np.ndarray,
    subject_ids: Sequence,
    is_extreme: Callable = lambda totals, observed: abs(totals) >= abs(observed),
) -> float:
    """Return the fraction of all per-subject sign patterns whose total satisfies `is_extreme`."""
    gains, _ = sum_by_subject(first - second, subject_ids)
    return is_extreme(
        np.array(list(product([-1, 1], repeat=len(gains)))) @ gains, gains.sum()
    ).mean()


compute_p_value = Exercise(
    reference=_compute_sign_flip_p_value,
    cases=[
        (np.array([1, 1, 1, 1, 0]), np.array([0, 0, 0, 0, 1]), np.array(list("AABCD"))),
        (np.array([0, 0, 0, 0, 1, 0]), np.array([1, 1, 1, 1, 1, 1]), np.array(list("ABACBA"))),
    ],
    hint="Total each person's gain, then count the sign patterns at least as far from zero.",
    mistakes={
        "Flip the signs of people, not of probes.": (
            lambda first, second, _: _compute_sign_flip_p_value(first, second, range(len(first)))
        ),
        "Count large totals in both directions.": (
            lambda first, second, subject_ids: _compute_sign_flip_p_value(
                first, second, subject_ids, np.greater_equal
            )
        ),
        "A total exactly as large as the observed one counts too.": (
            lambda first, second, subject_ids: _compute_sign_flip_p_value(
                first, second, subject_ids, lambda totals, observed: abs(totals) > abs(observed)
            )
        ),
    },
)


def _compute_holm_thresholds(p_values: np.ndarray, level: float) -> np.ndarray:
    """Return Holm's significance threshold for each p-value, in ascending order."""
    return level / np.arange(len(p_values), 0, -1)


count_significant = Exercise(
    reference=lambda p_values, level: np.cumprod(
        np.sort(p_values) < _compute_holm_thresholds(p_values, level)
    ).sum(),
    cases=[
        (np.array([0.04, 0.001, 0.03, 0.015]), 0.05),
        (np.array([0.09, 0.02, 0.04]), 0.1),
        (np.array([0.03, 0.04]), 0.05),
    ],
    hint="Go from the smallest p-value upwards, dividing the level by how many are left.",
    mistakes={
        "That is Bonferroni's correction. The divisor falls by one at each step.": (
            lambda p_values, level: np.sum(p_values < level / len(p_values))
        ),
        "Stop at the first p-value that fails.": (
            lambda p_values, level: np.sum(
                np.sort(p_values) < _compute_holm_thresholds(p_values, level)
            )
        ),
        "Sort the p-values first.": (
            lambda p_values, level: np.cumprod(
                p_values < _compute_holm_thresholds(p_values, level)
            ).sum()
        ),
    },
)
