"""Reading score files: matrices, trial lists, and bob's and pyeer's formats (chapter 18)."""

from pathlib import Path
from typing import Any

from facefuse_lib.data.readers.score_columns import COLUMNS_REMEDY, match_headings
from facefuse_lib.data.readers.score_labels import is_label
from facefuse_lib.data.readers.score_lists import read_list
from facefuse_lib.data.readers.score_matrices import detect_matrix_layout, read_matrix
from facefuse_lib.data.readers.score_pyeer import read_pyeer, read_pyeer_identification
from facefuse_lib.data.readers.score_reading import ReadOptions, ScoreFile
from facefuse_lib.data.readers.score_tables import ListTable, load_tables
from facefuse_lib.data.readers.tables import Table, guard_input_file, normalise_id
from facefuse_lib.errors import InputError
from facefuse_lib.scores import Polarity

__all__ = [
    "ScoreFile",
    "read_pyeer",
    "read_pyeer_identification",
    "read_score_columns",
    "read_scores",
]


def read_scores(
    path: Path | str,
    polarity: Polarity = "similarity",
    failure_code: float | None = None,
    **declared: Any,
) -> ScoreFile:
    """Read one matcher's score matrix or list. An ambiguous file raises `InputError`.

    Args:
        path: Text, `.xlsx`, `.npy` or `.mat`.
        polarity: "distance" if smaller means more similar.
        failure_code: The score that marks a failed comparison.
        declared: `columns`, `layout`, `key`, `key_columns`, `ids` and `self_comparisons`, with
            the values of the command's options.
    """
    files = read_score_columns(path, polarity, failure_code, **declared)
    if len(files) > 1:
        raise InputError(f"{path} has the score columns {list(files)}. Use read_score_columns.")
    return next(iter(files.values()))


def read_score_columns(
    path: Path | str,
    polarity: Polarity = "similarity",
    failure_code: float | None = None,
    **declared: Any,
) -> dict[str, ScoreFile]:
    """Read a list with one score column per matcher, by heading. See `read_scores`."""
    path = Path(path)
    options = ReadOptions(polarity, failure_code, **declared)
    with guard_input_file(path):
        for table in load_tables(path):
            if layout := _choose_matrix_layout(table, options):
                return {"": read_matrix(table, layout, options)}
            list_table = None if options.ids else ListTable.detect(table)
            if list_table and (files := read_list(list_table, options)):
                return files
        if options.ids:
            raise InputError(
                f"--ids {options.ids} labels a square matrix, and this is none. Check the file, "
                "or give --layout. For a list's labels, give --key FILE."
            )
        if options.columns:
            raise InputError(
                f"its columns do not fit --columns {options.columns}, or none is a score. "
                f"{COLUMNS_REMEDY}"
            )
        raise InputError(
            f"it does not say what is a score, and which scores are genuine. {COLUMNS_REMEDY} "
            "If the labels are in another file, give --key FILE. For a matrix, give --layout. For "
            "pyeer's files, give --pyeer GENUINE IMPOSTOR or --pyeer-id SCORES TRUTH."
        )


def _choose_matrix_layout(table: Table, options: ReadOptions) -> str | None:
    """Return the declared or detected matrix layout, or None if the table may be a list."""
    if options.layout:
        return None if options.layout == "list" else options.layout
    if options.columns or options.key:
        return None
    layout = detect_matrix_layout(table)
    if options.ids and len(table.columns) > 2:
        return layout or "bare"
    return layout if layout and not _has_list_headings(table) else None


def _has_list_headings(table: Table) -> bool:
    """Return whether the headings are a list's column names, and not the ids of the rows."""
    if not (list_table := ListTable.detect(table)) or not list_table.headings:
        return False
    id_column, *other_columns = list_table.columns
    row_ids = {normalise_id(row[id_column]) for row in list_table.first_rows if row[id_column:]}
    if row_ids.intersection(map(normalise_id, list_table.headings.values())):
        return False
    roles = match_headings(list_table)
    has_labels = roles.get(id_column) == "label" and all(map(is_label, row_ids - {""}))
    return has_labels or not roles.keys().isdisjoint(other_columns)
