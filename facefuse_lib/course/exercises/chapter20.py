"""Test cases, reference solutions and common mistakes for chapter 20's exercises."""

import numpy as np

from facefuse_lib.fusion.cohort_norms import CohortNorm, TNorm, ZNorm
from facefuse_lib.scores import Scores
from facefuse_lib.viz.lesson import Exercise


def _normalise_scores(norm: CohortNorm, scores: np.ndarray, cohort: np.ndarray) -> np.ndarray:
    """Return `scores` normalised by `norm`, after fitting it to `cohort`."""
    return norm.fit(Scores.similarities(cohort)).transform(Scores.similarities(scores)).values


apply_s_norm = Exercise(
    reference=lambda scores, z_cohort, t_cohort: (
        (
            _normalise_scores(ZNorm(), scores, z_cohort)
            + _normalise_scores(TNorm(), scores, t_cohort)
        )
        / 2
    ),
    cases=[
        (np.array([[9.0, 4], [3, 12]]), np.array([[1.0, 2], [3, 6]]), np.array([[0.0, 6], [1, 3]])),
        (np.array([[8.0, 1, 5]]), np.array([[2.0, 0, 1], [4, 4, 2]]), np.array([[1.0, 3, 3, 9]])),
    ],
    hint="Z-norm needs a mean and a standard deviation for each column of `z_cohort`, and "
    "T-norm for each row of `t_cohort`.",
    mistakes={
        "That is Z-norm alone.": (
            lambda scores, z_cohort, t_cohort: _normalise_scores(ZNorm(), scores, z_cohort)
        ),
        "That is T-norm alone.": (
            lambda scores, z_cohort, t_cohort: _normalise_scores(TNorm(), scores, t_cohort)
        ),
        "Take the mean of the two, not their sum.": (
            lambda scores, z_cohort, t_cohort: (
                _normalise_scores(ZNorm(), scores, z_cohort)
                + _normalise_scores(TNorm(), scores, t_cohort)
            )
        ),
        "A probe's mean belongs to its row. Use `keepdims=True`.": (
            lambda scores, z_cohort, t_cohort: (
                (
                    _normalise_scores(ZNorm(), scores, z_cohort)
                    + (scores - t_cohort.mean(axis=1)) / t_cohort.std(axis=1)
                )
                / 2
            )
        ),
    },
)

run_cascade = Exercise(
    reference=lambda face, finger, low, high, threshold: np.where(
        face >= high, True, ~(face < low) & (finger >= threshold)
    ),
    cases=[
        (np.array([0.8, 0.6, 0.6, 0.4]), np.array([5, 40, 10, 90]), 0.5, 0.7, 20),
        (np.array([0.7, 0.5, np.nan, np.nan]), np.array([5, 20, 60, 5]), 0.5, 0.7, 20),
    ],
    hint="Accept where the face reaches `high`, and also where it is not below `low` and the "
    "finger matches. A score equal to a threshold reaches it.",
    mistakes={
        "That is OR. A face below `low` is rejected, whatever the finger's score is.": (
            lambda face, finger, low, high, threshold: (face >= high) | (finger >= threshold)
        ),
        "That is AND. A face that reaches `high` needs no finger.": (
            lambda face, finger, low, high, threshold: (face >= low) & (finger >= threshold)
        ),
        "If the face comparison failed, the finger decides.": (
            lambda face, finger, low, high, threshold: (
                (face >= high) | ((face >= low) & (finger >= threshold))
            )
        ),
    },
)
