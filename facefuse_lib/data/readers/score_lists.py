"""Score lists, with one row per trial: labelled lists, lists with a key, and bob's (chapter 18)."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from facefuse_lib.data.readers.score_columns import (
    COLUMNS_REMEDY,
    GROUND_TRUTH,
    SCORE_ROLES,
    TRIAL_TYPE,
    compare_names,
    describe_roles,
    find_attack_roles,
    infer_roles,
    match_headings,
    parse_roles,
    select_columns,
)
from facefuse_lib.data.readers.score_keys import infer_unlabelled_roles, join_key
from facefuse_lib.data.readers.score_reading import ReadOptions, ScoreFile, require_ids
from facefuse_lib.data.readers.score_tables import ListTable
from facefuse_lib.data.readers.score_trials import ParsedList, build_score_files, build_trials
from facefuse_lib.data.readers.tables import normalise_id, reject_near_duplicate_ids
from facefuse_lib.errors import InputError
from facefuse_lib.scores import Comparisons, detect_polarity


def read_list(table: ListTable, options: ReadOptions) -> dict[str, ScoreFile]:
    """Read each score column, by heading or number. Return none if the roles are ambiguous."""
    if not (scores := _parse_list(table, options)):
        return {}
    table.check_boundary_rows(scores.rows, trust_first_row=options.layout == "list")
    if options.key:
        trials, label_source, join_description = join_key(scores, options)
        notes = [join_description]
    else:
        trials = build_trials(scores.rows, scores.roles)
        label_source = scores
        notes = []
    is_attack = trials.pop("attack").to_numpy()
    has_both_ids = {"probe", "gallery"} <= set(trials)
    if has_both_ids:
        require_ids(trials["gallery"][~is_attack])
        require_ids(trials["probe"][~is_attack])
        if "genuine" not in trials:
            trials["genuine"] = _label_by_subject_ids(trials, label_source.is_declared)
    if "genuine" not in trials or not (trials["genuine"] & ~is_attack).any():
        raise InputError(
            "no row is genuine: none has such a label, or one id on both sides. Give the "
            f"trials' labels with --key FILE, unless the file has them. {COLUMNS_REMEDY}"
        )
    if is_attack.any() and (trials["genuine"] | is_attack).all():  # An attack detector's scores.
        trials["genuine"] = ~is_attack
        is_attack = np.zeros_like(is_attack)
        notes.append("with presentation attacks as the only impostors")

    columns = {}
    for column in select_columns(scores.roles, *SCORE_ROLES):
        is_distance = scores.roles[column] == "distance"
        column_options = replace(options, polarity="distance") if is_distance else options
        columns[column] = column_options.mask_failures(scores.rows[column]), column_options
    attack_trials = trials[is_attack].drop(columns="genuine") if is_attack.any() else None
    bona_fide = ~is_attack if is_attack.any() else slice(None)
    trials = trials[bona_fide]
    is_genuine = trials["genuine"].to_numpy()
    roles = dict(scores.roles)
    if len(columns) > 1 and not scores.is_declared:
        values = {k: column_values[bona_fide] for k, (column_values, _) in columns.items()}
        for column in _find_chance_columns(table, values, is_genuine):
            del columns[column], roles[column]
            notes.append(
                f"without {table.get_column_name(column)!r}, which is no better than chance "
                "(if it is a matcher, give --columns)"
            )

    files = build_score_files(
        trials,
        {table.get_column_name(k): (v[bona_fide], o) for k, (v, o) in columns.items()},
        by_subject=has_both_ids
        and bool((is_genuine == compare_names(trials["gallery"], trials["probe"])).all()),
    )
    _reject_thresholded_labels(label_source, files)
    joined_columns = dict.fromkeys(scores.list_name_columns() if options.key else [], "name")
    description = describe_roles(table, joined_columns | roles)
    return {
        name: replace(
            file,
            attacks=int(is_attack.sum()),
            attack_scores=column_values[is_attack],
            attack_trials=attack_trials,
            read_as=", ".join([description, *notes]),
        )
        for (name, file), (column_values, _) in zip(files.items(), columns.values(), strict=True)
    }


def _parse_list(table: ListTable, options: ReadOptions) -> ParsedList | None:
    if options.columns:
        roles = parse_roles(table, options.columns)
    elif options.key:
        roles = infer_unlabelled_roles(table)
    else:
        inferred = infer_roles(table)
        return ParsedList(table, *inferred, is_declared=False) if inferred else None
    if not (score_columns := select_columns(roles, *SCORE_ROLES)):
        return None
    rows = table.read_rows(score_columns)
    if not options.columns:
        roles |= find_attack_roles(table, rows, roles)
    return ParsedList(table, roles, rows, bool(options.columns))


def _label_by_subject_ids(trials: pd.DataFrame, is_declared: bool) -> np.ndarray:
    """Return a mask of the genuine trials: those with one subject id on both sides."""
    gallery_ids = trials["gallery"]
    probe_ids = trials["probe"]
    probe_counts = probe_ids.value_counts()
    counts = probe_counts.add(gallery_ids.value_counts(), fill_value=0).sort_values()
    most_frequent_spellings = {normalise_id(name): name for name in counts.index}.values()
    for ids in (probe_ids, gallery_ids):
        reject_near_duplicate_ids(ids, most_frequent_spellings, normalise_id)
    reject_near_duplicate_ids(probe_ids, gallery_ids.cat.categories)
    is_genuine = compare_names(gallery_ids, probe_ids)
    if 0 < is_genuine.sum() < min(5, len(probe_counts) / 20) and not is_declared:
        raise InputError(
            f"only {is_genuine.sum()} of its rows have one id on both sides, so its ids may name "
            "samples. Give their labels with --key FILE, or confirm with --columns that they are "
            "subject ids."
        )
    return is_genuine


def _find_chance_columns(
    table: ListTable, columns: dict[int, np.ndarray], is_genuine: np.ndarray
) -> list[int]:
    """Return those of several candidate score columns that are no better than chance."""
    chance_columns = [k for k in columns if not detect_polarity(columns[k], is_genuine)]
    if len(chance_columns) < len(columns):
        return chance_columns
    if select_columns(match_headings(table), *SCORE_ROLES):
        return []  # All are headed as scores, and the list may be too short to show more.
    raise InputError(
        f"none of the columns {[table.get_column_name(k) for k in columns]} is better than "
        f"chance, so it is unclear which hold scores. {COLUMNS_REMEDY}"
    )


def _reject_thresholded_labels(source: ParsedList, files: dict[str, ScoreFile]) -> None:
    """Reject inferred labels that a threshold on the scores reproduces: a system's decisions.

    Under a conventional heading or none, the threshold must also cut through a dense part of
    the distribution, unlike the margin of an error-free matcher.
    """
    for column in select_columns(source.roles, "label"):
        heading = source.table.get_heading(column)
        if source.is_declared or re.fullmatch(GROUND_TRUTH, heading):
            continue
        is_label_heading = match_headings(source.table).get(column) == "label"
        is_conventional = not heading or is_label_heading or re.fullmatch(TRIAL_TYPE, heading)
        for name, file in files.items():
            pairs = file.pairs
            if (margin := _compute_class_margin(pairs)) <= 0:
                continue
            spread = np.nanstd(np.append(pairs.genuine, pairs.impostor))
            is_narrow = min(pairs.genuine.size, pairs.impostor.size) >= 10 and margin < spread / 10
            if is_narrow or not is_conventional or "match" in heading:
                raise InputError(
                    f"the labels in {source.table.get_column_name(column)!r} are a threshold on "
                    f"{name!r}, so they may be a system's decisions and not the ground truth. If "
                    "they are the truth, head them `truth`, or name the columns with --columns "
                    "(a key's with --key-columns)."
                )


def _compute_class_margin(pairs: Comparisons) -> float:
    """Return the distance between the two classes' ranges, which is negative if they overlap."""
    classes = pairs.genuine, pairs.impostor
    minima = [np.fmin.reduce(scores) for scores in classes]
    maxima = [np.fmax.reduce(scores) for scores in classes]
    return float(np.nan_to_num(np.max(minima) - np.min(maxima)))
