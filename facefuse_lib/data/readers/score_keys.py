"""Joining a score list to its key, the separate table that labels its trials."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from facefuse_lib.data.readers.score_columns import (
    ATTACK_ROLES,
    COVARIATE,
    NAME_ROLES,
    ROLES,
    SCORE_ROLES,
    Roles,
    add_sample_roles,
    describe_roles,
    find_attack_roles,
    find_label_columns,
    has_subject_ids,
    match_headings,
    parse_roles,
    select_columns,
)
from facefuse_lib.data.readers.score_reading import ReadOptions
from facefuse_lib.data.readers.score_tables import ARRAY_SUFFIXES, ListTable, load_tables
from facefuse_lib.data.readers.score_trials import ParsedList, build_trials
from facefuse_lib.data.readers.tables import (
    Table,
    guard_input_file,
    is_range_index,
    read_table_text,
    read_text,
)
from facefuse_lib.errors import InputError

SNIFF_BYTES = 65_536
LFW_COUNTS = re.compile(r"\d+(\s+\d+)?")
LFW_PAIR = re.compile(r"(\S+)\s+(\d+)\s+(?:(\S+)\s+)?(\d+)")


def is_key(path: Path) -> bool:
    """Return whether a file has labels and no scores, going by its first lines."""
    with guard_input_file(path):
        if path.suffix.lower() in ARRAY_SUFFIXES:
            return False
        if path.suffix.lower() == ".xlsx" or path.stat().st_size <= SNIFF_BYTES:
            text = read_table_text(path)
        else:
            text = read_text(path, SNIFF_BYTES).rpartition("\n")[0]
        if _convert_lfw_pairs(text):
            return True
        for table in filter(None, map(ListTable.detect, Table.iter_candidates(text))):
            if table.float_columns or select_columns(match_headings(table), *SCORE_ROLES):
                return False
            # One or three columns of integers beside a label may be scores; two are names.
            may_be_key = len(table.columns) == 3 or len(table.numeric_columns) == 0
            if may_be_key and (key := _parse_key(table, None)):
                integer_columns = set(table.numeric_columns) - set(key.roles)
                return "label" in key.roles.values() and len(integer_columns) != 1
        return False


def infer_unlabelled_roles(table: ListTable) -> Roles:
    """Return the roles of a score list whose labels are in a key."""
    roles = match_headings(table)
    if select_columns(roles, *SCORE_ROLES):
        return roles
    columns = [k for k in table.float_columns if not re.match(COVARIATE, table.get_heading(k))]
    if not columns and table.columns[-1] in table.numeric_columns:
        columns = table.columns[-1:]
    return roles | dict.fromkeys(columns, "score") if columns else {}


def join_key(scores: ParsedList, options: ReadOptions) -> tuple[pd.DataFrame, ParsedList, str]:
    """Label a score list's rows from `options.key`.

    The tables are joined on the name columns that they share, or by row order if either has no
    names. Every trial must be in both.

    Returns:
        The trials, as from `build_trials` and indexed like `scores.rows`; the key; and a
        description of the join.
    """
    if label_columns := select_columns(scores.roles, "label"):
        raise InputError(
            f"it has its own labels in {scores.table.get_column_name(label_columns[0])!r}. Drop "
            "--key, or skip that column with --columns."
        )
    path = Path(str(options.key))
    with guard_input_file(path):
        key = _read_key(path, options.key_columns)
    score_names = scores.list_name_columns()
    key_names = key.list_name_columns()
    if score_names and key_names:
        column_pairs = _pair_name_columns(scores, key)
        if not column_pairs:
            raise InputError(
                f"its names, such as {scores.rows[score_names[0]].iloc[0]!r}, are not in {path}. "
                "Write them alike; or, to join by row order, skip them with --columns."
            )
        key_indices = _match_rows(scores, key, column_pairs, path)
        key_names = sorted(column_pairs.values())
        method = f"on {', '.join(map(scores.table.get_column_name, column_pairs))}"
    elif len(scores.rows) == len(key.rows):
        _reject_reordered_index(scores, key, path)
        key_indices = np.arange(len(key.rows))
        method = "by row order"
    else:
        raise InputError(
            f"it has {len(scores.rows):,} rows and {path} has {len(key.rows):,}. Without names "
            "in both they are joined by row order, which needs equal lengths. Check --key."
        )
    key_roles = add_sample_roles(key.roles, key_names)
    with guard_input_file(path):
        trials = build_trials(key.rows, key_roles)
    if not key_names or len(select_columns(key_roles, *NAME_ROLES)) < len(key_names):
        trials["key-line"] = key.rows.index  # Identifies a trial where the name roles do not.
    trials = trials.iloc[key_indices].set_axis(scores.rows.index)
    score_trials = build_trials(scores.rows, scores.roles)
    trials["attack"] |= score_trials.pop("attack")
    trials = score_trials.assign(**{role: trials[role] for role in trials})
    key_description = describe_roles(key.table, dict.fromkeys(key_names, "name") | key_roles)
    description = f"labelled by {path.name} ({key_description})"
    return trials, key, f"{description}, joined {method}"


def _read_key(path: Path, declaration: str | None) -> ParsedList:
    for table in load_tables(path):
        if not declaration and (converted := _convert_lfw_pairs(table.text)):
            table = Table.from_text(converted, "\t")
        list_table = ListTable.detect(table) or _find_subject_id_header(table)
        if list_table and (key := _parse_key(list_table, declaration)):
            return key
    cause = (
        f"its columns do not fit --key-columns {declaration}, or none of them is a label"
        if declaration
        else "it does not have exactly one column of ground-truth labels"
    )
    raise InputError(
        f"{cause}. Name its columns in order with --key-columns, as in --key-columns "
        f"skip,probe-sample,label. A column is one of: {', '.join(ROLES)}."
    )


def _find_subject_id_header(table: Table) -> ListTable | None:
    """Locate the rows of a key that holds only names, below headings for both subject ids."""
    for line, cells in table.head.items():
        list_table = ListTable(table, line + 1, dict(enumerate(cells)), [], [])
        if has_subject_ids(match_headings(list_table)):
            return list_table
    return None


def _parse_key(table: ListTable, declaration: str | None) -> ParsedList | None:
    """Parse a table that has a label or both subject ids. Return None if it has neither."""
    if declaration:
        roles = parse_roles(table, declaration, "--key-columns")
    else:
        roles = match_headings(table)
    if declaration and not roles:
        return None
    rows = table.read_rows([])
    if not declaration:
        if "label" not in roles.values():
            label_columns = find_label_columns(table, rows)
            if len(label_columns) > 1:
                return None
            roles |= dict.fromkeys(label_columns, "label")
        roles |= find_attack_roles(table, rows, roles)
    is_labelled = "label" in roles.values() or has_subject_ids(roles)
    return ParsedList(table, roles, rows, is_declared=bool(declaration)) if is_labelled else None


def _convert_lfw_pairs(text: str) -> str | None:
    """Rewrite LFW's `pairs.txt` as a headed table. Return None for any other text.

    After a line of counts, `name i j` is a genuine pair and `name i name j` an impostor pair.
    """
    first_line = text[:1000].strip().partition("\n")[0].strip()
    if not (LFW_COUNTS.fullmatch(first_line) or LFW_PAIR.fullmatch(first_line)):
        return None
    rows = ["gallery_sample\tprobe_subject\tprobe_sample\tlabel"]
    for line in text.strip().split("\n")[bool(LFW_COUNTS.fullmatch(first_line)) :]:
        if not line.strip():
            continue
        pair = LFW_PAIR.fullmatch(line.strip())
        if not pair or pair[1].isdecimal() or (pair[3] or "").isdecimal():
            return None
        subject = pair[3] or pair[1]
        label = "impostor" if pair[3] else "genuine"
        rows.append(f"{pair[1]}/{pair[2]}\t{subject}\t{subject}/{pair[4]}\t{label}")
    has_both_labels = len({row.rpartition("\t")[2] for row in rows[1:]}) == 2
    return "\n".join(rows) if has_both_labels else None


def _pair_name_columns(scores: ParsedList, key: ParsedList) -> dict[int, int]:
    """Map the score list's name columns to the key's: by heading, by role, or by their values."""
    score_columns = scores.list_name_columns()
    key_columns = key.list_name_columns()

    def rank_pair(columns: tuple[int, int]) -> tuple[bool, bool, float]:
        score_column, key_column = columns
        heading = scores.table.get_heading(score_column)
        role = scores.roles.get(score_column)
        names = scores.rows[score_column].cat.categories
        key_names = key.rows[key_column].cat.categories
        shared_count = np.count_nonzero(key_names.get_indexer(names) >= 0)
        return (
            bool(heading) and heading == key.table.get_heading(key_column),
            bool(role) and role == key.roles.get(key_column),
            shared_count / (len(names) + len(key_names) - shared_count),
        )

    ranks = {(i, j): rank_pair((i, j)) for i in score_columns for j in key_columns}
    pairs: dict[int, int] = {}
    for score_column, key_column in sorted(ranks, key=ranks.__getitem__, reverse=True):
        is_unused = score_column not in pairs and key_column not in pairs.values()
        if is_unused and any(ranks[score_column, key_column]):
            pairs[score_column] = key_column
    return dict(sorted(pairs.items()))


def _reject_reordered_index(scores: ParsedList, key: ParsedList, path: Path) -> None:
    """Reject a join by row order if the scores' row index shows another order than the key's."""
    if scores.is_declared or not scores.table.is_index_column(0):
        return
    index = scores.rows[0].tolist()
    if key.table.is_index_column(0):
        is_aligned = index == key.rows[0].tolist()
    else:
        is_aligned = is_range_index(index) or is_range_index(index, first=1)
    if not is_aligned:
        raise InputError(
            f"its row index, which starts {index[:3]}, is not that of {path}, so their rows may "
            "be in different orders. Give its first column the role skip in --columns to join by "
            "row order, or probe-sample in --columns and --key-columns to join on the index."
        )


def _match_rows(
    scores: ParsedList, key: ParsedList, column_pairs: dict[int, int], path: Path
) -> np.ndarray:
    """Return the index in `key.rows` of each score row's trial."""
    key_size = len(key.rows)
    trial_ids = np.zeros(key_size + len(scores.rows), dtype=np.int64)
    for score_column, key_column in column_pairs.items():
        key_names = key.rows[key_column].cat
        names = scores.rows[score_column].cat
        recoding = key_names.categories.get_indexer(names.categories)
        codes = np.append(key_names.codes, recoding[names.codes]) + 1  # 0 is an unknown name.
        trial_ids, _ = pd.factorize(trial_ids * (len(key_names.categories) + 1) + codes)
    key_ids, score_ids = np.split(trial_ids, [key_size])
    _, first_indices = np.unique(key_ids, return_index=True)

    for column in select_columns(key.roles, "label", *ATTACK_ROLES, *NAME_ROLES):
        codes = key.rows[column].cat.codes.to_numpy()
        if (differs := codes != codes[first_indices[key_ids]]).any():
            index = differs.argmax()
            raise InputError(
                f"line {key.rows.index[index]} of {path} contradicts line "
                f"{key.rows.index[first_indices[key_ids[index]]]}, which has the same names. "
                "Correct it, or give the scores every name that identifies a trial."
            )
    if (is_unknown := score_ids >= len(first_indices)).any():
        line = scores.rows.index[is_unknown.argmax()]
        trial = " ".join(scores.rows.loc[line, list(column_pairs)])
        raise InputError(
            f"the trial {trial!r} on line {line} is not in {path}. Give the key that these "
            "scores were made from, or name the columns with --columns and --key-columns."
        )
    score_counts = np.bincount(score_ids, minlength=len(first_indices))
    if len(unscored_lines := key.rows.index[score_counts[key_ids] == 0]):
        raise InputError(
            f"it has no score for {len(unscored_lines):,} of the trials in {path}, the first on "
            f"line {unscored_lines[0]}. Add them, with nan for a failure, or remove them from "
            "the key."
        )
    if (is_repeated := (score_counts > np.bincount(key_ids))[score_ids]).any():
        raise InputError(
            f"the trial on line {scores.rows.index[is_repeated.argmax()]} has more scores than "
            f"it has lines in {path}. Remove the repeated ones."
        )
    return first_indices[score_ids]
