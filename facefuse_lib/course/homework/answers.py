"""Extraction of a notebook's answers from its source and its saved receipts."""

import ast
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

from facefuse_lib.course.homework.cells import (
    AnswerCall,
    Cell,
    evaluate_constant,
    find_names,
    parse_cell,
    propagate_constants,
)


class ReviewReason(StrEnum):
    """Why an answer cannot be read, or may not be the one that the student intended."""

    NOT_A_NUMBER = "the answer is not one finite number"
    NO_OUTPUT = "the answer is code, and the notebook holds no output of it"
    EXECUTION_ERROR = "a cell of this question raised an error"
    STALE_OUTPUT = "the saved output is not that of the saved code"
    OVERWRITTEN_VARIABLE = "another question's cell overwrote a variable before this one ran"
    TEXT_CELL = "an answer is in a Markdown or raw cell"
    WRONG_SECTION = "a different answer with this number is under another question"
    MISSING_CALL = "no call of answer() has this question's number"
    UNRECORDED_WORK = "there is work under the question, but answer() was left blank"
    UNKNOWN_QUESTION = "it is blank, but a call of answer() has no valid question number"


@dataclass(frozen=True)
class Answer:
    """A non-blank answer.

    Attributes:
        value: None if it is unreadable.
        review_reason: If set, the answer is referred to the lecturer unless `value` is correct.
    """

    value: float | None
    review_reason: ReviewReason | None = field(default=None, compare=False)


Answers = dict[int, Answer]  # By question number. A blank question has no entry.


def _parse_cells(notebook_cells: Sequence[Mapping[str, Any]]) -> list[Cell]:
    """Parse the cells, omitting the instructions and the questions' text."""
    cells = []
    section = 0
    for cell in notebook_cells:
        if cell["cell_type"] == "markdown":
            source = "".join(cell["source"])
            if re.search(r"(?m)^# .* homework, week \d", source):
                continue
            if heading := re.match(r"## (\d{1,3})\. ", source):
                section = int(heading[1])
                # Only text after the question's bold prompt can be the student's.
                _, *additions = re.split(r"(?m)^\*\*.*?\*\*", source, maxsplit=1)
                cell = {**cell, "source": additions}
        cells.append(parse_cell(cell, section))
    return cells


def _reads_overwritten_variable(cell: Cell, code_cells: list[Cell]) -> bool:
    """Whether `cell` read a variable of its section that another section had assigned last."""
    earlier_cells = [
        x for x in code_cells if 0 < (x.execution_count or 0) < (cell.execution_count or 0)
    ]
    inputs = find_names(cell.statements, ast.Load) - find_names(cell.statements, ast.Store)
    section_names: set[str] = set()
    overwritten_names: set[str] = set()
    for earlier in sorted(earlier_cells, key=lambda x: x.execution_count or 0):
        assigned_names = find_names(earlier.statements, ast.Store) & inputs
        if earlier.section == cell.section:
            section_names |= assigned_names
            overwritten_names -= assigned_names
        else:
            overwritten_names |= assigned_names & section_names
    return bool(overwritten_names)


def _is_stale(cell: Cell, dependencies: list[Cell]) -> bool:
    """Whether one of `dependencies` was edited, or had not run, when `cell` printed its receipt."""
    if cell.executed_digests is not None:
        return any(x.digest not in cell.executed_digests for x in dependencies)
    last_count = cell.execution_count or math.inf
    return any((x.execution_count or math.inf) > last_count for x in dependencies)


