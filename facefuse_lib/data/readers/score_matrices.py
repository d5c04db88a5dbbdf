"""Score matrices, with one row per probe and one column per gallery template (chapter 18)."""

import re
from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np
import pandas as pd

from facefuse_lib.data.readers.score_anomalies import (
    SELF_COMPARISON_REMEDY,
    SINGLE_SET_MESSAGE,
    detect_self_comparisons,
    is_symmetric,
    reject_single_set,
)
from facefuse_lib.data.readers.score_reading import (
    NO_MATE_SUFFIX,
    ReadOptions,
    ScoreFile,
    format_probe_name,
    require_ids,
    select_listed_pairs,
)
from facefuse_lib.data.readers.score_tables import ARRAY_SUFFIXES, ArrayTable, read_array
from facefuse_lib.data.readers.tables import (
    SUMMARY_NAMES,
    Table,
    guard_input_file,
    is_number,
    is_range_index,
    normalise_heading,
    normalise_id,
    normalise_id_numbers,
    parse_id,
    read_table,
    reject_near_duplicate_ids,
)
from facefuse_lib.errors import InputError
from facefuse_lib.scores import Polarity, Scores, polarity_sign

LAYOUTS = {
    "matrix": "a matrix with gallery ids above and each probe's subject at the left",
    "bare": "a matrix without ids: a row a probe, and mates on the diagonal",
    "no-row-ids": "a matrix with gallery ids above, and mates on the diagonal",
    "no-header": "a matrix with each probe's subject at the left, and mates on the diagonal",
}
SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]|#N/A")
SUBJECT_HEADING = re.compile(r"(subject|person|identity|speaker|class|label)s?(_?ids?)?|ids?")


def detect_matrix_layout(table: Table) -> str | None:
    """Return the table's layout, if exactly one of `LAYOUTS` fits."""
    if isinstance(table, ArrayTable) and len(table.frame) == table.frame.shape[1]:
        return "bare"
    line, cells = _find_first_full_line(table)
    columns = table.columns
    if not line or len(columns) < 3:
        return None
    rows = [row[columns[0] :] for n, row in table.head.items() if n > line]
    is_numeric = [is_number(cell) for row in rows for cell in row[1:] if cell]
    if 3 * sum(is_numeric) <= 2 * len(is_numeric):
        return None
    top = [parse_id(cell) for cell in cells if cell]
    left = [parse_id(row[0]) for row in rows if row]
    has_row_names = not all(is_number(cell) for cell in left if cell)
    has_corner = len(top) == len(columns)
    height = table.count_rows(line, limit=len(top) + 2)  # Enough to recognise a square.
    if is_range_index(top) and is_range_index(left) and height != len(top) + 1:
        return None  # pandas' default labels identify mates only in a square matrix.
    top_has_floats = any(is_number(cell) and not cell.isdecimal() for cell in top)
    # A number in the corner is a placeholder if the rest of its line is unlike the lines below.
    rows_are_floats = not any(cell.isdecimal() for row in rows for cell in row[1:])
    may_be_placeholder = rows_are_floats or not any(map(is_number, top[1:]))
    corner_is_score = is_number(top[0]) and not may_be_placeholder
    if not has_corner or not (top_has_floats or top[0] in left or corner_is_score):
        ids = top[has_corner:]
        shared_ids = set(map(normalise_id_numbers, ids)) & set(map(normalise_id_numbers, left))
        if not all(map(is_number, ids)):
            if shared_ids or not has_corner:
                return "matrix"
        elif shared_ids:  # They may also be integer scores, of which the first is missing.
            has_majority_overlap = len(shared_ids) > min(len(set(ids)), len(left)) / 2
            is_ordered = _is_grouped(ids) and (_is_grouped(left) or has_majority_overlap)
            return "matrix" if is_ordered or Counter(ids) == Counter(left) else None
    if not all(map(is_number, top[1:])):
        if not has_row_names and not top_has_floats and height == len(top) + 1:
            return "no-row-ids"
        return "matrix" if has_row_names and not any(map(is_number, top)) else None
    if height == len(top) - 1 > 4 and (has_row_names or is_range_index([top[0], *left])):
        return "no-header"
    if has_row_names:
        return None
    if height == len(top) + 1 and (is_range_index(top) or is_range_index(top, first=1)):
        return "no-row-ids"
    # With a number in its corner, a matrix with integer ids is square too.
    may_be_ids = all(map(str.isdecimal, top[1:])) and not Counter(left) - Counter(top[1:])
    return "bare" if height == len(top) and not may_be_ids else None


