"""Test cases, reference solutions and common mistakes for chapter 21's exercises."""

import numpy as np

from facefuse_lib.viz.lesson import Exercise


def _compute_distance_difference(
    anchors: np.ndarray, positives: np.ndarray, negatives: np.ndarray, power: int = 2
) -> np.ndarray:
    """Return d(anchor, positive) ** `power` - d(anchor, negative) ** `power`, for each triplet."""
    positive_distance, negative_distance = (
        np.linalg.norm([anchors - positives, anchors - negatives], axis=-1) ** power
    )
    return positive_distance - negative_distance


triplet_loss = Exercise(
    reference=lambda anchors, positives, negatives, margin: np.maximum(
        _compute_distance_difference(anchors, positives, negatives) + margin, 0
    ).mean(),
    cases=[
        (np.array([[1.0, 0.0]]), np.array([[0.6, 0.8]]), np.array([[0.8, -0.6]]), 0.2),
        (
            np.array([[1.0, 0.0], [0.0, 1.0], [1.0, 0.0]]),
            np.array([[0.8, 0.6], [0.6, 0.8], [0.0, 1.0]]),
            np.array([[-1.0, 0.0], [0.8, 0.6], [0.6, 0.8]]),
            0.5,
        ),
    ],
    hint="Find both squared distances for each row. Then take each row's loss, and then the mean.",
    mistakes={
        "Use squared distances.": (
            lambda anchors, positives, negatives, margin: np.maximum(
                _compute_distance_difference(anchors, positives, negatives, 1) + margin, 0
            ).mean()
        ),
        "A triplet that already meets the margin has a loss of 0, never a negative one.": (
            lambda anchors, positives, negatives, margin: np.mean(
                _compute_distance_difference(anchors, positives, negatives) + margin
            )
        ),
        "The margin makes the task harder, so it is added.": (
            lambda anchors, positives, negatives, margin: np.maximum(
                _compute_distance_difference(anchors, positives, negatives) - margin, 0
            ).mean()
        ),
        "Take the mean over the triplets, not the sum.": (
            lambda anchors, positives, negatives, margin: np.maximum(
                _compute_distance_difference(anchors, positives, negatives) + margin, 0
            ).sum()
        ),
    },
)

add_angular_margin = Exercise(
    reference=lambda cosines, labels, margin: np.cos(
        np.arccos(cosines) + margin * np.eye(cosines.shape[1])[labels]
    ),
    cases=[
        (np.array([[0.8, 0.6]]), np.array([0]), 0.5),
        (np.array([[0.1, 0.9, -0.3], [0.7, 0.2, 0.5]]), np.array([1, 2]), 0.3),
    ],
    hint="Convert the cosines to angles, increase one angle per row, and convert them back.",
    mistakes={
        "That is CosFace's margin. This one is added to the angle.": (
            lambda cosines, labels, margin: cosines - margin * np.eye(cosines.shape[1])[labels]
        ),
        "Only the column of the image's true class gets the margin.": (
            lambda cosines, labels, margin: np.cos(np.arccos(cosines) + margin)
        ),
        "The margin makes the task harder: it increases the angle.": (
            lambda cosines, labels, margin: np.cos(
                np.arccos(cosines) - margin * np.eye(cosines.shape[1])[labels]
            )
        ),
    },
)
