"""Arithmetic rules on normalised scores (chapter 8; Gökberk and Akarun, section 3).

In the equations, s_k is matcher k's normalised similarity. A missing score (NaN) is not treated
as a low score: the comparison is fused from the remaining matchers.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from facefuse_lib.errors import InputError
from facefuse_lib.estimator import copy_estimator
from facefuse_lib.fusion.cohort_norms import CohortNorm, mask_mated_scores
from facefuse_lib.fusion.normalisation import MinMax, Normaliser
from facefuse_lib.fusion.rule import Rule, WeightedRule
from facefuse_lib.scores import Scores, Truth


class _KeywordOnlyNormaliser:
    """Rejects a positional normaliser, which `WeightedSum`, for example, would take as weights.

    This is a separate base class because `__new__` in `ScoreRule` would hide its signature.
    """

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        for argument in args:
            if isinstance(argument, Normaliser):
                raise InputError(
                    f"normaliser is keyword-only: write {cls.__name__}(normaliser={argument!r})."
                )
        return super().__new__(cls)


@dataclass
class ScoreRule(_KeywordOnlyNormaliser, Rule):
    """A rule on normalised similarities. Before `fit`, it normalises each probe's row separately.

    Attributes:
        normaliser: `fit` fits one copy per matcher; `ZNorm` and `TNorm` on non-mated scores only.
    """

    normaliser: Normaliser = field(default_factory=MinMax, kw_only=True)

    def learn(self, validation: Sequence[Scores], truth: Truth) -> None:
        """Fit one normaliser per matcher."""
        super().learn(validation, truth)
        if isinstance(self.normaliser, CohortNorm):
            validation = [mask_mated_scores(scores, truth) for scores in validation]
        self.normalisers_ = [
            copy_estimator(self.normaliser, Normaliser).fit(scores) for scores in validation
        ]

    @property
    def comparable(self) -> bool:
        return hasattr(self, "normalisers_") or self.normaliser.is_fitted

    def normalised(self, matchers: Sequence[Scores]) -> np.ndarray:
        """Return the normalised similarities, of shape (matchers, probes, identities)."""
        default_normalisers = [copy_estimator(self.normaliser, Normaliser)] * len(matchers)
        normalisers = getattr(self, "normalisers_", default_normalisers)
        if len(normalisers) != len(matchers):
            raise InputError(
                f"len(matchers)={len(matchers)}, but the rule was fitted on {len(normalisers)}. "
                "Pass the same matchers, with NaN for missing scores."
            )
        pairs = zip(normalisers, matchers, strict=True)
        return np.stack([normaliser.transform(scores).values for normaliser, scores in pairs])


def weighted_total(terms: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the weighted sum of `terms` (matchers, ...) over axis 0.

    A NaN term's weight is redistributed over the other terms in proportion to
    their weights, or equally if those are all 0.
    """
    total = np.zeros(terms.shape[1:])
    available_weight = np.zeros(terms.shape[1:])
    for term, weight in zip(terms, weights, strict=True):
        is_used = ~np.isnan(term) & (weight != 0)
        total += weight * np.where(is_used, term, 0)
        available_weight += weight * is_used
    unweighted = available_weight == 0
    total[unweighted] = np.nansum(terms[:, unweighted], axis=0)
    available_weight[unweighted] = np.sum(~np.isnan(terms[:, unweighted]), axis=0)
    with np.errstate(invalid="ignore"):  # 0 / 0 is NaN where every term is missing.
        return total / available_weight * weights.sum(axis=0)


class Sum(ScoreRule):
    """SUM, the sum rule: Σ_k s_k.

    >>> Sum().fuse([Scores.similarities([10, 5, 0]), Scores.distances([1, 5, 9])]).values
    array([[2., 1., 0.]])
    """

    def combine(self, matchers: Sequence[Scores]) -> np.ndarray:
        return weighted_total(self.normalised(matchers), np.ones(len(matchers)))


@dataclass
class WeightedSum(ScoreRule, WeightedRule):
    """WS, the weighted sum rule: Σ_k w_k s_k, with w_k proportional to rank-1 accuracy."""

    def combine(self, matchers: Sequence[Scores]) -> np.ndarray:
        return weighted_total(self.normalised(matchers), self.weights_for(len(matchers)))


@dataclass
class Product(ScoreRule):
    """PRODUCT, the product rule, as a logarithm: Σ_k log max(s_k, floor).

    A product of normalised distances would instead be 0 for every matcher's rank-1 identity.
    Use a normaliser with non-negative output: `MinMax` or `Tanh`.

    Attributes:
        floor: The lower bound on s_k, so that one matcher cannot force the product to 0.
    """

    floor: float = 1e-3

    def combine(self, matchers: Sequence[Scores]) -> np.ndarray:
        logarithms = np.log(np.maximum(self.normalised(matchers), self.floor))
        return weighted_total(logarithms, np.ones(len(matchers)))


class Minimum(ScoreRule):
    """MIN, the minimum rule: min_k s_k."""

    def combine(self, matchers: Sequence[Scores]) -> np.ndarray:
        return np.fmin.reduce(self.normalised(matchers))


class Maximum(ScoreRule):
    """MAX, the maximum rule: max_k s_k."""

    def combine(self, matchers: Sequence[Scores]) -> np.ndarray:
        return np.fmax.reduce(self.normalised(matchers))
