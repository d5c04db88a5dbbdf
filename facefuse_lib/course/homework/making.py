"""`facefuse homework make`. It adds to a directory, and never replaces a secret, key or sheet."""

import hashlib
import re
import secrets
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from inspect import cleandoc
from pathlib import Path

import pandas as pd

from facefuse_lib.course.homework.custom_questions import load_custom_generators
from facefuse_lib.course.homework.key import (
    INDEX_PATH,
    KEY_PATH,
    ROSTER_PATHS,
    SECRET_PATH,
    SHEET_DIRECTORY,
    Key,
    SheetRecord,
    Solution,
    lock_homework,
    write_private_file,
)
from facefuse_lib.course.homework.question import RATE_TOLERANCE, Generators, Question
from facefuse_lib.course.homework.roster import read_roster
from facefuse_lib.course.homework.selection import BUILT_IN, WEEKS, select_generators
from facefuse_lib.course.homework.sheet import generate_questions, render_sheet
from facefuse_lib.course.homework.signatures import compute_hmac, sign_sheet
from facefuse_lib.course.source import Course
from facefuse_lib.data.export import write_table, write_text
from facefuse_lib.data.readers.tables import guard_input_file
from facefuse_lib.errors import InputError
from facefuse_lib.outputs import require_writable
from facefuse_lib.parallel import call_single_threaded, track_progress

MIN_PASSPHRASE_BYTES = 16


def _read_passphrase(path: Path) -> bytes:
    """Return a file's bytes, without the white space and byte order mark that an editor adds."""
    with guard_input_file(path):
        if not (passphrase := path.read_bytes().removeprefix(b"\xef\xbb\xbf").strip()):
            raise InputError("the secret is blank. Put a long, random passphrase in the file.")
    return passphrase


def _assign_stems(week: int, student_ids: Sequence[str], key: Key) -> dict[str, str]:
    """Extend the stems in `key` with ones that are valid and unique on any file system."""
    stems = {student_id: record.stem for student_id, record in key.students.items()}
    used_stems = {stem.lower() for stem in stems.values()}
    new_ids = [student_id for student_id in student_ids if student_id not in stems]
    id_counts = Counter(student_id.lower() for student_id in new_ids)
    for student_id in new_ids:
        stem = f"week{week}-{re.sub(r'[^A-Za-z0-9_-]', '_', student_id):.40}"
        if stem != f"week{week}-{student_id}" or id_counts[student_id.lower()] > 1:
            stem += f"-{hashlib.sha256(student_id.encode()).hexdigest():.6}"
        while stem.lower() in used_stems:
            stem += "_"
        used_stems.add(stem.lower())
        stems[student_id] = stem
    return stems


def _build_solution(question: Question) -> Solution:
    return Solution(
        title=question.title,
        chapter=int(question.chapter),
        answer=float(question.answer),
        tolerance=question.absolute_tolerance,
        is_rate=question.absolute_tolerance == RATE_TOLERANCE,
        explanation=cleandoc(question.explanation),
        common_mistakes={name: float(x) for name, x in question.common_mistakes.items()},
    )


def _open_key(directory: Path, week: int, secret: bytes, labels: list[str]) -> Key:
    """Return the directory's key, which must match `week` and `secret`, or else an empty key."""
    secret_digest = compute_hmac(secret, "check").hex()
    if not (directory / KEY_PATH).exists():
        return Key(week, secret_digest, {}, labels)
    key = Key.load(directory)
    if key.week != week:
        raise InputError(
            f"--out {directory} holds week {key.week}, but --week is {week}. Use one directory "
            "per week."
        )
    if key.secret_digest != secret_digest:
        raise InputError(
            f"--out {directory} was generated with another secret. Give that secret's file with "
            "--secret, or choose a new directory."
        )
    return key


def _add_students(
    key: Key,
    secret: bytes,
    student_ids: list[str],
    directory: Path,
    course: Course,
    generators: Generators,
) -> dict[Path, str]:
    """Add the new students to `key`, and return the sheets that are not on disk, by path."""
    stems = _assign_stems(key.week, student_ids, key)
    paths = {x: directory / SHEET_DIRECTORY / f"{stems[x]}.ipynb" for x in student_ids}
    pending_ids = [x for x in student_ids if x not in key.students or not paths[x].exists()]
    if pending_ids and (missing_labels := [x for x in key.labels if x not in generators]):
        raise InputError(
            f"--out {directory} was made with {', '.join(missing_labels)}, which {course.root} "
            "lacks. Give the course that has it with --source, or choose a new --out."
        )
    generators = {label: generators[label] for label in key.labels if pending_ids}
    generate = partial(generate_questions, secret, key.week, generators=generators)
    sheets = {}
    for student_id in track_progress(pending_ids, "Making sheets", len(pending_ids)):
        questions = call_single_threaded(generate, student_id)
        solutions = [_build_solution(question) for question in questions]
        signature = sign_sheet(secret, student_id, questions)
        record = SheetRecord(stems[student_id], signature, solutions)
        record = key.students.setdefault(student_id, record)
        # A question whose wording alone has changed still matches the key.
        for label, solution, question in zip(key.labels, record.solutions, questions, strict=True):
            if not solution.accepts(question.answer):
                raise InputError(
                    f"The question {label} now has another answer for id {student_id!r} than "
                    f"{directory / KEY_PATH} holds. Use the release of FaceFuse and the questions "
                    "that wrote it, or a new --out."
                )
        if not paths[student_id].exists():
            sheet = render_sheet(course, key.week, student_id, record.signature, questions)
            sheets[paths[student_id]] = sheet
        elif signature.encode() not in paths[student_id].read_bytes():
            raise InputError(
                f"{paths[student_id]} exists, and was generated with another secret, release or "
                "course. Give the same --secret and --source as before, or choose a new --out."
            )
    return sheets


