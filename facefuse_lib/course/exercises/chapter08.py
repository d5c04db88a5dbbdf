"""Test cases, reference solutions and common mistakes for chapter 8's exercises."""

import numpy as np

from facefuse_lib.fusion.arithmetic import Sum, WeightedSum
from facefuse_lib.fusion.normalisation import ZScore
from facefuse_lib.scores import Scores
from facefuse_lib.viz.lesson import Exercise


def _fuse_z_scores(validation: np.ndarray, probe: np.ndarray) -> np.ndarray:
    """Return SUM's scores with z-score normalisation. Inputs have one row per matcher."""
    rule = Sum(normaliser=ZScore()).fit([Scores.distances(row) for row in validation], {})
    return rule.fuse([Scores.distances(row) for row in probe]).values[0]


def _fit_accuracy_weights(distances: np.ndarray, mate_indices: np.ndarray) -> np.ndarray:
    """Return WS's weights, from `distances` (matchers, scans, identities) and mated columns."""
    truth = {str(scan): str(column) for scan, column in enumerate(mate_indices)}
    rule = WeightedSum().fit([Scores.distances(table) for table in distances], truth)
    return rule.weights_for(len(distances))


sum_z_scores = Exercise(
    reference=_fuse_z_scores,
    cases=[
        (np.array([[200, 400, 600, 800], [1, 1, 3, 3]]), np.array([[300, 250, 700], [1, 2, 3]])),
        (np.array([[10, 20, 60], [5, 6, 7], [1, 4, 4]]), np.array([[20, 50], [7, 5], [2, 3]])),
    ],
    hint="Take a mean and a standard deviation (np.std) from each row of `validation`. "
    "`keepdims=True` helps.",
    mistakes={
        "These are distances. Negate them, so that larger means more similar.": (
            lambda validation, probe: -_fuse_z_scores(validation, probe)
        ),
        "Estimate the location and scale on the validation distances, not on the probe.": (
            lambda validation, probe: _fuse_z_scores(probe, probe)
        ),
        "Each matcher needs its own mean and standard deviation.": (
            lambda validation, probe: ((validation.mean() - probe) / validation.std()).sum(axis=0)
        ),
    },
)

fit_weights = Exercise(
    reference=_fit_accuracy_weights,
    cases=[
        (np.array([[[1, 5], [4, 2], [3, 6]], [[7, 8], [6, 9], [9, 7]]]), np.array([0, 1, 0])),
        (
            np.array([[[1, 2, 3], [3, 2, 1]], [[2, 1, 3], [2, 3, 1]], [[1, 3, 2], [1, 2, 3]]]),
            np.array([0, 2]),
        ),
    ],
    hint="Find each matcher's nearest identity for each scan, compare it with `mate_indices`, "
    "and divide each matcher's accuracy by the sum of the accuracies.",
    mistakes={
        "Those are the accuracies. The weights must add up to 1.": (
            lambda distances, mate_indices: (distances.argmin(axis=2) == mate_indices).mean(axis=1)
        ),
        "These are distances: a matcher chooses the smallest.": (
            lambda distances, mate_indices: _fit_accuracy_weights(-distances, mate_indices)
        ),
    },
)
