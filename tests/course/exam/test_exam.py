import base64
import os
import re

import numpy as np
import pytest
from bs4 import BeautifulSoup
from homework_support import COURSE, build_question_source, read_tree, write_course
from worked_exam import MM_PER_POINT, PLOT_SOLVERS, PrintedPlot, solve_section

from facefuse_lib.course.exam import making
from facefuse_lib.course.exam.making import make_exam
from facefuse_lib.course.exam.plot_questions import PLOT_QUESTIONS
from facefuse_lib.course.homework.question import render_figure, sample_question


def read_page(path):
    return BeautifulSoup(path.read_text("utf-8"), "html.parser")


def read_accepted_ranges(directory):
    """Return the scheme's (version, question, low and high) array."""
    tables = read_page(directory / "marking-scheme.html").select("body > section > table")
    return np.array([re.findall(r"([-\d.e]+) to ([-\d.e]+)", str(x)) for x in tables], float)


@pytest.fixture(scope="module")
def full_exam(tmp_path_factory):
    directory = tmp_path_factory.mktemp("exam")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(making.secrets, "randbits", lambda bit_count: 0)
        make_exam(COURSE, range(1, 7), 3, directory)
    return directory


@pytest.fixture
def run_exam(tmp_path, command):
    def run(*options, out="out"):
        return command("exam", "--source", tmp_path / "course", "--out", tmp_path / out, *options)

    return run


def test_scheme_accepts_independent_solutions_of_own_version_only(full_exam):
    papers = [read_page(full_exam / f"version-{n}.html").select("section") for n in (1, 2, 3)]
    assert len(papers[0]) == 26
    answers = np.array([[float(f"{solve_section(x):.3g}") for x in paper] for paper in papers])
    low, high = np.moveaxis(read_accepted_ranges(full_exam), 2, 0)
    is_accepted = (low <= answers[:, None]) & (answers[:, None] <= high)
    assert np.array_equal(is_accepted.all(axis=2), np.eye(3))
    assert is_accepted[~np.eye(3, dtype=bool)].mean() < 0.02


def test_paper_is_self_contained_and_holds_no_working(full_exam):
    paper = read_page(full_exam / "version-2.html")
    assert all(x["src"].startswith("data:") for x in paper.select("[src], [href]"))
    assert "Version 2" in paper.select_one(".version").text
    marks = [int(x.text[1]) for x in paper.select("h2 span")]
    assert f"Total: {sum(marks)} marks" in paper.text
    source = "".join(map(str, paper.select("section")))
    solutions = read_page(full_exam / "marking-scheme.html").select(".solution")
    assert len(solutions) == 3 * len(marks)
    for solution in solutions:
        assert solution.select_one(":scope > p").text[:30] not in paper.text
    assert not re.search("Accept|Common mistakes|<!--|data-", source)
    assert (full_exam / ".gitignore").read_text() == "*\n"
    if os.name == "posix":
        assert not any(path.stat().st_mode & 0o077 for path in full_exam.iterdir())


@pytest.mark.parametrize("label", PLOT_QUESTIONS)
def test_plot_is_grey_and_readable_to_its_tolerance(label):
    rng = np.random.default_rng(0)
    for _ in range(4):
        question = sample_question(label, PLOT_QUESTIONS[label], rng)
        svg = base64.b64encode(render_figure(question.figure, "svg")).decode()
        plot = PrintedPlot(f",{svg}")
        reading = PLOT_SOLVERS[question.title](question.markdown, plot)
        assert abs(reading - question.answer) < question.absolute_tolerance / 2
        assert all(x[:2] == x[2:4] == x[4:] for x in re.findall(r": #(\w{6})", plot.svg))
        # A CMC's values are whole percentages, so half a grid step decides a reading.
        values = (reading, 1.1 * reading) if label.startswith("det") else (90, 90.5)
        assert np.ptp(plot.locate("y", values)) * MM_PER_POINT > 1


def test_exam_draws_new_numbers_and_never_overwrites(run_exam, tmp_path):
    write_course(tmp_path / "course")
    for out in ("out", "other"):
        assert run_exam("--weeks", 3, "--versions", 1, out=out)[0] == 0
    assert not np.array_equal(*(read_accepted_ranges(tmp_path / x) for x in ("out", "other")))
    (tmp_path / "out/version-1.html").unlink()
    (tmp_path / "other/marking-scheme.html").unlink()
    original_files = read_tree(tmp_path)
    for *options, out, expected in [
        ("--weeks", 3, "out", "earlier exam"),
        ("--weeks", 3, "other", "earlier exam"),
        ("--weeks", 3, "other/version-1.html", "is a file"),
        ("--weeks", 3, 7, "new", "no by-hand question for week 7"),
        ("--weeks", 3, "--versions", 0, "new", "--versions 0"),
        ("--weeks", 3, "--omit", 5, "new", "from 1 to 4"),
    ]:
        status, _, stderr = run_exam(*options, out=out)
        assert status == 2
        assert expected in stderr
    assert read_tree(tmp_path) == original_files


def test_exam_follows_the_course(run_exam, tmp_path):
    questions = {
        "own.py": build_question_source(chapter=22, week=3, title="'<i>Own</i>'", marks=7),
        "code.py": build_question_source(variables="{'x': np.arange(n)}"),
        "fixed.py": build_question_source(answer="5"),
    }
    write_course(tmp_path / "course", [8, 9, 22], questions, "A <script>", "B & <i>C")
    status, stdout, _ = run_exam("--weeks", 3, "--omit", 1, out="course")
    assert status == 0
    assert not (tmp_path / "course/.gitignore").exists()
    for expected in ("chapter 10 is not in", "computer: questions/code.py", "the same answer"):
        assert expected in stdout
    paper = read_page(tmp_path / "course/version-2.html")
    assert [x.text for x in paper.select("h1, h1 + p, h2")] == [
        "A <script>",
        "B & <i>C",
        "1. Squares[3 marks]",
        "2. Consensus vote and Borda count[2 marks]",
        "3. <i>Own</i>[7 marks]",
    ]
