"""From a list's parsed rows to trials, and from trials and their scores to a `ScoreFile`."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from facefuse_lib.data.readers.score_anomalies import (
    SINGLE_SET_MESSAGE,
    detect_self_comparisons,
    reject_single_set,
)
from facefuse_lib.data.readers.score_columns import (
    COLUMNS_REMEDY,
    NAME_ROLES,
    SAMPLE_ROLES,
    Roles,
    combine_codes,
    compare_names,
    list_unassigned_columns,
    select_columns,
)
from facefuse_lib.data.readers.score_labels import (
    ATTACK,
    GENUINE,
    parse_attack_types,
    parse_bona_fide_flags,
    parse_labels,
)
from facefuse_lib.data.readers.score_reading import (
    NO_MATE_SUFFIX,
    ReadOptions,
    ScoreFile,
    format_probe_name,
)
from facefuse_lib.data.readers.score_tables import ListTable
from facefuse_lib.errors import InputError
from facefuse_lib.scores import Comparisons, Scores, polarity_sign


@dataclass(frozen=True, eq=False)
class ParsedList:
    """A score list or a key, with its columns' roles.

    Attributes:
        rows: From `table.read_rows`.
        is_declared: Whether the user declared the roles, so that they need no plausibility check.
    """

    table: ListTable
    roles: Roles
    rows: pd.DataFrame
    is_declared: bool

    def list_name_columns(self) -> list[int]:
        """Return the columns that may name a trial: those with a name role, or with no role."""
        columns = select_columns(self.roles, *NAME_ROLES)
        if not self.is_declared:
            columns += [
                k
                for k in list_unassigned_columns(self.table, self.roles)
                if k not in self.table.float_columns and not self.table.is_index_column(k)
            ]
        return sorted(columns)


def build_trials(rows: pd.DataFrame, roles: Roles) -> pd.DataFrame:
    """Return the name columns by role, a boolean "attack", and "genuine" if there is a label."""
    columns = {role: column for column, role in roles.items()}
    names = {role: rows[columns[role]] for role in NAME_ROLES if role in columns}
    trials = pd.DataFrame(names, rows.index)
    is_attack = np.zeros(len(rows), dtype=bool)
    if "label" in columns:
        classes = parse_labels(rows[columns["label"]])
        trials["genuine"] = classes == GENUINE
        is_attack |= classes == ATTACK
    for column in select_columns(roles, "attack"):
        is_attack |= parse_attack_types(rows[column])
    for column in select_columns(roles, "bona-fide"):
        is_attack |= ~parse_bona_fide_flags(rows[column])
    trials["attack"] = is_attack
    return trials


def build_score_files(
    trials: pd.DataFrame, columns: dict[str, tuple[np.ndarray, ReadOptions]], *, by_subject: bool
) -> dict[str, ScoreFile]:
    """Build a `ScoreFile` for each column of scores.

    Args:
        trials: The name columns by role, and "genuine". No trial is a presentation attack.
        columns: Each column's scores, NaN where failed, and its options; by name.
        by_subject: Whether "gallery" and "probe" are subject ids, so that a matrix can be built.
    """
    is_genuine = trials["genuine"].to_numpy()
    is_self = np.zeros(len(trials), dtype=bool)
    for name, (values, options) in columns.items():
        is_label_equivalent = ((values == values[0]) == (is_genuine == is_genuine[0])).all()
        if len(values) > 9 and is_label_equivalent and len(np.unique(values)) == 2:
            raise InputError(f"{name} is no score, for it repeats the label. {COLUMNS_REMEDY}")
        if options.self_comparisons != "keep":
            similarities = polarity_sign(options.polarity) * values
            is_self |= _find_named_self_comparisons(trials, similarities, by_subject)
        is_self |= detect_self_comparisons(np.where(is_self, np.nan, values), is_genuine, options)
    is_mated = is_genuine & ~is_self
    if is_self.any() and not is_mated.any():
        raise InputError(SINGLE_SET_MESSAGE)
    kept_trials = trials.iloc[np.append(np.flatnonzero(is_mated), np.flatnonzero(~is_genuine))]
    # Two ids that disagree with the labels name samples, not subjects.
    has_probe_subjects = by_subject or ("probe" in trials and "gallery" not in trials)
    files = {}
    for name, (values, options) in columns.items():
        pairs = Comparisons(
            values[is_mated],
            values[~is_genuine],
            options.polarity,
            subject_ids=kept_trials["probe"].array if has_probe_subjects else None,
        )
        file = ScoreFile(pairs, with_itself=int(is_self.sum()), trials=kept_trials)
        if by_subject:
            file = _add_matrix(file, trials, values, is_self)
        if file.scores and not is_self.any():
            reject_single_set(file.scores.values, options)
        files[name] = file
    return files


def _find_named_self_comparisons(
    trials: pd.DataFrame, similarities: np.ndarray, by_subject: bool
) -> np.ndarray:
    """Return a mask of the trials whose two names are the same sample."""
    is_genuine = trials["genuine"].to_numpy()
    no_trials = np.zeros(len(trials), dtype=bool)
    has_sample_names = set(SAMPLE_ROLES) <= set(trials)
    roles = SAMPLE_ROLES if by_subject or has_sample_names else ("gallery", "probe")
    if not set(roles) <= set(trials):
        return no_trials
    is_same = compare_names(trials[roles[0]], trials[roles[1]])
    differs_from_label = is_genuine & ~is_same if by_subject else is_genuine != is_same
    if not (is_same & is_genuine).any() or not differs_from_label.any():
        return no_trials  # The names are subject ids.
    has_same_name_impostor = (is_same & ~is_genuine).any()
    if by_subject:  # Each side may number its samples separately; a true self-match ranks first.
        probes = combine_codes(trials["probe"], trials["probe-sample"])
        best = pd.Series(similarities).groupby(probes).transform("max").to_numpy()
        is_outranked = np.mean((similarities < best)[is_same & is_genuine]) > 0.1
        return no_trials if is_outranked and has_same_name_impostor else is_same & is_genuine
    is_majority_same_name = 2 * np.sum(is_same & is_genuine) > is_genuine.sum()
    if is_majority_same_name and (
        has_same_name_impostor
        or np.median(similarities[is_same]) < np.fmax.reduce(similarities[~is_same])
    ):
        raise InputError(
            f"on line {trials.index[is_genuine != is_same][0]} the label contradicts the ids. "
            "Correct it, skip one with --columns, or trust the labels with --self-comparisons keep."
        )
    return no_trials if has_same_name_impostor else is_same


def _index_samples(trials: pd.DataFrame, side: str) -> tuple[np.ndarray, list[str], list[str]]:
    """Return each trial's sample index on one side, and each sample's subject id and name."""
    subject_ids = trials[side]
    names = trials.get(f"{side}-sample", subject_ids)
    indices, codes = pd.factorize(combine_codes(subject_ids, names))
    subject_codes, name_codes = np.divmod(codes, len(names.cat.categories))
    return (
        indices,
        subject_ids.cat.categories[subject_codes].tolist(),
        names.cat.categories[name_codes].tolist(),
    )


def _add_matrix(
    file: ScoreFile, trials: pd.DataFrame, values: np.ndarray, is_self: np.ndarray
) -> ScoreFile:
    """Set `scores`, `truth` and `listed`, unless a trial repeats or the matrix is too sparse."""
    rows, probe_ids, probe_names = _index_samples(trials, "probe")
    columns, gallery_ids, _ = _index_samples(trials, "gallery")
    shape = len(probe_ids), len(gallery_ids)
    if shape[0] * shape[1] > 1_000_000 + 4 * len(trials):
        return file
    cells = rows * shape[1] + columns
    is_listed = np.zeros(shape, dtype=bool)
    is_listed.flat[cells] = True
    if np.count_nonzero(is_listed) < len(values):
        return file
    matrix = np.full(shape, np.nan)
    matrix.ravel()[cells] = values
    matrix.flat[cells[is_self]] = np.nan
    is_listed.flat[cells[is_self]] = False
    non_mated_rows = set(rows[is_self]) - set(rows[trials["genuine"].to_numpy() & ~is_self])
    truth = {
        format_probe_name(subject_id, name): subject_id + NO_MATE_SUFFIX * (row in non_mated_rows)
        for row, (subject_id, name) in enumerate(zip(probe_ids, probe_names, strict=True))
    }
    probes = list(truth)
    scores = Scores.from_templates(matrix, probes, gallery_ids, file.pairs.polarity)
    listed = np.ones(scores.values.shape, dtype=bool)
    if not is_listed.all():
        listed = Scores.from_templates(is_listed, probes, gallery_ids, "similarity").values == 1
    return replace(file, scores=scores, truth=truth, listed=listed)
