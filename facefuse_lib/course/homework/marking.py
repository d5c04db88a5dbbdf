"""`facefuse homework mark`: a CSV of marks, and a feedback file per student."""

import hashlib
from argparse import Namespace
from pathlib import Path

import pandas as pd

from facefuse_lib.course.homework.answers import Answers
from facefuse_lib.course.homework.feedback import compute_marks, format_feedback, write_feedback
from facefuse_lib.course.homework.gradebook import fill_gradebook
from facefuse_lib.course.homework.key import (
    CSV_DIGESTS_PATH,
    GRADEBOOK_DIGESTS_PATH,
    KEY_DIRECTORY,
    ROSTER_PATHS,
    SHEET_DIRECTORY,
    Key,
    Solution,
    lock_homework,
    write_private_file,
)
from facefuse_lib.course.homework.submissions import Submissions, collect_submissions
from facefuse_lib.course.homework.submitted_files import list_files, read_files
from facefuse_lib.data.export import write_table
from facefuse_lib.data.readers.tables import parse_id
from facefuse_lib.errors import InputError
from facefuse_lib.outputs import check_outputs, require_writable

MIN_COPIED_ANSWERS = 4  # Fewer incorrect answers can match a classmate's key by chance.
REVIEW = "review"  # The CSV's value for an answer that needs review.
Row = dict[str, str]  # One student's cells in the CSV, by column name.


def _find_copy_sources(answers: Answers, student_id: str, key: Key) -> list[str]:
    """Return the classmates whose key accepts nearly all of this student's incorrect answers."""
    solutions = key.students[student_id].solutions
    incorrect_answers = {
        number: answer
        for number, answer in answers.items()
        if answer.value is not None and not solutions[number - 1].accepts(answer.value)
    }
    if len(incorrect_answers) < MIN_COPIED_ANSWERS:
        return []
    min_matches = max(MIN_COPIED_ANSWERS, len(incorrect_answers) - 1)
    return [
        classmate_id
        for classmate_id, record in key.students.items()
        if compute_marks(incorrect_answers, record.solutions).count(1) >= min_matches
    ]


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _is_earlier_output(path: Path, digests_path: Path) -> bool:
    """Whether `path` is an unmodified file whose digest `_record_output` stored."""
    return path.is_file() and digests_path.exists() and _hash_file(path) in digests_path.read_text()


def _record_output(path: Path, digests_path: Path) -> None:
    if path.is_file():
        digests = digests_path.read_text() if digests_path.exists() else ""
        write_private_file(f"{digests}{_hash_file(path)}\n", digests_path)


def _reject_reserved_path(option: str, path: Path, directory: Path) -> None:
    reserved_directories = {(directory / x).resolve() for x in (SHEET_DIRECTORY, KEY_DIRECTORY)}
    if reserved_directories & {*path.resolve().parents}:
        raise InputError(
            f"{option} {path} is in the directory of the sheets or the key. Choose another path."
        )


def _resolve_gradebook(path: Path, directory: Path, week: int, csv_path: Path) -> tuple[Path, Path]:
    """Return the roster to copy and the path of the copy, which replaces no file of the user's."""
    _reject_reserved_path("--gradebook", path, directory)
    digests_path = directory / GRADEBOOK_DIGESTS_PATH
    roster_path = output_path = path
    if not path.exists():
        stored_paths = [directory / x for x in ROSTER_PATHS if (directory / x).exists()]
        if not stored_paths:
            raise InputError(
                f"--gradebook {path} does not exist, and {directory} holds no copy of the roster. "
                "Give the path of the platform's export."
            )
        if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
            raise InputError(f"--gradebook {path} would be written as CSV. Name it *.csv.")
        roster_path = stored_paths[0]
    elif path.is_dir():
        raise InputError(f"--gradebook {path} is a directory. Give the path of a file.")
    elif not _is_earlier_output(path, digests_path):
        output_path = path.with_name(f"{path.stem}-week{week}.csv")
        if output_path.exists() and not _is_earlier_output(output_path, digests_path):
            raise InputError(
                f"--gradebook {path} would be copied to {output_path}, which exists and is not an "
                "unmodified output of this homework. Rename one of them."
            )
    if str(csv_path.resolve()).casefold() in {
        str(x.resolve()).casefold() for x in (path, output_path)
    }:
        raise InputError(f"--csv and --gradebook both use {csv_path}. Give each its own path.")
    require_writable(output_path, output_path.resolve().parent)
    return roster_path, output_path


