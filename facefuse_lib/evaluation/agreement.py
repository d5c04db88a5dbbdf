"""Rank-1 agreement of two matchers. Fusion can correct only errors that they do not share."""

from typing import NamedTuple

import numpy as np

from facefuse_lib.evaluation.identification import hits
from facefuse_lib.scores import Scores, Truth, align, genuine_mask


class Agreement(NamedTuple):
    """The contingency table of two matchers' rank-1 outcomes, and their score correlation.

    Attributes:
        both_right, only_first, only_second, both_wrong: Fractions of the probes, which sum to 1.
        correlation: Pearson's correlation of the impostor similarities.
    """

    both_right: float
    only_first: float
    only_second: float
    both_wrong: float
    correlation: float


def agreement(first: Scores, second: Scores, truth: Truth) -> Agreement:
    """Compare two matchers probe by probe (chapter 9). They break ties independently."""
    first, second = align([first, second])
    first_hits = hits(first, truth)
    second_hits = hits(second, truth)
    outcomes = [
        first_outcome * second_outcome
        for first_outcome in (first_hits, 1 - first_hits)
        for second_outcome in (second_hits, 1 - second_hits)
    ]
    is_impostor = ~genuine_mask(first, truth) & np.isfinite(first.values + second.values)
    correlation = np.corrcoef(first.similarity[is_impostor], second.similarity[is_impostor])[0, 1]
    return Agreement(*map(float, [*np.nanmean(outcomes, axis=1), correlation]))
