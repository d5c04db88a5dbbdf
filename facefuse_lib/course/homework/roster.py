"""Reading a class roster: a plain list, or an export of Canvas or Moodle."""

import re
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from facefuse_lib.data.readers.tables import guard_input_file, normalise_heading, read_table
from facefuse_lib.errors import InputError

MAX_STUDENTS = 5000
MAX_ID_LENGTH = 100
# By precedence: a plain list or Canvas; Moodle's gradebook; Moodle's grading worksheet.
DEFAULT_ID_HEADINGS = ("id", "ID number", "Identifier")
POSTING_POLICY_PATTERN = re.compile(r"(?i)muted|manual posting.*|")


@dataclass(frozen=True)
class Roster:
    """A parsed roster. Rows are numbered from 1, as a spreadsheet numbers them.

    Attributes:
        table: Every row below the header, as text.
        id_heading: The heading of the column of ids.
        student_ids: By row number, without the rows that are not a student's.
        points_row: The number of Canvas's row "Points Possible", if there is one.
        messages: What was worked out, for the lecturer.
    """

    table: pd.DataFrame
    id_heading: str
    student_ids: dict[int, str]
    points_row: int | None
    messages: list[str]


def _read_with_id_heading(path: Path, id_column: str | None) -> tuple[pd.DataFrame, str]:
    """Return the table, and the heading that matches `id_column` or else a default."""
    names = [id_column] if id_column else DEFAULT_ID_HEADINGS
    normalised_names = [normalise_heading(name) or name for name in names]
    table = read_table(path, lambda cell: (normalise_heading(cell) or cell) in normalised_names)
    for name in normalised_names:
        headings = [x for x in map(str, table.columns) if (normalise_heading(x) or x) == name]
        if len(headings) > 1:
            raise InputError(f"it has {len(headings)} columns named {headings[0]!r}. Rename one.")
        if headings and headings[0] in table.columns:
            return table, headings[0]
    header = table.loc[(table != "").sum(axis=1).idxmax()]
    raise InputError(
        f"it has no column named {' or '.join(map(repr, names))}. Name the column of ids with "
        f"--id-column. Its headings appear to be {', '.join(map(repr, filter(None, header))):.400}."
    )


def parse_roster(path: Path, id_column: str | None = None) -> Roster:
    """Find the students' rows and their ids, which are not validated."""
    with guard_input_file(path):
        table, id_heading = _read_with_id_heading(path, id_column)
    student_ids = dict(table[id_heading])
    messages = [f"The ids are from the column {id_heading!r} of {path}."]
    rows = {number: cells for number, *cells in table.itertuples()}
    points_row = next((n for n, cells in rows.items() if "Points Possible" in cells), None)
    is_canvas = points_row is not None or "SIS Login ID" in table.columns
    for number, cells in rows.items() if is_canvas else ():
        # The row of posting policies is translated, and precedes the points.
        is_policy = all(map(POSTING_POLICY_PATTERN.fullmatch, cells))
        if number == points_row or is_policy or (number < (points_row or 0) and not cells[0]):
            del student_ids[number]
        elif cells[0] in ("Student, Test", "Test Student") or cells[:2] == ["Student", "Test"]:
            del student_ids[number]
            messages.append(f"Left out: Canvas's test student, on line {number}.")
    return Roster(table, id_heading, student_ids, points_row, messages)


def _validate_id(student_id: str, line: int, id_heading: str) -> None:
    if not student_id or normalise_heading(student_id) in ("id", "total", "count"):
        raise InputError(
            f"line {line} has no student id: its {id_heading!r} is {student_id!r}. Enter one, "
            "remove the line, or name another column with --id-column."
        )
    if student_id == id_heading:
        raise InputError(f"line {line} repeats the header. Remove it.")
    if len(student_id) > MAX_ID_LENGTH or re.search(r"[\x00-\x1f]", student_id):
        raise InputError(
            f"the id on line {line}, which begins {student_id[:20]!r}, has a control character or "
            f"over {MAX_ID_LENGTH} characters. Check its quotes."
        )
    if re.fullmatch(r"\d([.,]\d+)?E\+\d\d", student_id):
        raise InputError(
            f"a spreadsheet has rounded the id on line {line} to {student_id}. Format the column "
            "as text, and enter the ids again."
        )


def read_roster(path: Path, id_column: str | None = None) -> Roster:
    """Parse a roster in which every student must have a valid id of their own."""
    roster = parse_roster(path, id_column)
    with guard_input_file(path):
        if not 0 < len(roster.student_ids) <= MAX_STUDENTS:
            raise InputError(
                f"it has {len(roster.student_ids):,} students. Give a roster of 1 to "
                f"{MAX_STUDENTS:,}."
            )
        if all(re.fullmatch(r"\d+[.,]0+", x) for x in roster.student_ids.values()):
            raise InputError(
                f"its ids were saved as decimal numbers, such as {min(roster.student_ids.values())}"
                ", which loses leading zeros. Export it again, with the ids as text."
            )
        line_by_id: dict[str, int] = {}
        for line, student_id in roster.student_ids.items():
            _validate_id(student_id, line, roster.id_heading)
            if line_by_id.setdefault(student_id, line) != line:
                raise InputError(
                    f"lines {line_by_id[student_id]} and {line} have the id {student_id!r}. "
                    "Keep one, or name another column with --id-column."
                )
    return roster
