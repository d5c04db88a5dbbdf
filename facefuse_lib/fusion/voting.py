"""Voting rules, which use only rank-1 decisions (chapters 9, 10; Gökberk and Akarun, section 3).

Ties remain in the result: evaluation counts them at their expected value, and
`Scores.decisions` breaks them at random. A matcher with no scores for a probe abstains.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from facefuse_lib.fusion.reliability import Cutoff, reliability
from facefuse_lib.fusion.rule import Rule, WeightedRule, vote_shares
from facefuse_lib.scores import Scores

NO_VOTE_SCORE = -1.0  # For an identity with no votes: below every reliability, even 0.


def tally(matchers: Sequence[Scores], worth: np.ndarray | None = None) -> np.ndarray:
    """Return the weighted vote count, of shape (probes, identities).

    Args:
        matchers: Aligned scores.
        worth: The vote weights, of shape (matchers,) or (matchers, probes). Default 1.
    """
    weights = np.ones(len(matchers)) if worth is None else worth
    votes = sum(
        vote_shares(scores) * np.reshape(weight, (-1, 1))
        for scores, weight in zip(matchers, weights, strict=True)
    )
    return np.round(votes, 12)  # Otherwise rounding error would break exact ties.


class ConsensusVote(Rule):
    """CV, consensus (plurality) voting: the score is the vote count."""

    ranks_all = False

    def combine(self, matchers: Sequence[Scores]) -> np.ndarray:
        return tally(matchers)


class WeightedVote(WeightedRule):
    """CV-W: each vote is weighted by its matcher's rank-1 accuracy on validation data."""

    ranks_all = False

    def combine(self, matchers: Sequence[Scores]) -> np.ndarray:
        return tally(matchers, self.weights_for(len(matchers)))


@dataclass
class ReliabilityRule(Rule):
    """A voting rule that uses each vote's `reliability`, computed with `cutoff`."""

    cutoff: Cutoff = "dynamic"
    ranks_all = False

    def reliabilities(self, matchers: Sequence[Scores]) -> np.ndarray:
        """Return each matcher's `reliability`, of shape (matchers, probes)."""
        return np.stack([reliability(scores, self.cutoff) for scores in matchers])


class TotalReliabilityVote(ReliabilityRule):
    """CV-M: plurality voting, with ties broken by total reliability."""

    def combine(self, matchers: Sequence[Scores]) -> np.ndarray:
        votes = tally(matchers)
        has_most_votes = votes == votes.max(axis=1, keepdims=True)
        total_reliability = tally(matchers, self.reliabilities(matchers))
        return votes + has_most_votes * total_reliability


class AverageReliabilityVote(ReliabilityRule):
    """CV-A: the score is the mean reliability of an identity's votes."""

    def combine(self, matchers: Sequence[Scores]) -> np.ndarray:
        votes = tally(matchers)
        total_reliability = tally(matchers, self.reliabilities(matchers))
        average = np.full_like(votes, NO_VOTE_SCORE)
        np.divide(total_reliability, votes, out=average, where=votes > 0)
        return np.round(average, 10)


class HighestConfidence(ReliabilityRule):
    """HC: the score is the highest reliability among an identity's votes."""

    def combine(self, matchers: Sequence[Scores]) -> np.ndarray:
        has_vote = np.stack([scores.leaders() for scores in matchers])
        reliabilities = self.reliabilities(matchers)[..., None]
        highest = np.where(has_vote, reliabilities, NO_VOTE_SCORE).max(axis=0)
        return np.round(highest, 12)
