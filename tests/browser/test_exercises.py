"""Every code exercise of the built book, in Chromium and Firefox, against the real Pyodide."""

import json
import re
import shutil
import sys
from copy import deepcopy
from importlib import import_module

import nbformat
import numpy as np
import pytest
from bs4 import BeautifulSoup

from facefuse_lib.course.contents import list_chapters
from facefuse_lib.course.pyodide import DEFAULT_URL
from facefuse_lib.course.source import SOURCES

CHAPTERS = list_chapters(SOURCES)
# Enters the code, presses Run, and returns the feedback. `null` submits the stub.
SUBMIT_CODE = """([index, code]) => new Promise(resolve => {
  const exercise = document.querySelectorAll('[data-exercise]')[index];
  if (code !== null) ace.edit(exercise.querySelector('.ace_editor')).setValue(code);
  new MutationObserver(() => {
    if (exercise.dataset.status !== 'busy') resolve(exercise.querySelector('[role=status]').textContent);
  }).observe(exercise, {attributeFilter: ['data-status']});
  exercise.querySelector('.exercise-run').click();
})"""


def list_solutions(chapter):
    """Return the exercise's name, the function's name and the source of each solution cell."""
    cells = nbformat.read(SOURCES / chapter, as_version=4).cells
    calls = [re.search(r"(?m)^exercises\.(\w+)\.verify\((\w+)\)", cell.source) for cell in cells]
    return [(*call.groups(), call.string) for call in calls if call]


def write_mistake(function_name, mistake, cases):
    """Return code that returns what `mistake` does, which itself may need the library."""
    with np.printoptions(floatmode="unique", threshold=sys.maxsize), np.errstate(all="ignore"):
        results = repr([mistake(*deepcopy(case)) for case in cases])
    return (
        "import numpy as np\nglobals().update(vars(np))\n"
        "def array(values, shape=None, dtype=None):\n    return np.array(values, dtype)\n"
        f"results = iter({results})\n{function_name} = lambda *arguments: next(results)"
    )


@pytest.fixture(scope="module")
def trials():
    """For each submission: its exercise's index, its code, its label and the expected feedback."""
    solutions = [(chapter, *item) for chapter in CHAPTERS for item in list_solutions(chapter)]
    trials = []
    for index, (chapter, name, function_name, solution) in enumerate(solutions):
        module = import_module(f"facefuse_lib.course.exercises.chapter{chapter.name[:2]}")
        exercise = getattr(module, name)
        label = f"{chapter.stem}: {name}"
        trials += [(index, None, label, "Not answered yet"), (index, solution, label, "✓ Right.")]
        for hint, mistake in exercise.mistakes.items():
            code = write_mistake(function_name, mistake, exercise.cases)
            trials.append((index, code, label, f"✗ Not yet. {hint}\n"))
    return trials


@pytest.fixture(scope="module")
def combined_page(site, pyodide_url, tmp_path_factory):
    """A page with every chapter's exercises, so that a test loads Pyodide once, from loopback."""
    directory = tmp_path_factory.mktemp("exercises")
    script = shutil.copytree(site / "_static", directory / "_static") / "exercise_runtime.js"
    text = script.read_text("utf-8")
    assert json.dumps(DEFAULT_URL) in text
    script.write_text(text.replace(DEFAULT_URL, pyodide_url), "utf-8")
    shutil.copy(site / "searchindex.js", directory)
    cells = []
    for chapter in CHAPTERS:
        page = BeautifulSoup((site / chapter.with_suffix(".html")).read_bytes(), "html.parser")
        editors = page.select("[data-exercise]")
        expected = [function_name for _, function_name, _ in list_solutions(chapter)]
        assert [editor["data-exercise"] for editor in editors] == expected
        cells += [editor.find_parent(class_="cell") for editor in editors]
    for cell in page.select("article .cell"):  # The theme's script needs the headings.
        cell.extract()
    page.article.extend(cells)
    path = directory / "notebooks/exercises.html"
    path.parent.mkdir()
    path.write_text(str(page), "utf-8")
    return path


@pytest.fixture(params=["http", "file"])
def page_url(request, combined_page, serve_directory):
    if request.param == "file":
        return combined_page.as_uri()
    return f"{serve_directory(combined_page.parents[1])}/notebooks/{combined_page.name}"


@pytest.fixture(params=["chromium", "firefox"])
def submit_code(request, page_url):
    """A function from an exercise's index and code to the feedback in a browser."""
    if request.param == "chromium":
        page = request.getfixturevalue("page")
        page.goto(page_url)
        return lambda *arguments: page.evaluate(SUBMIT_CODE, list(arguments))
    firefox = request.getfixturevalue("firefox")
    firefox.navigate(page_url)
    firefox.timeout.script = 300
    script = f"return ({SUBMIT_CODE})(arguments)"
    return lambda *arguments: firefox.execute_script(script, arguments, sandbox=None)


def test_every_exercise_accepts_solution_rejects_stub_and_names_mistakes(submit_code, trials):
    assert len(trials) >= 4 * len(CHAPTERS)
    failures = []
    for index, code, label, expected in trials:
        feedback = submit_code(index, code)
        assert "could not be loaded" not in feedback
        if not feedback.startswith(expected):
            failures.append(f"{label}: expected {expected!r}, got {feedback!r}")
    assert not failures, "\n".join(failures)
