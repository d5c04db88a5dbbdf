"""Ambiguous score files: each gives the expected figure, or an error that names an option."""

import json
import shutil
import tracemalloc
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from facefuse_lib.data.readers.score_files import read_pyeer, read_score_columns, read_scores
from facefuse_lib.errors import InputError
from facefuse_lib.evaluation import equal_error_rate, error_rates, rank_accuracy

CASES = Path(__file__).parents[2] / "cases" / "scores"
LABELLED = "--pyeer genuine_with_label.txt impostor_with_label.txt"
HISTOGRAM = "--pyeer histogram_genuine.txt histogram_counts.txt"


@pytest.fixture
def run_scores(command, tmp_path, monkeypatch):
    """Run `facefuse scores` in a copy of the cases, and return its JSON or its error message."""
    monkeypatch.chdir(shutil.copytree(CASES, tmp_path / "cases"))

    def run(arguments):
        status, _, error = command("scores", *arguments.split(), "--json", "out.json")
        assert status in (0, 2)
        return error if status else json.loads(Path("out.json").read_text())

    return run


def read_trials():
    return pd.read_csv(CASES / "pairs_two_matchers.csv").assign(
        same=lambda t: 1 * (t.same == "Yes")
    )


@pytest.mark.parametrize(
    ("arguments", "eer"),
    [
        ("id_id_score_label.csv", 11.5),
        ("label_score.csv", 11.5),
        ("enrol_test_label_score.txt", 11.5),
        ("enrol_test_score_target.txt", 11.5),
        ("countermeasure.txt", 11.5),
        ("kaldi_scores.txt --key kaldi_trials.txt", 11.5),
        ("kaldi_trials.txt kaldi_scores.txt", 11.5),
        ("probe_gallery_score.txt --columns probe,gallery,score", 11.5),
        (f"{LABELLED} --columns score,skip", 11.5),
        (f"{HISTOGRAM} --layout histogram", 12.91),
        *((name, 0.33) for name in ("bare.csv", "no_row_ids.csv", "bare.npy", "bare.mat")),
    ],
)
def test_scores_command_gives_expected_eer(run_scores, arguments, eer):
    result = run_scores(arguments)
    assert [round(100 * rate, 2) for rate in result["eer"].values()] == [eer]
    assert "read as" in result["notes"][0]


@pytest.mark.parametrize(
    ("arguments", "rank1"),
    [
        ("self_asymmetric.csv", 30),
        ("self_bob5.txt", 30),
        ("self_row_missing.csv", 31.03),
        ("upper_triangle.csv", 30),
        ("failure_code.csv --failure-code=-1", 53.33),
        ("failure_code.csv --failure-code=nan", 43.33),
        ("self_bob5.txt --self-comparisons keep", 100),
    ],
)
def test_scores_command_gives_expected_rank1(run_scores, arguments, rank1):
    curves = run_scores(f"{arguments} --distance")["cmc"]
    assert [round(100 * curve[0], 2) for curve in curves.values()] == [rank1]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("probe_gallery_score.txt", "--columns"),
        (LABELLED, "--columns"),
        (HISTOGRAM, "--layout histogram"),
        ("kaldi_scores.txt", "--key"),
        ("failure_code.csv --distance", "--failure-code=-1"),
        ("bob_bad_first.txt", "line 1 has '#DIV/0!'"),
        ("bob_case.txt", "line 1, the ids 'ANN' and 'Ann'"),
        ("id_id_score_label.csv --columns probe,gallery,skip,score", "label is no score"),
        ("label_score.csv --columns label,score,skip", "--columns label,score,skip"),
    ],
)
def test_scores_command_rejects_ambiguous_file(run_scores, arguments, expected):
    assert expected in run_scores(arguments)


def test_read_scores_excludes_self_comparison():
    file = read_scores(CASES / "trials_with_self.txt")
    assert (file.pairs.genuine.size, file.with_itself, file.pairs.impostor.size) == (99, 1, 100)