def _read_receipt(question: int, calls: list[AnswerCall], cell: Cell, cells: list[Cell]) -> Answer:
    """Return a computed answer from the last receipt in `cell`, checked against the saved code."""
    code_cells = [x for x in cells if x.is_code and (x.statements or x.has_error or x is cell)]
    index = next(index for index, x in enumerate(code_cells) if x is cell)
    dependencies = [x for x in code_cells[: index + 1] if x.section == cell.section]
    has_error = any(x.has_error for x in dependencies)
    receipts = cell.receipts.get(question)
    if not receipts:
        return Answer(None, ReviewReason.EXECUTION_ERROR if has_error else ReviewReason.NO_OUTPUT)
    if (value := receipts[-1]) is None:
        return Answer(None, ReviewReason.NOT_A_NUMBER)
    if has_error:
        return Answer(value, ReviewReason.EXECUTION_ERROR)

    if calls and calls[-1].is_unconditional and calls[-1].question == question:
        statements = [statement for x in dependencies for statement in x.statements]
        constants = propagate_constants(statements[: statements.index(calls[-1].statement)])
        expected = evaluate_constant(calls[-1].arguments[0], constants)
        if expected is not None and not math.isclose(expected, value, rel_tol=1e-5):
            return Answer(None, ReviewReason.STALE_OUTPUT)
    if len(receipts) < sum(x.is_unconditional for x in calls) or _is_stale(cell, dependencies):
        return Answer(value, ReviewReason.STALE_OUTPUT)
    if any(_reads_overwritten_variable(x, code_cells) for x in dependencies):
        return Answer(value, ReviewReason.OVERWRITTEN_VARIABLE)
    return Answer(value)


def _read_cell_answer(question: int, cell: Cell, cells: list[Cell]) -> Answer | None:
    """Return the last answer to `question` in `cell`, or None if it has none.

    A constant expression takes precedence over the receipt, which an edit may have outdated.
    """
    has_receipt = question in cell.receipts
    calls = [
        call
        for call in cell.calls
        if not call.is_placeholder
        and (call.question == question or (call.question is None and has_receipt))
    ]
    if not calls and not has_receipt:
        return None
    if calls and calls[-1].is_unconditional and calls[-1].question == question:
        expression, *extra_arguments = calls[-1].arguments
        value = None if extra_arguments else evaluate_constant(expression, {})
        if value is not None:
            return Answer(value, None if cell.is_code else ReviewReason.TEXT_CELL)
        if extra_arguments or isinstance(expression, ast.Constant):
            return Answer(None, ReviewReason.NOT_A_NUMBER)
    if not cell.is_code:
        return Answer(None, ReviewReason.TEXT_CELL)
    return _read_receipt(question, calls, cell, cells)


def _read_answer(question: int, cells: list[Cell]) -> Answer | None:
    """Return the answer in the lowest code cell that has one, or else in the lowest text cell."""
    candidates = [
        (cell, answer) for cell in cells if (answer := _read_cell_answer(question, cell, cells))
    ]
    if not candidates:
        return None
    final_cell, final_answer = sorted(candidates, key=lambda pair: pair[0].is_code)[-1]
    conflicting_cells = [cell for cell, answer in candidates if answer != final_answer]
    if conflicting_cells and not final_answer.review_reason:
        if final_cell.section not in (0, question):
            return replace(final_answer, review_reason=ReviewReason.WRONG_SECTION)
        if not all(cell.is_code for cell in conflicting_cells):
            return replace(final_answer, review_reason=ReviewReason.TEXT_CELL)
    return final_answer


def read_answers(notebook_cells: Sequence[Mapping[str, Any]], question_count: int) -> Answers:
    """Extract the answers. A question is blank only if the student wrote nothing under it."""
    cells = _parse_cells(notebook_cells)
    questions = range(1, question_count + 1)
    placeholders = {call.question for x in cells for call in x.calls if call.is_placeholder}
    has_unassigned_call = any(
        call.question not in questions
        and not call.is_placeholder
        and not (call.question is None and cell.receipts)
        for cell in cells
        for call in cell.calls
    )
    sections_with_work = {
        cell.section
        for cell in cells
        if not cell.is_template and all(call.is_placeholder for call in cell.calls)
    }
    answers = {}
    for question in questions:
        if answer := _read_answer(question, cells):
            answers[question] = answer
        elif question not in placeholders:
            answers[question] = Answer(None, ReviewReason.MISSING_CALL)
        elif has_unassigned_call:
            answers[question] = Answer(None, ReviewReason.UNKNOWN_QUESTION)
        elif question in sections_with_work:
            answers[question] = Answer(None, ReviewReason.UNRECORDED_WORK)
    return answers