def read_matrix(table: Table, layout: str, options: ReadOptions) -> ScoreFile:
    """Read a table in one of the `LAYOUTS`."""
    line, header = _find_first_full_line(table)
    if layout not in LAYOUTS or not line:
        raise InputError(f"it does not fit --layout {layout}. A matrix's is one of {[*LAYOUTS]}.")
    has_header = layout in ("matrix", "no-row-ids")
    has_row_ids = layout in ("matrix", "no-header")
    id_column = table.columns[0]
    score_columns = table.columns[has_row_ids:]
    rows = table.parse_body(line + has_header, score_columns)
    probe_ids: list[str] = []
    gallery_ids: list[str] = []
    if has_header:
        # Counted from the right, because R writes no corner cell.
        gallery_ids = [parse_id(cell) for cell in header if cell][-len(score_columns) :]
        if len(header) > score_columns[-1] and not all(header[k] for k in score_columns):
            raise InputError(f"line {line} has a column with no gallery id. Name every column.")
        if error_cells := list(filter(SPREADSHEET_ERROR.fullmatch, gallery_ids)):
            raise InputError(f"line {line} has {error_cells[0]!r} for a gallery id. Correct it.")
        while len(gallery_ids) > 1 and gallery_ids[-1].lower() in SUMMARY_NAMES:
            del gallery_ids[-1], score_columns[-1]
    if has_row_ids:
        is_summary = rows[id_column].str.lower().isin(SUMMARY_NAMES)
        rows = rows[~is_summary | rows[id_column].isin(gallery_ids)]
        probe_ids = require_ids(rows[id_column]).tolist()
        reject_near_duplicate_ids(rows[id_column], gallery_ids)
        reject_near_duplicate_ids(gallery_ids, probe_ids, normalise_id)
    matrix = rows[score_columns]
    description = LAYOUTS[layout]
    if layout == "matrix":
        _reject_index_as_ids(matrix, probe_ids, gallery_ids)
    if options.ids:
        if probe_ids and gallery_ids and probe_ids != gallery_ids:
            raise InputError(
                f"its rows and columns have different names, so --ids {options.ids} cannot label "
                "both. Put them in one order, or drop --ids."
            )
        probe_ids = gallery_ids = _read_subject_ids(Path(options.ids), matrix.shape)
        description = f"a matrix with the subject ids in {Path(options.ids).name}, by row order"
    gallery_ids = gallery_ids or probe_ids or [str(row + 1) for row in range(len(matrix))]
    file = _build_from_matrix(matrix, probe_ids or gallery_ids, gallery_ids, options)
    return replace(
        file,
        by_position=file.by_position or (layout == "bare" and not options.ids),
        read_as=description + file.read_as,
    )


def _find_first_full_line(table: Table) -> tuple[int, list[str]]:
    """Return the number and cells of the first line below any title."""
    min_cell_count = max(2, len(table.columns) - 1)
    lines = ((n, row) for n, row in table.head.items() if sum(map(bool, row)) >= min_cell_count)
    return next(lines, (0, []))


def _is_grouped(cells: list[str]) -> bool:
    """Return whether equal cells are adjacent, as one subject's ids are and scores are not."""
    return len(list(groupby(cells))) == len(set(cells))


def _reject_index_as_ids(
    matrix: pd.DataFrame, probe_ids: list[str], gallery_ids: list[str]
) -> None:
    """Reject a row index that precedes the column of integer subject ids."""
    is_index = is_range_index(probe_ids) or is_range_index(probe_ids, first=1)
    has_id_heading = not is_number(gallery_ids[0]) and all(map(is_number, gallery_ids[1:]))
    if is_index and has_id_heading and (matrix.iloc[:, 0] % 1 == 0).all():
        raise InputError(
            f"its first column seems to be a row index, and {gallery_ids[0]!r} to hold the "
            "subject ids. Save it without the index, as with index=False in pandas."
        )


