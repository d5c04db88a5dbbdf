"""Test cases, reference solutions and common mistakes for chapter 9's exercises."""

import numpy as np

from facefuse_lib.evaluation.identification import rank_accuracy
from facefuse_lib.fusion.rank import ranks
from facefuse_lib.scores import Scores
from facefuse_lib.viz.lesson import Exercise


def _sum_capped_ranks(distances: np.ndarray, cap: int) -> np.ndarray:
    """Return each identity's sum of ranks capped at `cap`. `distances` has one row per matcher."""
    return ranks(Scores.distances(distances)).clip(max=cap).sum(axis=0)


def _compute_expected_accuracy(predictions: np.ndarray, mate_index: int) -> float:
    """Return CV's expected accuracy on one probe, from each matcher's predicted column."""
    votes = np.bincount(predictions, minlength=mate_index + 1)
    return rank_accuracy(Scores.similarities(votes), {"0": str(mate_index)})


score_vote = Exercise(
    reference=_compute_expected_accuracy,
    cases=[
        (np.array([2, 2, 0, 1]), 2),
        (np.array([0, 3, 0, 3]), 3),
        (np.array([0, 1, 2, 3]), 0),
        (np.array([1, 1, 1, 0]), 0),
        (np.array([0, 0, 1, 1]), 4),
    ],
    hint="Count the votes (np.bincount), find the identities with the most votes, and check "
    "whether the mate is one of them.",
    mistakes={
        "argmax gives every tie to the first column. Return the expected value instead.": (
            lambda predictions, mate_index: float(np.bincount(predictions).argmax() == mate_index)
        ),
        "That is the mate's share of the votes. It must have the most votes to count.": (
            lambda predictions, mate_index: np.mean(predictions == mate_index)
        ),
        "A tie is not a whole correct answer: divide by the number of tied identities.": (
            lambda predictions, mate_index: float(
                _compute_expected_accuracy(predictions, mate_index) > 0
            )
        ),
    },
)

sum_capped_ranks = Exercise(
    reference=_sum_capped_ranks,
    cases=[
        (np.array([[0.5, 0.2, 0.9, 0.4], [30, 70, 10, 50]]), 3),
        (np.array([[4, 1, 5, 2, 3], [2, 9, 4, 7, 1], [6, 3, 8, 9, 5]]), 4),
    ],
    hint="Rank each row from 1, cap the ranks, then add the rows.",
    mistakes={
        "One argsort gives the order, not the ranks. Apply it twice.": (
            lambda distances, cap: np.minimum(distances.argsort(axis=1) + 1, cap).sum(axis=0)
        ),
        "Ranks start at 1, not 0.": (
            lambda distances, cap: _sum_capped_ranks(distances, cap + 1) - len(distances)
        ),
        "These are distances: the smallest gets rank 1.": (
            lambda distances, cap: _sum_capped_ranks(-distances, cap)
        ),
    },
)
