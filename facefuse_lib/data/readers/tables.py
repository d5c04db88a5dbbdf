"""Delimited text and workbooks: separator detection, title lines, decimal commas and ids."""

import csv
import io
import re
import unicodedata
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
from bs4.dammit import UnicodeDammit

from facefuse_lib.errors import InputError

MAX_FILE_BYTES = 1_000_000_000
HEAD_LINE_COUNT = 200  # Layout detection examines this many non-empty lines.
DTYPE_SAMPLE_SIZE = 50_000  # Rows.
PLACEHOLDER = "x"
SEPARATORS = ("\t", ";", "|", ",", " ")  # By precedence: a comma may be a decimal mark.
BLANK = ' \t;|,"\n'  # The characters of a line whose cells are all empty.
NA_VALUES = ["", "nan", "NaN", "NAN", "-nan", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None"]
SUMMARY_NAMES = ("total", "sum", "mean", "average")  # A spreadsheet's aggregate rows and columns.
NUMBER = re.compile(r"[-+−]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf(inity)?)", re.IGNORECASE)


@contextmanager
def guard_input_file(path: Path) -> Iterator[None]:
    """Check that `path` is a non-empty file within the size limit, and prefix errors with it."""
    try:
        size = path.stat().st_size
        if not path.is_file():
            raise InputError("it is not a file. Give a file's path.")
        if not size:
            raise InputError("the file is empty. Save or export it again.")
        if size > MAX_FILE_BYTES:
            raise InputError(
                f"its size, {size:,} bytes, is over the limit of {MAX_FILE_BYTES // 10**9} GB. "
                "Split or subsample it."
            )
        yield
    except OSError as error:
        raise InputError(
            f"{path}: {error.strerror or error}. Check the path and the file."
        ) from error
    except (InputError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from error


def read_text(path: Path, max_bytes: int = -1) -> str:
    """Decode a file from UTF-8, UTF-16 with a BOM, or Windows-1252, with LF line endings."""
    with path.open("rb") as file:
        content = file.read(max_bytes)
    text = UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).unicode_markup
    if text is None or "\0" in text:
        raise InputError("it is not a text file. From a spreadsheet, save it as CSV UTF-8.")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text.rstrip("\x1a")


def read_table_text(path: Path) -> str:
    """Return a text file's content, or a workbook's only sheet as tab-separated text."""
    if path.suffix.lower() != ".xlsx":
        return read_text(path)
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_FILE_BYTES:
                raise ValueError(f"it decompresses to over {MAX_FILE_BYTES:,} bytes")
        sheets = pd.read_excel(path, None, header=None, dtype=object, keep_default_na=False)
    except Exception as error:  # openpyxl has no common base class for a corrupt file's errors.
        raise InputError(f"it cannot be read as a workbook ({error}). Save it as CSV.") from error
    names = [name for name, sheet in sheets.items() if sheet.size > 1]
    if len(names) != 1:
        raise InputError(f"it has {len(names)} sheets of data, {names}. Save one sheet alone.")
    return sheets[names[0]].to_csv(sep="\t", header=False, index=False, lineterminator="\n")


def read_table(path: Path, is_heading: Callable[[str], bool] | None = None) -> pd.DataFrame:
    """Read delimited text or a workbook as stripped text cells. Spaces never separate cells.

    Args:
        path: A CSV file with any of the other `SEPARATORS`, or an `.xlsx` file with one sheet.
        is_heading: The header is the first line with a cell that satisfies this predicate.
            Lines above it are dropped. Without a header the columns are numbered from 0.

    Returns:
        The non-empty rows, indexed by line number. `attrs["separator"]` is the separator.
    """
    text = read_table_text(path)
    headers = []
    for separator in ",;\t|" if is_heading else "":
        table = Table.from_text(text, separator)
        lines = (n for n, cells in table.head.items() if is_heading and any(map(is_heading, cells)))
        if line := next(lines, 0):
            headers.append((table, line))
    if headers:
        table, line = max(headers, key=lambda header: len(header[0].head[header[1]]))
        headings = table.head[line]
        rows = table.parse_body(line + 1)
        if (has_surplus := (rows.iloc[:, len(headings) :] != "").any(axis=1)).any():
            raise _make_field_count_error(has_surplus.idxmax(), len(headings))
        rows = rows.iloc[:, : len(headings)].set_axis(headings, axis=1)
    else:
        table = next(Table.iter_candidates(text))
        if table.separator == " ":
            table = Table.from_text(text, "\t")
        rows = table.parse_body(1)
    rows = rows.astype(object)
    rows.attrs["separator"] = table.separator
    return rows


def is_number(cell: str) -> bool:
    """Return whether a cell is a number, with either decimal mark."""
    return bool(NUMBER.fullmatch(cell))


def is_range_index(cells: Sequence[str], first: int = 0) -> bool:
    """Return whether cells are consecutive integers from `first`, like pandas' default labels."""
    return bool(cells) and all(cell == str(index) for index, cell in enumerate(cells, first))


def parse_id(cell: str) -> str:
    """Return an id without surrounding spaces or the apostrophe that escapes a formula."""
    text = unicodedata.normalize("NFC", cell.strip())
    return text[1:] if text[:2] in ("'=", "'+", "'-", "'@") else text


def normalise_id(name: str) -> str:
    """Return an id without letter case, compatibility characters or trailing full stops."""
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".")


