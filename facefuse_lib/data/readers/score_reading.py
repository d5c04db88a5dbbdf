"""`ScoreFile`, the result of every score reader, and `ReadOptions`, their common options."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Self

import numpy as np
import pandas as pd

from facefuse_lib.errors import InputError
from facefuse_lib.scores import Comparisons, Polarity, Scores, Truth, genuine_mask, polarity_sign

MIN_COVERAGE = 0.9  # The minimum share of probe-identity pairs that identification metrics need.
MAX_SCORE_MAGNITUDE = 1e100
NO_MATE_SUFFIX = " (no mate)"  # Makes a probe's true identity differ from every gallery id.


@dataclass(frozen=True, eq=False)
class ScoreFile:
    """The scores of one file, or of one of its score columns.

    Attributes:
        pairs: The genuine and impostor scores, with the probes' subject ids if the file has them.
        scores: The same as a matrix, or None if the file does not identify its probes.
        truth: The true identity of each probe of the matrix.
        listed: A mask of the matrix's shape: True where the file has an entry, even a failed one.
        by_position: Whether some probes are identified only by row order.
        attacks: The number of presentation attacks, which are excluded from `pairs`.
        with_itself: The number of self-comparisons, which are excluded too.
        read_as: A description of the layout that was used.
        trials: For a list: each trial's names by role, and "genuine", in the order of `pairs`
            (genuine trials first).
        attack_scores: Shape (attacks,): the presentation attacks' scores, in the polarity of
            `pairs`. NaN is a failed comparison.
        attack_trials: For a list with attacks: their names by role, in the same order.
        best_template: Whether `pairs` holds only each identity's best of several templates,
            instead of all pairs of samples.
    """

    pairs: Comparisons
    scores: Scores | None = None
    truth: Truth | None = None
    listed: np.ndarray | None = None
    by_position: bool = False
    attacks: int = 0
    with_itself: int = 0
    read_as: str = ""
    trials: pd.DataFrame | None = None
    attack_scores: np.ndarray = field(default_factory=lambda: np.empty(0))
    attack_trials: pd.DataFrame | None = None
    best_template: bool = False

    @classmethod
    def from_scores(cls, scores: Scores, truth: Truth) -> Self:
        """Wrap a score matrix that is already in memory."""
        listed = np.ones(scores.values.shape, dtype=bool)
        return cls(select_listed_pairs(scores, truth, listed), scores, truth, listed)


@dataclass(frozen=True)
class ReadOptions:
    """The user's declarations about a file. Each field is the command's option of that name.

    Attributes:
        polarity: "distance" if smaller means more similar.
        failure_code: The score that marks a failed comparison. NaN declares that there is none.
        columns: The role of each column of a list, as in "probe,gallery,skip,score".
        layout: "matrix", "bare", "no-row-ids", "no-header" or "list"; for pyeer, also "histogram".
        key: A file that labels a list's trials.
        key_columns: The role of each column of the key.
        ids: A file with the subject id of each row and column of a square matrix.
        self_comparisons: Whether to "drop" or "keep" suspected comparisons of a sample with itself.
    """

    polarity: Polarity = "similarity"
    failure_code: float | None = None
    columns: str | None = None
    layout: str | None = None
    key: Path | str | None = None
    key_columns: str | None = None
    ids: Path | str | None = None
    self_comparisons: Literal["drop", "keep"] | None = None

    def __post_init__(self) -> None:
        if self.self_comparisons not in (None, "drop", "keep"):
            raise InputError(f"--self-comparisons is drop or keep, not {self.self_comparisons!r}.")
        if self.key_columns and not self.key:
            raise InputError(f"--key-columns {self.key_columns} needs a key. Give --key FILE.")
        if self.key and self.layout not in (None, "list"):
            raise InputError(f"--key labels a list, not --layout {self.layout}. Drop one of them.")
        if self.ids and (self.key or self.columns or self.layout == "list"):
            raise InputError(
                f"--ids {self.ids} labels a matrix, but --key, --columns and --layout list "
                "describe a list. Write FILE= before each value to apply it to one file."
            )

    def mask_failures(self, scores: pd.Series | pd.DataFrame) -> np.ndarray:
        """Return the scores with NaN for the failure code and for infinite dissimilarity."""
        values = scores.to_numpy(float, copy=True)
        if self.failure_code is not None:
            values[values == self.failure_code] = np.nan
        values[values == -polarity_sign(self.polarity) * np.inf] = np.nan
        if (is_overflow := np.abs(values) > MAX_SCORE_MAGNITUDE).any():
            line = scores.index[np.argwhere(is_overflow)[0, 0]]
            raise InputError(
                f"line {line} has an infinite or overflowing score, {values[is_overflow][0]:g}. "
                "Write nan for a failure."
            )
        if np.isnan(values).all():
            raise InputError(
                "every comparison in it failed. Check the file, and --failure-code "
                f"({self.failure_code})."
            )
        return values


def select_listed_pairs(scores: Scores, truth: Truth, listed: np.ndarray) -> Comparisons:
    """Return the genuine and impostor scores among a matrix's `listed` cells."""
    is_genuine = genuine_mask(scores, truth)
    masks = listed & is_genuine, listed & ~is_genuine
    subject_ids = pd.Categorical([str(truth[probe]) for probe in scores.probes])
    codes = np.concatenate([np.repeat(subject_ids.codes, mask.sum(axis=1)) for mask in masks])
    return Comparisons(
        scores.values[masks[0]],
        scores.values[masks[1]],
        scores.polarity,
        subject_ids=pd.Categorical.from_codes(codes, subject_ids.categories),
    )


def format_probe_name(subject_id: str, sample_name: object) -> str:
    """Return a unique probe name. Sample names such as "1" recur across subjects."""
    return f"{subject_id}\t{sample_name}"


def require_ids(column: pd.Series) -> pd.Series:
    """Return a column of subject ids, rejecting an empty cell."""
    if (is_empty := column == "").any():
        raise InputError(f"line {is_empty.idxmax()} has no subject id. Give every row one.")
    return column
