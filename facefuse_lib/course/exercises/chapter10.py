"""Test cases, reference solutions and common mistakes for chapter 10's exercises."""

import numpy as np

from facefuse_lib.fusion.reliability import reliability
from facefuse_lib.fusion.voting import HighestConfidence
from facefuse_lib.scores import Scores
from facefuse_lib.viz.lesson import Exercise


def _predict_highest_confidence(distances: np.ndarray, cutoff: int) -> int:
    """Return the column that HC predicts. `distances` has one row per matcher."""
    fused = HighestConfidence(cutoff).fuse([Scores.distances(row) for row in distances])
    return int(fused.values.argmax())


fuse_highest_confidence = Exercise(
    reference=_predict_highest_confidence,
    cases=[
        (np.array([[100, 300, 900, 950], [4, 5, 1, 20]]), 3),
        (np.array([[6, 3, 4, 1, 5], [20, 10, 21, 90, 22], [9, 8, 2, 7, 3]]), 4),
        (np.array([[5, 4, 1, 6], [100, 200, 700, 900]]), 4),
    ],
    hint="Sort each row, find its reliability, and return the nearest identity in the best row.",
    mistakes={
        "Rank K is at index K - 1.": (
            lambda distances, cutoff: _predict_highest_confidence(distances, cutoff + 1)
        ),
        "Divide the margin by d_K - d_1, or the matcher with the largest numbers decides.": (
            lambda distances, cutoff: distances[np.diff(np.sort(distances))[:, 0].argmax()].argmin()
        ),
        "That is the most reliable matcher. Return the identity that it chooses.": (
            lambda distances, cutoff: reliability(Scores.distances(distances), cutoff).argmax()
        ),
    },
)

evaluate_rejection = Exercise(
    reference=lambda r, correct, threshold: (
        np.mean(r >= threshold),
        correct[r >= threshold].mean(),
    ),
    cases=[
        (np.array([0.3, 0.02, 0.1, 0.15, 0.05]), np.array([1, 0, 1, 0, 1]), 0.1),
        (np.array([0.01, 0.25, 0.4, 0.08]), np.array([0, 1, 1, 0]), 0.05),
    ],
    hint="Select the probes whose `r` reaches `threshold`. Return their share, and the mean of "
    "`is_correct` on them.",
    mistakes={
        "A reliability equal to `threshold` is enough.": (
            lambda r, correct, threshold: (np.mean(r > threshold), correct[r > threshold].mean())
        ),
        "Divide the correct decisions by the number of decisions, not of probes.": (
            lambda r, correct, threshold: (
                np.mean(r >= threshold),
                np.mean(correct * (r >= threshold)),
            )
        ),
    },
)
