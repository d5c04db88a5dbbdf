import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nbformat.v4 import new_code_cell, new_markdown_cell, new_output, new_raw_cell

from facefuse_lib.course.homework import answer
from facefuse_lib.course.homework.answers import ReviewReason, read_answers

ERROR = new_output("error", ename="ValueError", evalue="", traceback=[])


def build_cell(source, *values, execution_count=1, prefix="", has_error=False):
    """Return an executed code cell, with a receipt for question 1 per value."""
    text = "".join(f"{prefix}Answer 1 is recorded as {value}\n" for value in values)
    outputs = [new_output("stream", text=text), *([ERROR] if has_error else [])]
    return new_code_cell(source, outputs=outputs, execution_count=execution_count)


def read_first_answer(*cells):
    result = read_answers([new_markdown_cell("## 1. Title"), *cells], 2).get(1)
    return result and (result.value, result.review_reason)


@pytest.mark.parametrize(
    ("source", "receipts", "expected"),
    [
        ("answer(1, -0.25)  # Sure.", [], -0.25),
        ("answer(1, 3 / 8)", [], 0.375),
        ("answer(1, -(1 + 2**-1) * 3 - 1)", [77], -5.5),
        ("%matplotlib inline\nanswer(1, value='37,5 %')", [], 0.375),
        ("answer(value=0.5, question=1)", [], 0.5),
        ("answer(1, 0.5)", [0.25], 0.5),
        ("answer(1, x)", [0.25], 0.25),
        ("answer(1, 0.5)\nanswer(1, 0.75)", [], 0.75),
        ("answer(1, 77)\nanswer(1, f(x))", [77, 0.5], 0.5),
        ("answer(1, f(x))\nanswer(1, 0.5)", [77], 0.5),
        ("answer(1, 0.5)\nanswer(1, ...)", [], 0.5),
        ("answer(1, 77)\nfor n in [1]:\n    answer(n, x)", [77, 0.25], 0.25),
        ("if x:\n    answer(1, 0.5)\nelse:\n    answer(1, 77)", [0.5], 0.5),
        ("x = 1\nx += f()\nanswer(1, x)", [3], 3),
        ("x = 1\nanswer(1, x)\nx = 2", [1], 1),
        ("my working: 3 of 8\nanswer(1, 0.375)", [], 0.375),
    ],
)
def test_read_answers_reads_last_answer(source, receipts, expected):
    assert read_first_answer(build_cell(source, *receipts)) == (expected, None)


@pytest.mark.parametrize("source", ["answer(1, ...)", "[x_1] = data[1]\n\nanswer(1, ...) \n"])
def test_read_answers_omits_blank_question(source):
    assert read_first_answer(build_cell(source)) is None


@pytest.mark.parametrize(
    ("source", "receipts", "value", "reason"),
    [
        ("answer(1, x)", [], None, "NO_OUTPUT"),
        ("answer(1, 30%)", [], None, "NO_OUTPUT"),
        ("answer(1, 9**9**9)", [], None, "NO_OUTPUT"),
        ("answer(1, (-1)**0.5)", [], None, "NO_OUTPUT"),
        ("if x:\n    answer(1, 0.5)", [], None, "NO_OUTPUT"),
        ("answer(1, 0,5)", [], None, "NOT_A_NUMBER"),
        ("answer(1, 'Ann')", [], None, "NOT_A_NUMBER"),
        ("x = 1 / 4\nanswer(1, 2 * x)", [77], None, "STALE_OUTPUT"),
        ("answer(1, 77)\nanswer(1, f(x))", [77], 77, "STALE_OUTPUT"),
        ("# answer(1, 0.5)", [], None, "MISSING_CALL"),
        ("0.5", [], None, "MISSING_CALL"),
        ("my working: 3 of 8\nanswer(1, ...)", [], None, "UNRECORDED_WORK"),
        ("answer(1, ...)  # 0.5", [], None, "UNRECORDED_WORK"),
        ("answer(1, ...)\nanswer(9, 0.5)", [], None, "UNKNOWN_QUESTION"),
        ("answer(1, ...)\nanswer(0.5)", [], None, "UNKNOWN_QUESTION"),
    ],
)
def test_read_answers_gives_review_reason(source, receipts, value, reason):
    assert read_first_answer(build_cell(source, *receipts)) == (value, ReviewReason[reason])


