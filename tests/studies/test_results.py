import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facefuse_lib.errors import NoSuchMethodError
from facefuse_lib.scores import Comparisons, Scores
from facefuse_lib.studies.results import FoldScores, Outcome, Study, _round_threshold
from facefuse_lib.studies.rules import SCORE_RULES
from facefuse_lib.viz.charts import det_figure
from facefuse_lib.viz.report import write_report

RELEASED = json.loads((Path(__file__).parents[1] / "released" / "result-v1.json").read_text())


def make_scores(*ranks):
    """Return scores in which the mate, "0", has these ranks among five."""
    values = np.tile([0.0, 1.5, 2.5, 3.5, 4.5], (len(ranks), 1))
    values[:, 0] = ranks
    return Scores.distances(values)


def make_study(*folds, **fields):
    truth = dict.fromkeys(next(iter(folds[0].values())).probes, "0")
    return Study(title="Synthetic", folds=[*map(FoldScores, folds)], truth=truth, **fields)


def test_hits_of_oracle_and_best_single_depend_on_rank():
    study = make_study(
        {"A": make_scores(1, 5, 5, 5), "B": make_scores(3, 2, 2, 4)}, matchers=["A", "B"]
    )
    assert study.hits("oracle").tolist() == study.hits("best single").tolist() == [[1, 0, 0, 0]]
    assert study.hits("oracle", rank=2).tolist() == [[1, 1, 1, 0]]
    assert study.hits("best single", rank=2).tolist() == [[0, 1, 1, 0]]


def test_summary_matches_released_format():
    def make_scores_with_rate(rate):
        return make_scores(
            *np.where(np.arange(RELEASED["probes"]) < round(rate * RELEASED["probes"]), 1, 2)
        )

    by_fold = RELEASED["folds"] | {"PCA-DI": [0.5] * 4}
    folds = [
        {name: make_scores_with_rate(rates[k]) for name, rates in by_fold.items()} for k in range(4)
    ]
    summary = make_study(
        *folds, matchers=["PC", "SI", "PRO", "LDA-DI"], controls=["PCA-DI"]
    ).summary()
    assert {k: type(v) for k, v in summary.items()} == {k: type(v) for k, v in RELEASED.items()}
    for key in ("version", "probes", "failed", "failed_probes", "failures", "skipped"):
        assert summary[key] == RELEASED[key]
    for name in RELEASED["rank1"]:
        assert summary["folds"][name] == pytest.approx(RELEASED["folds"][name], abs=0.003)
        assert summary["rank1"][name] == pytest.approx(RELEASED["rank1"][name], abs=0.003)
        assert summary["intervals"][name] == pytest.approx(RELEASED["intervals"][name], abs=0.03)
    assert summary["controls"]["best single"] == pytest.approx(RELEASED["controls"]["best single"])


def test_outputs_include_frame_notes_and_fold(tmp_path):
    fold = {"A": make_scores(1, 2)}
    study = make_study(fold, fold, frame={"axes": "x,-y,-z"}, notes=["Read in inches."])
    assert study.summary()["frame"] == {"axes": "x,-y,-z"}
    write_report(study, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "Read in inches." in page
    assert "fold E1 alone, of 2" in page


@pytest.mark.parametrize(("polarity", "sign"), [("similarity", 1), ("distance", -1)])
def test_operating_points_round_thresholds_in_score_units(polarity, sign):
    pairs = Comparisons(sign * np.array([97.5, 98.5, 99.5, 100.5]), sign * np.arange(100), polarity)
    point = Outcome([], {}, pairs).operating_points["FRR at 1% FAR"]
    assert point == {"threshold": sign * 98.2, "far": 0.01, "frr": 0.25}


def test_det_figure_uses_distinct_lines_and_failure_labels():
    names = ["face", "finger", "iris", "voice", *SCORE_RULES]
    plot = det_figure(dict.fromkeys(names, Comparisons([2, np.nan], [1])))
    assert len({(trace.line.color, trace.line.dash) for trace in plot.data}) == len(names)
    assert "reject" in plot.layout.yaxis.title.text
    assert "non-match" in det_figure({"A": Comparisons([2], [1])}).layout.yaxis.title.text


@pytest.mark.parametrize(
    ("method", "detail"), [("SF", "needs more"), ("a", "['A']"), ("best single", "['A']")]
)
def test_compare_rejects_method_that_did_not_run(method, detail):
    with pytest.raises(NoSuchMethodError, match=repr(method)) as error:
        make_study({"A": make_scores(1, 2)}, skipped={"SF": "needs more"}).compare("A", method)
    assert detail in str(error.value)


@given(
    scores=st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=20),
    threshold=st.floats(-1e6, 1e6),
    sign=st.sampled_from([1, -1]),
)
def test_round_threshold_accepts_same_scores(scores, threshold, sign):
    scores = np.array(scores)
    rounded = _round_threshold(threshold, scores, sign)
    np.testing.assert_array_equal(
        sign * scores >= sign * rounded, sign * scores >= sign * threshold
    )
