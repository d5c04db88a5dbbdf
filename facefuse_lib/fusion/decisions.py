"""Decision-level fusion for verification: AND, OR and majority (chapter 20).

Each matcher has a threshold in its own units. A failed comparison is a non-match.
The result is 1 for a match and 0 otherwise, so measure its error rates at a threshold of 1.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from facefuse_lib.errors import InputError, UnsupportedDataError
from facefuse_lib.scores import Scores, align, polarity_sign

Thresholds = Mapping[str, float]
"""Each matcher's threshold, by its name."""


def at_least(needed: int, matchers: Mapping[str, Scores], thresholds: Thresholds) -> Scores:
    """Return the k-out-of-n rule: a match where at least `needed` matchers report one.

    >>> matchers = {"face": Scores.similarities([7, 7, 2]), "finger": Scores.distances([1, 5, 5])}
    >>> at_least(2, matchers, {"face": 6, "finger": 3}).values
    array([[1., 0., 0.]])
    """
    aligned = align(matchers)
    if not 1 <= needed <= len(aligned):
        raise InputError(f"needed={needed} must be from 1 to len(matchers)={len(aligned)}.")
    match_counts = np.zeros(aligned[0].values.shape)
    for name, scores in zip(matchers, aligned, strict=True):
        if name not in thresholds:
            raise InputError(f"thresholds={thresholds} lacks matcher {name!r}.")
        if not scores.comparable:
            raise UnsupportedDataError(
                f"matchers[{name!r}] has comparable=False: its scale varies by probe, "
                "so no single threshold applies. Use a fitted normaliser or score rule."
            )
        threshold = polarity_sign(scores.polarity) * thresholds[name]
        match_counts += scores.similarity >= threshold
    decisions = (match_counts >= needed).astype(float)
    return replace(aligned[0], values=decisions, polarity="similarity", ranks_all=False)


def and_decision(matchers: Mapping[str, Scores], thresholds: Thresholds) -> Scores:
    """Return the AND rule: a match where every matcher reports one."""
    return at_least(len(matchers), matchers, thresholds)


def or_decision(matchers: Mapping[str, Scores], thresholds: Thresholds) -> Scores:
    """Return the OR rule: a match where any matcher reports one."""
    return at_least(1, matchers, thresholds)


def majority_decision(matchers: Mapping[str, Scores], thresholds: Thresholds) -> Scores:
    """Return the majority rule: a match where more than half report one. A tie is a non-match."""
    return at_least(len(matchers) // 2 + 1, matchers, thresholds)
