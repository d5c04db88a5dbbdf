import json
import shutil

import nbformat
import pytest
from homework_support import (
    build_question_source,
    fill_sheet,
    make_week,
    read_sheet,
    read_tree,
    solve_sheet,
    write_course,
)
from markdown_it import MarkdownIt
from worked_homework import parse_numbers

from facefuse_lib import InputError
from facefuse_lib.course.homework.custom_questions import EXAMPLE_NAME, EXAMPLE_PATH
from facefuse_lib.course.homework.key import Key


@pytest.fixture
def make(tmp_path, command):
    """Run `homework make` for one student, on the course in `tmp_path / "course"`."""

    def run(week=3):
        (tmp_path / "roster.csv").write_text("id\nann")
        options = "--roster", tmp_path / "roster.csv", "--out", tmp_path / "out", "--week", week
        return command("homework", "make", *options, "--source", tmp_path / "course")

    return run


def solve_example(text, _):
    attempts, failures, non_matches = parse_numbers(text)
    fta = failures / attempts
    return fta + (1 - fta) * non_matches / (attempts - failures)


def test_example_is_set_only_when_copied(tmp_path, make, mark_batch):
    example = EXAMPLE_PATH.read_text("utf-8")
    write_course(tmp_path / "course", [1], {EXAMPLE_NAME: example, "mine.py": example})
    status, stdout, _ = make(week=1)
    assert status == 0
    assert f"{EXAMPLE_NAME}, whose name begins with an underscore" in stdout
    assert "chapter 2 is not in _toc.yml" in stdout
    assert "Questions on each sheet: 4, including questions/mine.py" in stdout
    sheet = read_sheet(tmp_path / "out", "ann")
    fill_sheet(sheet, [f"{x:.3g}" for x in solve_sheet(sheet, {4: solve_example})])
    assert mark_batch(tmp_path / "out", {"x.ipynb": sheet}).marks == {"ann": "1 1 1 1 4"}


def test_sheet_runs_and_is_marked_without_question_files(tmp_path, mark_batch, capsys):
    questions = {
        "a.py": build_question_source(
            chapter=22,
            week=7,
            text="'**Note.** Add the `values` that `mask` selects.'",
            variables="{'values': np.array([n * n, 2**60 + 1]), 'mask': np.array([True, False])}",
            imports="['import numpy as np']",
        ),
        "b.py": build_question_source(week=7, figure="lambda ax: ax.plot([0, n])"),
    }
    course = write_course(tmp_path / "course", [8, 22], questions, "<b>A</b> *B*", "# C_D_")
    directory = make_week(tmp_path, 7, ["ann", "blank"], course=course)
    assert not list(course.root.rglob("__pycache__"))
    shutil.rmtree(course.root)

    sheet = read_sheet(directory, "ann")
    nbformat.validate(sheet)
    assert "Private working" not in json.dumps(sheet)
    assert "image/png" in sheet.cells[4].attachments["figure.png"]
    heading = "<h1>&lt;b&gt;A&lt;/b&gt; *B* homework, week 7</h1>\n<p># C_D_</p>"
    assert MarkdownIt().render(sheet.cells[0].source).startswith(heading)
    side = parse_numbers(sheet.cells[4].source.partition("A side")[2])[0]
    fill_sheet(sheet, ["np.sum(values_1[mask_1])", side**2])
    namespace = {}
    for cell in sheet.cells[1::2]:
        exec(cell.source, namespace)
        cell.outputs = [{"text": capsys.readouterr().out}]
    assert "Answer 2 is recorded" in cell.outputs[0]["text"]
    assert namespace["values_1"][1] == 2**60 + 1
    for count, cell in enumerate(sheet.cells[1::2], 1):
        cell.execution_count = count
    files = {"x.ipynb": sheet, "y.ipynb": read_sheet(directory, "blank")}
    assert mark_batch(directory, files).marks == {"ann": "1 1 2", "blank": "0 0 0"}


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("def generate(rng)\n", "SyntaxError"),
        ("x = 1\nimport absent_module", "line 2: ModuleNotFoundError"),
        ("raise SystemExit", "SystemExit"),
        ("x = 1", "must define generate(rng)"),
        ("def generate(rng): pass", "returned None"),
        ({"answer": "1 / 0"}, "line 5: ZeroDivisionError"),
        ({"solution": "1"}, "unexpected keyword argument 'solution'"),
        ({"answer": "'B'"}, "answer='B' must be one number"),
        ({"answer": "np.nan"}, "must be finite"),
        ({"answer": "n"}, "allows_printed_answer"),
        ({"answer": "np.random.rand() + 200"}, "one seed gave two questions"),
        ({"shows_effect": "False"}, "shows_effect is false"),
        ({"common_mistakes": "{'it': n * n}"}, "common_mistakes['it']"),
        ({"common_mistakes": "[3]"}, "common_mistakes=[3]"),
        ({"chapter": "'8'"}, "chapter='8'"),
        ({"chapter": "n"}, "must not depend on rng"),
        ({"chapter": "22"}, "Give the Question a week"),
        ({"marks": "0"}, "marks=0"),
        ({"tolerance": "-1"}, "tolerance=-1"),
        ({"text": r"'$\frac{1}{2}$'"}, "raw string"),
        ({"text": "'![A plot](plot.png)'"}, "use figure"),
        ({"table": "[[1, 2], [3]]"}, "rows of equal length"),
        ({"variables": "{'x': [1, 2]}"}, "variables['x']"),
        ({"imports": "['import absent_module']"}, "absent_module"),
        ({"figure": "lambda ax: ax.absent()"}, "line 5: AttributeError"),
    ],
)
def test_make_names_file_and_cause_of_fault(source, expected, tmp_path, make):
    source = source if isinstance(source, str) else build_question_source(**source)
    write_course(tmp_path / "course", [8, 22], {"faulty.py": source})
    status, _, stderr = make()
    assert status == 2
    assert expected in stderr.partition("faulty.py")[2]
    assert not (tmp_path / "out").exists()


