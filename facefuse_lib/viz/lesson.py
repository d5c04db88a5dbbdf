"""The parts of a chapter that are not figures: listings, computed prose, and exercises."""

import inspect
import os
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from IPython.display import Markdown, display

from facefuse_lib.viz.checker import CORRECT, Checker, run_cases
from facefuse_lib.viz.plain_data import encode_plain_data

METADATA_KEY = "facefuse_exercise"  # Identifies the output that records an exercise.


def say(text: str) -> None:
    """Display `text` as Markdown, so that an f-string can put computed values into the prose."""
    display(Markdown(inspect.cleandoc(text)))


def show_source(*objects: Any) -> None:
    """Display the current source code of functions, properties or classes of the library."""
    for item in objects:
        item = getattr(item, "fget", None) or getattr(item, "func", None) or item  # A property.
        path = item.__module__.replace(".", "/")
        source = textwrap.dedent(inspect.getsource(item))
        display(Markdown(f"From `{path}.py`\n\n```python\n{source}```"))


@dataclass
class Exercise:
    """Tests a student's function against a reference, without revealing the expected values.

    Attributes:
        reference: A correct implementation.
        cases: The test cases, as tuples of arguments. To run in the book's page, arguments and
            results must be numbers, text, None, NumPy arrays, or lists, tuples and dicts of those.
        hint: The feedback for an incorrect answer that matches none of the `mistakes`.
        mistakes: For each common mistake: its feedback, and an implementation that makes it.
        tolerance: Relative and absolute.

    >>> doubling = Exercise(lambda x: 2 * x, [(3,)], "Add x to x.", {"A square.": lambda x: x * x})
    >>> passed = doubling.check(lambda x: x**2)
    ✗ Not yet. A square.
      Given: x = 3
      You returned: 9
      Expected: a number.
      Yours has that shape, but not the right value.
    """

    reference: Callable
    cases: Sequence[tuple]
    hint: str
    mistakes: Mapping[str, Callable] = field(default_factory=dict)
    tolerance: float = 1e-6

    def check(self, answer: Callable) -> bool:
        """Return whether `answer` is correct, and print a failing case if not.

        An error in `answer` is reported, not raised. While the book is built, this also records
        the exercise in the cell's output, so that the page can check a reader's code.
        """
        checker = self._make_checker()
        failure = checker.find_failure(answer)
        print(failure or CORRECT)
        if os.environ.get("FACEFUSE_EXPLORE") == "static":
            display({"text/plain": ""}, metadata={METADATA_KEY: _make_record(checker)}, raw=True)
        return not failure

    def verify(self, solution: Callable) -> None:
        """Assert that the book's `solution` is correct, and that `cases` identify every mistake."""
        checker = self._make_checker()
        if failure := checker.find_failure(solution):
            raise AssertionError(failure)
        for hint, mistake in self.mistakes.items():
            if hint not in (checker.find_failure(mistake) or ""):
                raise AssertionError(f"`cases` do not identify mistakes[{hint!r}]. Add a case.")
        print(CORRECT)

    def _make_checker(self) -> Checker:
        """Run the reference and the mistakes on every case."""
        expected_results = run_cases(self.reference, self.cases)
        for result in expected_results:
            if isinstance(result, BaseException):
                raise result
        mistakes = {hint: run_cases(mistake, self.cases) for hint, mistake in self.mistakes.items()}
        return Checker(list(self.cases), expected_results, self.hint, mistakes, self.tolerance)


def _make_record(checker: Checker) -> dict[str, str]:
    """Return `checker` as JSON under the key "checker", or under "error" why it has no JSON."""
    try:
        return {"checker": encode_plain_data(vars(checker))}
    except TypeError as error:
        return {"error": str(error)}
