import json
import re

import numpy as np
import plotly.graph_objects as go
import pytest

from facefuse_lib.viz import Control, Exercise, explore, explorer, figure
from facefuse_lib.viz.widget import _precompute_states


def test_explore_draws_every_option_in_test_mode(monkeypatch):
    monkeypatch.setenv("FACEFUSE_EXPLORE", "test")
    calls = set()
    explore(lambda a, b: calls.add((a, b)) or "text", a=Control([1, 2], live=[9]), b=["x", "y"])
    assert calls == {(1, "x"), (2, "x"), (9, "x"), (1, "y")}


def test_precompute_states_respects_limits_and_defers_errors():
    def draw_state(indices):
        return [6 // indices[0]]

    three = {"options": "abc"}
    two = {"options": "ab"}
    expected = {"1,0": "[6]", "1,1": "[6]", "2,0": "[3]", "2,1": "[3]"}
    assert _precompute_states(draw_state, [three, two], deadline=np.inf) == expected
    assert _precompute_states(draw_state, [three, two], deadline=-np.inf) == {}
    assert _precompute_states(draw_state, [three] * 4, deadline=np.inf) == {}


@pytest.mark.parametrize(
    ("arguments", "named"), [({"options": [1]}, "options=[1]"), ({"start": 7}, "start=7")]
)
def test_control_rejects_invalid_arguments(arguments, named):
    with pytest.raises(ValueError, match=re.escape(named)):
        Control(**{"options": [1, 2]} | arguments)


def test_nbmake_fails_on_callback_error(run_nbmake):
    code = "from facefuse_lib.viz import explore\nexplore(lambda x: str(1 / x), x=[1, 0])"
    process = run_nbmake(code)
    assert process.returncode == 1
    assert "ZeroDivisionError" in process.stdout


def test_explore_stores_all_states_and_deduplicates_in_static_mode(monkeypatch):
    displayed = []
    x = np.random.default_rng(0).random(3000)
    monkeypatch.setenv("FACEFUSE_EXPLORE", "static")
    monkeypatch.setattr(explorer, "display", displayed.append)
    explore(lambda a, b: figure(go.Scatter(x=x), title=f"</script>{a}{b}"), a=range(5), b="xyz")
    spec = json.loads(re.search(r'json">(.*?)</script>', displayed[0].data)[1])
    assert len(spec["states"]) == 15
    assert len(displayed[0].data) < 1.2 * x.nbytes


@pytest.mark.parametrize(
    ("answer", "expected_feedback"),
    [
        (lambda x: x + x, "Right"),
        (lambda x: None, "Not answered yet"),
        (lambda x: x * x, "That squares"),
        (lambda x: "six", "Add"),
        (lambda x: [6, 6], "Add"),
        (lambda x: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_exercise_check_gives_feedback(capsys, answer, expected_feedback):
    exercise = Exercise(lambda x: 2 * x, [(2,), (3,)], "Add.", {"That squares.": lambda x: x**2})
    assert exercise.check(answer) is (expected_feedback == "Right")
    assert expected_feedback in capsys.readouterr().out
    if expected_feedback != "Right":
        with pytest.raises(AssertionError):
            exercise.verify(answer)


@pytest.mark.parametrize(
    ("answer", "expected_feedback"),
    [
        (lambda values: abs(values), "Yours has that shape, but not the right value"),
        (lambda values: values if values[0] > 0 else 0, "Yours is a number"),
        (lambda values: values if values[0] > 0 else values[9], "raised IndexError"),
    ],
)
def test_exercise_check_reports_failing_case_and_expected_shape(capsys, answer, expected_feedback):
    Exercise(lambda x: x, [(np.array([1, 2]),), (np.array([-7, 8, 9]),)], "Copy.").check(answer)
    feedback = capsys.readouterr().out
    for expected in (
        "values = array([-7,  8,  9])",
        "Expected: an array of shape (3,)",
        expected_feedback,
    ):
        assert expected in feedback
