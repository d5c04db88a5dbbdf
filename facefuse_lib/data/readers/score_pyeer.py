"""pyeer's formats: a file of scores per class, and identification scores with a truth file."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from facefuse_lib.data.readers.score_anomalies import detect_self_comparisons
from facefuse_lib.data.readers.score_columns import (
    ATTACK_ROLES,
    COVARIATE,
    SCORE_ROLES,
    compare_names,
    find_attack_roles,
    match_headings,
    parse_roles,
    select_columns,
)
from facefuse_lib.data.readers.score_reading import NO_MATE_SUFFIX, ReadOptions, ScoreFile
from facefuse_lib.data.readers.score_tables import ListTable, load_tables
from facefuse_lib.data.readers.score_trials import build_score_files, build_trials
from facefuse_lib.data.readers.tables import (
    Table,
    guard_input_file,
    is_number,
    is_range_index,
    reject_near_duplicate_ids,
)
from facefuse_lib.errors import InputError
from facefuse_lib.scores import Comparisons, Polarity

MAX_HISTOGRAM_TOTAL = 100_000_000
MIN_ZERO_SHARE = 0.05  # With this share of zeros, an impostor file may well start with one.


@dataclass(frozen=True, eq=False)
class _ClassScores:
    """One of pyeer's two verification files.

    Attributes:
        values: Shape (n,). NaN is a failed comparison.
        is_attack: Shape (n,): a mask of the lines that are labelled as presentation attacks.
        description: Which column and lines were read.
    """

    values: np.ndarray
    is_attack: np.ndarray
    description: str


def read_pyeer(
    genuine: Path | str,
    impostor: Path | str,
    polarity: Polarity = "similarity",
    failure_code: float | None = None,
    **declared: Any,
) -> ScoreFile:
    """Read pyeer's two verification files, in which the score is the last field of each line.

    With `layout="histogram"`, line k of `impostor`, from 0, counts the impostors that scored k.
    """
    options = _parse_options(polarity, failure_code, declared)
    if options.layout not in (None, "list", "histogram"):
        raise InputError(f"for pyeer's files, --layout is histogram or list, not {options.layout}.")
    with guard_input_file(Path(genuine)):
        mated = _read_class_scores(Path(genuine), options, is_impostor=False)
    with guard_input_file(Path(impostor)):
        if options.layout == "histogram":
            non_mated = _read_histogram(Path(impostor), options)
        else:
            non_mated = _read_class_scores(Path(impostor), options, is_impostor=True)
        if not options.layout and _resembles_histogram(non_mated.values, mated.values, polarity):
            raise InputError(
                "its numbers may be scores, or counts of the scores 0, 1, 2 and so on. Give "
                "--layout list or --layout histogram."
            )
    read_as = f"genuine scores in {mated.description}; impostor scores in {non_mated.description}"
    if non_mated.is_attack.all():  # An attack detector's scores.
        non_mated = replace(non_mated, is_attack=~non_mated.is_attack)
        read_as += ", with presentation attacks as the only impostors"
    attack_scores = np.concatenate([file.values[file.is_attack] for file in (mated, non_mated)])
    genuine_scores, impostor_scores = (file.values[~file.is_attack] for file in (mated, non_mated))
    with guard_input_file(Path(genuine)):
        values = np.concatenate([genuine_scores, impostor_scores])
        is_genuine = np.arange(len(values)) < len(genuine_scores)
        is_self = detect_self_comparisons(values, is_genuine, options)[is_genuine]
        pairs = Comparisons(genuine_scores[~is_self], impostor_scores, polarity)
    return ScoreFile(
        pairs,
        attacks=len(attack_scores),
        with_itself=int(is_self.sum()),
        read_as=read_as,
        attack_scores=attack_scores,
    )


def read_pyeer_identification(
    scores: Path | str,
    truth: Path | str,
    polarity: Polarity = "similarity",
    failure_code: float | None = None,
    **declared: Any,
) -> ScoreFile:
    """Read pyeer's `query template score` lines, and its truth file of `query template` lines."""
    options = _parse_options(polarity, failure_code, declared)
    with guard_input_file(Path(truth)):
        query_subjects, template_subjects = _link_subjects(*_read_fields(Path(truth), 2))
    with guard_input_file(Path(scores)):
        queries, templates, numbers = _read_fields(Path(scores), 3)
        reject_near_duplicate_ids(query_subjects, queries)
        reject_near_duplicate_ids(template_subjects, templates)
        trials = pd.DataFrame(
            {
                "gallery": templates.map(lambda name: template_subjects.get(name, name)),
                "gallery-sample": templates,
                "probe": queries.map(lambda name: query_subjects.get(name, name + NO_MATE_SUFFIX)),
                "probe-sample": queries,
            },
            dtype="category",
        )
        trials["genuine"] = compare_names(trials["gallery"], trials["probe"])
        columns = {"column 3": (options.mask_failures(numbers), options)}
        (file,) = build_score_files(trials, columns, by_subject=True).values()
    return replace(file, read_as="the columns query, template, score")


