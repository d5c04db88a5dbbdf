"""Closed-set identification (1:N) rates (chapter 1).

A tie counts at its expected value, so no rate depends on column order or on a random draw.
A failed comparison (NaN) never matches, and its probe stays in the denominator.
Non-mated probes are excluded here; `open_set` evaluates them.
"""

from collections.abc import Sequence

import numpy as np

from facefuse_lib.errors import InputError
from facefuse_lib.scores import Scores, Truth, align, get_subject_ids, true_columns


def rivals(scores: Scores, truth: Truth) -> tuple[np.ndarray, np.ndarray]:
    """Count, for each probe, the non-mates that outrank its mate and the identities tied with it.

    These counts determine the rank, and are much faster to compute than a sort.

    Returns:
        Two arrays of shape (probes,). The first is infinite if the genuine comparison failed, and
        NaN for a non-mated probe. The second includes the mate itself.
    """
    columns = true_columns(scores, truth)
    if (columns < 0).all():
        raise InputError(
            f"No probe is of an enrolled subject: truth has {get_subject_ids(scores, truth)[:3]} "
            f"and scores.identities has {list(scores.identities[:3])}. Use the same labels."
        )
    similarity = scores.similarity
    genuine = similarity[np.arange(len(columns)), columns]
    better_counts = (similarity > genuine[:, None]).sum(axis=1, dtype=float)
    tie_counts = (similarity == genuine[:, None]).sum(axis=1)
    better_counts[np.isnan(genuine)] = np.inf
    better_counts[columns < 0] = np.nan
    return better_counts, np.maximum(tie_counts, 1)


def hits(scores: Scores, truth: Truth, rank: int = 1) -> np.ndarray:
    """Return the probability that each probe's mate is within `rank`, shape (probes,).

    It is 0 or 1 unless there is a tie, and NaN for a non-mated probe.
    """
    better_counts, tie_counts = rivals(scores, truth)
    return np.clip((rank - better_counts) / tie_counts, 0, 1)


def rank_accuracy(scores: Scores, truth: Truth, rank: int = 1) -> float:
    """Return the identification rate: the fraction of mated probes whose mate is within `rank`.

    >>> rank_accuracy(Scores.similarities([[5, 5, 1]], ["p"], "ABC"), {"p": "A"})
    0.5
    """
    return float(np.nanmean(hits(scores, truth, rank)))


def cmc(scores: Scores, truth: Truth) -> np.ndarray:
    """Return the cumulative match characteristic, shape (identities,): entry k is rank k + 1.

    For votes (`ranks_all` is False), the identities without a vote are treated as tied.
    """
    better_counts, tie_counts = rivals(scores, truth)
    mated_count = np.count_nonzero(~np.isnan(better_counts))
    is_ranked = np.isfinite(better_counts)
    starts = better_counts[is_ranked].astype(int)
    widths = tie_counts[is_ranked].astype(int)
    # Each probe's rank is uniformly distributed over the ranks of its tie.
    size = len(scores.identities) + 1
    steps = np.bincount(starts, 1 / widths, size) - np.bincount(starts + widths, 1 / widths, size)
    return np.clip(np.round(steps.cumsum().cumsum()[:-1] / mated_count, 12), 0, 1)


def oracle_hits(matchers: Sequence[Scores], truth: Truth, rank: int = 1) -> np.ndarray:
    """Return the hits of an oracle that selects the best matcher per probe, shape (probes,).

    It is an upper bound for rules that select one matcher's decision, but not for score fusion.
    """
    return np.max([hits(scores, truth, rank) for scores in align(matchers)], axis=0)