def test_scores_command_fuses_columns_and_lists(run_scores):
    eers = run_scores("pairs_two_matchers.csv")["eer"]
    assert list(eers.values())[:2] == pytest.approx([0.115, 0.17])
    assert eers["SUM"] == pytest.approx(0.12, abs=0.015)  # The EER of m1 + m2.
    read_trials().drop(columns="m2").to_csv("a.csv", index=False)
    read_trials().drop(columns="m1").eval("m2 = 5 - m2")[::-1].to_csv("b.csv", index=False)
    assert run_scores("a.csv --distance-file b.csv")["eer"]["SUM"] == pytest.approx(
        eers["SUM"], abs=0.02
    )


def test_trial_fusion_matches_gaussian_eer(run_scores):
    label = np.arange(6000) % 3 == 0
    a, b = np.random.default_rng(0).normal(2 * label, 1, (2, 6000))
    pd.DataFrame({"label": label, "score": a, "distance": 900 - 50 * b}).to_csv("list.csv")
    eers = run_scores("list.csv")["eer"]
    assert [eers["LOGISTIC"], eers["LLR"]] == pytest.approx([0.0786] * 2, abs=0.01)  # Φ(-√2).


def test_scores_command_thresholds_reproduce_rates(run_scores):
    pairs = read_scores("label_score.csv").pairs
    points = run_scores("label_score.csv --csv table.csv")["thresholds"]["label_score"]
    for point in points.values():
        assert error_rates(pairs, point["threshold"])[1:] == (point["far"], point["frr"])
    row = pd.read_csv("table.csv").iloc[0]
    assert row["FRR at 1% FAR"] == pytest.approx(
        100 * np.mean(pairs.genuine < row["FRR threshold"])
    )
    assert np.mean(pairs.impostor >= row["FRR threshold"]) == 0.01
    assert np.mean(pairs.impostor >= row["EER threshold"]) == pytest.approx(0.115, abs=0.006)


TRIAL_WRITERS = {
    "row numbers": lambda t, path: t[["same", "m1"]].to_csv(path),
    "sorted by label": lambda t, path: (
        pd.concat([t] * 3)
        .sort_values("same")[["same", "left", "right", "m1"]]
        .to_csv(path, sep=" ", header=False, index=False)
    ),
    "numpy": lambda t, path: np.savetxt(path, t[["m1", "same"]]),
    "commented heading": lambda t, path: np.savetxt(
        path, t[["m2", "m1", "same"]], header="age score y"
    ),
    "plus and minus": lambda t, path: np.savetxt(path, np.c_[2 * t.same - 1, 1000 * t.m1], "%+.0f"),
    "true and false": lambda t, path: t.assign(same=t.same == 1)[["m1", "same"]].to_csv(
        path, sep=";", decimal=",", index=False
    ),
    "distances": lambda t, path: t.assign(distance=2 - t.m1).to_csv(path, index=False),
}


@pytest.mark.parametrize("variant", TRIAL_WRITERS)
def test_read_scores_accepts_trial_list_formats(tmp_path, variant):
    TRIAL_WRITERS[variant](read_trials(), tmp_path / "list")
    assert equal_error_rate(read_scores(tmp_path / "list").pairs) == pytest.approx(0.115)


def test_read_scores_rejects_accept_flags(tmp_path):
    read_trials().assign(accepted=lambda t: 1 * (t.m1 > 0.2))[["m1", "accepted"]].to_csv(
        tmp_path / "a"
    )
    with pytest.raises(InputError, match="--columns"):
        read_scores(tmp_path / "a")


def test_scores_command_joins_positional_key(run_scores):
    lines = Path("kaldi_trials.txt").read_text().splitlines(keepends=True)
    Path("reversed").write_text("".join(lines[::-1]))
    assert run_scores("kaldi_scores.txt reversed")["eer"] == {"kaldi_scores": pytest.approx(0.115)}
    Path("short").write_text("".join(lines[:-1]))
    assert "line 200 " in run_scores("kaldi_scores.txt short")
    Path("long").write_text("".join([*lines, "1 x y\n"]))
    assert "line 201" in run_scores("kaldi_scores.txt long")


