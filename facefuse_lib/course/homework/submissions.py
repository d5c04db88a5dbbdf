"""Attribution of submitted notebooks to students."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from bs4.dammit import UnicodeDammit

from facefuse_lib.course.homework.answers import Answers, read_answers
from facefuse_lib.course.homework.key import Key
from facefuse_lib.course.homework.signatures import SIGNATURE_PATTERN, format_student_line
from facefuse_lib.course.homework.submitted_files import SubmittedFile
from facefuse_lib.errors import InputError


@dataclass
class Submissions:
    """One batch of submissions. Every student in the key is in `answers` or in `errors`.

    Attributes:
        answers: By student id, for the students who can be marked.
        errors: By student id, as "category: details", for the others.
        warnings: Messages about files that determine no student's mark.
    """

    answers: dict[str, Answers] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def _parse_notebook(file: SubmittedFile, question_count: int) -> tuple[str, Answers]:
    """Return a notebook's metadata and sources as one string, and its answers."""
    if file.error:
        raise InputError(file.error)
    try:
        text = UnicodeDammit(file.content, user_encodings=["utf-8", "cp1252"]).unicode_markup
        notebook = json.loads(text or "")
        sources = ["".join(cell["source"]) for cell in notebook["cells"]]
        answers = read_answers(notebook["cells"], question_count)
        return "\n".join([json.dumps(notebook.get("metadata")), *sources]), answers
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError("is not a valid notebook") from error


def _find_ids_in_path(path: PurePosixPath, key: Key) -> set[str]:
    """Return the students whose id is a component of `path`, or whose sheet's stem is in it."""
    components = {*path.parent.parts, path.stem}
    components |= {x.stem for x in path.parents if x.suffix.lower() == ".zip"}
    student_ids = components & key.students.keys()
    lowercase_path = str(path).lower()
    id_by_stem = {
        stem: student_id
        for student_id, record in key.students.items()
        if (stem := record.stem.lower()) in lowercase_path
        and re.search(rf"{stem}(?![a-z0-9])", lowercase_path)
    }
    if id_by_stem:
        student_ids.add(id_by_stem[max(id_by_stem, key=len)])
    return student_ids


def collect_submissions(files: Iterable[SubmittedFile], key: Key) -> Submissions:
    """Attribute each file by its signature. Its path and heading must name no other student."""
    id_by_signature = {record.signature: name for name, record in key.students.items()}
    id_by_heading = {format_student_line(student_id): student_id for student_id in key.students}
    versions_by_id = defaultdict[str, list[tuple[PurePosixPath, Answers]]](list)
    rejections: list[tuple[set[str], str]] = []
    for file in files:
        claimed_ids = _find_ids_in_path(file.path, key)
        try:
            text, answers = _parse_notebook(file, key.question_count)
        except InputError as error:
            is_submission = claimed_ids or file.path.suffix.lower() in (".ipynb", ".zip")
            category = "damaged" if is_submission else "skipped"
            rejections.append((claimed_ids, f"{category}: {file.path} {error}"))
            continue
        claimed_ids |= {id_by_heading[line] for line in text.split("\n") if line in id_by_heading}
        signatures = id_by_signature.keys() & SIGNATURE_PATTERN.findall(text)
        signed_ids = {id_by_signature[signature] for signature in signatures}
        if not signed_ids:
            message = f"wrong sheet: {file.path} is not a sheet of this homework"
            rejections.append((claimed_ids, message))
        elif len(signed_ids | claimed_ids) > 1:
            names = " and ".join(map(repr, sorted(signed_ids)))
            message = f"swapped: {file.path} holds the sheet of {names}"
            rejections.append((claimed_ids - signed_ids or signed_ids, message))
        else:
            versions_by_id[signed_ids.pop()].append((file.path, answers))

    result = Submissions()
    for student_id, versions in versions_by_id.items():
        paths = " and ".join(str(path) for path, _ in versions)
        first, *others = [answers for _, answers in versions if answers] or [{}]
        if any(other != first for other in others):
            result.errors[student_id] = f"duplicate: {paths} have different answers. Keep one"
            continue
        result.answers[student_id] = first
        if len(versions) > 1:
            result.warnings.append(f"marked once: {paths} are all the sheet of {student_id!r}")
    for student_ids, message in rejections:
        unmarked_ids = student_ids - result.answers.keys() - result.errors.keys()
        result.errors |= dict.fromkeys(unmarked_ids, message)
        if not unmarked_ids:
            result.warnings.append(message)
    for student_id in key.students.keys() - result.answers.keys():
        result.errors.setdefault(student_id, "missing: no submission was found")
    return result
