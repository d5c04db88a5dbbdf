"""The search for the decision stump with the minimum weighted error (chapter 14).

A stump predicts +1 where one feature is at or below a threshold, and -1 elsewhere. Predicting -1
everywhere costs the weight of the positive examples. Raising the threshold past a level corrects
that level's positives and breaks its negatives. So one histogram gives every threshold's error:

>>> levels = np.array([0, 1, 2, 3, 4])
>>> signed = np.array([1, 1, -1, 1, -1]) * 0.2  # Label x weight.
>>> errors = signed[signed > 0].sum() - np.bincount(levels, signed).cumsum()
>>> errors.round(1)
array([0.4, 0.2, 0.4, 0.2, 0.4])

The stump with the opposite sign has 1 - error. The search minimises over both, and all features:

>>> StumpSearch([Pool.from_levels(levels[:, None])]).best(signed)  # Pool, feature, threshold, sign.
(0, 0, 1, 1)
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from facefuse_lib._kernels.stumps import LANES, LEVELS, IncrementalHistograms, pack_table
from facefuse_lib.errors import InputError
from facefuse_lib.parallel import map_threads


class Pool(NamedTuple):
    """Candidate features, each quantised to an integer below `LEVELS`.

    Attributes:
        table: The feature matrix, 8-bit, in blocks of columns: (blocks, rows, features per block).
        pairs: None if each row is an example. Otherwise shape (2, examples): each example is the
            absolute difference of these two rows, clipped to `LEVELS` - 1. There are far fewer
            faces than pairs of faces, so this saves most of the memory.
    """

    table: np.ndarray
    pairs: np.ndarray | None = None

    @classmethod
    def from_levels(cls, levels: np.ndarray) -> Self:
        """Build a pool from quantised features of shape (examples, features)."""
        levels = np.asarray(levels)
        if levels.dtype.kind not in "iu" or levels.min() < 0 or levels.max() >= LEVELS:
            raise InputError(
                f"levels has dtype {levels.dtype} and range {levels.min()} to {levels.max()}: "
                f"quantise the features to integers from 0 to {LEVELS - 1}."
            )
        return cls(pack_table(levels))

    @classmethod
    def from_differences(cls, counts: np.ndarray, first: np.ndarray, second: np.ndarray) -> Self:
        """Build a pool of `|counts[first] - counts[second]|`, from 8-bit (rows, features)."""
        return cls(pack_table(counts), np.array([first, second]))

    @property
    def rows(self) -> np.ndarray:
        """The table rows that define each example, shape (1 or 2, examples)."""
        return np.arange(self.table.shape[1])[None] if self.pairs is None else self.pairs

    def values(self, feature: int) -> np.ndarray:
        """Return one feature's value for every example, shape (examples,)."""
        column = self.table[feature // LANES, :, feature % LANES].astype(int)
        if self.pairs is None:
            return column
        return np.minimum(np.abs(column[self.pairs[0]] - column[self.pairs[1]]), LEVELS - 1)


class StumpSearch:
    """Finds the exact best stump over all features of `pools`, once per boosting round."""

    def __init__(self, pools: Sequence[Pool]) -> None:
        tables = [pool.table for pool in pools]
        rows = [pool.rows for pool in pools]
        self._histograms = IncrementalHistograms(tables, rows, map_threads)

    def best(self, signed: np.ndarray) -> tuple[int, int, int, int]:
        """Return the best stump's pool, feature, threshold and sign. The lowest index wins a tie.

        `signed` is each example's label x weight, and the weights sum to 1.
        """
        errors = self.rough_errors(signed)
        shortlist = np.flatnonzero(errors <= errors.min() + self._histograms.tolerance)
        _, pool, feature, threshold, sign = min(self._histograms.search_exactly(shortlist))
        return pool, feature, threshold, sign

    def rough_errors(self, signed: np.ndarray) -> np.ndarray:
        """Return the approximate minimum error in each block of features, for these weights."""
        return self._histograms.update(signed)
