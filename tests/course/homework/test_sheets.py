import re

import nbformat
import numpy as np
import pytest
from homework_support import COURSE, fill_sheet, make_week, read_sheet, solve_sheet
from nbformat.v4 import new_code_cell

from facefuse_lib.course.homework.answers import ReviewReason, read_answers
from facefuse_lib.course.homework.selection import BY_HAND, WEEKS, get_week
from facefuse_lib.course.homework.sheet import generate_questions, render_sheet
from facefuse_lib.course.publishing import _execute_notebook

QUESTION_5_SOLUTION = """rule = Sum(normaliser=ZScore())
rule.fit([validation_shape_5, validation_photo_5], validation_truth_5)
raw = Scores.similarities(photo_5.values - shape_5.values)
gain = rank_accuracy(rule.fuse([shape_5, photo_5]), truth_5) - rank_accuracy(raw, truth_5)
answer(5, gain)"""


@pytest.mark.parametrize("week", WEEKS)
def test_sheets_accept_rounded_independent_solutions(week, tmp_path, mark_batch):
    student_ids = ["ann", "bo", "cy", "di"]
    directory = make_week(tmp_path, week, student_ids)
    sheets = {f"{x}.ipynb": read_sheet(directory, x) for x in student_ids}
    for sheet in sheets.values():
        nbformat.validate(sheet)
        fill_sheet(sheet, [f"{value:.3g}" for value in solve_sheet(sheet)])
    count = len(WEEKS[week])
    full_marks = "1 " * count + str(count)
    assert mark_batch(directory, sheets).marks == dict.fromkeys(student_ids, full_marks)


@pytest.mark.parametrize("week", WEEKS)
def test_generate_questions_varies_answers_between_students(week):
    sheets = [generate_questions(b"secret", week, str(number), WEEKS[week]) for number in range(25)]
    coding_count = sum(bool(question.variables) for question in sheets[0])
    assert [not x.variables for x in sheets[0]] == [x in BY_HAND[week] for x in WEEKS[week]]
    assert {get_week(question) for question in sheets[0]} == {week}
    assert 3 <= coding_count <= len(sheets[0]) - 3
    for instances in zip(*sheets, strict=True):
        answers, tolerances = np.transpose([(x.answer, x.absolute_tolerance) for x in instances])
        is_accepted = np.abs(answers[:, None] - answers) <= tolerances
        assert is_accepted[~np.eye(25, dtype=bool)].mean() < 0.06, instances[0].title
        for question in instances:
            assert question.shows_effect
            for value in question.common_mistakes.values():
                assert abs(value - question.answer) > question.absolute_tolerance


@pytest.mark.parametrize("week", WEEKS)
def test_render_sheet_gives_each_question_distinct_names(week, capsys):
    questions = generate_questions(b"secret", week, "ann", WEEKS[week])
    sheet = nbformat.reads(render_sheet(COURSE, week, "ann", "sheet-0", questions), 4)
    namespace = {}
    exec(sheet.cells[1].source, namespace)
    for text_cell, code_cell in zip(sheet.cells[2::2], sheet.cells[3::2], strict=True):
        previous = dict(namespace)
        exec(code_cell.source, namespace)
        assert all(namespace[name] is value for name, value in previous.items())
        assert (
            set(re.findall(r"`(\w+_\d)`", text_cell.source)) <= namespace.keys() - previous.keys()
        )

    assert read_answers(sheet.cells, len(questions)) == {}
    capsys.readouterr()
    for number in (0, len(questions), len(questions) + 1):
        namespace["answer"](number, 2.111)
        assert ("recorded as" in capsys.readouterr().out) == (number == len(questions))


def test_sheet_in_kernel_isolates_questions_and_detects_edits(week3, mark_batch):
    sheet = read_sheet(week3, "007")
    expected = solve_sheet(sheet)
    wrong_code = f"float({expected[1] + 1})"
    fill_sheet(
        sheet, [f"float({expected[0]})", wrong_code, "abs(x)", "...", "...", "1 + undefined"]
    )
    sheet.cells[15].source = sheet.cells[15].source.replace("...", f"float({expected[6]})")
    # Added cells have no raises-exception tag. The solution runs last, as it does after Run All.
    sheet.cells[12:12] = [new_code_cell("1 / 0"), new_code_cell("a syntax error")]
    sheet.cells.insert(7, new_code_cell("x = int('77')"))
    sheet.cells.append(new_code_cell(QUESTION_5_SOLUTION))
    _execute_notebook(sheet, "sheet")
    nbformat.validate(sheet)
    assert mark_batch(week3, {"renamed (1).ipynb": sheet}).marks["007"] == "1 0 0 0 1 review 1 0"

    sheet.cells[5].source += "  # A comment is not an edit."
    sheet.cells[7].source = f"x = float('{expected[2]}')"
    result = mark_batch(week3, {"renamed (1).ipynb": sheet})
    assert result.marks["007"] == "1 0 review 0 1 review 1 0"
    assert f"q3: {ReviewReason.STALE_OUTPUT}" in result.notes["007"]
