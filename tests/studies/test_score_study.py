import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from facefuse_lib.data.export import write_scores
from facefuse_lib.data.readers.score_files import ScoreFile, read_scores
from facefuse_lib.errors import InputError
from facefuse_lib.evaluation import comparisons, equal_error_rate, rank_accuracy
from facefuse_lib.fusion import LeadWeightedSum, Sum
from facefuse_lib.scores import Scores
from facefuse_lib.studies.rules import SCORE_RULES
from facefuse_lib.studies.score_study import score_study


@pytest.fixture
def scores_json(command, tmp_path):
    def run(*arguments):
        status, _, error = command("scores", *arguments, "--json", tmp_path / "out.json")
        assert status == 0, error
        return json.loads((tmp_path / "out.json").read_text())

    return run


def make_synthetic_scores(seed, subject_count=30):
    values = np.random.default_rng(seed).normal(size=(subject_count, subject_count)) + 2 * np.eye(
        subject_count
    )
    scores = Scores.similarities(values)
    return scores, {name: name for name in scores.probes}


@pytest.mark.parametrize(
    ("arguments", "eer", "rank1"),
    [
        ("bssr1/face-C.csv", "4.447", "88.39"),
        ("bssr1/face-G.csv", "5.803", "85.69"),
        ("bssr1/finger-left.csv", "8.389", "86.14"),
        ("bssr1/finger-right.csv", "4.886", "93.04"),
        ("bob/scores-cmc-4col.txt", "8.0", "76.00"),
        ("bob/scores-nonorm-fivecol-dev --distance", "16.0", "73.00"),
        ("bob/scores-dev.csv", "2.14", None),
        ("--pyeer pyeer/exp1_true.txt pyeer/exp1_false.txt", "8.092", None),
        ("--pyeer-id pyeer/exp1_scores.txt pyeer/exp1_tp.txt", None, "24.71"),
    ],
)
def test_scores_command_matches_reference_values(
    scores_json, reference_data, monkeypatch, arguments, eer, rank1
):
    monkeypatch.chdir(reference_data / "scores")
    result = scores_json(*arguments.split())
    if eer:
        (actual,) = result["eer"].values()
        assert round(100 * actual, len(eer.split(".")[1])) == float(eer)
    assert [f"{100 * curve[0]:.2f}" for curve in result["cmc"].values()] == [rank1] * bool(rank1)


def test_sum_matches_reference_with_and_without_cross_fitting(reference_data):
    files = {path.stem: read_scores(path) for path in reference_data.glob("scores/bssr1/*.csv")}
    matrices = [file.scores for file in files.values()]
    truth = files["face-C"].truth
    fused = Sum().fit(matrices, truth).fuse(matrices)
    assert round(100 * equal_error_rate(comparisons(fused, truth)), 3) == 0.506
    assert round(100 * rank_accuracy(fused, truth), 2) == 99.81
    table = score_study(files, {name: SCORE_RULES[name] for name in ("SUM", "LLR")}).table()
    assert (table.loc[["SUM", "LLR"], "EER"] < 1).all()
    assert (table.loc[["SUM", "LLR"], "rank-1"] > 99).all()


def test_scores_command_rejects_wrong_polarity(command, tmp_path):
    scores, truth = make_synthetic_scores(0)
    write_scores(scores, truth, tmp_path / "similarities.csv")
    write_scores(replace(scores, values=-scores.values), truth, tmp_path / "distances.csv")
    for arguments in ([tmp_path / "distances.csv"], [tmp_path / "similarities.csv", "--distance"]):
        status, stdout, error = command("scores", *arguments)
        assert (status, stdout) == (2, "")
        assert "--distance" in error


