"""Discrete AdaBoost with stumps (chapter 14; Li et al., figure 3)."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from facefuse_lib.errors import InputError
from facefuse_lib.features.stump_search import Pool, StumpSearch

MIN_ERROR = 1e-6  # Keeps alpha finite when one stump is perfect.


class Stump(NamedTuple):
    """A decision stump: it predicts `sign` at or below the threshold, and `-sign` above it.

    Attributes:
        pool, feature: The index of its pool, and of its feature in that pool.
        threshold, sign: The decision rule.
        error: Its weighted error in the round that selected it.
    """

    pool: int
    feature: int
    threshold: int
    sign: int
    error: float

    @property
    def alpha(self) -> float:
        """The weight of its vote."""
        error = max(self.error, MIN_ERROR)
        return float(0.5 * np.log((1 - error) / error))

    def answers(self, values: np.ndarray) -> np.ndarray:
        """Return the predicted label, +1 or -1, for each value of its feature."""
        return np.where(values <= self.threshold, self.sign, -self.sign)


def adaboost(
    pools: Sequence[Pool], labels: np.ndarray, weights: np.ndarray | None = None
) -> Iterator[tuple[Stump, np.ndarray]]:
    """Yield each round's best stump over all the pools, and the updated example weights.

    The iteration ends when no stump beats chance or one has zero error. Limit it with `islice`.

    Args:
        pools: The candidate features.
        labels: Shape (examples,): +1 or -1.
        weights: The initial weights. By default each class gets half, because with the paper's
            uniform weights, rejecting every pair already has a very low error.
    """
    labels = np.asarray(labels)
    _check_labels(labels, pools)
    if weights is None:
        weights = 1 / np.where(labels > 0, np.sum(labels > 0), np.sum(labels < 0))
    weights = weights / np.sum(weights)
    search = StumpSearch(pools)
    while True:
        stump = Stump(*search.best(labels * weights), error=0)
        predictions = stump.answers(pools[stump.pool].values(stump.feature))
        stump = stump._replace(error=float(weights[predictions != labels].sum()))
        if stump.error >= 0.5 - 1e-9:
            return
        weights = weights * np.exp(-stump.alpha * labels * predictions)
        weights /= weights.sum()
        yield stump, weights
        if stump.error <= MIN_ERROR:
            return


def _check_labels(labels: np.ndarray, pools: Sequence[Pool]) -> None:
    classes = set(labels.tolist())
    if classes != {-1, 1}:
        raise InputError(f"labels has the values {classes}: give both +1 and -1, and no others.")
    for pool in pools:
        if pool.rows.shape[1] != len(labels):
            raise InputError(
                f"len(labels)={len(labels)}, but a pool has {pool.rows.shape[1]} examples: "
                "give one label per example."
            )