def _check_csv_path(csv_path: Path, directory: Path, inputs: list[Path], overwrite: bool) -> None:
    """Reject a `csv_path` that would destroy a file, or be distributed to students."""
    _reject_reserved_path("--csv", csv_path, directory)
    inputs = [*(directory / KEY_DIRECTORY).iterdir(), *inputs]
    check_outputs(Namespace(csv=csv_path, matrices=None, force=True), inputs)
    if csv_path.is_file() and csv_path.stat().st_size and not overwrite:
        raise InputError(
            f"--csv {csv_path} exists, and is not an unmodified output of this homework. Choose "
            "another path, or discard its contents with --force."
        )


def _read_marked_rows(csv_path: Path) -> dict[str, Row]:
    """Return, by student id, the rows of an earlier output that hold marks."""
    table = pd.read_csv(csv_path, dtype=str, keep_default_na=False, encoding="utf-8-sig")
    return {parse_id(row.pop("id")): row for row in table.to_dict("records") if row["q1"]}


def _build_row(answers: Answers, solutions: list[Solution]) -> Row:
    """Return a student's cells. The total is empty while any answer needs review."""
    marks = dict(enumerate(compute_marks(answers, solutions), 1))
    row = {f"q{number}": REVIEW if mark is None else str(mark) for number, mark in marks.items()}
    questions_by_reason: dict[str, list[str]] = {}
    for number, mark in marks.items():
        if mark is None:
            reason = str(answers[number].review_reason)
            questions_by_reason.setdefault(reason, []).append(f"q{number}")
    if questions_by_reason:
        reasons = (f"{', '.join(names)}: {reason}" for reason, names in questions_by_reason.items())
        return row | {"total": "", "note": f"{REVIEW} {'; '.join(reasons)}"}
    note = "" if answers else "blank: the sheet has no answers, and may not have been saved"
    return row | {"total": str([*marks.values()].count(1)), "note": note}


def _mark_students(
    submissions: Submissions, key: Key, previous_rows: dict[str, Row]
) -> tuple[dict[str, Row], dict[str, str], list[str]]:
    """Return the CSV rows by student id, the feedback by file name, and messages for the lecturer.

    A student keeps their row of `previous_rows` unless `submissions` holds answers of theirs.
    """
    rows = dict(previous_rows)
    feedback = {}
    messages = []
    for student_id, record in key.students.items():
        answers = submissions.answers.get(student_id)
        error = submissions.errors.get(student_id, "blank: the sheet has no answers")
        previous_row = previous_rows.get(student_id)
        if previous_row and not answers and not (answers == {} and previous_row["total"] == "0"):
            if not error.startswith("missing"):
                messages.append(f"{student_id}: {error}. The earlier marks are kept.")
            elif not previous_row["total"]:
                messages.append(f"{student_id}: {previous_row['note']}.")
            continue
        if answers is None:
            row = {"note": error}
            # The details may name a classmate, so the student sees only the category.
            body = f"Not marked ({error.partition(':')[0]}). Speak to your lecturer."
        else:
            row = _build_row(answers, record.solutions)
            body = format_feedback(answers, record.solutions)
            messages += [
                f"{student_id}: marked, but the incorrect answers match the key of {source!r}."
                for source in _find_copy_sources(answers, student_id, key)
            ]
        if row["note"]:
            messages.append(f"{student_id}: {row['note']}.")
        if previous_row:
            changes = [
                f"{column} from {mark} to {row[column]}"
                for column, mark in previous_row.items()
                if column.startswith("q") and mark != row[column]
            ]
            if changes:
                messages.append(f"{student_id}: marked again, changing {', '.join(changes)}.")
        rows[student_id] = row
        feedback[f"{record.stem}.txt"] = f"Week {key.week} homework of {student_id}\n\n{body}\n"
    return rows, feedback, messages


