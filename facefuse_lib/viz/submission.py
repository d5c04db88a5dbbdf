"""Running the code that a reader typed into a page, and checking the function that it defines.

The book's pages run this file in the browser, as they do `checker.py`.
"""

import linecache
import re
import traceback
from typing import Any

from facefuse_lib.viz.checker import CORRECT, Checker, truncate_text
from facefuse_lib.viz.plain_data import decode_plain_data

FILENAME = "/your code"  # `inspect` finds no source for a name in angle brackets.
CHECK_CALL_PATTERN = re.compile(
    r"(?m)^[\w.]+\.(?P<method>check|verify)\(\s*(?P<name>\w+),?\s*\);?[ \t]*(#.*)?\s*\Z"
)


def check_submission(source: str, function_name: str, record: str) -> tuple[bool, str]:
    """Run `source`, and return whether its function is correct, and the feedback.

    Args:
        source: The reader's code. A final call of `check` or `verify`, as in a cell that was
            copied from a notebook, is ignored.
        function_name: The function that `source` must define.
        record: The attributes of a `Checker`, from `encode_plain_data`.
    """
    source = CHECK_CALL_PATTERN.sub("", source)
    linecache.cache[FILENAME] = (len(source), None, source.splitlines(keepends=True), FILENAME)
    namespace: dict[str, Any] = {"__name__": "__main__"}
    try:
        exec(compile(source, FILENAME, "exec"), namespace)
        if callable(answer := namespace.get(function_name)):
            failure = Checker(**decode_plain_data(record)).find_failure(answer)
        else:
            failure = f"✗ Not yet. Your code must define the function `{function_name}`."
    except BaseException as error:  # Even `exit()` must leave the interpreter running.
        failure = f"✗ Not yet. Your code stopped with an error.\n{_format_error(error)}"
    return not failure, failure or CORRECT


def _format_error(error: BaseException) -> str:
    """Return the end of the traceback of `error`, with only the frames of the reader's code."""
    frames = traceback.extract_tb(error.__traceback__)
    own_frames = [frame for frame in frames if frame.filename == FILENAME]
    lines = traceback.format_list(own_frames[-3:]) + traceback.format_exception_only(error)
    text = "".join(map(truncate_text, lines)).replace(f'File "{FILENAME}", line', "Line")
    if isinstance(error, ModuleNotFoundError):
        text += "This page has only NumPy and Python's standard library."
    return text.rstrip()
