"""Test cases, reference solutions and common mistakes for chapter 16's exercises."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from facefuse_lib.viz.lesson import Exercise

CORRECT = np.array([1, 1, 1, 0, 1, 0, 0, 0, 1])
POSES = np.array(["front"] * 4 + ["left"] * 3 + ["up"] * 2)


def _compute_weighted_accuracy(
    correct: np.ndarray, poses: np.ndarray, pose_weights: Mapping[str, float], balance: bool = True
) -> float:
    """Return the mean of `correct`, weighted by `pose_weights`.

    If `balance` is true, each pose's weight is divided by its number of probes.
    """
    labels = pd.Series(poses)
    counts = labels.map(labels.value_counts()) if balance else 1
    return float(np.average(correct, weights=labels.map(pose_weights).fillna(0) / counts))


reweight_accuracy = Exercise(
    reference=_compute_weighted_accuracy,
    cases=[
        (CORRECT, POSES, {"front": 0.7, "up": 0.2, "left": 0.1}),
        (CORRECT, POSES, {"front": 0.9, "left": 0.1}),
    ],
    hint="Find the accuracy within each listed pose, then multiply each by its weight.",
    mistakes={
        "Weight the poses, not the probes: some poses have more probes.": (
            lambda correct, poses, pose_weights: _compute_weighted_accuracy(
                correct, poses, pose_weights, balance=False
            )
        ),
        "The poses have unequal weights.": (
            lambda correct, poses, pose_weights: _compute_weighted_accuracy(
                correct, poses, dict.fromkeys(pose_weights, 1)
            )
        ),
    },
)

apply_rotation_limit = Exercise(
    reference=lambda correct, angles, limit: (
        correct[angles <= limit].mean(),
        1 - np.mean(angles <= limit),
    ),
    cases=[
        (np.array([1, 0, 1, 1, 0]), np.array([5.0, 12, 20, 35, 50]), 20),
        (np.array([1, 0, 0, 1, 0, 1]), np.array([10, np.nan, 25, 28, 60, 40]), 30),
    ],
    hint="Find which scans are accepted. Average `is_correct` over those, and count the others.",
    mistakes={
        "A scan that failed to register is rejected too.": (
            lambda correct, angles, limit: (
                correct[angles <= limit].mean(),
                np.mean(angles > limit),
            )
        ),
        "The accuracy is a fraction of the accepted scans, not of all.": (
            lambda correct, angles, limit: (
                np.mean(correct * (angles <= limit)),
                1 - np.mean(angles <= limit),
            )
        ),
        "A rotation equal to the limit is accepted.": (
            lambda correct, angles, limit: (
                correct[angles < limit].mean(),
                1 - np.mean(angles < limit),
            )
        ),
    },
)

count_duplicates = Exercise(
    reference=lambda distances, threshold: int(np.triu(distances <= threshold, 1).sum()),
    cases=[
        (np.array([[0, 0.6, 2.1], [0.6, 0, 1.9], [2.1, 1.9, 0]]), 1.0),
        (np.array([[0, 2, 1, 3], [2, 0, 2, 0.5], [1, 2, 0, 4], [3, 0.5, 4, 0]]), 1.0),
    ],
    hint="Compare the matrix with the threshold, and count only the cells above its diagonal.",
    mistakes={
        "A reference is no duplicate of itself: leave out the diagonal.": (
            lambda distances, threshold: int(np.triu(distances <= threshold).sum())
        ),
        "The matrix has each pair twice. Count it once.": (
            lambda distances, threshold: int(np.sum(distances <= threshold)) - len(distances)
        ),
        "A distance equal to the threshold counts.": (
            lambda distances, threshold: int(np.triu(distances < threshold, 1).sum())
        ),
    },
)