def test_fusion_aligns_labels_polarities_and_failure_codes(scores_json, tmp_path):
    first, truth = make_synthetic_scores(0)
    second, _ = make_synthetic_scores(1)
    second.values[3, 3] = np.nan
    for directory in "abc":
        (tmp_path / directory).mkdir()
    a, b, c = (tmp_path / directory / "scores.csv" for directory in "abc")
    write_scores(first, truth, a)
    write_scores(second, truth, b)
    shuffled = second.select(second.probes[::-1], second.identities[::-1])
    write_scores(replace(shuffled, values=np.nan_to_num(9 - shuffled.values, nan=-1)), truth, c)
    expected = scores_json(a, b)
    transformed = scores_json(a, c, "--distance-file", c, "--failure-code", f"{c}=-1")
    assert list(expected["cmc"]) == ["a/scores", "b/scores", *SCORE_RULES]
    assert list(transformed["eer"].values()) == pytest.approx(list(expected["eer"].values()))
    assert transformed["failed"]["c/scores"] == 1
    assert expected["cmc"]["SUM"][0] > max(
        expected["cmc"]["a/scores"][0], expected["cmc"]["b/scores"][0]
    )


def test_cross_fit_excludes_test_subjects_from_training():
    calls = []

    class Spy(Sum):
        def fit(self, validation, truth):
            self.training_ids = {*truth.values(), *validation["a"].identities}
            return super().fit(validation, truth)

        def fuse(self, matchers):
            fused = super().fuse(matchers)
            leaked = np.array([probe.original in self.training_ids for probe in fused.probes])
            calls.append(leaked.sum())
            fused.values[leaked, 0] = np.nan  # Any such row that is reported shows up as a failure.
            return fused

    files = {
        name: ScoreFile.from_scores(*make_synthetic_scores(seed)) for seed, name in enumerate("ab")
    }
    assert score_study(files, {"SPY": Spy()}).comparisons()["SPY"].failed == 0
    assert calls == [24] * 5  # The training subjects are fused too, but only for calibration.


def test_fusion_skips_unalignable_rows(scores_json, tmp_path):
    (tmp_path / "a.csv").write_text(",x,y\nx,9,1\nx,8,2\ny,1,7\n")
    (tmp_path / "b.csv").write_text(",x,y\ny,1,7\nx,8,2\nx,9,1\n")
    assert "order" in scores_json(tmp_path / "a.csv", tmp_path / "b.csv")["skipped"]["fusion"]


def test_tables_escape_names_and_preserve_inputs(command, tmp_path):
    path = tmp_path / "=1+1 {b} & 5%_.csv"
    write_scores(*make_synthetic_scores(0), path)
    assert (
        command("scores", path, "--csv", tmp_path / "t.csv", "--latex", tmp_path / "t.tex")[0] == 0
    )
    assert "\n'=1+1 {b}" in (tmp_path / "t.csv").read_text("utf-8")
    assert r"=1+1 \{b\} \& 5\%\_" in (tmp_path / "t.tex").read_text()
    assert command("scores", path, "--csv", path)[0] == 2
    assert read_scores(path).scores.values.shape == (30, 30)


def test_fusion_of_identical_files_keeps_eer(scores_json, tmp_path):
    rng = np.random.default_rng(0)
    cells = [(g, t, p) for g in range(20) for t in range(3) for p in range(20)]
    text = "".join(f"{g} {t} {p} x {rng.normal(1.5 * (g == p))}\n" for g, t, p in cells)
    for name in "ab":
        (tmp_path / name).write_text(text)
    eers = scores_json(tmp_path / "a", tmp_path / "b")["eer"]
    assert eers["SUM"] == pytest.approx(eers["a"], abs=0.02)


@pytest.mark.parametrize("row_scale", [1, np.linspace(1, 2, 5)[:, None]])
@pytest.mark.parametrize("rows", [[0, 1, 2, 3, 4], [4, 2, 0, 3, 1], [1, 0, 3, 2, 4]])
def test_scores_command_excludes_self_comparisons(scores_json, tmp_path, row_scale, rows):
    # On a line: each A is nearest the other, the first B is nearest C, and C has no mate.
    positions = np.array([0, 1, 5, 9, 6])
    subject_ids = list("AABBC")
    matrix = pd.DataFrame(row_scale * abs(positions[:, None] - positions), subject_ids, subject_ids)
    matrix.iloc[rows].to_csv(tmp_path / "all.csv")
    result = scores_json(tmp_path / "all.csv", "--distance")
    assert result["cmc"]["all"] == [0.5, 0.875, 1]
    assert result["failed"] == {"all": 0}
    assert "4 genuine and 10 impostor scores; 5 comparisons of a sample" in result["notes"][0]


