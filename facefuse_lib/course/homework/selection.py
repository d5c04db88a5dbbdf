"""Which questions a course sets in which week."""

from collections.abc import Collection

import numpy as np

from facefuse_lib.course.homework import week1, week2, week3, week4, week5, week6
from facefuse_lib.course.homework.question import Generators, Question
from facefuse_lib.course.source import Course
from facefuse_lib.errors import InputError

CHAPTERS_BY_WEEK = {
    1: (1, 2, 3),
    2: (4, 5, 6, 7),
    3: (8, 9, 10, 20),
    4: (11, 12, 18),
    5: (13, 14, 15, 16),
    6: (17, 19, 21),
}
WEEK_BY_CHAPTER = {x: week for week, chapters in CHAPTERS_BY_WEEK.items() for x in chapters}
_MODULES = dict(enumerate((week1, week2, week3, week4, week5, week6), 1))
BY_HAND: dict[int, Generators] = {week: module.BY_HAND for week, module in _MODULES.items()}
WEEKS: dict[int, Generators] = {week: x.BY_HAND | x.IN_CODE for week, x in _MODULES.items()}
BUILT_IN = {label: x for generators in WEEKS.values() for label, x in generators.items()}


def get_week(question: Question) -> int | None:
    """Return the week that `question` states, or else its chapter's week in the plan."""
    return question.week or WEEK_BY_CHAPTER.get(question.chapter)


def select_generators(
    candidates: Generators, weeks: Collection[int], course: Course
) -> tuple[Generators, list[str]]:
    """Return the candidates of `weeks` whose chapters are in `course`, and a line per omission."""
    selected = {}
    omitted_titles: dict[int, list[str]] = {}
    messages = []
    for label, generator in candidates.items():
        question = generator(np.random.default_rng(0))
        week = get_week(question)
        if week is not None and week not in weeks:
            if label.endswith(".py"):
                messages.append(f"Checked {label}, which belongs to week {week}.")
        elif question.chapter not in course.chapter_numbers:
            name = label if label.endswith(".py") else f'"{question.title}"'
            omitted_titles.setdefault(question.chapter, []).append(name)
        elif week is None:
            raise InputError(
                f"{course.root / label}: chapter={question.chapter} is not in the six-week plan. "
                "Give the Question a week, as in week=3."
            )
        else:
            selected[label] = generator
    for chapter, titles in sorted(omitted_titles.items()):
        messages.append(f"Left out, as chapter {chapter} is not in _toc.yml: {', '.join(titles)}.")
    return selected, messages
