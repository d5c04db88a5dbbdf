"""Blocked feature tables and their weighted histograms, for `features.stump_search`.

A table has shape (blocks, rows, LANES), 8-bit: feature f is lane f % LANES of block f // LANES.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numba import njit

LEVELS = 64  # Every feature is an integer below this, so there are this many thresholds.
LANES = 32  # Features per block. That many histograms fit in the L1 cache.
BLOCKS_PER_JOB = 48
FIXED_POINT_UNIT = 2.0**-57  # Weights are summed as multiples of this: integers add faster.
MAX_ERROR_GROWTH = 30  # The factor by which rescaling may magnify rounding errors.
MAX_DEFERRED_WEIGHT = 0.005  # The total weight that the incremental histograms may omit.


def allocate_table(row_count: int, feature_count: int) -> np.ndarray:
    """Return a table of zeros with room for `feature_count` features."""
    return np.zeros((-(-feature_count // LANES), row_count, LANES), np.uint8)


def write_features(table: np.ndarray, start: int, matrix: np.ndarray) -> None:
    """Write `matrix` (rows, features) into `table`, from feature index `start` on."""
    while matrix.size:
        block, lane = divmod(start, LANES)
        width = min(LANES - lane, matrix.shape[1])
        table[block, :, lane : lane + width] = matrix[:, :width]
        start += width
        matrix = matrix[:, width:]


def pack_table(matrix: np.ndarray) -> np.ndarray:
    """Return `matrix` (rows, features) as a table. The last block is padded with zeros."""
    table = allocate_table(*matrix.shape)
    write_features(table, 0, matrix)
    return table


class IncrementalHistograms:
    """Histograms of label x weight over the levels of every feature, updated between rounds.

    A boosting round multiplies each weight by one of two factors. The histograms are rescaled by
    the more frequent factor, and only the other examples are visited to add their remainder.
    The smallest remainders, `MAX_DEFERRED_WEIGHT` in total, are deferred to a later round.

    Args:
        tables: One table per pool.
        rows: Per pool, shape (1, examples): each example's row; or (2, examples): the two rows
            whose absolute difference it is.
        map_jobs: Like `map`, but may run in several threads.
    """

    def __init__(
        self, tables: Sequence[np.ndarray], rows: Sequence[np.ndarray], map_jobs: Callable
    ) -> None:
        self.tables = tables
        self.rows = [indices.astype(np.uint64) for indices in rows]
        self.map_jobs = map_jobs
        self.histograms = [np.zeros((len(table), LANES * LEVELS)) for table in tables]
        self.blocks = [(p, b) for p, table in enumerate(tables) for b in range(len(table))]
        self.signed = np.zeros(rows[0].shape[1])  # Label x weight, as of the last update.
        self.included = np.zeros_like(self.signed)  # Each example's part of the histograms.
        self.error_growth = 1.0

    def update(self, signed: np.ndarray) -> np.ndarray:
        """Update the histograms to `signed`, and return each block's approximate minimum error."""
        growth = np.divide(signed, self.signed, out=np.ones(len(signed)), where=self.signed != 0)
        median = np.median(growth)
        scale = float(median if self.error_growth * median < MAX_ERROR_GROWTH else growth.min())
        self.signed = signed
        self.error_growth = max(self.error_growth * scale, 1)
        self.included *= scale
        remainders = signed - self.included
        order = np.argsort(np.abs(remainders))
        visited = np.sort(order[np.abs(remainders[order]).cumsum() > MAX_DEFERRED_WEIGHT])
        self.included[visited] = signed[visited]
        increments = np.rint(remainders[visited] / FIXED_POINT_UNIT).astype(np.int64)
        rows = [indices.take(visited, axis=1) for indices in self.rows]
        positive_weight = signed.clip(0).sum()

        def update_blocks(job: tuple[int, slice]) -> np.ndarray:
            pool, blocks = job
            histograms = self.histograms[pool][blocks]
            _update_histograms(histograms, scale, self.tables[pool][blocks], rows[pool], increments)
            return _find_min_errors(histograms, positive_weight)

        jobs = [
            (pool, slice(start, start + BLOCKS_PER_JOB))
            for pool, table in enumerate(self.tables)
            for start in range(0, len(table), BLOCKS_PER_JOB)
        ]
        return np.concatenate(self.map_jobs(update_blocks, jobs))

    @property
    def tolerance(self) -> float:
        """An upper bound on how far the deferred weight can shift the difference of two errors."""
        deferred = self.signed - self.included
        return 2 * max(deferred.clip(0).sum(), -deferred.clip(max=0).sum()) + 1e-9

    def search_exactly(self, block_indices: np.ndarray) -> list[tuple[float, int, int, int, int]]:
        """Return (error, pool, feature, threshold, sign) of each block's best stump.

        These blocks' histograms are recomputed from all examples. Errors are rounded to 12 digits.
        """
        weights = np.rint(self.signed / FIXED_POINT_UNIT).astype(np.int64)
        positive_weight = self.signed.clip(0).sum()

        def search_block(index: int) -> tuple[float, int, int, int, int]:
            pool, block = self.blocks[index]
            histograms = np.zeros((1, LANES * LEVELS))
            table = self.tables[pool][block][None]
            _update_histograms(histograms, 0.0, table, self.rows[pool], weights)
            error, lane, threshold, sign = _find_best_stump(histograms[0], positive_weight)
            return round(error, 12), pool, block * LANES + lane, threshold, sign

        return list(self.map_jobs(search_block, block_indices.tolist()))


