"""The build's treatment of code exercises. The browser tests run them."""

import re

import pytest
from exercise_books import build_small_book, make_chapter
from nbformat.v4 import new_code_cell

from facefuse_lib.course import pyodide
from facefuse_lib.errors import InputError, SetupError

UNRUNNABLE_CELLS = {
    "def a(x):\n    return np.abs(x)\n\ndoubling.check(a);": "it uses np. Define or import",
    "def b(x):\n    from scipy import stats\n\ndoubling.check(b);": "it imports scipy",
    "doubling.check(lambda x: x);": "it must call `check` once, on its last line",
    "def c(f): ...\n\ncalling.check(c);": "a case or result has type builtin_function",
    "def double(x):\n    return np.add(x, x)\n\ndoubling.verify(double)": "it uses np",
}


def test_build_reports_each_exercise_that_cannot_run_in_page(tmp_path):
    cells = [
        *make_chapter(),
        new_code_cell("calling = Exercise(lambda f: f(-1), [(abs,)], 'Call it.')"),
        *map(new_code_cell, UNRUNNABLE_CELLS),
        new_code_cell("calling.check(print);", metadata={"tags": ["notebook-only"]}),
    ]
    with pytest.raises(InputError) as raised:
        build_small_book(tmp_path, {"01": cells})
    reports = re.findall(
        r"01\.ipynb.*ends in `(.*?)` cannot run in the page: (.*)", str(raised.value)
    )
    for (last_line, reason), (source, expected) in zip(
        reports, UNRUNNABLE_CELLS.items(), strict=True
    ):
        assert source.endswith(last_line)
        assert reason.startswith(expected)


def test_copy_runtime_rejects_wrong_checksum(tmp_path, monkeypatch):
    program = "open('pyodide.tgz', 'w').write('corrupt')"
    monkeypatch.setattr(pyodide, "NPM_COMMAND", [pyodide.PIP_COMMAND[0], "-c", program])
    with pytest.raises(SetupError, match=r"pyodide\.tgz does not match its checksum"):
        pyodide.copy_runtime(tmp_path / "copy")
    assert not (tmp_path / "copy").exists()


def test_copy_runtime_reports_missing_npm(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SetupError, match="npm is not on PATH"):
        pyodide.copy_runtime(tmp_path / "copy")