def test_read_scores_validates_workbooks_and_arrays(tmp_path):
    bare = np.load(CASES / "bare.npy")
    ids = [f"{k:03}" for k in range(30)]
    pd.DataFrame(bare, ids, ids).to_excel(tmp_path / "a.xlsx", startrow=2, startcol=1)
    np.testing.assert_array_equal(read_scores(tmp_path / "a.xlsx").scores.values, bare)
    read_trials().to_excel(tmp_path / "b.xlsx", index=False)
    assert list(read_score_columns(tmp_path / "b.xlsx")) == ["m1", "m2"]
    savemat(tmp_path / "c.mat", {"scores": bare, "labels": np.arange(30)})
    np.save(tmp_path / "d.npy", np.array([{}, {}]))
    np.save(tmp_path / "e.npy", bare[:20])
    (tmp_path / "f.xlsx").write_text("text")
    for name in ("c.mat", "d.npy", "e.npy", "f.xlsx"):
        with pytest.raises(InputError, match=name):
            read_scores(tmp_path / name)


@pytest.mark.parametrize("kind", ["gallery among probes", "rescaled rows", "no ids", "bob 4"])
def test_read_scores_rejects_unnamed_self_comparisons(tmp_path, kind):
    table = pd.read_csv(CASES / "self_row_missing.csv", index_col=0).iloc[:, :29]
    table.columns = list(table.index)
    path = tmp_path / "file"
    if kind == "gallery among probes":
        table.iloc[:, ::3].to_csv(path)
    elif kind == "rescaled rows":
        (table + np.arange(29)[:, None] / 7).to_csv(path)
    elif kind == "no ids":
        np.savetxt(path, table)
    else:
        cells = np.ndenumerate(table.to_numpy())
        path.write_text("".join(f"p{g // 3} p{p // 3} s{p} {x}\n" for (p, g), x in cells))
    with pytest.raises(InputError, match="--self-comparisons"):
        read_scores(path, "distance")
    if kind != "no ids":
        assert read_scores(path, "distance", self_comparisons="drop").with_itself in (10, 29)


def test_read_scores_keeps_independently_numbered_samples(tmp_path):
    rng = np.random.default_rng(0)
    samples = [(subject_id, k) for subject_id in "abcdef" for k in "123"]
    rows = [f"{g} {t} {p} {s} {rng.normal(3 * (g == p))}\n" for g, t in samples for p, s in samples]
    (tmp_path / "file").write_text("".join(rows))
    assert read_scores(tmp_path / "file").pairs.genuine.size == 54


@pytest.mark.parametrize(
    ("polarity", "code"),
    [("distance", 0), ("distance", -1.5), ("similarity", 9999), ("similarity", 99.99)],
)
def test_read_scores_rejects_top_ranked_failure_code(tmp_path, polarity, code):
    table = pd.read_csv(CASES / "failure_code.csv", index_col=0).replace(-1, np.nan)
    (table if polarity == "distance" else 20 - table).fillna(code).to_csv(tmp_path / "file")
    with pytest.raises(InputError, match=f"--failure-code={code},"):
        read_scores(tmp_path / "file", polarity)
    file = read_scores(tmp_path / "file", polarity, code)
    assert rank_accuracy(file.scores, file.truth) == pytest.approx(16 / 30)


def test_read_pyeer_accepts_integer_scores(tmp_path):
    np.savetxt(tmp_path / "list", np.random.default_rng(0).poisson(9, 100), "%d")
    assert read_pyeer(CASES / "histogram_genuine.txt", tmp_path / "list").pairs.impostor.size == 100


