"""Attack trials, system decisions, covariates, id formats and pandas' default labels."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from facefuse_lib.data.readers.score_files import (
    read_pyeer,
    read_pyeer_identification,
    read_score_columns,
    read_scores,
)
from facefuse_lib.errors import InputError
from facefuse_lib.evaluation import equal_error_rate

CASES = Path(__file__).parents[2] / "cases" / "scores"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "scores.csv"


@pytest.fixture
def trials():
    """Target, nontarget and spoof trials, with the columns name, label and score."""
    return pd.read_csv(CASES / "three_classes.txt", sep=" ", names=["name", "label", "score"])


def assert_classes(file, trials):
    expected = trials.groupby("label").score.agg(list)
    assert file.pairs.genuine.tolist() == expected["target"]
    assert file.pairs.impostor.tolist() == expected["nontarget"]
    assert file.attack_scores.tolist() == expected["spoof"]
    assert file.attacks == 180


@pytest.mark.parametrize(
    ("name", "eer"),
    [("three_classes.txt", 12.14), ("predicted_and_true.csv", 11), ("covariate.csv", 11)],
)
def test_read_scores_gives_expected_eer(name, eer):
    assert round(100 * equal_error_rate(read_scores(CASES / name).pairs), 2) == eer


def mark_attacks(trials, heading, bona_fide_value, attack_value):
    values = np.where(trials.label == "spoof", attack_value, bona_fide_value)
    return trials.assign(label=1 * (trials.label == "target"), **{heading: values})


ATTACK_LAYOUTS = {
    "label": lambda t: t,
    "synonyms": lambda t: t.replace({"target": "Genuine", "nontarget": "imp", "spoof": "attack"}),
    "attack type": lambda t: t.assign(
        label=1 * (t.label == "target"), attack_type=np.where(t.label == "spoof", "print", "")
    ),
    "flag": lambda t: t.assign(label=t.label != "nontarget", is_spoof=1 * (t.label == "spoof")),
    "unknown heading": lambda t: t.assign(label=1 * (t.label == "target"), group=t.label),
    "source": lambda t: t.assign(source=np.where(t.label == "spoof", "A07", "bonafide")),
    "presentation": lambda t: mark_attacks(t, "presentation", "live", "print"),
    "compound type": lambda t: mark_attacks(t, "type", "real", "print_attack"),
    "negated type": lambda t: mark_attacks(t, "condition", "no attack", "Video-Replay"),
    "instrument": lambda t: mark_attacks(t, "medium", "Live", "3D mask"),
    "live flag": lambda t: mark_attacks(t, "is_live", 1, 0),
    "bona fide flag": lambda t: mark_attacks(t, "Bona fide", True, False),
    "two labels": lambda t: t.rename(columns={"label": "asv"}).assign(
        cm=np.where(t.label == "spoof", "spoof", "bonafide")
    ),
}


@pytest.mark.parametrize("layout", ATTACK_LAYOUTS)
def test_read_scores_separates_attacks(path, trials, layout):
    table = ATTACK_LAYOUTS[layout](trials)
    table.to_csv(path, index=False)
    file = read_scores(path)
    assert_classes(file, trials)
    assert file.attack_trials["probe-sample"].tolist() == [*trials.name[trials.label == "spoof"]]

    key_path = path.with_name("key.csv")
    table.drop(columns="score")[::-1].to_csv(key_path, index=False)
    table[["name", "score"]].to_csv(path, index=False)
    assert_classes(read_scores(path, key=key_path), trials)


@pytest.mark.parametrize(
    ("heading", "values", "role"),
    [
        ("capture", ("live", "tablet"), "attack"),
        ("pad_label", (0, 1), "attack"),
        ("presentation", (1, 0), "bona-fide"),
        ("is_live", (1, 2), None),
    ],
)
def test_read_scores_rejects_ambiguous_attack_column(path, trials, heading, values, role):
    mark_attacks(trials, heading, *values).to_csv(path, index=False)
    with pytest.raises(InputError, match="--columns"):
        read_scores(path)
    if role:
        assert_classes(read_scores(path, columns=f"skip,label,score,{role}"), trials)


@pytest.mark.parametrize("values", [("face", "print"), ("none", "mask")])
def test_read_scores_ignores_covariate_with_instrument_name(path, trials, values):
    mark_attacks(trials, "condition", *values).to_csv(path, index=False)
    assert read_scores(path).attacks == 0


def test_read_scores_applies_attack_column_beside_key(path, trials):
    table = mark_attacks(trials, "is_live", 1, 0)
    table.drop(columns="label").to_csv(path, index=False)
    table[["name", "label"]].to_csv(path.with_name("key.csv"), index=False)
    assert_classes(read_scores(path, key=path.with_name("key.csv")), trials)


@pytest.mark.parametrize("sample_headings", [(), ("file",), ("probe", "gallery")])
@pytest.mark.parametrize(("heading", "prefix"), [("subject", ""), ("User ID", "S")])
def test_read_score_columns_uses_subject_column(path, heading, prefix, sample_headings):
    is_genuine = np.arange(400) % 4 == 0
    subject_ids = np.array([f"{prefix}{row // 8}" for row in range(400)])
    face, finger = (np.random.default_rng(0).normal(size=(2, 400)) + 2 * is_genuine).round(4)
    table = {heading: subject_ids, "label": 1 * is_genuine, "face": face, "finger": finger}
    table |= {name: [f"{name}{row}.png" for row in range(400)] for name in sample_headings}
    pd.DataFrame(table).to_csv(path, index=False)
    files = read_score_columns(path)
    assert list(files) == ["face", "finger"]
    pairs = files["finger"].pairs
    assert pairs.genuine.tolist() == finger[is_genuine].tolist()
    assert list(pairs.subject_ids) == [*subject_ids[is_genuine], *subject_ids[~is_genuine]]
    assert ("probe-sample" in files["finger"].trials) == bool(sample_headings)


def test_read_pyeer_separates_attacks(tmp_path, trials):
    paths = tmp_path / "genuine", tmp_path / "impostor"
    for path, rows in zip(paths, [trials.label == "target", trials.label != "target"], strict=True):
        trials[rows].to_csv(path, sep=" ", header=False, index=False)
    assert_classes(read_pyeer(*paths), trials)


def test_read_scores_uses_attacks_as_detector_impostors():
    file = read_scores(CASES / "countermeasure.txt")
    assert (file.pairs.impostor.size, file.attacks) == (100, 0)
    assert "attacks" in file.read_as


@pytest.mark.parametrize(
    "labels",
    [
        ("1", "0", "2"),
        ("1", "0", "-1"),
        ("target", "nontarget", "unknown"),
        ("target", "nontarget", "impostor"),
        ("target", "nontarget", "bonafide"),
    ],
)
def test_read_scores_rejects_other_third_class(path, trials, labels):
    renaming = dict(zip(["target", "nontarget", "spoof"], labels, strict=True))
    trials.replace(renaming).to_csv(path, index=False)
    with pytest.raises(InputError, match=repr(labels[2])):
        read_scores(path)


@pytest.mark.parametrize(
    "heading", ["decision", "Predicted label", "y_pred", "system_output", "Entscheidung", "label"]
)
def test_read_scores_rejects_decisions(path, heading):
    pd.read_csv(CASES / "decisions_only.csv").to_csv(path, header=["score", heading], index=False)
    with pytest.raises(InputError, match=heading):
        read_scores(path)
    assert equal_error_rate(read_scores(path, columns="score,label").pairs) == 0


def test_read_scores_rejects_decisions_of_another_system(path):
    table = pd.read_csv(CASES / "decisions_only.csv")
    table.assign(score=table.score + np.arange(200) % 3).to_csv(path, index=False)
    with pytest.raises(InputError, match="'decision'"):
        read_scores(path)


def test_read_scores_accepts_error_free_matcher(path):
    label = np.arange(200) % 2
    score = np.random.default_rng(0).normal(9 * label)
    pd.DataFrame({"label": label, "score": score}).to_csv(path, header=False, index=False)
    assert equal_error_rate(read_scores(path).pairs) == 0


@pytest.mark.parametrize("headings", [("arcface", "sharpness"), ("face_score", "blur_score")])
def test_read_score_columns_skips_chance_column(path, headings):
    pd.read_csv(CASES / "covariate.csv").to_csv(path, header=["label", *headings], index=False)
    files = read_score_columns(path)
    assert list(files) == [headings[0]]
    assert repr(headings[1]) in files[headings[0]].read_as
    assert list(read_score_columns(path, columns="label,score,score")) == list(headings)


def test_read_score_columns_rejects_only_chance_columns(path):
    table = pd.DataFrame(np.random.default_rng(0).random((200, 2)), columns=["a", "b"])
    table.assign(label=np.arange(200) % 2).to_csv(path, index=False)
    with pytest.raises(InputError, match=r"\['a', 'b'\]"):
        read_score_columns(path)


def test_read_scores_rejects_padded_ids():
    with pytest.raises(InputError, match="'1' and '01'"):
        read_scores(CASES / "padded_ids.csv")


@pytest.mark.parametrize(
    ("gallery_id", "probe_id"),
    [("007", "7"), ("7", "7.0"), ("s07", "s7"), ("1200", "1,200"), ("1200", "1.2E+03")],
)
def test_read_scores_rejects_reformatted_ids(path, gallery_id, probe_id):
    values = np.random.default_rng(0).random((3, 3)) + np.eye(3)
    matrix = pd.DataFrame(values, [probe_id, "a", "b"], [gallery_id, "a", "b"])
    matrix.to_csv(path)
    with pytest.raises(InputError, match=f"'{gallery_id}'"):
        read_scores(path)
    matrix.stack().to_csv(path, index_label=["probe", "gallery"], header=["score"])
    with pytest.raises(InputError, match=f"'{gallery_id}'"):
        read_scores(path)


def test_read_pyeer_identification_rejects_reformatted_ids(tmp_path):
    (tmp_path / "scores").write_text("01 t1 5\n01 t2 4\n10 t1 3\n10 t2 6\n")
    (tmp_path / "truth").write_text("1 t1\n10 t2\n")
    with pytest.raises(InputError, match="'1' and '01'"):
        read_pyeer_identification(tmp_path / "scores", tmp_path / "truth")


def test_read_pyeer_rejects_pandas_header_among_zeros():
    paths = CASES / "pandas_genuine.csv", CASES / "pandas_impostor.csv"
    with pytest.raises(InputError, match=r"line 1 .*'0'"):
        read_pyeer(*paths)
    assert read_pyeer(*paths, layout="list").pairs.genuine.size == 41


def test_read_pyeer_keeps_leading_zero_if_genuine_file_has_no_header(path):
    path.write_text((CASES / "pandas_genuine.csv").read_text().removeprefix("0\n"))
    file = read_pyeer(path, CASES / "pandas_impostor.csv")
    assert file.pairs.impostor.size == 41
    assert "0 is taken as a score" in file.read_as


def test_read_scores_skips_reloaded_index(path):
    pd.read_csv(CASES / "covariate.csv").to_csv(path)
    pd.read_csv(path).to_csv(path)  # The header is now ",Unnamed: 0,label,arcface,yaw".
    assert list(read_score_columns(path)) == ["arcface"]


def test_read_scores_rejects_index_before_subject_ids(path):
    matrix = pd.DataFrame(np.load(CASES / "bare.npy") + 0.5, range(1, 31), range(1, 31))
    matrix.reset_index(names="probe").to_csv(path)
    with pytest.raises(InputError, match="'probe'"):
        read_scores(path)


def test_read_scores_keeps_first_row_with_quoted_line_break(path):
    table = pd.read_csv(CASES / "predicted_and_true.csv")
    table.loc[0, "predicted"] = "two\nlines"
    table.to_csv(path, index=False)
    assert read_scores(path).pairs.impostor.size == 100


def test_read_scores_uses_trial_type_beside_sample_names(path, trials):
    table = trials.rename(columns={"name": "test", "label": "trial_type"})
    table.assign(enrol="model").to_csv(path, index=False)
    assert_classes(read_scores(path), trials)


@pytest.mark.parametrize("labels", [("target", "nontarget"), ("1", "0"), ("Genuine", "Non-Mated")])
def test_read_score_columns_reads_label_column_before_matcher_names(path, labels):
    is_genuine = np.arange(400) % 4 == 0
    scores = (np.random.default_rng(0).normal(size=(2, 400)) + 2 * is_genuine).round(4)
    table = {"label": np.where(is_genuine, *labels), "face": scores[0], "voice": scores[1]}
    pd.DataFrame(table).to_csv(path, index=False)
    files = read_score_columns(path)
    assert list(files) == ["face", "voice"]
    for file, expected in zip(files.values(), scores, strict=True):
        assert file.pairs.genuine.tolist() == expected[is_genuine].tolist()