def _read_subject_ids(path: Path, matrix_shape: tuple[int, int]) -> list[str]:
    """Read one subject id per row of a square matrix, from a table or an array."""
    with guard_input_file(path):
        if path.suffix.lower() in ARRAY_SUFFIXES:
            array = read_array(path, dtype_kinds="fiuU")
            table = pd.DataFrame(array, range(1, len(array) + 1)).astype(str)
        else:
            table = read_table(path, _is_subject_heading)
        if len(table) == matrix_shape[0] + 1 and table.iloc[0].tolist() in (["0"], ["", "0"]):
            table = table.iloc[1:, -1:]  # pandas' header for an unnamed Series.
        if table.shape[1] > 1:
            table = table.loc[:, [_is_subject_heading(str(name)) for name in table.columns]]
        if table.shape[1] != 1:
            raise InputError("--ids needs a single column, or one that is headed `subject`.")
        if matrix_shape != (len(table), len(table)):
            raise InputError(
                f"it has {len(table):,} ids, and the matrix has shape {matrix_shape}. --ids needs "
                "a square matrix, and one subject id per row."
            )
        ids = require_ids(table.iloc[:, 0])
        reject_near_duplicate_ids(ids, {normalise_id(x): x for x in ids}.values(), normalise_id)
        return ids.tolist()


def _is_subject_heading(cell: str) -> bool:
    return bool(SUBJECT_HEADING.fullmatch(normalise_heading(cell)))


def _build_from_matrix(
    matrix: pd.DataFrame, probe_ids: list[str], gallery_ids: list[str], options: ReadOptions
) -> ScoreFile:
    """Validate a matrix, indexed by line number, and exclude its self-comparisons."""
    if matrix.shape != (len(probe_ids), len(gallery_ids)):
        raise InputError(
            f"its {len(matrix)} rows and {matrix.shape[1]} columns have no diagonal of mates. Add "
            "a header of gallery ids, and each probe's subject id at the left."
        )
    values = options.mask_failures(matrix)
    is_genuine = np.array(probe_ids)[:, None] == np.array(gallery_ids)
    if not is_genuine.any():
        raise InputError(
            f"no row id, such as {probe_ids[0]!r}, is among the column ids, such as "
            f"{gallery_ids[0]!r}, so there are no genuine scores. Give a matrix the same ids on "
            "both sides, or name a list's columns with --columns."
        )
    if not options.layout and len(matrix) > 20 > len(gallery_ids):
        is_binary = np.isin(values, (0, 1)).all(axis=0) & (np.ptp(values, axis=0) == 1)
        if is_binary.sum() == 1:
            raise InputError(
                f"its column {gallery_ids[is_binary.argmax()]!r} holds only 0 and 1, like a label. "
                "Name a list's columns with --columns, or give --layout matrix."
            )
    note = ""
    is_self = np.zeros(values.shape, dtype=bool)
    if options.self_comparisons != "keep":
        if (symmetric := _complete_triangle(values)) is not None:
            if probe_ids != gallery_ids or len(set(gallery_ids)) == len(gallery_ids):
                raise InputError(
                    "only one triangle holds scores, so its diagonal holds self-comparisons. Give "
                    "each sample's subject id on both sides or with --ids FILE, or give "
                    "--self-comparisons keep."
                )
            values = symmetric
            note = ", its empty triangle filled from the other"
        if self_columns := _find_self_columns(values, probe_ids, gallery_ids, options):
            is_self[np.arange(len(self_columns)), self_columns] = True
    if (is_self & ~is_genuine).any():
        row, column = np.argwhere(is_self & ~is_genuine)[0]
        raise InputError(
            f"it compares every sample with every other, but the one on line {matrix.index[row]} "
            f"is {probe_ids[row]!r} there and {gallery_ids[column]!r} in the header. Give it "
            "one id."
        )
    is_self |= detect_self_comparisons(np.where(is_self, np.nan, values), is_genuine, options)
    if not is_self.any():
        reject_single_set(values, options)
    if not (is_genuine & ~is_self).any():
        raise InputError(SINGLE_SET_MESSAGE)
    file = _reduce_templates(values, probe_ids, gallery_ids, is_self, options.polarity)
    return replace(file, read_as=note)