def test_read_scores_bounds_memory_for_sparse_list(tmp_path):
    rows = (
        f"a{k} a{k} p{k} 0.{k + 5000}\na{(k + 1) % 9900} a{k} p{k} 0.0{k}\n" for k in range(9900)
    )
    (tmp_path / "file").write_text("".join(rows))
    tracemalloc.start()
    file = read_scores(tmp_path / "file")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert file.pairs.genuine.size == 9900 and peak < 50e6


@pytest.mark.parametrize(
    ("name", "first_line", "expected"),
    [
        ("bare.csv", lambda line: line[2:], "--layout"),
        ("no_row_ids.csv", lambda line: "NA" + line[1:], "--layout"),
        ("bob_good.txt", lambda line: line.replace("_", " "), "line 1 "),
        ("bob_good.txt", str.upper, "line 1, the ids 'ANN'"),
        ("bob_good.txt", lambda line: f"Face scores run 2\n{line}", "line 1 .*Face scores run 2"),
        (
            "countermeasure.txt",
            lambda line: line.replace("- ", ""),
            "line 1 .*3 of 4",
        ),
    ],
)
def test_read_scores_rejects_malformed_first_line(tmp_path, name, first_line, expected):
    first, rest = (CASES / name).read_text().split("\n", 1)
    (tmp_path / name).write_text(f"{first_line(first)}\n{rest}")
    with pytest.raises(InputError, match=expected):
        read_scores(tmp_path / name)


@pytest.mark.parametrize("headings", ["", "id,score\n"])
def test_read_pyeer_keeps_first_row_without_score(tmp_path, headings):
    path = tmp_path / "a"
    rest = "a1,0.5\na2,0.7\n"
    path.write_text(f"{headings}a0,\n{rest}")
    np.testing.assert_array_equal(read_pyeer(path, path).pairs.genuine, [np.nan, 0.5, 0.7])
    path.write_text(f"{headings}a0,about 0.6\n{rest}")
    with pytest.raises(InputError, match="has 'about"):
        read_pyeer(path, path)


def test_read_pyeer_rejects_aggregate_row(tmp_path):
    (tmp_path / "a").write_text("Ann 0.5\nBob 0.7\nMean: 0.6\n")
    with pytest.raises(InputError, match="line 3 has 'Mean:'"):
        read_pyeer(tmp_path / "a", tmp_path / "a")


def test_read_scores_describes_column_roles():
    assert read_scores(CASES / "id_id_score_label.csv").read_as == (
        "the columns gallery (id1), probe (id2), score, label, from line 2"
    )


def test_read_pyeer_counts_nan_line_as_failure(tmp_path):
    (tmp_path / "a").write_text("NA\n0.5\n\nnan\n0.7\n")
    genuine = read_pyeer(tmp_path / "a", tmp_path / "a").pairs.genuine
    np.testing.assert_array_equal(genuine, [np.nan, 0.5, np.nan, 0.7])


def test_read_scores_rejects_label_contradicting_ids(tmp_path):
    table = pd.read_csv(CASES / "id_id_score_label.csv")
    table.assign(label=1 * (table.score > 0.2)).to_csv(tmp_path / "a", index=False)
    with pytest.raises(InputError, match=r"line \d+ .*--self-comparisons keep"):
        read_scores(tmp_path / "a")


def test_read_scores_detects_self_comparisons_in_tall_matrix(tmp_path):
    table = pd.read_csv(CASES / "self_asymmetric.csv", index_col=0)
    table.set_axis(table.index, axis=1).iloc[:, 1:].to_csv(tmp_path / "a")
    with pytest.raises(InputError, match="--self-comparisons"):
        read_scores(tmp_path / "a", "distance")
    assert read_scores(tmp_path / "a", "distance", self_comparisons="drop").with_itself == 29


def test_read_scores_rejects_sample_names_as_subject_ids(tmp_path):
    (tmp_path / "a").write_text(
        "enrol test score\nx x 1\n" + (CASES / "kaldi_scores.txt").read_text()
    )
    with pytest.raises(InputError, match="--key"):
        read_scores(tmp_path / "a")


