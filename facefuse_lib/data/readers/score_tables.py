"""Loading a score file, and separating a list's data rows from its title and headings."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from facefuse_lib.data.readers.score_labels import is_label
from facefuse_lib.data.readers.tables import (
    HEAD_LINE_COUNT,
    NA_VALUES,
    SUMMARY_NAMES,
    Table,
    is_number,
    is_range_index,
    normalise_heading,
    read_table_text,
)
from facefuse_lib.errors import InputError

ARRAY_SUFFIXES = (".npy", ".mat")
COMMENT = re.compile(r"(?m)^#(?![A-Z/0]+[!?]|N/A|\d).*")  # Excludes a spreadsheet's #DIV/0!.
FAILURE_MARKER = re.compile(r"(?i)#.+|na|null|none|n/a|(err(or)?|fail(ed|ure)?):?|ft[ae]")
MISTYPED_NUMBER = re.compile(  # As in 0.4x or O.38, but not 3D or a date.
    r"(?i)(?![23]d|\d{4}-\d)(\W*\d|o[.,]\d)[\W\d]*[a-z]{0,2}[\W\d]*"
)


def read_array(path: Path, dtype_kinds: str = "fiub") -> np.ndarray:
    """Read the only array in a NumPy or MATLAB file, squeezed to one or two dimensions."""
    try:
        if path.suffix.lower() == ".mat":
            from scipy.io import loadmat

            arrays = {name: array for name, array in loadmat(path).items() if name[0] != "_"}
        else:
            arrays = {"": np.load(path, mmap_mode="r", allow_pickle=False)}
        arrays = {name: array for name, array in arrays.items() if array.size > 1}
        if len(arrays) != 1:
            raise ValueError(f"it holds {len(arrays)} arrays: {', '.join(arrays)}")
        array = np.squeeze(*arrays.values())
        if array.dtype.kind not in dtype_kinds or array.ndim > 2:
            raise ValueError(f"it has dtype {array.dtype} and shape {array.shape}")
    except Exception as error:  # Neither library has a common base class for a corrupt file.
        raise InputError(
            f"it cannot be read ({error}). Save one numeric array alone, or save it as CSV."
        ) from error
    return array


@dataclass(frozen=True)
class ArrayTable(Table):
    """A numeric array with the interface of a `Table`. Its `text` is empty."""

    frame: pd.DataFrame

    @classmethod
    def from_array(cls, array: np.ndarray) -> Self:
        """Wrap an array of one or two dimensions, numbering its rows from 1."""
        frame = pd.DataFrame(array, range(1, len(array) + 1), dtype=float)
        rows = [[f"{x:.17g}" for x in row] for row in frame[:HEAD_LINE_COUNT].to_numpy().tolist()]
        return cls("", "\t", dict(enumerate(rows, 1)), frame)

    def count_rows(self, start: int, limit: int) -> int:
        """Count the rows from `start` on, up to `limit`."""
        return min(len(self.frame) - start + 1, limit)

    def parse_body(self, start: int, numeric: Sequence[int] = ()) -> pd.DataFrame:
        """Return the rows from `start` on, with all but the `numeric` columns as categoricals."""
        rows = self.frame.loc[start:].copy()
        for column in sorted(set(rows.columns) - set(numeric)):
            codes, values = pd.factorize(rows[column] + 0.0, use_na_sentinel=False)
            rows[column] = pd.Categorical.from_codes(codes, [f"{x:.17g}" for x in values])
        return rows


def load_tables(path: Path) -> Iterator[Table]:
    """Yield the candidate tables of a text file, workbook or array file, by precedence."""
    if path.suffix.lower() in ARRAY_SUFFIXES:
        yield ArrayTable.from_array(read_array(path))
    else:
        yield from Table.iter_candidates(read_table_text(path))


@dataclass(frozen=True, eq=False)
class ListTable:
    """A table with one row per trial.

    Attributes:
        table: The table without its comment lines.
        start: The line number of the first data row.
        headings: By column index. Empty if the table has no header.
        numeric_columns: The columns whose first rows are mostly numbers.
        float_columns: Those of them that have fractions.
    """

    table: Table
    start: int
    headings: dict[int, str]
    numeric_columns: list[int]
    float_columns: list[int]

    @classmethod
    def detect(cls, table: Table) -> Self | None:
        """Locate the data rows below any title and header. Return None if there are none."""
        lines = table.head
        head = {n: cells for n, cells in lines.items() if not COMMENT.match(cells[0])}
        if default_header_line := _find_default_header(head):
            del head[default_header_line]
        table = replace(table, head=head)
        if not (columns := table.columns):
            return None
        full_rows = {n: cells for n, cells in head.items() if len(cells) > columns[-1]}

        def select_columns(predicate: Callable[[str], bool]) -> list[int]:
            rows = list(full_rows.values())[len(full_rows) > 1 :]
            cells = {k: [row[k] for row in rows if row[k] not in NA_VALUES] for k in columns}
            return [k for k in columns if 2 * sum(map(predicate, cells[k])) >= (len(cells[k]) or 1)]

        numeric_columns = select_columns(is_number)
        value_columns = numeric_columns or select_columns(_is_value)
        data_lines = (
            line
            for line, row in full_rows.items()
            if any(_is_value(row[k]) for k in value_columns)
            and all(is_number(row[k]) or row[k] in NA_VALUES for k in numeric_columns[-1:])
        )
        if not (start := next(data_lines, 0)):
            return None
        cells = {cell for line, row in head.items() if line >= start for cell in enumerate(row)}
        if not isinstance(table, ArrayTable):
            start = _include_malformed_rows(table, start, cells, numeric_columns)
        header_line, headings = _find_header(table, {n: lines[n] for n in lines if n < start})
        for line, row in head.items():  # A quoted line break may have split the first data row.
            numbers = [row[k] for k in numeric_columns if row[k:] and is_number(row[k])]
            if header_line < line < start and any(map(_count_decimals, numbers)):
                start = line
        if default_header_line and not headings:
            headings = {0: ""}  # The index column. The others are unnamed.
        with_fractions = {k for k, cell in cells if re.search(r"[.,]\d*[1-9]|e-", cell)}
        float_columns = [k for k in numeric_columns if k in with_fractions]
        if "#" in table.text:
            table = replace(table, text=COMMENT.sub("", table.text))
        return cls(table, start, headings, numeric_columns, float_columns)

    @property
    def columns(self) -> list[int]:
        """The indices of the non-empty columns."""
        return self.table.columns

    @property
    def first_rows(self) -> list[list[str]]:
        """The cells of the data rows in `table.head`."""
        return [row for line, row in self.table.head.items() if line >= self.start]

    def get_heading(self, column: int) -> str:
        """Return a column's normalised heading, or an empty string."""
        return normalise_heading(self.headings.get(column, ""))

    def get_column_name(self, column: int) -> str:
        """Return a column's heading as written, or its number from 1."""
        return self.headings.get(column) or f"column {column + 1}"

    def is_index_column(self, column: int) -> bool:
        """Return whether a column is a DataFrame's row index, going by its heading."""
        is_unnamed = re.fullmatch(r"(unnamed_\d+|level_\d|index)?", self.get_heading(column))
        return column in self.headings and column in self.numeric_columns and bool(is_unnamed)

    def read_rows(self, score_columns: Sequence[int]) -> pd.DataFrame:
        """Parse the data rows: `score_columns` as floats, and the others as categoricals."""
        return self.table.parse_body(self.start, score_columns)

    def check_boundary_rows(self, rows: pd.DataFrame, *, trust_first_row: bool = False) -> None:
        """Reject a first row that may be a title or header, and a last row that is an aggregate."""
        is_certain = trust_first_row or self.headings or isinstance(self.table, ArrayTable)
        if not is_certain and (alternative := self._explain_first_row(rows)):
            raise InputError(
                f"line {self.start} may be {alternative}. If so, remove it. If it is data, give "
                "--layout list, or put a line of headings above it."
            )
        for column, cell in rows.iloc[-1].items():
            if str(cell).lower().rstrip(":") in SUMMARY_NAMES and (rows[column] == cell).sum() == 1:
                raise InputError(
                    f"line {rows.index[-1]} has {cell!r}, so it seems to aggregate the other "
                    "lines. Remove it."
                )

    def _explain_first_row(self, rows: pd.DataFrame) -> str | None:
        """Return what the first row may be other than data, or None."""
        first_row, *other_rows = self.first_rows
        if is_range_index(first_row):
            return f"{','.join(first_row)!r}, the header that pandas writes for unnamed columns"
        if len(other_rows) < 9:
            return None
        if first_row == [str(len(rows) - 1)]:
            return f"the number of scores, {first_row[0]}"
        title = f"a title, {' '.join(first_row)[:40]!r}"
        if any(first_row[max(map(len, other_rows)) :]):
            return title
        score_columns = [k for k in self.columns if rows[k].dtype == float]
        # A title has a word that no other row has, and differs from them in format.
        unique_word_columns = [
            k
            for k in self.columns
            if k not in score_columns
            and first_row[k:]
            and re.fullmatch(r"\D+", first_row[k])
            and (rows[k] == first_row[k]).sum() == 1
        ]

        def differs_in_format(column: int) -> bool:
            cells = [row[column] for row in other_rows if row[column:]]
            cells = [cell for cell in cells if cell not in NA_VALUES]
            if column in unique_word_columns:
                return all(re.search(r"\d", cell) for cell in cells)
            if first_row[column] in NA_VALUES:
                return False
            decimal_counts = sorted(map(_count_decimals, cells)) or [0]
            return 2 * _count_decimals(first_row[column]) < decimal_counts[len(cells) // 50]

        candidates = [*unique_word_columns, *score_columns]
        return title if unique_word_columns and any(map(differs_in_format, candidates)) else None


def _is_value(cell: str) -> bool:
    return is_number(cell) or is_label(cell)


def _is_malformed_score(cell: str) -> bool:
    is_malformed = FAILURE_MARKER.fullmatch(cell) or MISTYPED_NUMBER.fullmatch(cell)
    return bool(is_malformed) and not is_number(cell)


def _mask_digits(cell: str) -> str:
    """Return the pattern that names such as "P3/a1.wav" and "P12/a7.wav" share."""
    return re.sub(r"\d+", "0", cell)


def _count_decimals(cell: str) -> int:
    return len(re.sub(r"^[^.,]*.?", "", cell))


def _find_default_header(head: dict[int, list[str]]) -> int:
    """Return the line of pandas' `,0,1` header above an index column, or 0."""
    unindexed_lines = [line for line, cells in head.items() if not cells[0]]
    if len(unindexed_lines) == 1 and is_range_index(head[unindexed_lines[0]][1:]):
        return unindexed_lines[0]
    return 0


def _include_malformed_rows(
    table: Table, start: int, data_cells: set[tuple[int, str]], numeric_columns: list[int]
) -> int:
    """Move `start` up over malformed data rows, so that they are rejected and not skipped.

    `data_cells` holds the (column, cell) pairs of the first data rows.
    """
    columns = table.columns
    name_columns = set(columns) - set(numeric_columns)
    patterns = {(k, _mask_digits(cell)) for k, cell in data_cells}
    values = {cell for _, cell in data_cells}
    for line, row in reversed([item for item in table.head.items() if item[0] < start]):
        is_full = len(row) > columns[-1]
        is_data = is_full and any(_is_malformed_score(row[k]) for k in numeric_columns)
        has_names = is_full and numeric_columns and name_columns
        if has_names and {(k, _mask_digits(row[k])) for k in name_columns} <= patterns:
            is_data |= bool(re.fullmatch(r"(.* -?\d*[.,]\d+)?", row[numeric_columns[-1]]))
        ends_in_score = re.fullmatch(r"-?\d*[.,]\d+", row[-1]) and values.intersection(row)
        recurring_count = sum((k, cell) in data_cells for k, cell in enumerate(row) if cell)
        has_other_width = sum(map(bool, row)) != len(columns)
        if is_data or ends_in_score or recurring_count > has_other_width:
            start = line
    return start


def _find_header(table: Table, rows_above: dict[int, list[str]]) -> tuple[int, dict[int, str]]:
    """Find the last of `rows_above` that names every column: its line, and headings by index."""
    header_line = 0
    headings: dict[int, str] = {}
    columns = table.columns
    for line, row in rows_above.items():
        has_comment_mark = row[0] == "#" and table.separator == " "
        names = [cell.lstrip("# ") for cell in row[has_comment_mark:]]
        if len(names) == columns[-1] > 1:  # R writes no heading for its row names.
            names = ["", *names]
        named_columns = [k for k, name in enumerate(names) if name]
        is_complete = named_columns and named_columns in (columns, columns[1:])
        if is_complete and not any(map(is_number, names)):
            header_line = line
            headings = {k: names[k] for k in columns}
    return header_line, headings