def normalise_id_numbers(name: str) -> str:
    """Return `normalise_id(name)` without zero padding, spaces or number formatting.

    >>> [normalise_id_numbers(name) for name in ("S007", "7.0", "1,200", "1.2E+03")]
    ['s7', '7', '1200', '1200']
    """
    name = "".join(normalise_id(name).split())
    if re.fullmatch(r"[1-9]\d{0,2}([,.']\d{3})+", name):
        return re.sub(r"\D", "", name)
    if re.fullmatch(r"\d([.,]\d+)?e\+?\d\d?", name):
        name = f"{float(name.replace(',', '.')):f}"
    return re.sub(r"^[+']|[.,]0+$|(?<!\d)0+(?=\d)", "", name)


def reject_near_duplicate_ids(
    first: Iterable[str],
    second: Iterable[str],
    normalise: Callable[[str], str] = normalise_id_numbers,
) -> None:
    """Reject an id that `second` lacks, but contains in another case, padding or number format.

    If `first` is a column from `Table.body`, the message names the line.
    """
    first_ids = set(first.unique() if isinstance(first, pd.Series) else first)
    second_ids = set(second.unique() if isinstance(second, pd.Series) else second)
    if not (unmatched_ids := sorted(first_ids - second_ids)):
        return
    spellings = {normalise(name): name for name in sorted(second_ids)}
    for name in unmatched_ids:
        if (counterpart := spellings.get(normalise(name))) is not None:
            prefix = f"on line {(first == name).idxmax()}, " if isinstance(first, pd.Series) else ""
            raise InputError(
                f"{prefix}the ids {name!r} and {counterpart!r} are nearly the same: they differ "
                "only in letter case, padding or number format. If they are one subject, write "
                "them identically; if not, rename one."
            )


def normalise_heading(cell: str) -> str:
    """Return a heading in lower case, with underscores between its words."""
    return re.sub(r"[\W_]+", "_", cell.lower()).strip("_")


def _split_cells(line: str, separator: str) -> list[str]:
    """Split one line into stripped cells, honouring quotes."""
    line = " ".join(line.split()) if separator == " " else line.rstrip("\n")
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


