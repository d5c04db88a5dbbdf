import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from facefuse_lib.viz import Exercise
from facefuse_lib.viz.plain_data import decode_plain_data, encode_plain_data
from facefuse_lib.viz.submission import check_submission

DOUBLING = Exercise(lambda x: 2 * x, [(2,), (3,)], "Add.", {"That squares.": lambda x: x**2})
DTYPES = st.sampled_from(["?", "u1", "i4", "i8", "u8", "f2", "f4", "f8", "U3"])
ARRAYS = hnp.arrays(DTYPES, hnp.array_shapes(min_dims=0, min_side=0, max_side=3))
PLAIN_DATA = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text()
    | ARRAYS
    | ARRAYS.map(lambda array: array[()]),
    lambda items: (
        st.lists(items)
        | st.lists(items).map(tuple)
        | st.dictionaries(st.sampled_from(["tuple", "array", 1, (1, 2)]), items)
    ),
    max_leaves=6,
)


def submit(source, exercise=DOUBLING):
    return check_submission(source, "f", encode_plain_data(vars(exercise._make_checker())))


@given(PLAIN_DATA)
def test_plain_data_round_trip_keeps_types_and_values(value):
    with np.printoptions(floatmode="unique"):
        assert repr(decode_plain_data(encode_plain_data(value))) == repr(value)


@pytest.mark.parametrize("value", [abs, {1}, 1j, np.array([None]), np.ma.array([1]), range(2)])
def test_encode_plain_data_rejects_other_types(value):
    with pytest.raises(TypeError, match="Use only numbers"):
        encode_plain_data([(value,)])


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("return x + x", "✓ Right."),
        ("return x * x", "That squares."),
        ('"""Double it."""', "Not answered yet"),
        ("pass", "Not answered yet"),
        ("y = ...\n    return y", "Not answered yet"),
        ("y = abs(x)\n    ...", "Not answered yet"),
        ("print(2 * x)", "Is `return` missing?"),
        ("print(2 * x)\n    ...", "Is `return` missing?"),
        ("y = 2 * x", "Is `return` missing?"),
        ("if x == 2:\n        return 4", "Is `return` missing?"),
        ("y = 0\n    return x / y", "raised ZeroDivisionError on line 3"),
        ("raise SystemExit(3)", "raised SystemExit on line 2: 3"),
        ("return (", "Line 2"),
        ("return 2 * x\nimport absent", "This page has only NumPy"),
        ("return 2 * x\ndel f", "must define the function `f`"),
        ("return 2 * x\n\nexercises.doubling.verify(f)\n", "✓ Right."),
    ],
)
def test_check_submission_gives_feedback(body, expected):
    is_correct, feedback = submit(f"def f(x):\n    {body}")
    assert expected in feedback
    assert is_correct is (expected == "✓ Right.")


@pytest.mark.parametrize("indent", ["", "    "])
def test_check_submission_truncates_error_message(indent):
    _, feedback = submit(f"def f(x):\n    pass\n{indent}raise ValueError('x' * 10**6)")
    assert "ValueError" in feedback
    assert len(feedback) < 1000


def test_exercise_check_asks_for_return_if_answer_only_prints(capsys):
    assert not DOUBLING.check(lambda x: print(2 * x))
    assert "Is `return` missing?" in capsys.readouterr().out


def test_exercise_check_compares_dicts_with_tolerance():
    exercise = Exercise(lambda x: {"a": np.array([x, 0.3])}, [(1,)], "Hint.")
    assert exercise.check(lambda x: {"a": [x, 0.1 + 0.2]})
    assert not exercise.check(lambda x: {"a": [x, 0.4]})
    assert not exercise.check(lambda x: {"b": [x, 0.3]})


def test_exercise_check_raises_error_of_reference():
    with pytest.raises(ZeroDivisionError):
        Exercise(lambda x: x / 0, [(1,)], "Hint.").check(abs)
