"""Trained rules: classifiers of genuine and impostor score vectors (chapter 8).

Both return a log-likelihood ratio, which is positive where the scores favour a mated comparison.
A comparison with missing scores is classified by a model of the remaining matchers.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from facefuse_lib.errors import UnsupportedDataError
from facefuse_lib.fusion.arithmetic import ScoreRule
from facefuse_lib.fusion.normalisation import MAX_MAGNITUDE, Normaliser, ZScore
from facefuse_lib.parallel import call_single_threaded
from facefuse_lib.scores import Scores, Truth, genuine_mask

MAX_IMPOSTOR_COUNT = 20_000  # Accuracy is limited by the far fewer genuine scores.
BATCH_SIZE = 32_768  # Score vectors per call of a model, so that its arrays fit in the CPU cache.


@dataclass
class TrainedRule(ScoreRule):
    """A classifier of score vectors, which hold one normalised score from each matcher."""

    normaliser: Normaliser = field(default_factory=ZScore, kw_only=True)

    @abstractmethod
    def train(self, genuine: np.ndarray, impostor: np.ndarray) -> Any:
        """Fit a model on (n, matchers) vectors. Its `decision_function` is the log ratio."""

    def learn(self, validation: Sequence[Scores], truth: Truth) -> None:
        """Fit the normalisers, and then `model_` on the genuine and impostor examples."""
        super().learn(validation, truth)
        normalised = self.normalised(validation).reshape(len(validation), -1)
        is_genuine = genuine_mask(validation[0], truth).ravel()
        impostor_indices = _subsample_impostors(normalised, np.flatnonzero(~is_genuine))
        self.examples_ = (normalised.T[is_genuine], normalised.T[impostor_indices])
        self.model_ = self.train(*map(_select_complete_rows, self.examples_))

    def combine(self, matchers: Sequence[Scores]) -> np.ndarray:
        normalised = self.normalised(matchers).reshape(len(matchers), -1)
        normalised = np.clip(normalised, -MAX_MAGNITUDE, MAX_MAGNITUDE)
        has_score = ~np.isnan(normalised)
        is_pending = has_score.any(axis=0)
        fused = np.full(is_pending.shape, np.nan)
        while is_pending.any():  # One iteration per subset of matchers that have a score.
            subset = has_score[:, is_pending.argmax()]
            model = self._get_model(subset)
            mask = np.all(has_score == subset[:, None], axis=0)
            indices = np.flatnonzero(mask)
            for batch in np.split(indices, range(BATCH_SIZE, len(indices), BATCH_SIZE)):
                fused[batch] = model.decision_function(normalised.take(batch, axis=1)[subset].T)
            is_pending &= ~mask
        return fused.reshape(matchers[0].values.shape)

    def _get_model(self, subset: np.ndarray) -> Any:
        """Return the model of the matchers in the boolean mask `subset`, trained on demand."""
        if subset.all():
            return self.model_
        genuine, impostor = (_select_complete_rows(rows[:, subset]) for rows in self.examples_)
        return self.train(genuine, impostor)


def _subsample_impostors(normalised: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """At most `MAX_IMPOSTOR_COUNT` of `indices`, at even quantiles of their columns' sums.

    The sample of `normalised` (matchers, comparisons) does not depend on the order of its columns.
    """
    if len(indices) <= MAX_IMPOSTOR_COUNT:
        return indices
    sums = np.nansum(normalised, axis=0)[indices]
    # Sorting the values and looking up the selected ones is several times faster than `argsort`.
    sorted_sums = np.sort(sums)
    ranks = np.linspace(0, len(sums) - 1, MAX_IMPOSTOR_COUNT, dtype=int)
    quantiles = sorted_sums[ranks]
    tie_offsets = ranks - sorted_sums.searchsorted(quantiles)
    candidates = np.flatnonzero(pd.Series(sums, copy=False).isin(quantiles))
    candidates = candidates[sums[candidates].argsort()]
    return indices[candidates[sums[candidates].searchsorted(quantiles) + tie_offsets]]


def _select_complete_rows(vectors: np.ndarray) -> np.ndarray:
    """Return the rows of `vectors` in which every score is finite."""
    complete = vectors[np.isfinite(vectors).all(axis=1)]
    if len(complete) < 2:
        raise UnsupportedDataError("needs at least two genuine and two impostor validation scores")
    return complete


class LogisticFusion(TrainedRule):
    """LOGISTIC: a weighted sum whose weights come from logistic regression.

    Unlike WS, it fits the weights jointly, so highly correlated matchers share their weight.
    """

    @property
    def weights_(self) -> dict[str | int, float]:
        """The weight of each matcher's normalised score, by matcher name or index."""
        weights = self.model_.coef_[0].tolist()
        return dict(zip(self.names or range(len(weights)), weights, strict=True))

    def train(self, genuine: np.ndarray, impostor: np.ndarray) -> Any:
        from sklearn.linear_model import LogisticRegression  # Slow to import.

        labels = np.repeat([1, 0], [len(genuine), len(impostor)])
        # Equal total weight for the two classes makes the log-odds a log-likelihood ratio.
        model = LogisticRegression(class_weight={1: 1, 0: len(genuine) / len(impostor)})
        return model.fit(np.vstack([genuine, impostor]), labels)


def _compute_log_density(mixture: Any, vectors: np.ndarray) -> np.ndarray:
    """`GaussianMixture.score_samples`, but vectorised along the rows, which is much faster."""
    log_densities = []
    for weight, mean, cholesky in zip(
        mixture.weights_, mixture.means_, mixture.precisions_cholesky_, strict=True
    ):
        whitened = cholesky.T @ (vectors - mean).T
        log_peak = np.log(weight) + np.log(cholesky.diagonal() / np.sqrt(2 * np.pi)).sum()
        log_densities.append(log_peak - (whitened**2).sum(axis=0) / 2)
    maximum = np.max(log_densities, axis=0)  # Subtracting it prevents underflow.
    return maximum + np.log(np.exp(log_densities - maximum).sum(axis=0))


class _DensityRatio(NamedTuple):
    """A Gaussian mixture per class, and the lower bound to which scores are clipped."""

    genuine: Any
    impostor: Any
    floor: np.ndarray

    def decision_function(self, vectors: np.ndarray) -> np.ndarray:
        """Return the log-likelihood ratio of each row."""
        vectors = np.maximum(vectors, self.floor)
        genuine_log_density = _compute_log_density(self.genuine, vectors)
        return genuine_log_density - _compute_log_density(self.impostor, vectors)


class LikelihoodRatio(TrainedRule):
    """LLR: log p(scores | genuine) - log p(scores | impostor), from Gaussian mixtures.

    With the true densities this is the optimal verification rule; with estimated ones it can be
    worse than SUM. A mixture has two components given at least 100 examples, and otherwise one.
    """

    def train(self, genuine: np.ndarray, impostor: np.ndarray) -> _DensityRatio:
        from sklearn.mixture import GaussianMixture  # Slow to import.

        def fit_mixture(examples: np.ndarray) -> GaussianMixture:
            component_count = 2 if len(examples) >= 100 else 1
            ordered = examples[np.lexsort(examples.T)]  # EM's initialisation depends on order.
            mixture = GaussianMixture(component_count, reg_covar=0.01, random_state=0)
            return call_single_threaded(mixture.fit, ordered)  # OpenMP slows so small a fit.

        # The genuine density is wider, so without a floor it would dominate for very low scores.
        floor = np.quantile(impostor, 0.05, axis=0)
        return _DensityRatio(fit_mixture(genuine), fit_mixture(impostor), floor)