@pytest.mark.parametrize(
    "headings",
    [
        "ground_truth score match quality",
        "actual matchScore match distance_threshold",
        "labels confidence accepted det_score",
    ],
)
def test_read_scores_selects_truth_and_score_by_heading(tmp_path, headings):
    table = read_trials().assign(decision=lambda t: t.m1 > 0.2)[["same", "m1", "decision", "m2"]]
    table.to_csv(tmp_path / "a", header=headings.split(), index=False)
    assert equal_error_rate(read_scores(tmp_path / "a").pairs) == pytest.approx(0.115)


def test_read_scores_rejects_only_thresholded_match_column(tmp_path):
    read_trials().assign(match=lambda t: t.same)[["m1", "match"]].to_csv(tmp_path / "a")
    assert equal_error_rate(read_scores(tmp_path / "a").pairs) == pytest.approx(0.115)
    read_trials().assign(match=lambda t: t.m1 > 0.2)[["m1", "match"]].to_csv(tmp_path / "a")
    with pytest.raises(InputError, match="'match'"):
        read_scores(tmp_path / "a")


GENUINE_SCORES = np.random.default_rng(0).integers(40, 99, 100)
SCORE_WRITERS = {
    "series.csv": lambda path: pd.Series(GENUINE_SCORES).to_csv(path),
    "named.csv": lambda path: pd.Series(GENUINE_SCORES, name="score").to_csv(path),
    "sorted.txt": lambda path: np.savetxt(path, np.sort(GENUINE_SCORES)[::-1], "%d"),
    "headed.txt": lambda path: np.savetxt(path, GENUINE_SCORES, header="3D", comments=""),
    "array.npy": lambda path: np.save(path, GENUINE_SCORES),
    "row.mat": lambda path: savemat(path, {"scores": GENUINE_SCORES}),
}


@pytest.mark.parametrize("name", SCORE_WRITERS)
def test_read_pyeer_accepts_export_formats(tmp_path, name):
    SCORE_WRITERS[name](path := tmp_path / name)
    assert sorted(read_pyeer(path, path).pairs.impostor) == sorted(GENUINE_SCORES)


@pytest.mark.parametrize(
    ("first", "line", "expected"),
    [
        *((x, "{1}\n", "line 1 has") for x in ("0.4x\n", "[88\n", "O.38\n", "Error:\n")),
        ("0\n", "{1}\n", "line 1 .*'0'"),
        ("100\n", "{1}\n", "line 1 .*100"),
        ("100 genuine scores\n", "{1}\n", "line 1 "),
        ("Matcher version 1.5\n", "a{0} b{0} {1}\n", "line 1 "),
        ("Threshold: 0.5\n", "Ann 0.{1}1\n", "line 1 "),
        ("Run 2\n", "{0} {1}\n", "line 1 "),
        ("Genuine scores today\n", "{0} {0} 0.{1}\n", "--columns"),
        ("", "{0},{1}\n", "--columns skip,score"),
        ("", "{1} ", "--columns score,skip"),
    ],
)
def test_read_pyeer_rejects_ambiguous_lines(tmp_path, first, line, expected):
    (tmp_path / "a").write_text(first + "".join(line.format(x % 7, x) for x in GENUINE_SCORES))
    with pytest.raises(InputError, match=expected):
        read_pyeer(tmp_path / "a", tmp_path / "a")


@pytest.mark.parametrize("self_scores", [np.full(20, 100), np.arange(200, 400, 10)])
def test_read_pyeer_detects_self_comparisons_on_any_scale(tmp_path, self_scores):
    np.savetxt(tmp_path / "genuine", np.append(self_scores, GENUINE_SCORES - 10))
    np.savetxt(tmp_path / "impostor", GENUINE_SCORES - 40)
    files = tmp_path / "genuine", tmp_path / "impostor"
    with pytest.raises(InputError, match="--self-comparisons"):
        read_pyeer(*files)
    assert read_pyeer(*files, self_comparisons="drop").pairs.genuine.tolist() == [
        *(GENUINE_SCORES - 10)
    ]


