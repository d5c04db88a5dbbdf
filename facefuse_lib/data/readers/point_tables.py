"""Point clouds as tables, in text or NPY, and the inference of columns that have no header."""

import re
from pathlib import Path

import numpy as np

from facefuse_lib.data.readers.point_files import build_scan, find_colour_fields
from facefuse_lib.data.readers.tables import (
    Table,
    is_number,
    is_range_index,
    normalise_heading,
    read_text,
)
from facefuse_lib.data.readers.validation import CORRUPT_FILE, check_point_count
from facefuse_lib.data.scan import Scan
from facefuse_lib.errors import InputError

ADD_HEADER = (
    "Save it as text with a first line that names every column, such as: row column x y z i r g b"
)
PARAVIEW_HEADINGS = {
    "points_0": "x",
    "points_1": "y",
    "points_2": "z",
    "rgb_0": "r",
    "rgb_1": "g",
    "rgb_2": "b",
}
MAX_SAMPLE_ROWS = 10_000
MIN_INDEX_TEST_ROWS = 30  # With fewer rows, any column may be sorted or fit a projection.
MAX_PROJECTION_RESIDUAL = 0.01  # As a fraction of the column's variance.


def _are_normals(triples: np.ndarray) -> bool:
    """Return whether three columns are unit vectors, or zero vectors where there is no normal."""
    lengths = np.linalg.norm(triples[:: 1 + len(triples) // MAX_SAMPLE_ROWS], axis=1)
    return bool(np.all((np.abs(lengths - 1) < 0.02) | (lengths == 0)))


def _has_colour_range(triples: np.ndarray) -> bool:
    """Return whether three columns share one of the ranges in which colours are stored."""
    maxima = triples.max(axis=0)
    is_integer = (triples % 1 == 0).all()
    is_8_bit = maxima.max() <= 255 and (is_integer or maxima.min() > 1)
    is_deeper = is_integer and maxima.min() > 255
    return triples.min() >= 0 and (maxima.max() <= 1 or is_8_bit or is_deeper)


def _resembles_coordinates(triples: np.ndarray, may_be_colours: bool) -> bool:
    """Return whether three columns have similar ranges, and fractional x and y, unlike indices."""
    if may_be_colours and 0 <= triples.min() <= triples.max() <= 1:
        return False
    ranges = np.ptp(triples, axis=0)
    is_fractional = (triples[:, :2] % 1).any(axis=0)  # A depth camera's z may be an integer.
    return bool(is_fractional.all() and ranges.max() < 30 * ranges.min())


def _is_index_column(column: np.ndarray, points: np.ndarray) -> bool:
    """Return whether a column is sorted, or is a perspective projection of `points` (n, 3).

    Point numbers, time stamps, pixel indices and texture coordinates are; colours are not.
    """
    if len(column) < MIN_INDEX_TEST_ROWS or not np.ptp(column):
        return False
    if (np.diff(column) >= 0).all():
        return True
    stride = 1 + len(column) // MAX_SAMPLE_ROWS
    values = column[::stride] - column[::stride].mean()
    centred = points[::stride] - points[::stride].mean(axis=0)
    # value = (a p + b) / (1 + c p) is linear in a, b and c once it is multiplied out.
    design = np.column_stack([centred, np.ones(len(values)), centred * values[:, None]])
    residuals = values - design @ np.linalg.lstsq(design, values)[0]
    return bool(residuals.var() < MAX_PROJECTION_RESIDUAL * values.var())


def _infer_columns(rows: np.ndarray) -> Scan:
    """Build a scan from x y z and unnamed columns. Three are colours only if no others can be."""
    is_finite = np.isfinite(rows[:, :3]).all(axis=1)
    if rows.shape[1] == 3 or not is_finite.any():
        return build_scan(rows)
    values = np.nan_to_num(rows[is_finite])
    triples = {start: values[:, start : start + 3] for start in range(rows.shape[1] - 2)}
    normal_starts = [start for start in triples if _are_normals(triples[start])]
    # Normals usually follow x y z.
    normal_start = min(normal_starts, key=lambda start: (start < 3, start), default=-3)
    starts = [start for start in triples if abs(start - normal_start) > 2]
    xyz_starts = (k for k in starts if _resembles_coordinates(triples[k], may_be_colours=k > 0))
    if xyz_start := next(xyz_starts, 0):
        raise InputError(f"its x, y and z may start in column 1 or {xyz_start + 1}. {ADD_HEADER}")

    starts = [start for start in starts if start > 2 and _has_colour_range(triples[start])]
    if not starts:
        return build_scan(rows[:, :3])
    index_columns = [
        k for k in range(starts[0], starts[-1] + 3) if _is_index_column(values[:, k], values[:, :3])
    ]
    # Alpha is constant, unlike the colours before it.
    varying_counts = {
        start: np.count_nonzero(np.ptp(triples[start], axis=0))
        for start in starts
        if not any(start <= k < start + 3 for k in index_columns)
    }
    if not varying_counts:
        raise InputError(
            f"column {index_columns[0] + 1} follows the points' order or position, as an index "
            f"does, so columns {starts[0] + 1} to {starts[0] + 3} may not be colours. {ADD_HEADER}"
        )
    start, *others = (
        k for k in varying_counts if varying_counts[k] == max(varying_counts.values())
    )
    if others:
        raise InputError(
            f"its colours may start in column {start + 1} or {others[0] + 1}. {ADD_HEADER}"
        )
    return build_scan(rows[:, [0, 1, 2, start, start + 1, start + 2]])


def read_npy(path: Path) -> Scan:
    """Read a NumPy array whose last axis is x y z, or x y z r g b."""
    array = np.lib.format.open_memmap(path, mode="r")  # A memory map cannot unpickle.
    if array.ndim == 2 and array.shape[0] in (3, 6) and array.shape[1] > 6:
        array = array.T
    if array.ndim < 2 or array.shape[-1] not in (3, 6) or array.dtype.kind not in "fiu":
        raise InputError(
            f"it has dtype {array.dtype} and shape {array.shape}. "
            "Save numbers of shape (n, 3) or (n, 6)."
        )
    check_point_count(array.size // array.shape[-1])
    return _infer_columns(np.array(array, dtype=float).reshape(-1, array.shape[-1]))


def _simplify_headings(cells: list[str]) -> list[str]:
    """Reduce headings such as "X (mm)", "pos_x", "Points:0" and "color_r" to "x" and "r"."""
    suffix = r"_([mc]?m|coord\w*|0_255|0_1)$"
    prefix = r"^(points?_|pos(ition)?_?|vertex_|colou?r_|[pv](?=.$))"
    names = [re.sub(suffix, "", normalise_heading(cell)) for cell in cells]
    names = [PARAVIEW_HEADINGS.get(name, name) for name in names]
    return [name if (short := re.sub(prefix, "", name)) in names else short for name in names]


def _check_common_unit(cells: list[str], line: int) -> None:
    """Reject headings, or a row of units, that give x, y and z different units."""
    units = {
        unit for cell in cells for unit in re.findall(r"(?:^|_)([mc]?m)$", normalise_heading(cell))
    }
    if len(units) > 1:
        raise InputError(
            f"line {line} gives x, y and z the units {sorted(units)}. Convert them to one unit."
        )


def _normalise_layout(rows: np.ndarray) -> np.ndarray:
    """Drop a leading column of row numbers, or transpose a table with one coordinate per line."""
    if len(rows) in (3, 6) and rows.shape[1] > 20:
        return rows.T
    steps = np.diff(rows[:, 0])
    is_numbered = rows.shape[1] > 3 and 1 in steps and np.all((steps > 0) & (steps % 1 == 0))
    return rows[:, 1:] if is_numbered else rows


def _read_point_table(table: Table) -> Scan | None:
    """Parse the preamble and then the points. Return None if no line of `table` holds a point."""
    columns = table.columns
    named_columns: list[int] = []
    declared_count = 0
    has_row_labels = None
    for line, cells in table.head.items():
        names = _simplify_headings(cells)
        filled = [cell for cell in cells if cell]
        number_count = sum(is_number(cell) or bool(re.match(r"\W*\d", cell)) for cell in filled)
        if {"x", "y", "z"} <= set(names):
            if any(names.count(axis) > 1 for axis in "xyz"):
                raise InputError(f"line {line} names an axis twice. Keep one x, y and z.")
            named_columns = [names.index(name) for name in (*"xyz", *find_colour_fields(names))]
            heading_count = max(k for k, cell in enumerate(cells) if cell) + 1
            _check_common_unit([cells[k] for k in named_columns[:3]], line)
        elif len(filled) == 1 and re.fullmatch(r"[0-9]{1,9}", filled[0]):
            declared_count = int(filled[0])
        elif (
            len(filled) > 2
            and is_range_index(filled)
            and has_row_labels is None
            and not named_columns
        ):
            has_row_labels = len(filled) < len(columns)  # The default header of pandas.
        elif named_columns or 2 * number_count > len(filled) == len(columns) >= 3:
            if named_columns and columns and columns[-1] >= heading_count:
                if columns[-1] > heading_count or cells[0] != "1":
                    raise InputError(
                        f"it has {columns[-1] + 1} columns but {heading_count} headings. "
                        "Name every column."
                    )
                named_columns = [k + 1 for k in named_columns]  # R leaves row numbers unnamed.
            if named_columns and len(filled) > 1 and not number_count:  # A row of units.
                _check_common_unit([cells[k] for k in named_columns[:3] if k < len(cells)], line)
                continue
            selected = named_columns or (columns[1:] if has_row_labels else columns)
            rows = table.parse_body(line, selected)[selected].to_numpy()
            if len(rows) < declared_count:
                raise InputError(
                    f"it has {len(rows):,} of its {declared_count:,} points. {CORRUPT_FILE}"
                )
            return build_scan(rows) if named_columns else _infer_columns(_normalise_layout(rows))
    return None


def read_xyz(path: Path) -> Scan:
    """Read text with one point per line: x y z, optionally r g b, or as a header orders them."""
    text = re.sub(r"(?im)^ *(#|//|%) *(?=[a-z])", "", read_text(path))  # As in "# x y z".
    for table in Table.iter_candidates(text):
        if scan := _read_point_table(table):
            return scan
    raise InputError("it has no lines of x y z. Give three numbers per line, as text.")