def _copy_roster(roster_path: Path, directory: Path) -> None:
    """Keep the latest roster with the key, for `homework mark --gradebook`."""
    content = roster_path.read_bytes()
    for path in ROSTER_PATHS:
        if (path.suffix == ".xlsx") == (roster_path.suffix.lower() == ".xlsx"):
            write_private_file(content, directory / path)
        else:
            (directory / path).unlink(missing_ok=True)


def _write_homework(key: Key, sheets: dict[Path, str], directory: Path) -> None:
    key.save(directory)  # First, so that no sheet ever exists without its answers.
    file_names = {name: f"{record.stem}.ipynb" for name, record in key.students.items()}
    write_table(pd.DataFrame({"sheet": file_names}).rename_axis("id"), directory / INDEX_PATH)
    (directory / INDEX_PATH).chmod(0o600)
    (directory / SHEET_DIRECTORY).mkdir(exist_ok=True)
    for path, sheet in sheets.items():
        write_text(sheet, path)


def make_homework(
    course: Course,
    week: int,
    roster_path: Path,
    directory: Path,
    secret_path: Path | None = None,
    id_column: str | None = None,
) -> list[str]:
    """Write the sheets and the key, and return the messages for the lecturer."""
    roster = read_roster(roster_path, id_column)
    student_ids = list(roster.student_ids.values())
    custom, custom_messages = load_custom_generators(course.questions_directory)
    selected, selection_messages = select_generators(WEEKS.get(week, {}) | custom, [week], course)
    if not selected:
        problem = f"--week {week} has no questions in {course.root}. Choose another, or add one."
        raise InputError(" ".join([problem, *selection_messages]))
    sheet_directory = directory / SHEET_DIRECTORY
    if secret_path and sheet_directory.resolve() in secret_path.resolve().parents:
        raise InputError(
            f"--secret {secret_path} would be distributed with the sheets. Store it elsewhere."
        )
    ancestors = (directory, *directory.absolute().parents)
    require_writable(directory, next(path for path in ancestors if path.exists()))

    passphrase_path = secret_path or directory / SECRET_PATH
    with lock_homework(directory):
        is_new = not secret_path and not passphrase_path.exists()
        passphrase = secrets.token_hex(32).encode() if is_new else _read_passphrase(passphrase_path)
        # Key stretching slows a dictionary attack on the signature of a student's sheet.
        secret = hashlib.pbkdf2_hmac("sha256", passphrase, b"facefuse homework", 100_000)
        key = replace(_open_key(directory, week, secret, list(selected)), id_column=id_column)
        sheets = _add_students(key, secret, student_ids, directory, course, BUILT_IN | custom)
        if is_new:
            write_private_file(passphrase.decode() + "\n", passphrase_path)
        _write_homework(key, sheets, directory)
        _copy_roster(roster_path, directory)

    messages = [*roster.messages, *custom_messages]
    if key.labels == list(selected):
        messages += selection_messages
    else:
        messages.append(
            f"The course's questions for week {week} have changed, but {directory} keeps those it "
            "was made with, for new students too. To set the new ones, choose a new --out."
        )
    own_labels = [label for label in key.labels if label not in BUILT_IN]
    including = f", including {', '.join(own_labels)}" if own_labels else ""
    messages += [
        f"Questions on each sheet: {key.question_count}{including}.",
        f"Week {week}: {len(sheets)} written to {sheet_directory}, of {len(student_ids)} sheets.",
    ]
    if len(sheets) < len(student_ids):
        messages.append("The others existed already, and are unchanged.")
    if removed_ids := sorted(key.students.keys() - set(student_ids)):
        messages.append(f"No longer on the roster, but still in the key: {', '.join(removed_ids)}")
    id_counts = Counter(student_id.casefold() for student_id in student_ids)
    if case_variants := [x for x in student_ids if id_counts[x.casefold()] > 1]:
        messages.append(
            f"Treated as different students, though only case differs: {', '.join(case_variants)}"
        )
    if len(passphrase) < MIN_PASSPHRASE_BYTES:
        messages.append(
            f"The secret in {passphrase_path} has only {len(passphrase)} bytes. Anyone who guesses "
            f"it can regenerate the key: use at least {MIN_PASSPHRASE_BYTES}."
        )
    return [
        *messages,
        f"Give each student only their own sheet: {directory / INDEX_PATH} lists them.",
        f"Keep {directory / KEY_PATH} and {passphrase_path} private.",
    ]
