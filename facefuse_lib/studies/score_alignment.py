"""Aligning several score files by label, so that their scores can be fused."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from facefuse_lib.data.readers.score_reading import ScoreFile
from facefuse_lib.data.readers.tables import reject_near_duplicate_ids
from facefuse_lib.errors import UnsupportedDataError
from facefuse_lib.scores import Polarity, Scores, Truth, align

UNNAMED_PROBES = "{} does not name each probe, so it cannot be aligned"


class AlignedMatrices(NamedTuple):
    """Score matrices with the same rows and columns.

    Attributes:
        matchers: Each file's matrix, by name. A cell that the file does not list is NaN.
        truth: The subject id of each probe.
        listed: For each file, a mask of the cells that it lists.
    """

    matchers: dict[str, Scores]
    truth: Truth
    listed: dict[str, np.ndarray]


class AlignedTrials(NamedTuple):
    """Lists of scores with the same trials in the same order.

    Attributes:
        scores: Each file's scores, by name. Shape (trials,).
        polarities: Each file's polarity, by name.
        labels: One row per trial, with the columns of `ScoreFile.trials`.
    """

    scores: dict[str, np.ndarray]
    polarities: dict[str, Polarity]
    labels: pd.DataFrame


def align_matrices(files: Mapping[str, ScoreFile]) -> AlignedMatrices:
    """Reindex the files' matrices to the union of their probes and identities."""
    matrices = []
    masks = []
    probe_subjects = []
    for name, file in files.items():
        if file.scores is None or file.truth is None or file.listed is None:
            raise UnsupportedDataError(UNNAMED_PROBES.format(name))
        matrices.append(file.scores)
        masks.append(file.listed)
        probe_subjects.append(tuple(file.truth[probe] for probe in file.scores.probes))
    if any(file.by_position for file in files.values()) and len(set(probe_subjects)) > 1:
        raise UnsupportedDataError(
            "a file has no ids, or several rows per subject, and the files order their rows "
            "differently, so probes cannot be aligned. Use one row order and the same ids"
        )
    if all(len(set(subject_ids)) == len(subject_ids) for subject_ids in probe_subjects):
        # With one probe per subject, the subject id identifies the probe in every file.
        matrices = [
            replace(scores, probes=subject_ids)
            for scores, subject_ids in zip(matrices, probe_subjects, strict=True)
        ]
    truth: dict[str, str] = {}
    for name, scores, subject_ids in zip(files, matrices, probe_subjects, strict=True):
        reject_near_duplicate_ids(scores.identities, matrices[0].identities)
        for axis in ("probes", "identities"):
            if set(getattr(scores, axis)).isdisjoint(getattr(matrices[0], axis)):
                raise UnsupportedDataError(f"{name} shares no {axis} with {next(iter(files))}")
        truth.update(zip(scores.probes, subject_ids, strict=True))
    aligned_masks = align(
        [
            replace(scores, values=mask.astype(np.float32))
            for scores, mask in zip(matrices, masks, strict=True)
        ]
    )
    listed = {name: mask.values == 1 for name, mask in zip(files, aligned_masks, strict=True)}
    return AlignedMatrices(dict(zip(files, align(matrices), strict=True)), truth, listed)


def align_trials(files: Mapping[str, ScoreFile]) -> AlignedTrials:
    """Align the files' genuine and impostor trials."""
    scores = {
        name: np.append(file.pairs.genuine, file.pairs.impostor) for name, file in files.items()
    }
    return _align_lists(files, scores, {name: file.trials for name, file in files.items()})


def align_attacks(files: Mapping[str, ScoreFile]) -> AlignedTrials:
    """Align the files' presentation attack trials."""
    scores = {name: file.attack_scores for name, file in files.items()}
    return _align_lists(files, scores, {name: file.attack_trials for name, file in files.items()})


def _align_lists(
    files: Mapping[str, ScoreFile],
    scores: dict[str, np.ndarray],
    labels: Mapping[str, pd.DataFrame | None],
) -> AlignedTrials:
    """Put each list's `scores` in one order, by its `labels`. All must hold the same trials."""
    polarities = {name: file.pairs.polarity for name, file in files.items()}
    first_labels = next(iter(labels.values()))
    if first_labels is not None and all(table is first_labels for table in labels.values()):
        return AlignedTrials(scores, polarities, first_labels)  # Columns of one file.
    tables = {}
    for name, table in labels.items():
        if table is None or table.columns.drop("genuine", errors="ignore").empty:
            raise UnsupportedDataError(UNNAMED_PROBES.format(name))
        tables[name] = table
    first_name, first_table = next(iter(tables.items()))
    for name, table in tables.items():
        if list(table) != list(first_table):
            raise UnsupportedDataError(
                f"{name} labels its trials by {list(table)}, and {first_name} by "
                f"{list(first_table)}. Give them the same roles with --columns"
            )
    keys = _encode_rows(tables)
    orders = {name: np.argsort(key) for name, key in keys.items()}
    sorted_keys = {name: key[orders[name]] for name, key in keys.items()}
    for name, key in sorted_keys.items():
        if (key[1:] == key[:-1]).any():
            raise UnsupportedDataError(f"{name} does not give each trial a unique name")
    for name, key in sorted_keys.items():
        if not np.array_equal(key, sorted_keys[first_name]):
            raise UnsupportedDataError(
                f"{first_name} and {name} do not hold the same trials with the same labels"
            )
    if all(np.array_equal(key, keys[first_name]) for key in keys.values()):
        return AlignedTrials(scores, polarities, first_table)
    sorted_scores = {name: values[orders[name]] for name, values in scores.items()}
    return AlignedTrials(sorted_scores, polarities, first_table.iloc[orders[first_name]])


def _encode_rows(tables: Mapping[str, pd.DataFrame]) -> dict[str, np.ndarray]:
    """Encode each row as one integer, which is the same for equal rows in all `tables`."""
    lengths = [len(table) for table in tables.values()]
    keys = np.zeros(sum(lengths), dtype=np.int64)
    for column in next(iter(tables.values())):
        parts = [table[column].astype("category").cat for table in tables.values()]
        categories = parts[0].categories.append([part.categories for part in parts[1:]])
        shared_codes, distinct = pd.factorize(categories)
        offsets = np.cumsum([0, *(len(part.categories) for part in parts[:-1])])
        codes = [
            shared_codes[offset:][part.codes.to_numpy()]
            for offset, part in zip(offsets, parts, strict=True)
        ]
        if keys.max(initial=0) >= np.iinfo(np.int64).max // (len(distinct) + 1):
            keys = np.unique(keys, return_inverse=True)[1]  # Renumbering prevents overflow.
        keys = keys * len(distinct) + np.concatenate(codes)
    return dict(zip(tables, np.split(keys, np.cumsum(lengths[:-1])), strict=True))