def test_make_reports_omitted_and_doubtful_questions(tmp_path, make):
    questions = {
        "removed.py": build_question_source(chapter=9),
        "later.py": build_question_source(chapter=13),
        "fixed.py": build_question_source(answer="1234", tolerance="0"),
        "zero.py": build_question_source(answer="n % 2", allows_printed_answer="True"),
        "saved.py.txt": "",
    }
    write_course(tmp_path / "course", [8, 13], questions)
    stdout = make()[1]
    for expected in (
        'chapter 9 is not in _toc.yml: "Consensus vote and Borda count", questions/removed.py',
        "questions/later.py, which belongs to week 5",
        "fixed.py: 5 draws all had one answer",
        "fixed.py: its tolerance rejects",
        "saved.py.txt, whose name does not end in .py",
    ):
        assert expected in stdout
    solutions = Key.load(tmp_path / "out").students["ann"].solutions
    assert [solution.chapter for solution in solutions] == [8] * 5
    assert "--week 9 has no questions" in make(week=9)[2]


def test_make_again_keeps_the_questions_of_the_key(tmp_path, make):
    course = write_course(tmp_path / "course", [9], {"a.py": build_question_source(chapter=9)})
    make()
    write_course(course.root, [9, 10], {"b.py": build_question_source(chapter=9)})
    sheets = read_tree(tmp_path / "out/students")
    shutil.rmtree(tmp_path / "out/students")
    assert "keeps those it was made with" in make()[1]
    assert read_tree(tmp_path / "out/students") == sheets

    shutil.rmtree(tmp_path / "out/students")
    write_course(course.root, [9], {"a.py": build_question_source(chapter=9, answer="n**3")})
    assert "questions/a.py now has another answer" in make()[2]
    (course.questions_directory / "a.py").unlink()
    with pytest.raises(InputError, match=r"made with questions/a\.py"):
        make_week(tmp_path, student_ids=["late"], passphrase=None, course=course)
