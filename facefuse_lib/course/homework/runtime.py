"""The code that a sheet runs in the student's kernel."""

from dataclasses import dataclass, field
from typing import Any

from IPython import get_ipython
from IPython.core.interactiveshell import ExecutionInfo, ExecutionResult
from IPython.display import display

from facefuse_lib.course.homework.receipts import EXECUTED_CELLS_KEY, hash_source, parse_number
from facefuse_lib.course.homework.serialisation import deserialise_data


@dataclass
class _SheetState:
    """The sheet that this kernel has loaded."""

    question_count: int | None = None
    executed_digests: set[str] = field(default_factory=set)


_state = _SheetState()


def _record_execution(info: ExecutionInfo) -> None:
    _state.executed_digests.add(hash_source(info.raw_cell or ""))


def _continue_after_error(result: ExecutionResult | None) -> None:
    """Report a failed cell as successful, after its traceback has been displayed.

    Otherwise Run All aborts the queued cells, whose receipts it has already cleared. Unlike the
    `raises-exception` tag, this covers the cells that a student adds. An interrupt still aborts.
    """
    if result and not isinstance(result.error_in_exec, KeyboardInterrupt):
        result.error_before_exec = None
        result.error_in_exec = None


def unpack(text: str, question_count: int | None = None) -> dict[int, list]:
    """Load a sheet: install its kernel hooks, and return its data by question number.

    By default, the last question is the last that has data.
    """
    data = deserialise_data(text)
    _state.question_count = question_count or max(data)
    if shell := get_ipython():
        shell.events.register("pre_run_cell", _record_execution)
        shell.events.register("post_run_cell", _continue_after_error)
    return data


def answer(question: int, value: Any = ..., *extra_values: Any) -> None:
    """Record an answer by printing its receipt, which marking reads from the saved notebook.

    >>> answer(2, 3 / 8)
    Answer 2 is recorded as 0.375
    """
    count = _state.question_count
    if count and parse_number(question) not in range(1, count + 1):
        print(f"Nothing is recorded: this sheet has no question {question!r}, only 1 to {count}.")
    elif extra_values:
        print(f"Answer {question} is not a number, but several. Write 0.5 with a point, not 0,5.")
    elif value is ... or value is None:
        print(f"Question {question} has no answer yet. Replace the three dots with yours.")
    elif (number := parse_number(value)) is None:
        print(f"Answer {question} is not a number, but a {type(value).__name__}. Give one number.")
    else:
        print(f"Answer {question} is recorded as {number:.10g}")
        if _state.executed_digests:  # An invisible output, by which marking detects later edits.
            metadata = {EXECUTED_CELLS_KEY: sorted(_state.executed_digests)}
            display({"text/plain": ""}, metadata=metadata, raw=True)