def test_read_scores_accepts_saturating_matcher(tmp_path):
    label = np.arange(600) % 3 == 0
    score = 1 / (1 + np.exp(np.random.default_rng(0).normal(6 - 14 * label, 3)))
    pd.DataFrame({"label": label, "score": score}).to_csv(tmp_path / "a")
    assert read_scores(tmp_path / "a").pairs.genuine.size == 200


def test_read_scores_rejects_nearly_symmetric_bare_matrix(tmp_path):
    bare = np.load(CASES / "bare.npy")
    np.save(tmp_path / "a.npy", bare + bare.T + np.random.default_rng(0).random(bare.shape))
    with pytest.raises(InputError, match="--self-comparisons keep"):
        read_scores(tmp_path / "a.npy")


def test_read_scores_rejects_symmetric_named_matrix(tmp_path):
    bare = np.load(CASES / "bare.npy")
    names = [f"{k}.jpg" for k in range(30)]
    pd.DataFrame(bare + bare.T, names, names).to_csv(tmp_path / "a")
    with pytest.raises(InputError, match="--self-comparisons keep"):
        read_scores(tmp_path / "a")


def make_distances(noise, subject_count=30):
    """Return an all-pairs distance matrix with asymmetric noise."""
    rng = np.random.default_rng(0)
    names = [f"s{k}" for k in range(subject_count)]
    features = rng.normal(size=(subject_count, 16))
    distances = np.linalg.norm(features[:, None] - features, axis=2)
    return pd.DataFrame(distances + noise * rng.random(distances.shape), names, names)


MATRIX_WRITERS = {
    "named": lambda t, path: t.to_csv(path),
    "shuffled": lambda t, path: t.sample(frac=1, random_state=0).to_csv(path),
    "a row short": lambda t, path: t[1:].to_csv(path),
    "a column short": lambda t, path: t.iloc[:, 1:].to_csv(path),
    "no header": lambda t, path: t.to_csv(path, header=False),
    "no row ids": lambda t, path: t.to_csv(path, index=False),
    "named differently": lambda t, path: t.set_axis(np.roll(t.index, 1)).to_csv(path),
    "a list": lambda t, path: t.stack().to_csv(
        path, index_label=["probe", "gallery"], header=["d"]
    ),
}


@pytest.mark.parametrize("variant", MATRIX_WRITERS)
def test_read_scores_detects_single_set_by_symmetry(tmp_path, variant):
    MATRIX_WRITERS[variant](make_distances(noise=0.2), path := tmp_path / "a")
    for declared in (None, "drop"):
        with pytest.raises(InputError, match="--self-comparisons keep"):
            read_scores(path, "distance", self_comparisons=declared)
    assert read_scores(path, "distance", self_comparisons="keep").pairs.genuine.size in (29, 30)
    MATRIX_WRITERS[variant](
        make_distances(noise=1), path
    )  # Two sets, and a matcher that makes no error.
    assert read_scores(path, "distance").pairs.genuine.size in (29, 30)


def test_read_scores_keeps_only_mated_pairs_of_single_set(tmp_path):
    ids = [f"p{k % 27}" for k in range(30)]
    pd.DataFrame(make_distances(noise=0.1).to_numpy(), ids, ids).to_csv(tmp_path / "a")
    file = read_scores(tmp_path / "a", "distance")
    assert (file.with_itself, file.pairs.genuine.size) == (30, 6)


@pytest.mark.parametrize("cell", [(3, 5), (3, 3)])
def test_read_scores_rejects_isolated_zero_distance(tmp_path, cell):
    table = make_distances(noise=1) + 2
    table.iloc[cell] = 0
    table.to_csv(tmp_path / "a")
    with pytest.raises(InputError, match="--failure-code=0,"):
        read_scores(tmp_path / "a", "distance")
    assert read_scores(tmp_path / "a", "distance", 0).pairs.failed == 1