def _summarise_marks(table: pd.DataFrame, question_columns: list[str]) -> list[str]:
    marks = table.loc[table["q1"] != "", question_columns]
    complete_count = (table["total"] != "").sum()
    lines = [f"Marked {complete_count} of {len(table)} students, out of {len(question_columns)}."]
    if review_count := len(marks) - complete_count:
        lines.append(f"To review: {review_count}. Their totals are empty until you fill them in.")
    if unmarked_count := len(table) - len(marks):
        lines.append(f"Not marked: {unmarked_count}. Their marks are empty.")
    if len(marks):
        rates = (f"{column} {rate:.0%}" for column, rate in (marks == "1").mean().items())
        lines.append(f"Correct: {', '.join(rates)}")
    return lines


def _write_gradebook(
    roster_path: Path,
    copy_path: Path,
    id_column: str | None,
    key: Key,
    rows: dict[str, Row],
    previous_rows: dict[str, Row],
) -> list[str]:
    """Write the roster with the totals of `rows`, and return the messages for the lecturer."""
    totals, previous_totals = (
        {student_id: row.get("total", "") for student_id, row in rows_by_id.items()}
        for rows_by_id in (rows, previous_rows)
    )
    content, messages = fill_gradebook(roster_path, id_column, key, totals, previous_totals)
    write_private_file(content, copy_path)
    origin = "" if roster_path == copy_path else f", a copy of {roster_path}"
    return [
        *messages,
        f"Upload {copy_path}{origin}. Its other grades are as old as the export: if any has "
        "changed since, export the gradebook again and give that file to --gradebook.",
    ]


def mark_homework(
    directory: Path,
    submissions_path: Path,
    csv_path: Path,
    force: bool = False,
    gradebook_path: Path | None = None,
    id_column: str | None = None,
) -> list[str]:
    """Write the marks and the feedback, and return the messages for the lecturer.

    If `csv_path` is an unmodified earlier output, this batch is merged into it.
    `gradebook_path` is a new file for a copy of the roster with the marks, or a roster to copy.
    """
    key = Key.load(directory)
    require_writable(directory, directory)
    with lock_homework(directory):
        is_earlier_output = _is_earlier_output(csv_path, directory / CSV_DIGESTS_PATH)
        paths = list_files(submissions_path)
        if is_earlier_output:
            paths = [path for path in paths if path.resolve() != csv_path.resolve()]
        _check_csv_path(csv_path, directory, paths, overwrite=is_earlier_output or force)

        previous_rows = _read_marked_rows(csv_path) if is_earlier_output else {}
        submissions = collect_submissions(read_files(paths, submissions_path), key)
        rows, feedback, messages = _mark_students(submissions, key, previous_rows)
        question_columns = [f"q{number + 1}" for number in range(key.question_count)]
        student_ids = list(dict.fromkeys([*key.students, *rows]))
        table = pd.DataFrame(
            [rows[student_id] for student_id in student_ids],
            index=pd.Index(student_ids, name="id"),
            columns=[*question_columns, "total", "note"],
            dtype=object,
        ).fillna("")
        gradebook_messages = []
        if gradebook_path:  # First, so that an invalid roster leaves every file unchanged.
            roster_path, copy_path = _resolve_gradebook(
                gradebook_path, directory, key.week, csv_path
            )
            gradebook_messages = _write_gradebook(
                roster_path, copy_path, id_column or key.id_column, key, rows, previous_rows
            )
            _record_output(copy_path, directory / GRADEBOOK_DIGESTS_PATH)
        write_table(table, csv_path)
        _record_output(csv_path, directory / CSV_DIGESTS_PATH)
        feedback_directory = write_feedback(feedback, directory)

    messages += [f"{warning}." for warning in submissions.warnings]
    messages += _summarise_marks(table, question_columns)
    if kept_count := len(table) - len(feedback):
        messages.append(f"Kept from an earlier batch, with their earlier feedback: {kept_count}.")
    messages.append(f"The marks are in {csv_path}, and the feedback in {feedback_directory}")
    return messages + gradebook_messages
