"""A copy of a learning platform's roster with a column of marks. Other cells are not changed."""

import csv
import io
import math
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from bs4.dammit import UnicodeDammit

from facefuse_lib.course.homework.key import Key
from facefuse_lib.course.homework.receipts import parse_number
from facefuse_lib.course.homework.roster import Roster, parse_roster
from facefuse_lib.data.readers.tables import normalise_heading, read_table_text
from facefuse_lib.errors import InputError

NO_GRADE = ("", "-")  # Moodle exports a hyphen.
BYTE_ORDER_MARK = "\ufeff"


def _format_record(cells: list[str], separator: str) -> str:
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=separator).writerow(cells)
    return buffer.getvalue().removesuffix("\r\n")


def _split_records(text: str, separator: str) -> Iterator[tuple[str, str, list[str]]]:
    """Yield each CSV record's text, its line ending and its cells. A cell may span lines."""
    lines = io.StringIO(text, newline="").readlines()
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    start = 0
    for cells in reader:
        record = "".join(lines[start : reader.line_num])
        content = record.rstrip("\r\n")
        yield content, record[len(content) :], cells
        start = reader.line_num


def _decode_roster(path: Path, separator: str) -> tuple[str, str, str]:
    """Return a roster's text, encoding and separator. A workbook is converted to CSV."""
    if path.suffix.lower() == ".xlsx":
        rows = csv.reader(io.StringIO(read_table_text(path)), delimiter=separator)
        return "".join(f"{_format_record(cells, ',')}\r\n" for cells in rows), "utf-8", ","
    content = path.read_bytes()
    encoding = str(UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).original_encoding)
    return content.decode(encoding, "surrogateescape"), encoding, separator


def _write_column(path: Path, roster: Roster, heading: str, values: Mapping[int, str]) -> bytes:
    """Return the file with `values`, by row number, under `heading`, which is added if absent."""
    text, encoding, separator = _decode_roster(path, roster.table.attrs["separator"])
    headings = list(roster.table.columns)
    records = [BYTE_ORDER_MARK] if text.startswith(BYTE_ORDER_MARK) else []
    for number, (content, ending, cells) in enumerate(
        _split_records(text.removeprefix(BYTE_ORDER_MARK), separator), 1
    ):
        is_header = number < roster.table.index[0] and [x.strip() for x in cells] == headings
        if heading not in headings and cells:
            # Any cells beyond the headings are empty.
            content = content.removesuffix(separator * (len(cells) - len(headings)))
            content += separator * max(1, len(headings) + 1 - len(cells))
            content += heading if is_header else values.get(number, "")
        elif number in values:
            cells += [""] * (len(headings) - len(cells))
            cells[headings.index(heading)] = values[number]
            content = _format_record(cells, separator)
        records.append(content + ending)
    return "".join(records).encode(encoding, "surrogateescape")


def _find_marks_column(path: Path, roster: Roster, week: int) -> tuple[str, dict[int, str]]:
    """Return the heading for the marks, and each row's maximum mark if the roster states it."""
    headings = {normalise_heading(heading): heading for heading in roster.table.columns}
    if {"grade", "grade_can_be_changed"} <= headings.keys():  # Moodle's grading worksheet.
        if "maximum_grade" not in headings:
            raise InputError(
                f"{path} is a grading worksheet with no column 'Maximum grade'. Set the "
                "assignment's grade type to Point, and download the worksheet again."
            )
        return headings["grade"], dict(roster.table[headings["maximum_grade"]])

    # Canvas appends the assignment's id, and Moodle adds the activity and the display type.
    pattern = re.compile(rf"(assignment_)?homework_week_{week}(_\d+|_real)?")
    matches = [x for x in roster.table.columns if pattern.fullmatch(normalise_heading(x))]
    if len(matches) > 1:
        raise InputError(f"{path} has several columns for week {week}: {matches}. Keep one.")
    if not matches:
        return f"Homework week {week}", {}
    maximum = roster.table.loc[roster.points_row, matches[0]] if roster.points_row else ""
    return matches[0], dict.fromkeys(roster.student_ids, maximum)


def _format_mark(total: str, question_count: int, maximum: str) -> str:
    """Scale `total` to `maximum`, with its decimal mark. Without a maximum, return `total`."""
    if not total or not (scale := parse_number(maximum)):
        return total
    mark = f"{int(total) / question_count * scale:.2f}"
    return mark.replace(".", ",") if "," in maximum else mark


def _are_equal_marks(first: str, second: str) -> bool:
    numbers = parse_number(first), parse_number(second)
    return None not in numbers and math.isclose(numbers[0] or 0, numbers[1] or 0, abs_tol=0.006)


def fill_gradebook(
    path: Path,
    id_column: str | None,
    key: Key,
    totals: Mapping[str, str],
    previous_totals: Mapping[str, str],
) -> tuple[bytes, list[str]]:
    """Return a copy of the roster at `path` with the marks, and the messages for the lecturer.

    Args:
        path: The roster.
        id_column: Its column of ids, or None for the default.
        key: The homework's key.
        totals: By student id. A total is empty if the student is unmarked, or under review.
        previous_totals: Those of the last marking. A cell with any other grade is not replaced.
    """
    roster = parse_roster(path, id_column)
    if key.students.keys().isdisjoint(roster.student_ids.values()):
        raise InputError(
            f"{path}: the column {roster.id_heading!r} has none of this homework's ids, such as "
            f"{next(iter(key.students))!r}. Name the column that has them with --id-column."
        )
    heading, maxima = _find_marks_column(path, roster, key.week)
    existing_grades = roster.table.get(heading, {})
    values = {}
    messages = []
    for number, student_id in roster.student_ids.items():
        mark, previous_mark = (
            _format_mark(x.get(student_id, ""), key.question_count, maxima.get(number, ""))
            for x in (totals, previous_totals)
        )
        grade = existing_grades.get(number, "")
        if mark and (grade in NO_GRADE or _are_equal_marks(grade, previous_mark)):
            values[number] = mark
        elif grade not in NO_GRADE and not _are_equal_marks(grade, mark):
            messages.append(
                f"{student_id}: the gradebook's {grade!r} is kept, though this marking gives "
                f"{mark or 'no total'}."
            )

    scales = {parse_number(maximum) or key.question_count for maximum in maxima.values()}
    scale = max(scales, default=key.question_count)
    scaling = "" if scale == key.question_count else f" (scaled from {key.question_count})"
    messages.append(f"Marks in the column {heading!r}: {len(values)}, out of {scale:g}{scaling}.")
    roster_ids = set(roster.student_ids.values())
    if absent_ids := [x for x, total in totals.items() if total and x not in roster_ids]:
        messages.append(f"Marked, but with no row in {path}: {', '.join(absent_ids)}.")
    if roster.points_row and heading not in roster.table.columns:
        values[roster.points_row] = str(key.question_count)
    return _write_column(path, roster, heading, values), messages
