"""Checking a student's function against recorded results.

The book's pages run this same file in the browser, so it imports only NumPy and the standard
library.
"""

import ast
import inspect
import textwrap
import traceback
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from numbers import Number
from typing import Any

import numpy as np

MAX_REPR_LENGTH = 600
CORRECT = "✓ Right."
NOT_ANSWERED = "Not answered yet: write the function above, then run it again."
MISSING_RETURN = "Your function returned None. Is `return` missing?"


@dataclass
class Checker:
    """An exercise as plain data.

    Attributes:
        cases: The test cases, as tuples of arguments.
        expected_results: The correct result of each case.
        hint: The feedback for an incorrect answer that matches none of the `mistakes`.
        mistakes: For each common mistake: its feedback, and its result for each case.
        tolerance: Relative and absolute.
    """

    cases: Sequence[tuple]
    expected_results: list
    hint: str
    mistakes: Mapping[str, list]
    tolerance: float

    def find_failure(self, answer: Callable) -> str | None:
        """Return a report on the first case that `answer` fails, or None if it passes all."""
        results = run_cases(answer, self.cases)
        for case, actual, expected in zip(self.cases, results, self.expected_results, strict=True):
            if not self._is_close(actual, expected):
                if all(result is None or result is ... for result in results) and _is_stub(answer):
                    return NOT_ANSWERED
                hint = self._find_mistake(results)
                hint = hint or (MISSING_RETURN if actual is None else self.hint)
                report = textwrap.indent(_describe_failure(answer, case, actual, expected), "  ")
                return f"✗ Not yet. {hint}\n{report}"
        return None

    def _find_mistake(self, results: list) -> str | None:
        """Return the feedback of the mistake that gives `results`, if there is one."""
        for hint, mistake_results in self.mistakes.items():
            if self._is_close(results, mistake_results):
                return hint
        return None

    def _is_close(self, actual: Any, expected: Any) -> bool:
        if isinstance(expected, dict):
            if not isinstance(actual, Mapping) or actual.keys() != expected.keys():
                return False
            return all(self._is_close(actual[key], expected[key]) for key in expected)
        if isinstance(expected, list | tuple):
            is_sequence = isinstance(actual, list | tuple) or np.ndim(actual) > 0
            if not is_sequence or len(actual) != len(expected):
                return False
            return all(map(self._is_close, actual, expected))
        try:
            if np.shape(actual) != np.shape(expected):
                return False
            return np.allclose(actual, expected, self.tolerance, self.tolerance, equal_nan=True)
        except (TypeError, ValueError):  # Labels, or other non-numeric values.
            return np.array_equal(actual, expected)


def run_cases(function: Callable, cases: Sequence[tuple]) -> list:
    """Return, for each case, the value that `function` returns or the error that it raises."""
    results = []
    for case in cases:
        try:
            with np.errstate(all="ignore"):
                results.append(function(*deepcopy(case)))
        except (Exception, SystemExit) as error:  # A student's exception is reported as feedback.
            results.append(error)
    return results


def _is_stub(function: Callable) -> bool:
    """Return whether `function` prints nothing, and is empty or still has the placeholder `...`."""
    try:
        if "print" in function.__code__.co_names:
            return False
        definition = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    except (AttributeError, OSError, SyntaxError):  # Its source is not available.
        return True
    if not isinstance(definition, ast.FunctionDef):
        return True
    statements = definition.body[1:] if ast.get_docstring(definition) else definition.body
    has_placeholder = any(
        isinstance(node, ast.stmt) and ast.unparse(node).endswith("...")
        for node in ast.walk(definition)
    )
    return has_placeholder or all(isinstance(statement, ast.Pass) for statement in statements)


def _describe_failure(answer: Callable, case: tuple, actual: Any, expected: Any) -> str:
    """Return the arguments, the actual result, and the type and shape of the expected one."""
    lines = [_add_prefix("Given: ", _format_arguments(answer, case))]
    expectation = f"Expected: {_describe_type(expected)}."
    if isinstance(actual, BaseException):
        lines += [f"Your function raised {_describe_error(answer, actual)}", expectation]
    else:
        lines += [_add_prefix("You returned: ", _format_value(actual)), expectation]
        if _describe_type(actual) == _describe_type(expected):
            lines.append("Yours has that shape, but not the right value.")
        elif actual is not None:
            lines.append(f"Yours is {_describe_type(actual)}.")
    return "\n".join(lines)


def _describe_error(function: Callable, error: BaseException) -> str:
    """Return the type and message of `error`, and its line in the cell that defines `function`."""
    filename = getattr(getattr(function, "__code__", None), "co_filename", None)
    location = ""
    for frame, line_number in traceback.walk_tb(error.__traceback__):
        if frame.f_code.co_filename == filename:
            location = f" on line {line_number}"
    return f"{type(error).__name__}{location}: {truncate_text(str(error))}"


def truncate_text(text: str) -> str:
    """Return at most `MAX_REPR_LENGTH` characters of `text`, and an ellipsis if there are more."""
    return text if len(text) <= MAX_REPR_LENGTH else f"{text[:MAX_REPR_LENGTH]} ..."


def _format_value(value: Any) -> str:
    """Return `repr(value)`, truncated, and with long arrays summarised."""
    with np.printoptions(precision=4, threshold=40, suppress=True, legacy="1.25"):
        return truncate_text(repr(value))


def _format_arguments(function: Callable, case: tuple) -> str:
    """Return one line per argument of `case`, with the parameter names of `function`."""
    try:
        arguments = inspect.signature(function).bind(*case).arguments
    except (TypeError, ValueError):  # Its signature differs, or it is not callable.
        arguments = {f"argument {number}": value for number, value in enumerate(case, 1)}
    lines = [_add_prefix(f"{name} = ", _format_value(value)) for name, value in arguments.items()]
    return "\n".join(lines)


def _add_prefix(prefix: str, text: str) -> str:
    """Return `text` after `prefix`, indented so that the rows of a matrix stay aligned."""
    return prefix + text.replace("\n", "\n" + " " * len(prefix))


def _describe_type(value: Any) -> str:
    """Describe the type and shape of `value`, without revealing its content.

    >>> _describe_type((0.5, np.eye(3)))
    '2 values (a number, an array of shape (3, 3))'
    """
    if isinstance(value, tuple) and len(value) <= 4:
        return f"{len(value)} values ({', '.join(map(_describe_type, value))})"
    if isinstance(value, list | tuple):
        return f"a sequence of length {len(value)}"
    if isinstance(value, np.ndarray) and value.ndim:
        return f"an array of shape {value.shape}"
    if isinstance(value, bool | np.bool_):
        return "True or False"
    if isinstance(value, Number | np.ndarray):
        return "a number"
    return "text" if isinstance(value, str) else f"of type {type(value).__name__}"
