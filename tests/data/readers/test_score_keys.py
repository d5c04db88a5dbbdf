"""Labels in another file: keys of score lists, and subject ids of matrices."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facefuse_lib.data.readers.score_files import read_scores
from facefuse_lib.data.readers.score_keys import is_key
from facefuse_lib.errors import InputError
from facefuse_lib.evaluation import equal_error_rate, rank_accuracy

CASES = Path(__file__).parents[2] / "cases" / "scores"
ALL_PAIRS_IDS = (CASES / "all_pairs_ids.txt").read_text().split()


@pytest.mark.parametrize(
    ("name", "key", "key_columns", "eer", "join"),
    [
        ("one_name_scores.txt", "one_name_key.txt", None, 15, "on column 1"),
        ("headed_scores.tsv", "headed_key.tsv", None, 12, "on modelid, segmentid, side"),
        ("headed_scores.tsv", "headed_key.tsv", "skip,probe-sample,skip,label", 12, "on segmentid"),
        ("row_order_scores.npy", "row_order_key.txt", None, 12.11, "by row order"),
        ("lfw_scores.txt", "lfw_pairs.txt", None, 8, "by row order"),
    ],
)
def test_read_scores_joins_key(name, key, key_columns, eer, join):
    file = read_scores(CASES / name, key=CASES / key, key_columns=key_columns)
    assert round(100 * equal_error_rate(file.pairs), 2) == eer
    assert f"joined {join}" in file.read_as
    assert is_key(CASES / key)
    assert not is_key(CASES / name)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (
            "one_name_scores.txt --key one_name_key.txt --key-columns "
            "skip,probe-sample,skip,skip,label",
            "15.00",
        ),
        ("all_pairs.npy --distance --ids all_pairs_ids.txt", "66.67"),
    ],
)
def test_scores_command_accepts_label_options(command, monkeypatch, arguments, expected):
    monkeypatch.chdir(CASES)
    status, output, _ = command("scores", *arguments.split())
    assert status == 0
    assert expected in output


@given(st.permutations(range(12)), st.permutations(["enrol", "test", "side", "truth"]))
def test_key_join_ignores_row_and_column_order(tmp_path_factory, row_order, column_order):
    index = np.arange(12)
    trials = pd.DataFrame(
        {
            "enrol": [f"m{k % 3}" for k in index],
            "test": [f"t{k // 6}" for k in index],
            "side": np.where(index % 2, "a", "b"),
            "truth": np.where(index % 5 == 0, "target", "nontarget"),
            "score": index + 0.5,
        }
    )
    path = tmp_path_factory.getbasetemp() / "join_scores"
    key_path = path.with_name("join_key")
    trials.drop(columns="truth").to_csv(path, header=False, index=False)
    trials.loc[row_order, column_order].to_csv(key_path, sep=" ", header=False, index=False)
    assert read_scores(path, key=key_path).pairs.genuine.tolist() == [0.5, 5.5, 10.5]


def test_read_scores_accepts_subject_id_and_array_keys(tmp_path):
    np.save(tmp_path / "scores.npy", [0, 1, 2, 9])
    np.save(tmp_path / "key.npy", [False, True, False, True])
    (tmp_path / "key.csv").write_text("probe,gallery\na,b\na,a\nb,a\nb,b\n")
    for name in ("key.npy", "key.csv"):
        file = read_scores(tmp_path / "scores.npy", key=tmp_path / name)
        assert file.pairs.genuine.tolist() == [1, 9]
    assert file.scores.values.tolist() == [[1, 0], [2, 9]]


@pytest.mark.parametrize(
    ("scores", "key", "expected"),
    [
        ("0.1\n0.2\n0.3\n", "1\n0\n", "3 rows .* has 2"),
        ("x 0.1\ny 0.2\n", "a 1\nb 0\n", "'x'"),
        ("a 0.1\nb 0.2\nc 0.3\n", "a 1\nb 0\n", "'c' on line 3"),
        ("a 0.1\nb 0.2\n", "a 1\nb 0\nc 0\n", "line 3"),
        ("a 0.1\nb 0.2\nb 0.3\n", "a 1\nb 0\n", "line 2"),
        ("a 0.1\nb 0.2\n", "a 1\nb 0\nb 1\n", "line 3 .* line 2"),
        ("a 0.1\nb 0.2\nc 0.3\n", "name,label\na,1\nb,0\nc,2\n", "key: line 4 .*'2'"),
        ("a 0.1\nb 0.2\n", "name,predicted\na,target\nb,nontarget\n", "--key-columns"),
        (",score\n1,0.1\n0,0.2\n", ",label\n0,1\n1,0\n", r"\['1', '0'\]"),
        ("a 0.1\nb 0.2\n", "a 1 0\nb 0 1\n", "--key-columns"),
    ],
)
def test_key_join_rejects_mismatch(tmp_path, scores, key, expected):
    (tmp_path / "scores").write_text(scores)
    (tmp_path / "key").write_text(key)
    with pytest.raises(InputError, match=expected):
        read_scores(tmp_path / "scores", key=tmp_path / "key")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"key_columns": "label"}, "--key-columns label"),
        ({"key": "key", "layout": "bare"}, "--layout bare"),
        ({"key": "key", "ids": "subjects"}, "--ids subjects"),
    ],
)
def test_read_scores_rejects_conflicting_options(options, expected):
    with pytest.raises(InputError, match=expected):
        read_scores(CASES / "bare.npy", **options)


ID_WRITERS = {
    "series.csv": lambda path: pd.Series(ALL_PAIRS_IDS).to_csv(path),
    "unnamed.csv": lambda path: pd.Series(ALL_PAIRS_IDS).to_csv(path, index=False),
    "headed.csv": lambda path: pd.DataFrame({"file": "x", "subject": ALL_PAIRS_IDS}).to_csv(path),
    "array.npy": lambda path: np.save(path, ALL_PAIRS_IDS),
}


@pytest.mark.parametrize("name", ID_WRITERS)
def test_ids_label_matrix_of_all_pairs(tmp_path, name):
    ID_WRITERS[name](tmp_path / name)
    sample_names = [f"{k}.jpg" for k in range(36)]
    matrix = pd.DataFrame(np.load(CASES / "all_pairs.npy"), sample_names, sample_names)
    matrix.to_csv(tmp_path / "named")
    matrix.to_csv(tmp_path / "bare", header=False, index=False)
    for path in (CASES / "all_pairs.npy", tmp_path / "named", tmp_path / "bare"):
        file = read_scores(path, "distance", ids=tmp_path / name)
        assert rank_accuracy(file.scores, file.truth) == pytest.approx(2 / 3)
        assert (file.with_itself, file.best_template) == (36, True)


def test_ids_must_match_matrix_shape(tmp_path):
    (tmp_path / "ids").write_text("\n".join(ALL_PAIRS_IDS[1:]))
    with pytest.raises(InputError, match=r"35 ids.*\(36, 36\)"):
        read_scores(CASES / "all_pairs.npy", "distance", ids=tmp_path / "ids")