def test_read_scores_rejects_mistyped_id_in_self_comparison_matrix(tmp_path):
    positions = np.array([0, 1, 5, 9, 6])
    matrix = pd.DataFrame(abs(positions[:, None] - positions), list("AABXC"), list("AABBC"))
    matrix.to_csv(tmp_path / "all.csv")
    with pytest.raises(InputError, match=r"line 5.*'X'"):
        read_scores(tmp_path / "all.csv", "distance")


def test_score_study_omits_eer_for_incomparable_scores():
    first, truth = make_synthetic_scores(0)
    second, _ = make_synthetic_scores(1)
    study = score_study({"fused": ScoreFile.from_scores(Sum().fuse([first, second]), truth)})
    assert "rank-1" in study.table()
    assert study.summary()["eer"] == {}


def test_score_study_anonymises_probe_names():
    probe_names = set()

    class Spy(Sum):
        def combine(self, matchers):
            probe_names.update(matchers[0].probes)
            return super().combine(matchers)

    names = [f"person {k}" for k in range(30)]
    matrices = [
        Scores.similarities(make_synthetic_scores(seed)[0].values, names, names) for seed in (0, 1)
    ]
    files = {
        str(k): ScoreFile.from_scores(m, {n: n for n in names}) for k, m in enumerate(matrices)
    }
    assert score_study(files, {"SPY": Spy()}).matrices()["SPY"][0].probes == tuple(names)
    assert probe_names and not any("person" in name for name in probe_names)


@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (0, 1e-9), (1e6, 1)])
def test_read_scores_keeps_diagonal_of_distinct_samples(tmp_path, offset, scale):
    values = offset + scale * np.random.default_rng(0).random((4, 4))
    subject_ids = list("AABB")
    pd.DataFrame(values, subject_ids, subject_ids).to_csv(tmp_path / "two.csv")
    assert read_scores(tmp_path / "two.csv").with_itself == 0


def test_score_study_skips_row_dependent_rule_on_trial_list(tmp_path):
    class RowMean(Sum):  # A packed row holds trials of one class, which would leak the label.
        def combine(self, matchers):
            total = super().combine(matchers)
            return total + total.mean(axis=1, keepdims=True)

    files = {}
    rng = np.random.default_rng(0)
    for name in "ab":
        labels = enumerate(["target", "nontarget"] * 200)
        lines = (f"m{k} p{k} {rng.normal(label == 'target'):.5f} {label}" for k, label in labels)
        (tmp_path / name).write_text("\n".join(lines))
        files[name] = read_scores(tmp_path / name)
    study = score_study(files, SCORE_RULES | {"ROW": RowMean(), "LEAD": LeadWeightedSum()})
    assert study.methods == ["a", "b", "SUM", "WS", "PRODUCT", "MIN", "MAX", "LOGISTIC", "LLR"]
    assert set(study.skipped) == {"ROW", "LEAD"}
    assert "full table" in study.skipped["ROW"]


def test_score_study_notes_use_singular_for_one():
    scores, truth = make_synthetic_scores(0)
    scores.values[0, 1] = np.nan
    (note,) = score_study({"a": ScoreFile.from_scores(scores, truth | {"5": "visitor"})}).notes
    assert "; 1 failed comparison counted as rejected; no rank for 1 probe of nobody" in note


def test_write_scores_accepts_numeric_labels(tmp_path):
    write_scores(Scores.similarities([[3, 1]]), {"0": 1}, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text("utf-8-sig").split() == [",0,1", "1,3.0,1.0"]