def test_read_scores_accepts_min_max_scaled_distances(tmp_path):
    table = make_distances(noise=1)
    (table - table.min(axis=None)).to_csv(tmp_path / "a")
    assert read_scores(tmp_path / "a", "distance").pairs.genuine.min() == 0


@pytest.mark.parametrize("columns", ["label,score", "score,label", "probe,gallery,score"])
def test_read_scores_excludes_pandas_default_header(tmp_path, columns):
    path = tmp_path / "a"
    label = np.arange(200) % 2
    score = np.random.default_rng(0).poisson(2 + 8 * label)
    subject_ids = np.arange(200) // 2
    cells = {
        "label": label,
        "score": score,
        "probe": subject_ids,
        "gallery": subject_ids + 1 - label,
    }
    table = pd.DataFrame(np.column_stack([cells[name] for name in columns.split(",")]))
    table.to_csv(path, index=False)
    with pytest.raises(InputError, match=r"line 1 may be .* pandas"):
        read_scores(path, columns=columns)
    path.write_text(f"{columns}\n{path.read_text()}")  # A header makes the next line data.
    pairs = read_scores(path).pairs
    assert pairs.genuine.size + pairs.impostor.size == 201
    table.to_csv(path)  # With row numbers, the empty corner identifies the header.
    pairs = read_scores(path, columns="skip," + columns if "probe" in columns else None).pairs
    assert (pairs.genuine.tolist(), pairs.impostor.tolist()) == ([*score[1::2]], [*score[::2]])


def test_read_scores_rejects_default_labels_of_non_square_matrix(tmp_path):
    pd.DataFrame(np.load(CASES / "bare.npy")[:, :10]).to_csv(tmp_path / "a")
    with pytest.raises(InputError, match="--layout"):
        read_scores(tmp_path / "a")
    assert read_scores(tmp_path / "a", layout="matrix").pairs.genuine.size == 10


def test_read_scores_completes_sparse_triangle(tmp_path):
    table = pd.read_csv(CASES / "upper_triangle.csv", index_col=0)
    upper = np.triu((5 - table).clip(0), 1)
    pd.DataFrame(upper, table.index, table.index).to_csv(tmp_path / "a")
    file = read_scores(tmp_path / "a")
    assert rank_accuracy(file.scores, file.truth) == pytest.approx(0.3)


@pytest.mark.parametrize("ids", [range(1, 31), [f"p{k}" for k in range(30)]])
def test_read_scores_ignores_zero_corner_cell(tmp_path, ids):
    values = np.load(CASES / "bare.npy") + 0.5
    pd.DataFrame(values, ids, ids).to_csv(tmp_path / "a", index_label="0")
    pairs = read_scores(tmp_path / "a").pairs
    assert (pairs.genuine.tolist(), pairs.impostor.size) == (values.diagonal().tolist(), 870)


def test_scores_command_skips_fusion_of_misaligned_ids(run_scores):
    assert "fusion" in run_scores("bare.npy no_row_ids.csv")["skipped"]
    assert run_scores("bare.npy bare.mat")["cmc"]["SUM"][0] == 1


def test_scores_command_rejects_wrong_polarity_of_weak_matcher(run_scores):
    assert "--distance" in run_scores("upper_triangle.csv")


def test_scores_command_writes_plots(run_scores):
    run_scores("bare.npy --plots figures")
    plots = {path.name: path.read_bytes()[:4] for path in Path("figures").iterdir()}
    assert plots == dict.fromkeys(["det.pdf", "roc.pdf", "cmc.pdf", "distributions.pdf"], b"%PDF")


def test_command_prints_version(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        command("--version")
    assert capsys.readouterr().out.split() == ["facefuse", version("facefuse")]
