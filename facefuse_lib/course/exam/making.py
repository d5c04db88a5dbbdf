"""`facefuse exam`. Each run draws new numbers, and never replaces an earlier exam."""

import secrets
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np

from facefuse_lib.course.exam.pages import Exam, format_marks, render_paper, render_scheme
from facefuse_lib.course.exam.plot_questions import PLOT_QUESTIONS
from facefuse_lib.course.homework.custom_questions import load_custom_generators
from facefuse_lib.course.homework.key import create_private_directory
from facefuse_lib.course.homework.question import (
    Generators,
    Question,
    QuestionGenerator,
    sample_question,
)
from facefuse_lib.course.homework.selection import BY_HAND, get_week, select_generators
from facefuse_lib.course.source import Course
from facefuse_lib.errors import InputError

MAX_VERSIONS = 100
MAX_REDRAWS = 40
SCHEME_NAME = "marking-scheme.html"


def _select_by_hand(course: Course, weeks: list[int]) -> tuple[Generators, list[str]]:
    """Return the generators that need no computer, by week and chapter, and the messages."""
    custom, messages = load_custom_generators(course.questions_directory)
    built_in = {label: x for week in weeks for label, x in BY_HAND.get(week, {}).items()}
    selected, omissions = select_generators(built_in | PLOT_QUESTIONS | custom, weeks, course)
    messages += omissions
    samples = {label: x(np.random.default_rng(0)) for label, x in selected.items()}
    for label in [label for label, question in samples.items() if question.variables]:
        messages.append(f"Left out, as it has variables and needs a computer: {label}.")
        del samples[label]
    if empty_weeks := sorted({*weeks} - {get_week(x) for x in samples.values()}):
        problem = (
            f"--weeks: {course.root} has no by-hand question for week "
            f"{', '.join(map(str, empty_weeks))}. Omit it, or add a question."
        )
        raise InputError(" ".join([problem, *omissions]))
    labels = sorted(samples, key=lambda x: (get_week(samples[x]), samples[x].chapter))
    return {label: selected[label] for label in labels}, messages


def _is_distinct(question: Question, others: list[Question]) -> bool:
    """Whether no answer of `others` is accepted for `question`, nor the reverse."""
    return all(
        abs(question.answer - x.answer) > max(question.absolute_tolerance, x.absolute_tolerance)
        for x in others
    )


def _sample_versions(
    label: str, generator: QuestionGenerator, count: int, rng: np.random.Generator
) -> list[Question]:
    """Draw `count` instances. Each answer differs from as many of the preceding ones as it can."""
    instances: list[Question] = []
    for _ in range(count):
        candidates = []
        for _ in range(MAX_REDRAWS):
            candidates.append(sample_question(label, generator, rng))
            if _is_distinct(candidates[-1], instances):
                break
        # The lexicographic order puts a difference from the nearest versions first.
        instances.append(
            max(candidates, key=lambda x: [_is_distinct(x, [other]) for other in instances[::-1]])
        )
    return instances


def _write_new_files(text_by_name: Mapping[str, str], directory: Path) -> None:
    """Create every file or none, with mode 0600. An existing file raises `FileExistsError`."""
    created_paths = []
    try:
        for name, text in text_by_name.items():
            (directory / name).touch(0o600, exist_ok=False)
            created_paths.append(directory / name)
            (directory / name).write_text(text, encoding="utf-8")
    except BaseException:
        for path in created_paths:
            path.unlink()
        raise


def make_exam(
    course: Course,
    weeks: Collection[int],
    version_count: int,
    directory: Path,
    omitted_numbers: Collection[int] = (),
) -> list[str]:
    """Write the papers and the marking scheme, and return the messages for the lecturer.

    `omitted_numbers` are those that the questions have in an exam on `weeks` that omits none.
    """
    if not 1 <= version_count <= MAX_VERSIONS:
        raise InputError(f"--versions {version_count} must be from 1 to {MAX_VERSIONS}.")
    if directory.exists() and not directory.is_dir():
        raise InputError(f"--out {directory} is a file. Give a new directory.")
    if existing_paths := [*directory.glob(SCHEME_NAME), *directory.glob("version-*.html")]:
        raise InputError(
            f"--out {directory} holds an earlier exam ({existing_paths[0].name}), which cannot be "
            "generated again. Choose a new directory."
        )
    weeks = sorted(set(weeks))
    generators, messages = _select_by_hand(course, weeks)
    if not set(omitted_numbers) < set(range(1, len(generators) + 1)):
        raise InputError(
            f"--omit {' '.join(map(str, omitted_numbers))} must be question numbers from 1 to "
            f"{len(generators)}, and must leave at least one."
        )

    rng = np.random.default_rng(secrets.randbits(256))  # The generators are public.
    instances_by_question = [
        _sample_versions(label, generator, version_count, rng)
        for number, (label, generator) in enumerate(generators.items(), 1)
        if number not in omitted_numbers
    ]
    versions = dict(enumerate(zip(*instances_by_question, strict=True), 1))
    exam = Exam(course, weeks, secrets.token_hex(3).upper(), versions)
    pages = {SCHEME_NAME: render_scheme(exam)}
    pages |= {f"version-{version}.html": render_paper(exam, version) for version in versions}
    if not directory.exists() or not any(directory.iterdir()):
        create_private_directory(directory)
    _write_new_files(pages, directory)

    for number, instances in enumerate(instances_by_question, 1):
        question = instances[0]
        is_shared = not all(_is_distinct(x, instances[:index]) for index, x in enumerate(instances))
        note = ". Some versions accept the same answer" if is_shared else ""
        details = f"chapter {question.chapter}, {format_marks(question.marks)}"
        messages.append(f"{number:3}. {question.title} ({details}){note}")
    total = format_marks(sum(question.marks for question in versions[1]))
    return [
        *messages,
        f"Versions: {version_count}, of {total} each. Open {directory / 'version-1.html'} in a "
        "browser, and print it at 100% scale.",
        f"Keep {directory / SCHEME_NAME} private, and back it up: it cannot be generated again.",
    ]