def test_read_answers_finds_receipt_after_other_output():
    assert read_first_answer(build_cell("answer(1, x)", 0.5, prefix="result: ")) == (0.5, None)


def test_read_answers_reports_execution_error():
    reason = ReviewReason.EXECUTION_ERROR
    assert read_first_answer(build_cell("answer(1, x)", has_error=True)) == (None, reason)
    assert read_first_answer(build_cell("1 / 0\nanswer(1, 0.5)", has_error=True)) == (0.5, None)
    cells = build_cell("x = f()", has_error=True), build_cell("answer(1, x)", 3, execution_count=2)
    assert read_first_answer(*cells) == (3, reason)


@pytest.mark.parametrize("new_cell", [new_markdown_cell, new_raw_cell])
def test_read_answers_reads_text_cell(new_cell):
    reason = ReviewReason.TEXT_CELL
    assert read_first_answer(new_cell("So `answer(1, 1 / 2)`.")) == (0.5, reason)
    assert read_first_answer(new_cell("answer(1, x)")) == (None, reason)
    assert read_first_answer(build_cell("answer(1, 2)"), new_cell("answer(1, 3)")) == (2, reason)


@pytest.mark.parametrize("execution_count", [None, 3])
def test_read_answers_detects_dependency_not_run_before_answer(execution_count):
    dependency = build_cell("x = f()", execution_count=execution_count)
    cell = build_cell("answer(1, x)", 5, execution_count=2)
    assert read_first_answer(dependency, cell) == (5, ReviewReason.STALE_OUTPUT)


def test_read_answers_detects_variable_overwritten_by_other_question():
    cells = [
        build_cell("shape, truth = data[1]", execution_count=1),
        build_cell("answer(1, f(shape, truth))", 5, execution_count=3),
        new_markdown_cell("## 2. Title"),
        build_cell("shape, truth = data[2]", execution_count=2),
    ]
    assert read_first_answer(*cells) == (5, ReviewReason.OVERWRITTEN_VARIABLE)
    cells[-1].execution_count = 4
    assert read_first_answer(*cells) == (5, None)


@pytest.mark.parametrize(
    ("addition", "expected"), [("", None), ("\n\n**0.5**", ReviewReason.UNRECORDED_WORK)]
)
def test_read_answers_detects_text_added_to_question(addition, expected):
    question = new_markdown_cell(f"## 1. Title\n\nText.\n\n**Prompt?**{addition}")
    result = read_answers([question, build_cell("answer(1, ...)")], 1).get(1)
    assert (result and result.review_reason) == expected


def test_read_answers_detects_mistyped_question_number():
    cells = [build_cell("answer(1, 2)"), new_markdown_cell("## 2. T"), build_cell("answer(1, 3)")]
    answers = read_answers(cells, 2)
    assert answers[1].review_reason == ReviewReason.WRONG_SECTION
    assert answers[2].review_reason == ReviewReason.MISSING_CALL


@pytest.mark.parametrize(
    ("values", "expected"),
    [([np.array([0.25])], 0.25), ([np.float32(0.25)], 0.25), ([np.nan], None), ([0, 5], None)],
)
def test_answer_receipt_round_trips(values, expected, capsys):
    answer(1, *values)
    outputs = [{"text": capsys.readouterr().out.splitlines(keepends=True)}]
    cell = {"cell_type": "code", "source": "answer(1, x)", "outputs": outputs}
    assert read_first_answer(cell) == (expected, None if expected else ReviewReason.NOT_A_NUMBER)


@given(
    st.recursive(
        st.floats(0.1, 10).map(repr),
        lambda operand: st.tuples(operand, st.sampled_from(["+", "-", "*", "*-"]), operand).map(
            lambda parts: f"({''.join(parts)})"
        ),
        max_leaves=8,
    )
)
def test_read_answers_matches_python_arithmetic(expression):
    assert read_first_answer(build_cell(f"answer(1, {expression})", 77)) == (eval(expression), None)


@given(st.text("answer(1,.5)x=*\n #'", max_size=12), st.sampled_from(["", "if x:\n ", "? "]))
def test_read_answers_never_reads_edited_call_as_blank(suffix, prefix):
    assert read_first_answer(build_cell(f"{prefix}answer(1, 2{suffix}")) is not None