@njit(cache=True, nogil=True)
def _update_histograms(
    histograms: np.ndarray, scale: float, table: np.ndarray, rows: np.ndarray, weights: np.ndarray
) -> None:
    """Multiply `histograms` by `scale`, and add the fixed-point `weights` of the `rows`."""
    levels = np.empty((len(weights), LANES), np.uint8)
    for block in range(len(table)):
        # Gathering has a separate loop, so that its cache misses overlap.
        if len(rows) == 1:
            source = table[block].view(np.uint64)
            target = levels.view(np.uint64)
            for k in range(len(weights)):
                for word in range(LANES // 8):
                    target[k, word] = source[rows[0, k], word]
        else:
            for k in range(len(weights)):
                a, b = table[block, rows[0, k]], table[block, rows[1, k]]
                for lane in range(LANES):
                    difference = np.uint8(max(a[lane], b[lane]) - min(a[lane], b[lane]))
                    levels[k, lane] = min(difference, np.uint8(LEVELS - 1))
        sums = np.zeros(LANES * LEVELS, np.int64)
        for k in range(len(weights)):
            example = levels[k]
            weight = weights[k]
            for lane in range(LANES):  # An unsigned index avoids Numba's wrap-around check.
                sums[np.uint64(lane * LEVELS) + example[lane]] += weight
        for i in range(LANES * LEVELS):
            histograms[block, i] = scale * histograms[block, i] + FIXED_POINT_UNIT * sums[i]


@njit(cache=True, nogil=True)
def _find_best_stump(histograms: np.ndarray, positive_weight: float) -> tuple[float, int, int, int]:
    """Return (error, lane, threshold, sign) of the best stump in one block's `histograms`.

    `positive_weight` is the total weight of the examples labelled +1.
    """
    best = (2.0, 0, 0, 1)
    for lane in range(LANES):
        error = positive_weight
        for level in range(LEVELS):
            error -= histograms[lane * LEVELS + level]
            if min(error, 1 - error) < best[0] - 1e-12:
                best = (min(error, 1 - error), lane, level, 1 if error <= 0.5 else -1)
    return best


@njit(cache=True, nogil=True)
def _find_min_errors(histograms: np.ndarray, positive_weight: float) -> np.ndarray:
    """Return the error of each block's best stump, shape (blocks,)."""
    blocks = range(len(histograms))
    return np.array([_find_best_stump(histograms[block], positive_weight)[0] for block in blocks])
