"""Test cases, reference solutions and common mistakes for chapter 17's exercises."""

import numpy as np

from facefuse_lib.viz.lesson import Exercise

trimmed_distance = Exercise(
    reference=lambda residuals, count: np.sort(np.abs(residuals))[:, :count].mean(axis=1),
    cases=[
        (np.array([[12, 0.5, 0.5, 0.5], [2, 2, 2, 2]]), 3),
        (np.array([[-9, 1, np.nan, -2, 4], [3, np.nan, -1, np.nan, 5]]), 2),
    ],
    hint="Sort each row's absolute residuals, and average the first few. NaN sorts last.",
    mistakes={
        "A residual of -9 mm is a large one: take absolute values before you sort.": (
            lambda residuals, count: np.abs(np.sort(residuals)[:, :count]).mean(axis=1)
        ),
        "A negative residual must not cancel a positive one: use absolute values.": (
            lambda residuals, count: np.sort(residuals)[:, :count].mean(axis=1)
        ),
        "Keep the smallest residuals, not the first ones.": (
            lambda residuals, count: np.abs(residuals)[:, :count].mean(axis=1)
        ),
    },
)

select_then_test = Exercise(
    reference=lambda hits, is_tuning: hits[
        hits[:, is_tuning].sum(axis=1).argmax(), ~is_tuning
    ].mean(),
    cases=[
        (
            np.array([[1, 0, 0, 1, 1, 1, 0], [1, 1, 1, 0, 1, 0, 0], [0, 1, 0, 0, 1, 1, 0]]),
            np.array([True, True, True, False, False, False, False]),
        ),
        (np.array([[1, 0, 1, 0, 1], [0, 1, 1, 1, 0]]), np.array([False, True, False, True, False])),
    ],
    hint="Find the row with the most hits in the tuning columns, and average its other columns.",
    mistakes={
        "That is the best setting's accuracy on the probes that selected it.": (
            lambda hits, is_tuning: hits[:, is_tuning].mean(axis=1).max()
        ),
        "The test probes must not influence the selection.": (
            lambda hits, is_tuning: hits[:, ~is_tuning].mean(axis=1).max()
        ),
        "Leave the tuning probes out of the figure that you report.": (
            lambda hits, is_tuning: hits[hits[:, is_tuning].sum(axis=1).argmax()].mean()
        ),
    },
)
