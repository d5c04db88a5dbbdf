"""Invariants of every chapter. `-k 04_` selects one."""

import ast
import re
from copy import deepcopy

import nbformat
import pytest

from facefuse_lib.course.contents import CAPTION_CALL_PATTERN, list_chapters
from facefuse_lib.course.publishing import _execute_notebook, _make_student_copy
from facefuse_lib.course.source import PACKAGE, SOURCES

NOTEBOOKS = {path.stem: SOURCES / path for path in list_chapters(SOURCES)}
SMALL_SETTINGS = {
    "seed": 1,
    "people": 12,
}  # The same for all chapters, so that they share their scans.
COMPUTATION_CALLS = (
    r"(decision|boosted|hard)_set|simulate|register(_\w+)?|match|fit|\w+_study|cached"
)

pytestmark = pytest.mark.parametrize("name", NOTEBOOKS)


@pytest.fixture
def notebook(name):
    return nbformat.read(NOTEBOOKS[name], as_version=4)


def get_tags(cell):
    return set(cell.metadata.get("tags", ()))


def get_code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def is_collapsed(cell):
    return bool(get_tags(cell) & {"hide-input", "hide-cell"})


def find_nodes(source, kind):
    return [node for node in ast.walk(ast.parse(source)) if isinstance(node, kind)]


def find_computations(source):
    """Return the calls that scan, register, match or train."""
    called = (ast.unparse(call.func).split(".")[-1] for call in find_nodes(source, ast.Call))
    return [name for name in called if re.fullmatch(COMPUTATION_CALLS, name)]


def test_cells_have_no_outputs_or_assertions(notebook):
    for cell in get_code_cells(notebook):
        assert not cell.outputs
        assert not find_nodes(cell.source, ast.Assert), f"Use claim in:\n{cell.source}"
        assert is_collapsed(cell) == cell.metadata.get("jupyter", {}).get("source_hidden", False)


def test_first_cell_has_imports_and_settings(notebook):
    first, *others = get_code_cells(_make_student_copy(notebook))
    assert get_tags(first) == {"parameters"}
    assert re.search(r"(?m)^seed = ", first.source)
    if any(re.search(r"\b(decision_set|simulate)\(", cell.source) for cell in others):
        assert re.search(r"(?m)^people = ", first.source)
    for setting in first.metadata.get("small", {}):
        assert re.search(rf"(?m)^{setting} = ", first.source)
    for cell in others:
        if ".check(" not in cell.source:  # An exercise's stub has its own imports.
            assert not find_nodes(cell.source, ast.Import | ast.ImportFrom), cell.source


def test_collapsed_cells_and_figure_modules_run_no_experiment(notebook, name):
    for cell in filter(is_collapsed, get_code_cells(_make_student_copy(notebook))):
        assert not find_computations(cell.source), cell.source
    assert not find_computations(
        (PACKAGE / f"course/figures/chapter{name[:2]}.py").read_text("utf-8")
    )


def test_figures_and_equations_are_numbered_in_order(notebook, name):
    source = "\n".join(cell.source for cell in notebook.cells)
    figures = [number for number, _ in CAPTION_CALL_PATTERN.findall(source)]
    equations = re.findall(r"\\tag\{(.*?)\}", source)
    assert figures
    for kind, numbers in [("Figure", figures), ("Equation", equations)]:
        assert numbers == [f"{int(name[:2])}.{n + 1}" for n in range(len(numbers))]
        assert set(re.findall(rf"{kind}\s({int(name[:2])}\.\d+)", source)) <= set(numbers)


def test_code_exercises_have_checks_and_hidden_solutions(notebook):
    full_text = "\n".join(cell.source for cell in notebook.cells)
    student_text = "\n".join(cell.source for cell in _make_student_copy(notebook).cells)
    checked = re.findall(
        r"(?m)^exercises\.(\w+)\.check\(.*\);$", student_text
    )  # `;` hides the result.
    assert len(checked) == student_text.count("(in code)")
    assert checked == re.findall(r"(?m)^exercises\.(\w+)\.verify\(", full_text)
    for answer in (".verify(", "Exercise(", ".reference", "<summary>Solution"):
        assert answer not in student_text


def test_student_copy_and_visible_cells_run_with_other_settings(notebook, name):
    copy = _make_student_copy(notebook)
    first = get_code_cells(copy)[0]
    for setting, value in (SMALL_SETTINGS | first.metadata.get("small", {})).items():
        first.source = re.sub(rf"(?m)^{setting} = .*", f"{setting} = {value!r}", first.source)
    assert "\nseed = 1" in first.source
    visible = [deepcopy(cell) for cell in get_code_cells(copy) if not is_collapsed(cell)]
    all_cells = get_code_cells(copy)
    # One kernel serves both runs, as starting one costs more than most small runs do.
    copy.cells = [*visible, nbformat.v4.new_code_cell("%reset -f"), *all_cells]
    _execute_notebook(copy, name, mode="test")
    outputs = [output for cell in all_cells for output in cell.outputs]
    assert sum("Not answered yet" in output.get("text", "") for output in outputs) >= 2
    prose = " ".join(output.get("data", {}).get("text/markdown", "") for output in outputs)
    assert not re.findall(r".{0,40}\b(?:nan|inf)\b.{0,40}", re.sub(r"(?s)```.*?```", "", prose))
    assert not [output.text for output in outputs if output.get("name") == "stderr"]
