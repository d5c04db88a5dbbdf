"""Intervals, paired tests and attack rates in `score_study`, and the alignment behind them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facefuse_lib.data.readers.score_files import read_score_columns
from facefuse_lib.data.readers.score_reading import ScoreFile
from facefuse_lib.errors import UnsupportedDataError
from facefuse_lib.evaluation import compare_systems, comparisons, estimate_interval
from facefuse_lib.fusion import LeadWeightedSum, Maximum, Minimum, Sum
from facefuse_lib.scores import Comparisons, Scores
from facefuse_lib.studies.score_alignment import align_trials
from facefuse_lib.studies.score_study import score_study
from facefuse_lib.viz import report

SUBJECT_COUNT = 60
TRUTH = {str(index): str(index) for index in range(SUBJECT_COUNT)}


def make_matrix(seed, separation=2.0):
    noise = np.random.default_rng(seed).normal(size=(SUBJECT_COUNT, SUBJECT_COUNT))
    return Scores.similarities(noise + separation * np.eye(SUBJECT_COUNT))


def make_labels(columns):
    return pd.DataFrame(columns).astype(str).astype("category")


def make_list(seed, *, role="probe-sample", attack_scores=(), shuffle=False):
    """Return 100 genuine and 300 impostor trials, and attacks, in an order that may be shuffled."""
    rng = np.random.default_rng(seed)
    scores = rng.normal(size=400) + 3 * (np.arange(400) < 100)
    order = np.arange(400)
    attack_order = np.arange(len(attack_scores))
    if shuffle:
        order = np.append(rng.permutation(100), 100 + rng.permutation(300))
        attack_order = rng.permutation(attack_order)
    subject_count = 20 if role == "probe" else 400
    labels = make_labels({"gallery-sample": order, role: order % subject_count})
    return ScoreFile(
        Comparisons(scores[order[:100]], scores[order[100:]], subject_ids=labels.get("probe")),
        trials=labels.assign(genuine=order < 100),
        attacks=len(attack_scores),
        attack_scores=np.array(attack_scores, float)[attack_order],
        attack_trials=make_labels({"gallery-sample": attack_order}),
    )


def test_eer_interval_of_matrix_resamples_subjects():
    scores = make_matrix(0)
    study = score_study({"face": ScoreFile.from_scores(scores, TRUTH)})
    expected = estimate_interval(comparisons(scores, TRUTH))
    interval = study.summary()["eer_intervals"]["face"]
    assert interval["resampling_unit"] == "subject"
    assert [interval["low"], interval["high"]] == pytest.approx([expected.low, expected.high])
    assert study.table().loc["face", "EER high"] == pytest.approx(100 * expected.high)


@pytest.mark.parametrize(("role", "unit"), [("probe", "subject"), ("probe-sample", "trial")])
def test_trial_lists_state_resampling_unit(role, unit):
    files = {"a": make_list(0, role=role), "b": make_list(1, role=role, shuffle=True)}
    study = score_study(files, {"SUM": Sum()})
    summary = study.summary()
    assert {row["resampling_unit"] for row in summary["eer_intervals"].values()} == {unit}
    assert summary["eer_tests"]["SUM"]["resampling_unit"] == unit
    assert any("resample trials" in line for line in study.remarks()) == (unit == "trial")


def test_eer_tests_use_best_single_matcher_and_holm_correction():
    matrices = {"weak": make_matrix(0, 1.7), "strong": make_matrix(1, 2.2)}
    files = {name: ScoreFile.from_scores(scores, TRUTH) for name, scores in matrices.items()}
    study = score_study(files, {"SUM": Sum(), "MAX": Maximum()})
    summary = study.summary()
    for name, test in summary["eer_tests"].items():
        expected = compare_systems(study.comparisons()[name], study.comparisons()["strong"])
        assert test["baseline"] == "strong"
        assert test["p_value"] == pytest.approx(expected.p_value)
        assert test["difference"] == pytest.approx(summary["eer"][name] - summary["eer"]["strong"])
        assert study.table().loc[name, "p (Holm)"] == test["adjusted_p_value"]
    smaller, larger = sorted(summary["eer_tests"].values(), key=lambda test: test["p_value"])
    assert smaller["adjusted_p_value"] == pytest.approx(2 * smaller["p_value"])
    assert larger["adjusted_p_value"] == max(larger["p_value"], smaller["adjusted_p_value"])


def test_eer_test_uses_only_trials_of_baseline():
    strong = make_matrix(0, 3).select(list(TRUTH)[:40])
    matrices = {"strong": strong, "weak": make_matrix(1, 1)}
    files = {name: ScoreFile.from_scores(scores, TRUTH) for name, scores in matrices.items()}
    study = score_study(files, {"SUM": Sum()})
    fused = comparisons(study.scores("SUM").select(strong.probes), TRUTH)
    expected = compare_systems(fused, comparisons(strong, TRUTH))
    assert study.eer_tests["SUM"].unit_count == 40
    assert study.eer_tests["SUM"].difference == pytest.approx(expected.difference)


def test_iapmr_matches_hand_calculation():
    pairs = Comparisons([97.5, 98.5, 99.5, 100.5], np.arange(100))
    attack_scores = np.array([10, 98, 98.3, 120, np.nan])
    study = score_study({"a": ScoreFile(pairs, attacks=5, attack_scores=attack_scores)})
    summary = study.summary()
    assert summary["thresholds"]["a"]["FRR at 1% FAR"]["threshold"] == 98.2
    assert 97 < summary["thresholds"]["a"]["EER"]["threshold"] <= 97.5
    assert summary["attacks"] == {"a": {"count": 5, "iapmr": {"EER": 0.6, "FRR at 1% FAR": 0.4}}}
    assert study.table().loc["a", "IAPMR at 1% FAR"] == 40
    assert summary["eer"] == score_study({"a": ScoreFile(pairs)}).summary()["eer"]


def test_fusion_aligns_attacks_of_shuffled_lists():
    # Three attacks in ten match in both systems, and seven in at least one.
    files = {
        "a": make_list(0, attack_scores=[9, 9, 9, 9, 9, -9, -9, -9, -9, -9] * 4),
        "b": make_list(1, attack_scores=[9, 9, 9, -9, -9, 9, 9, -9, -9, -9] * 4, shuffle=True),
    }
    rates = score_study(files, {"MIN": Minimum(), "MAX": Maximum()}).table()["IAPMR at EER"]
    assert rates.to_dict() == pytest.approx({"a": 50, "b": 50, "MIN": 30, "MAX": 70})


def test_score_study_reports_iapmr_of_fused_columns(tmp_path):
    rng = np.random.default_rng(0)
    labels = np.repeat(["target", "nontarget", "spoof"], [100, 300, 20])
    table = pd.DataFrame({"label": labels})
    for name, attack_scores in {"face": [9] * 10 + [-9] * 10, "voice": [9] * 5 + [-9] * 15}.items():
        table[name] = np.append(rng.normal(3 * (labels[:400] == "target")), attack_scores)
    table.to_csv(tmp_path / "trials.csv", index=False)
    files = read_score_columns(tmp_path / "trials.csv", columns="label,score,score")
    rates = score_study(files, {"MIN": Minimum(), "MAX": Maximum()}).table()["IAPMR at EER"]
    assert rates.to_dict() == pytest.approx({"face": 50, "voice": 25, "MIN": 25, "MAX": 50})


def test_fusion_reports_attacks_that_cannot_be_aligned():
    files = {"a": make_list(0, attack_scores=[9, -9]), "b": make_list(1, attack_scores=[9])}
    study = score_study(files, {"SUM": Sum()})
    assert list(study.summary()["attacks"]) == ["a", "b"]
    assert "SUM" in study.methods
    assert "no IAPMR" in study.notes[-1]


def test_fusion_scores_attack_like_genuine_trial_of_claimed_identity():
    labels = make_labels({"gallery": list(TRUTH)[::-1]})
    files = {}
    for seed, name in enumerate("ab"):
        scores = make_matrix(seed)
        files[name] = replace(
            ScoreFile.from_scores(scores, TRUTH),
            attack_scores=scores.values.diagonal()[::-1],
            attack_trials=labels,
        )
    study = score_study(files, {"SUM": Sum(), "LEAD": LeadWeightedSum()})
    genuine = study.comparisons()["SUM"].genuine
    assert study.outcomes["SUM"].attack_scores == pytest.approx(genuine[::-1])
    assert "LEAD" in study.methods
    assert "LEAD" not in study.summary()["attacks"]


@given(
    st.lists(st.tuples(st.text("ab1", max_size=2), st.integers(0, 12)), min_size=4, unique=True),
    st.randoms(),
)
def test_align_trials_is_independent_of_row_order(names, random):
    half = len(names) // 2
    files = {}
    for file_name in "ab":
        order = [
            *random.sample(range(half), half),
            *random.sample(range(half, len(names)), len(names) - half),
        ]
        columns = dict(
            zip(["gallery", "probe"], zip(*(names[row] for row in order), strict=True), strict=True)
        )
        labels = make_labels(columns).assign(genuine=np.array(order) < half)
        scores = np.array(order) + 0.5
        files[file_name] = ScoreFile(Comparisons(scores[:half], scores[half:]), trials=labels)
    trials = align_trials(files)
    np.testing.assert_array_equal(trials.scores["a"], trials.scores["b"])
    expected = [names[int(score)] for score in trials.scores["a"]]
    assert (
        list(zip(trials.labels["gallery"], trials.labels["probe"].astype(int), strict=True))
        == expected
    )


@pytest.mark.parametrize(
    "change",
    [
        lambda labels: labels.assign(genuine=~labels["genuine"]),
        lambda labels: labels.assign(**{"probe-sample": "x", "gallery-sample": "y"}),
        lambda labels: labels.rename(columns={"probe-sample": "probe"}),
        lambda labels: labels[["genuine"]],
    ],
)
def test_align_trials_rejects_different_or_ambiguous_labels(change):
    file = make_list(0)
    with pytest.raises(UnsupportedDataError, match="second"):
        align_trials({"first": file, "second": replace(file, trials=change(file.trials))})


def test_report_has_tests_and_one_style_per_method(tmp_path, monkeypatch):
    styles = []

    def record_styles(draw):
        def draw_and_record(*arguments, **keywords):
            figure = draw(*arguments, **keywords)
            styles.append(
                {trace.name: (trace.line.color, trace.line.dash) for trace in figure.data}
            )
            return figure

        return draw_and_record

    for name in ("cmc_figure", "det_figure"):
        monkeypatch.setattr(report, name, record_styles(getattr(report, name)))
    files = {
        name: ScoreFile.from_scores(make_matrix(seed), TRUTH) for seed, name in enumerate("ab")
    }
    study = score_study(files)
    report.write_report(study, tmp_path / "report.html")
    cmc_styles, det_styles = styles
    assert "MIN" in det_styles
    assert det_styles.items() < cmc_styles.items()
    assert f"{study.adjusted_p_values['MAX']:.3f}" in (tmp_path / "report.html").read_text("utf-8")
