"""Score fusion with per-probe weights (chapters 15 and 17; Li et al.'s baseline, CBF)."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from facefuse_lib.fusion.arithmetic import ScoreRule, weighted_total
from facefuse_lib.fusion.normalisation import MAX_MAGNITUDE, Normaliser, ZScore
from facefuse_lib.fusion.reliability import Cutoff, reliability
from facefuse_lib.scores import Scores

MIN_WEIGHT = 1e-9  # Added to every weight, so that weights of 0 normalise to equal weights.


@dataclass
class ConfidenceWeightedSum(ScoreRule):
    """CBF, confidence-based fusion: Σ_k w_k s_k, with w_k proportional to `reliability`.

    Li et al. do not specify their weights. The default here is (d2 - d1) / (d3 - d1), for the
    probe's three smallest distances.
    """

    cutoff: Cutoff = 3

    def combine(self, matchers: Sequence[Scores]) -> np.ndarray:
        weights = np.stack([reliability(scores, self.cutoff) for scores in matchers]) + MIN_WEIGHT
        weights /= weights.sum(axis=0)
        return weighted_total(self.normalised(matchers), weights[..., None])


@dataclass
class LeadWeightedSum(ScoreRule):
    """A margin-weighted sum: Σ_k w_k s_k, with w_k proportional to margin_k ** power.

    The margin (or lead) is the probe's top normalised score minus its score at `rank`. A matcher
    with several near ties has a small margin, and so a small weight. This needs no labels.
    Unlike `reliability`, the margin is in units of the normaliser's scale.

    Attributes:
        rank: The rank to which the margin is measured, or the last if there are fewer scores.
        power: The exponent. With 0, the rule is an unweighted mean.
    """

    rank: int = 5
    power: float = 2.0
    normaliser: Normaliser = field(default_factory=ZScore, kw_only=True)

    def weights(self, normalised: np.ndarray) -> np.ndarray:
        """Return the weights, of shape (matchers, probes). They sum to 1 for each probe."""
        finite = np.clip(normalised, -MAX_MAGNITUDE, MAX_MAGNITUDE)
        top_scores = -np.sort(-finite)[..., : self.rank]  # NaN sorts last.
        margins = np.nan_to_num(top_scores[..., 0] - np.fmin.reduce(top_scores, axis=-1))
        weights = margins**self.power + MIN_WEIGHT
        return weights / weights.sum(axis=0)

    def combine(self, matchers: Sequence[Scores]) -> np.ndarray:
        normalised = self.normalised(matchers)
        return weighted_total(normalised, self.weights(normalised)[..., None])