def _parse_options(
    polarity: Polarity, failure_code: float | None, declared: dict[str, Any]
) -> ReadOptions:
    options = ReadOptions(polarity, failure_code, **declared)
    if label_file := options.key or options.ids:
        raise InputError(
            f"pyeer's files have their own labels, so {label_file} does not apply to them. Write "
            "FILE= before the value of --key or --ids to apply it to one file."
        )
    return options


def _read_class_scores(path: Path, options: ReadOptions, *, is_impostor: bool) -> _ClassScores:
    """Read the last field of each line, unless a heading or `options.columns` names another."""
    for candidate in load_tables(path):
        if not options.columns and _has_decimal_commas(candidate):
            continue
        if not (table := ListTable.detect(candidate)):
            continue
        roles = parse_roles(table, options.columns) if options.columns else match_headings(table)
        score_columns = select_columns(roles, *SCORE_ROLES)
        last_column = table.columns[-1]
        may_use_last = not options.columns and last_column in table.numeric_columns
        if len(score_columns) > 1 or not (score_columns or may_use_last):
            continue
        (column,) = score_columns or [last_column]
        # A title's words may be mistaken for headings, and select a column of ids.
        is_covariate = re.match(COVARIATE, table.get_heading(last_column))
        last_is_score = last_column in table.float_columns and not is_covariate
        if last_is_score and column not in table.float_columns and not options.columns:
            break
        rows = table.read_rows([column])
        scores = rows[column]
        description = f"column {table.columns.index(column) + 1}, from line {table.start}"
        # pandas would have written its header "0" into the genuine file too, which is rejected.
        starts_with_zero = not table.headings and table.first_rows[0] == ["0"]
        is_zero_score = is_impostor and starts_with_zero
        is_zero_score = is_zero_score and (scores.iloc[1:] == 0).mean() >= MIN_ZERO_SHARE
        if is_zero_score:
            description += ", whose 0 is taken as a score"
        table.check_boundary_rows(rows, trust_first_row=is_zero_score or options.layout == "list")
        if not score_columns and _has_other_score_column(table, scores):
            break
        roles = {k: role for k, role in roles.items() if role in ATTACK_ROLES}
        if not options.columns:
            roles |= find_attack_roles(table, rows, roles)
        is_attack = build_trials(rows, roles)["attack"].to_numpy()
        return _ClassScores(options.mask_failures(scores), is_attack, description)
    raise InputError(
        "its lines do not end in their only score. Give one score a line, or say which field it "
        "is with --columns, as in --columns score,skip."
    )


def _has_other_score_column(table: ListTable, last_fields: pd.Series) -> bool:
    """Return whether the last fields resemble labels, or one of several columns of scores."""
    numeric_count = len(table.numeric_columns)
    if set(table.float_columns) - {table.columns[-1]} or numeric_count > 3:
        return True
    return numeric_count > 1 and len(last_fields) > 2 and last_fields.isin([-1, 0, 1]).all()


