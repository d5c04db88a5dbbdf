"""Test cases, reference solutions and common mistakes for chapter 15's exercises."""

from collections.abc import Callable

import numpy as np

from facefuse_lib.viz.lesson import Exercise


def _make_3d_fraction(transform: Callable[[np.ndarray], np.ndarray]) -> Callable:
    """Return a function that computes the 3D modality's fraction of `transform(weights)`."""
    return lambda modalities, weights: np.average(
        np.equal(modalities, "3D"), weights=transform(weights)
    )


compute_3d_fraction = Exercise(
    reference=_make_3d_fraction(np.abs),
    cases=[
        (np.array(["3D", "2D", "2D", "3D"]), np.array([0.9, 0.6, 0.3, -0.2])),
        (np.array(["2D", "3D", "2D"]), np.array([1.0, 0.5, -0.5])),
    ],
    hint="Add up the absolute weights of the 3D stumps, and divide by those of all stumps.",
    mistakes={
        "That counts the windows. Use their weights.": _make_3d_fraction(np.ones_like),
        "Negative weights cancel. Use absolute values.": _make_3d_fraction(np.asarray),
    },
)

count_shared_errors = Exercise(
    reference=lambda first_correct, second_correct: (
        np.sum(~first_correct & ~second_correct),
        np.sum(~first_correct) * np.mean(~second_correct),
    ),
    cases=[
        (np.array([True, True, False, False, True]), np.array([True, False, False, True, True])),
        (np.array([False, True, True, False]), np.array([False, True, False, False])),
    ],
    hint="Count the probes on which both fail. With independent errors, the probability "
    "of that is the product of the two error rates.",
    mistakes={
        "The arrays say which probes are correct. Count the errors.": (
            lambda first_correct, second_correct: (
                np.sum(first_correct & second_correct),
                np.sum(first_correct) * np.mean(second_correct),
            )
        ),
        "Both answers are numbers of probes, not fractions.": (
            lambda first_correct, second_correct: (
                np.sum(~first_correct & ~second_correct),
                np.mean(~first_correct) * np.mean(~second_correct),
            )
        ),
        "Count only the probes on which both fail, not either.": (
            lambda first_correct, second_correct: (
                np.sum(~first_correct | ~second_correct),
                np.sum(~first_correct) * np.mean(~second_correct),
            )
        ),
    },
)
