"""Rank-level fusion (chapter 9; Gökberk and Akarun, section 3)."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import rankdata

from facefuse_lib.fusion.arithmetic import weighted_total
from facefuse_lib.fusion.rule import Rule
from facefuse_lib.scores import Scores


def ranks(scores: Scores) -> np.ndarray:
    """Return ranks from 1, shape (probes, identities). Ties get their mean; NaN propagates."""
    is_failed = np.isnan(scores.values)
    distances = np.where(is_failed, np.inf, -scores.similarity)
    return np.where(is_failed, np.nan, rankdata(distances, axis=1))


class BordaCount(Rule):
    """BC, the Borda count: the sum of the ranks, negated to make it a similarity."""

    def combine(self, matchers: Sequence[Scores]) -> np.ndarray:
        matcher_ranks = np.stack([ranks(scores) for scores in matchers])
        return -weighted_total(matcher_ranks, np.ones(len(matchers)))
