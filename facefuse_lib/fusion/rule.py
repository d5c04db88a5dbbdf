"""The base classes of fusion rules."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from facefuse_lib.errors import InputError
from facefuse_lib.estimator import Estimator
from facefuse_lib.scores import Scores, Truth, align, genuine_mask, score_matrix

Inputs = Mapping[str, Scores] | Sequence[Scores]
"""Each matcher's scores: by name, as in `{"PC": pc, "SI": si}`, or by index in a list."""


class Rule(Estimator, ABC):
    """Fuses several matchers' score matrices into one. A subclass implements `combine`.

    A rule with trainable parameters also implements `learn`, the only method that receives
    ground truth. Both methods receive the matchers aligned by label, and in the same order.
    """

    ranks_all: ClassVar[bool] = True

    def learn(self, validation: Sequence[Scores], truth: Truth) -> None:
        """Estimate the rule's parameters from each matcher's validation scores."""

    @abstractmethod
    def combine(self, matchers: Sequence[Scores]) -> np.ndarray:
        """Return the fused similarities, of shape (probes, identities)."""

    @property
    def comparable(self) -> bool:
        """Whether the fused scores of all probes share one scale, so that one threshold applies."""
        return False

    @property
    def names(self) -> list[str]:
        """The names of the expected matchers, in order. Empty if matchers are taken by index."""
        return getattr(self, "names_", [])

    def fit(self, validation: Inputs, truth: Truth) -> Self:
        """Fit the rule on each matcher's validation scores, which must exclude the test probes."""
        self._reject_arrays(validation, "validation")
        self.names_ = list(validation) if isinstance(validation, Mapping) else []
        self.learn(align(validation), truth)
        return self

    def fuse(self, matchers: Inputs) -> Scores:
        """Return the fused similarities. A comparison is NaN only if every matcher failed."""
        matchers = self.in_order(matchers)
        all_failed = np.all([np.isnan(scores.values) for scores in matchers], axis=0)
        fused = score_matrix(self.combine(matchers), all_failed.shape, self.combine)
        return replace(
            matchers[0],
            values=np.where(all_failed, np.nan, fused),
            polarity="similarity",
            ranks_all=self.ranks_all,
            comparable=self.comparable and all(scores.comparable for scores in matchers),
        )

    def in_order(self, matchers: Inputs) -> list[Scores]:
        """Return the matchers, aligned by label and sorted into the order of `names`.

        A rule that has `names` requires exactly those. Any other rule takes its inputs by index.
        """
        self._reject_arrays(matchers, "matchers")
        if not self.names:
            return align(matchers)
        if not isinstance(matchers, Mapping) or set(matchers) != set(self.names):
            actual = list(matchers) if isinstance(matchers, Mapping) else type(matchers).__name__
            raise InputError(
                f"matchers must be a mapping with exactly the keys {self.names}, got {actual}."
            )
        return align({name: matchers[name] for name in self.names})

    def _reject_arrays(self, inputs: object, parameter: str) -> None:
        """Raise `InputError` if `inputs` is a table of trials, as scikit-learn's `X` is."""
        items = list(inputs.values()) if isinstance(inputs, Mapping) else inputs
        if isinstance(items, Sequence):
            is_array = bool(items) and not any(isinstance(item, Scores) for item in items)
        else:
            is_array = hasattr(items, "shape")
        if is_array:
            raise InputError(
                f"{parameter} must hold one Scores per matcher, got a {type(inputs).__name__} "
                "without any. For an array or DataFrame with one row per trial, use "
                f"ScoreFusionClassifier({type(self).__name__}()).fit(X, y)."
            )


@dataclass
class WeightedRule(Rule):
    """A rule that weights each matcher in proportion to its rank-1 accuracy on validation data.

    Attributes:
        weights: One weight per matcher, by name or by index. They override the learned weights.
    """

    weights: Mapping[str, float] | Sequence[float] | None = None

    def learn(self, validation: Sequence[Scores], truth: Truth) -> None:
        """Measure each matcher's rank-1 accuracy."""
        super().learn(validation, truth)
        self.accuracies_ = [
            float(vote_shares(scores)[genuine_mask(scores, truth)].sum() / len(scores.probes))
            for scores in validation
        ]

    @property
    def names(self) -> list[str]:
        return super().names or (list(self.weights) if isinstance(self.weights, Mapping) else [])

    @property
    def weights_(self) -> dict[str | int, float]:
        """The normalised weights after `fit`, by matcher name or index."""
        weights = self.weights_for(len(self.accuracies_)).tolist()
        return dict(zip(self.names or range(len(weights)), weights, strict=True))

    def weights_for(self, matcher_count: int) -> np.ndarray:
        """Return the weights, of shape (matcher_count,), with a sum of 1. Equal if all are 0."""
        raw_weights = self.accuracies_ if self.weights is None else self.weights
        if isinstance(raw_weights, Mapping):
            weights = np.array([raw_weights.get(name, np.nan) for name in self.names], dtype=float)
        else:
            weights = np.asarray(raw_weights, dtype=float)
        has_valid_shape = weights.shape == (matcher_count,) and len(raw_weights) == matcher_count
        if not has_valid_shape or not np.all(np.isfinite(weights) & (weights >= 0)):
            raise InputError(
                f"weights={raw_weights} must hold one finite, non-negative weight for each of the "
                f"{matcher_count} matchers{f' {self.names}' if self.names else ''}."
            )
        if not weights.any():
            return np.full(matcher_count, 1 / matcher_count)
        return weights / weights.sum()


def vote_shares(scores: Scores) -> np.ndarray:
    """Return a matcher's vote, shape (probes, identities): 1 at rank 1, split among ties."""
    is_top = scores.leaders()
    tie_counts = is_top.sum(axis=1, keepdims=True)
    return is_top / np.maximum(tie_counts, 1)