def _reduce_templates(
    values: np.ndarray,
    probe_ids: list[str],
    gallery_ids: list[str],
    is_self: np.ndarray,
    polarity: Polarity,
) -> ScoreFile:
    """Keep each probe's score against each identity's best template, excluding `is_self`."""
    is_genuine = np.array(probe_ids)[:, None] == np.array(gallery_ids)
    sample_numbers = pd.Series(probe_ids).groupby(probe_ids).cumcount() + 1
    probes = list(map(format_probe_name, probe_ids, sample_numbers))
    is_only_sample = is_genuine.any(axis=1) & ~(is_genuine & ~is_self).any(axis=1)
    truth = {
        probe: subject_id + NO_MATE_SUFFIX * bool(has_no_mate)
        for probe, subject_id, has_no_mate in zip(probes, probe_ids, is_only_sample, strict=True)
    }
    scores = Scores.from_templates(np.where(is_self, np.nan, values), probes, gallery_ids, polarity)
    listed = Scores.from_templates(~is_self, probes, gallery_ids, "similarity").values == 1
    return ScoreFile(
        select_listed_pairs(scores, truth, listed),
        scores,
        truth,
        listed,
        by_position=bool(sample_numbers.max() > 1),
        with_itself=int(is_self.sum()),
        best_template=len(scores.identities) < len(gallery_ids),
    )


def _complete_triangle(values: np.ndarray) -> np.ndarray | None:
    """Mirror a square matrix of which one triangle is constant. Return None for any other."""
    if len(values) == values.shape[1] > 3:
        cells = np.nan_to_num(values)
        lower = np.tri(len(values), k=-1, dtype=bool)
        for triangle in (lower, lower.T):
            is_fill = cells == cells[triangle][0]
            score_count = np.sum(~is_fill[triangle.T])
            if is_fill[triangle].all() and score_count > min(triangle.sum() / 2, 20):
                return np.where(triangle, values.T, values)
    return None


def _find_self_columns(
    values: np.ndarray, probe_ids: list[str], gallery_ids: list[str], options: ReadOptions
) -> list[int] | None:
    """Return the column of each row's own sample, or None if rows and columns are two sets.

    It is on the diagonal or, if rows were sorted or removed, at the row's best score. With the
    columns in that order, a single set's matrix is symmetric or has a constant diagonal.
    """
    subject_count = len(set(probe_ids))
    if subject_count == len(probe_ids) or len(probe_ids) > len(gallery_ids):
        return None
    spread = np.nanstd(values)
    is_close = partial(np.allclose, rtol=0, atol=1e-3 * spread, equal_nan=True)
    similarities = np.nan_to_num(polarity_sign(options.polarity) * values, nan=-np.inf)
    best_columns = similarities.argmax(axis=1)
    for columns in (np.arange(len(probe_ids)), best_columns):
        ids_agree = np.mean(np.array(gallery_ids)[columns] == probe_ids) > 0.5  # Allows typos.
        if not ids_agree or len(set(columns)) < len(columns):
            continue
        square = values[:, columns]
        if is_close(square, square.T) or is_close(square.diagonal(), square[0, 0]):
            return columns.tolist()
        # With several samples per subject, distinct best columns are unlikely by chance.
        is_significant = len(columns) - subject_count >= 8 or is_symmetric(square)
        if is_significant and np.mean(columns == best_columns) > 0.9:
            if options.self_comparisons or np.std(square.diagonal()) < 0.1 * spread:
                return columns.tolist()
            raise InputError(
                "each row has its best score in a different column, as when every sample is "
                f"compared with itself. {SELF_COMPARISON_REMEDY}"
            )
    return None