@dataclass(frozen=True)
class Table:
    """Delimited text under one candidate separator.

    Attributes:
        text: The whole content.
        separator: A space stands for any run of white space.
        head: The cells of the first non-empty lines, by line number from 1.
    """

    text: str
    separator: str
    head: dict[int, list[str]]

    @classmethod
    def from_text(cls, text: str, separator: str) -> "Table":
        """Split the first lines of `text` at `separator`."""
        head = {n: _split_cells(line, separator) for n, line in _get_head_lines(text).items()}
        return cls(text, separator, {n: cells for n, cells in head.items() if any(cells)})

    @classmethod
    def iter_candidates(cls, text: str) -> Iterator["Table"]:
        """Yield a candidate table for each separator that occurs in most of the first lines."""
        lines = _get_head_lines(text).values()
        decimal_comma_count = sum(bool(re.search(r"\d,\d+ +-?\d+,\d", line)) for line in lines)
        for separator in SEPARATORS:
            if separator == "," and 2 * decimal_comma_count > len(lines):
                continue
            if separator == " " or 2 * sum(separator in line for line in lines) > len(lines):
                yield cls.from_text(text, separator)

    @property
    def columns(self) -> list[int]:
        """The indices of the non-empty columns, in lines of the most frequent width."""
        width_counts = Counter(len(cells) for cells in self.head.values())
        width = max(width_counts, key=lambda w: (width_counts[w], w), default=0)
        rows = [cells for cells in self.head.values() if len(cells) == width]
        return [column for column in range(width) if any(cells[column] for cells in rows)]

    def find_header(self, *required: str) -> tuple[int, dict[str, int]] | None:
        """Find the first line with all `required` headings: its number, and indices by heading."""
        for line, cells in self.head.items():
            names = [normalise_heading(cell) for cell in cells]
            if set(required) <= set(names):
                if repeated := [name for name in required if names.count(name) > 1]:
                    raise InputError(f"line {line} has two columns called {repeated[0]}. Keep one.")
                return line, {name: column for column, name in enumerate(names)}
        return None

    def count_rows(self, start: int, limit: int) -> int:
        """Count the non-empty lines from line `start` on, up to `limit`."""
        lines = islice(re.finditer("(?m)^.*", self.text), start - 1, None)
        return len(list(islice((line for line in lines if line[0].strip(BLANK)), limit)))

    def parse_body(self, start: int, numeric: Sequence[int] = ()) -> pd.DataFrame:
        """Parse the non-empty rows from line `start` on, indexed by line number.

        The `numeric` columns are floats. The others are categoricals of `parse_id` strings.
        """
        widths = [len(cells) for line, cells in self.head.items() if line >= start - 1]
        width = max([*widths, max(numeric, default=0) + 1])
        text_columns = sorted(set(range(width)) - set(numeric))
        frame = self._parse_rows(start, width, numeric)
        is_empty = frame[list(numeric)].isna().all(axis=1)
        for column in text_columns:
            frame[column] = _parse_id_column(frame[column])
            is_empty &= frame[column] == ""
        if is_empty.any():
            lines = self.text.split("\n") if numeric else []
            # A line of nan is a row of missing values, not an empty row.
            frame = frame.drop(
                [n for n in frame.index[is_empty] if not (lines and lines[n - 1].strip(BLANK))]
            )
            for column in text_columns:
                frame[column] = frame[column].cat.remove_unused_categories()
        if frame.empty:
            raise InputError("it has no rows of data. Add them below the header.")
        if not numeric:
            return frame
        last_column = self.columns[-1]
        for column in text_columns:
            if column > last_column:  # A number here was shifted by a surplus separator.
                is_shifted = frame[column].map(is_number).astype(bool)
                if is_shifted.any():
                    raise _make_field_count_error(is_shifted.idxmax(), last_column + 1)
        self._reject_short_lines(frame.index[frame[max(numeric)].isna()], max(numeric) + 1)
        return pd.concat([frame[text_columns], _parse_numbers(frame[list(numeric)])], axis=1)

    def _parse_rows(self, start: int, width: int, numeric: Sequence[int]) -> pd.DataFrame:
        """Run pandas' parser from line `start`, keeping empty lines so that numbering holds."""
        text = "".join(self.text.split("\n", start - 1)[start - 1 :])
        # pandas takes the column count from the first line, so a placeholder line sets it.
        # Its text cells also stop pandas from converting categories such as "007" to numbers.
        placeholders = ["0" if k in numeric else PLACEHOLDER for k in range(width)]
        content = "\n".join([self.separator.join(placeholders), text]).encode()

        def parse(dtypes: dict[int, object], row_count: int | None = None) -> pd.DataFrame:
            return pd.read_csv(
                io.BytesIO(content),
                sep=r"\s+" if self.separator == " " else self.separator,
                header=None,
                nrows=row_count,
                dtype=dtypes,
                na_values=dict.fromkeys(numeric, NA_VALUES),
                keep_default_na=False,
                skip_blank_lines=False,
                skipinitialspace=True,
                low_memory=False,
            )

        dtypes: dict[int, object] = {k: object for k in range(width) if k not in numeric}
        try:
            frame = parse(dtypes, DTYPE_SAMPLE_SIZE)
            if len(frame) == DTYPE_SAMPLE_SIZE:
                # Categories parse twice as fast as strings, but far slower if they are many.
                repetitive = [k for k in dtypes if frame[k].nunique() < DTYPE_SAMPLE_SIZE / 20]
                frame = parse(dtypes | dict.fromkeys(repetitive, "category"))
        except ValueError as error:  # ParserError does not carry the line number.
            for line, line_text in enumerate(text.split("\n"), start):
                if len(_split_cells(line_text, self.separator)) > width:
                    raise _make_field_count_error(line, width) from error
            raise InputError(f"{error}. Check its quotes and separators.") from error
        frame.index += start - 1
        return frame.iloc[1:]

    def _reject_short_lines(self, line_numbers: pd.Index, width: int) -> None:
        lines = self.text.split("\n") if len(line_numbers) else []
        for line in line_numbers:
            if (field_count := len(_split_cells(lines[line - 1], self.separator))) < width:
                raise InputError(
                    f"line {line} has only {field_count} of {width} fields. Complete or remove "
                    "it; write nan for a missing value."
                )