def _has_decimal_commas(table: Table) -> bool:
    """Return whether the commas in lines such as `3,85` are decimal marks, not separators."""
    rows = list(table.head.values())
    last_fields = [",".join(cells).strip(",").rpartition(" ")[2] for cells in rows]
    numbers = [field.split(",") for field in last_fields if "," in field and is_number(field)]
    if table.separator != "," or 2 * len(numbers) <= len(last_fields):
        return False
    integers, fractions = zip(*numbers, strict=True)
    is_index = is_range_index(integers) or is_range_index(integers, first=1)
    if is_index and len(rows[0]) == 2 and rows[0] != numbers[0]:  # Two headings: two columns.
        return False
    is_label = set(fractions) in ({"0"}, {"1"})
    # One fraction in ten starts with a zero. An integer never does.
    first_digits = [digits[0] for digits in fractions if digits[1:]]
    is_integer = len(first_digits) > 50 and "0" not in first_digits and len(set(integers)) > 2
    if len(numbers) > 2 and (is_index or is_label or is_integer):
        raise InputError(
            f"the commas in lines such as {','.join(numbers[0])!r} may be decimal marks, or may "
            "separate the scores from row numbers, ids or labels. Write decimals with points, or "
            "give --columns skip,score."
        )
    return True


def _is_counts(values: np.ndarray) -> bool:
    return bool((values >= 0).all() and (values == np.floor(values)).all())


def _read_histogram(path: Path, options: ReadOptions) -> _ClassScores:
    """Expand a file whose line k counts the impostors that scored k."""
    counts = _read_class_scores(path, ReadOptions(), is_impostor=True).values
    if not _is_counts(counts) or counts.sum() > MAX_HISTOGRAM_TOTAL:
        raise InputError(
            f"--layout histogram needs integer counts that total at most {MAX_HISTOGRAM_TOTAL:,}, "
            f"but these total {counts.sum():g}. For scores, give --layout list."
        )
    scores = pd.Series(np.repeat(np.arange(len(counts)), counts.astype(int)))
    description = "counts of the scores 0, 1, 2 and so on"
    return _ClassScores(options.mask_failures(scores), np.zeros(len(scores), bool), description)


def _resembles_histogram(values: np.ndarray, genuine: np.ndarray, polarity: Polarity) -> bool:
    """Return whether an impostor file's values may be counts of integer scores like `genuine`."""
    if len(values) < 10 or np.any(genuine % 1 > 0) or not _is_counts(values):
        return False
    steps = np.diff(np.sqrt(values))
    scale_ratio = values.max() / max(np.nanmax(genuine), 1) if polarity == "similarity" else 0
    # Adjacent counts are correlated; adjacent scores are so only in a sorted list.
    is_smooth = np.mean(steps**2) < np.var(np.sqrt(values))
    is_sorted = steps.min() >= 0 or (steps.max() <= 0 and scale_ratio <= 1)
    return scale_ratio > 3 or (is_smooth and not is_sorted)


def _read_fields(path: Path, field_count: int) -> list[pd.Series]:
    """Read the columns query and template, and with `field_count=3` the score too."""
    for candidate in load_tables(path):
        if len(columns := candidate.columns) != field_count:
            continue
        if field_count == 2:
            start = next(n for n, cells in candidate.head.items() if sum(map(bool, cells)) >= 2)
            rows = candidate.parse_body(start)
            return [rows[k] for k in columns]
        if (table := ListTable.detect(candidate)) and columns[-1] in table.numeric_columns:
            rows = table.read_rows(columns[-1:])
            table.check_boundary_rows(rows)
            return [rows[k] for k in columns]
    expected = " ".join(["query", "template", "score"][:field_count])
    raise InputError(f"its lines are not `{expected}`. Give the scores first, then the truth.")


def _link_subjects(
    queries: pd.Series, templates: pd.Series
) -> tuple[dict[str, str], dict[str, str]]:
    """Return the subject id of each query and of each template, from the mated pairs.

    A subject is a connected component of the pairs, named after one of its templates.
    """
    query_subjects: dict[str, str] = {}
    template_subjects: dict[str, str] = {}
    for query, template in zip(queries, templates, strict=True):
        subject_id = query_subjects.setdefault(query, template_subjects.get(template, template))
        if (merged_id := template_subjects.setdefault(template, subject_id)) != subject_id:
            for subjects in (query_subjects, template_subjects):
                merged_names = [name for name in subjects if subjects[name] == merged_id]
                subjects.update(dict.fromkeys(merged_names, subject_id))
    return query_subjects, template_subjects
