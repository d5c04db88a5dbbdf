"""Test cases, reference solutions and common mistakes for chapter 1's exercises."""

import numpy as np

from facefuse_lib.evaluation.verification import error_rates
from facefuse_lib.scores import Comparisons
from facefuse_lib.viz.lesson import Exercise

compute_far_frr = Exercise(
    reference=lambda genuine, impostor, threshold: error_rates(
        Comparisons(genuine, impostor, "distance"), threshold
    )[1:],
    cases=[
        (np.array([0.4, 0.8, 1.0, 1.3]), np.array([0.9, 1.0, 1.6, 2.0, 2.2]), 1.0),
        (np.array([0.5, np.nan, 0.7, 1.5]), np.array([1.1, np.nan, 1.9]), 1.2),
    ],
    hint="Find which attempts match. The FAR is the fraction of impostor attempts that do, and "
    "the FRR is the fraction of genuine attempts that do not.",
    mistakes={
        "These are distances: small scores match.": (
            lambda genuine, impostor, threshold: (
                np.mean(impostor >= threshold),
                np.mean(genuine < threshold),
            )
        ),
        "A genuine attempt that fails to acquire is a false rejection.": (
            lambda genuine, impostor, threshold: (
                np.mean(impostor <= threshold),
                np.mean(genuine > threshold),
            )
        ),
        "Those are the FMR and FNMR. The FAR and FRR also count the failures to acquire.": (
            lambda genuine, impostor, threshold: (
                np.mean(impostor[~np.isnan(impostor)] <= threshold),
                np.mean(genuine[~np.isnan(genuine)] > threshold),
            )
        ),
        "A distance equal to the threshold matches.": (
            lambda genuine, impostor, threshold: (
                np.mean(impostor < threshold),
                1 - np.mean(genuine < threshold),
            )
        ),
    },
)

compute_fpir = Exercise(
    reference=lambda distances, threshold: (distances <= threshold).any(axis=1).mean(),
    cases=[
        (np.array([[1.3, 1.7, 0.8], [1.4, 2.1, 1.6]]), 1.0),
        (np.array([[0.9, np.nan], [1.5, 1.2], [0.7, 1.0], [np.nan, np.nan], [np.nan, 1.1]]), 1.2),
    ],
    hint="Find the rows in which any distance matches, and return their fraction of all rows.",
    mistakes={
        "That is the FMR. Count non-mated probes, not comparisons.": (
            lambda distances, threshold: np.mean(distances <= threshold)
        ),
        "A probe is a row, not a column.": (
            lambda distances, threshold: (distances <= threshold).any(axis=0).mean()
        ),
        "One failed comparison must not hide a match in the same row.": (
            lambda distances, threshold: np.mean(distances.min(axis=1) <= threshold)
        ),
        "A distance equal to the threshold matches.": (
            lambda distances, threshold: (distances < threshold).any(axis=1).mean()
        ),
    },
)