def _get_head_lines(text: str) -> dict[int, str]:
    lines = enumerate((match[0] for match in re.finditer(r".*\n?", text)), 1)
    return dict(islice(((n, line) for n, line in lines if line.strip(BLANK)), HEAD_LINE_COUNT))


def _make_field_count_error(line: int, expected: int) -> InputError:
    return InputError(
        f"line {line} has too many fields: {expected} are expected. Check its quotes and "
        "separators."
    )


def _parse_id_column(cells: pd.Series) -> pd.Categorical:
    """Apply `parse_id` once per distinct cell."""
    if cells.dtype == "category":
        if not (cells == PLACEHOLDER).any():  # Then only the discarded first line had it.
            cells = cells.cat.remove_categories(PLACEHOLDER)
        codes, distinct_cells = cells.cat.codes.to_numpy(), cells.cat.categories
    else:
        codes, distinct_cells = pd.factorize(cells.to_numpy())
    parsed_ids = np.array([parse_id(cell) for cell in distinct_cells.tolist()], dtype=object)
    merged_codes, ids = pd.factorize(parsed_ids)
    if len(ids) < len(distinct_cells):
        codes = merged_codes[codes]
    return pd.Categorical.from_codes(codes, pd.Index(ids, dtype=object))


def _parse_numbers(cells: pd.DataFrame) -> pd.DataFrame:
    """Convert cells to floats, allowing a decimal comma. The index holds the line numbers."""
    if all(dtype.kind in "fiu" for dtype in cells.dtypes):
        return cells.astype(float)
    flat_cells = cells.to_numpy(dtype=object, na_value="nan").ravel()
    text = pd.Series(flat_cells, np.repeat(cells.index, cells.shape[1])).astype(str).str.strip()
    text = text.mask(text.isin(NA_VALUES), "nan")
    invalid = text[~text.str.fullmatch(NUMBER)]
    if len(invalid):
        raise InputError(
            f"line {invalid.index[0]} has {invalid.iloc[0][:40]!r} where a number should be. "
            "Write plain numbers, with no units or thousands separators, and nan for a failure."
        )
    with_comma = text[text.str.contains(",", regex=False)]
    if len(with_comma):
        may_be_thousands = with_comma.str.fullmatch(r"-?[1-9]\d{0,2},\d{3}").all()
        has_decimal_points = text.str.contains(r"\.\d*[1-9]").any()
        if has_decimal_points or (may_be_thousands and text.str.fullmatch(r"-?\d+").any()):
            raise InputError(
                f"the comma in {with_comma.iloc[0]!r} on line {with_comma.index[0]} may be a "
                "decimal mark or a thousands separator. Save the numbers with one decimal mark "
                "and no separators."
            )
    values = text.str.replace(",", ".").str.replace("−", "-").astype(float).to_numpy()
    return pd.DataFrame(values.reshape(cells.shape), cells.index, cells.columns)
