from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facefuse_lib.errors import InputError
from facefuse_lib.evaluation import cmc, equal_error_rate, errors_by_person, rank_accuracy
from facefuse_lib.scores import Comparisons, Scores, align


def test_from_templates_keeps_best_score_per_identity():
    scores = Scores.from_templates([[0.9, 0.8, 0.1]] * 2, "pq", ["A", "A", "B"], "similarity")
    assert cmc(scores, {"p": "A", "q": "B"}).tolist() == [0.5, 1]
    distances = Scores.from_templates([[3, np.nan, 1, 2]], "p", list("BABA"), "distance")
    assert distances.identities == ("A", "B")
    assert distances.values.tolist() == [[2, 1]]


def test_from_templates_aligns_series_with_frame_columns():
    frame = pd.DataFrame([[0.9, 0.8, 0.1]], [7], ["a1", "a2", "b1"])
    subject_ids = pd.Series({"b1": "B", "a1": "A", "a2": "A"})
    scores = Scores.from_templates(frame, frame.index, subject_ids, "similarity")
    assert scores.to_frame().to_dict("index") == {"7": {"A": 0.9, "B": 0.1}}


def test_align_reindexes_by_label_and_fills_nan():
    first = Scores.distances([[1, 2], [3, 4]], "pq", "AB")
    second = Scores.similarities([[40, 30, 50]], "q", "BAC")
    expected = [[np.nan] * 3, [30, 40, 50]]
    np.testing.assert_array_equal(align([first, second])[1].values, expected)


def test_decisions_break_ties_uniformly_and_ignore_column_order():
    scores = Scores.similarities(np.tile([2, 2, 0], (1000, 1)), identities="ABC")
    assert 450 < Counter(scores.decisions())["A"] < 550
    assert scores.decisions() == scores.select(identities="CBA").decisions()
    assert Scores.distances([np.nan, np.nan]).decisions() == [None]


@pytest.mark.parametrize(
    ("probes", "identities", "named"), [("pp", "AB", "'p'"), ("pq", "AA", "'A'"), ("p", "AB", "=1")]
)
def test_scores_reject_invalid_labels(probes, identities, named):
    with pytest.raises(InputError, match=named):
        Scores.distances(np.eye(2), probes, identities)


@pytest.mark.parametrize(("create", "sign"), [(Scores.similarities, 1), (Scores.distances, -1)])
def test_scores_keep_frame_labels(create, sign):
    subject_ids = sorted(map(str, range(30)))  # "0", "1", "10", ...
    frame = pd.DataFrame(sign * np.eye(30), subject_ids, subject_ids).sample(frac=1, random_state=0)
    scores = create(frame)
    assert rank_accuracy(scores, {name: name for name in subject_ids}) == 1
    pd.testing.assert_frame_equal(scores.to_frame(), frame)


def test_scores_accept_integer_labels_nullable_values_and_series_truth():
    frame = pd.DataFrame([[1, None], [0, 5]], [20, 10], [7, 3], dtype="Int64")
    scores = Scores.similarities(frame)
    assert np.isnan(scores.values[0, 1])
    for truth in (pd.Series({10: 3, 20: 7}), {10: 3, 20: 7}):
        assert rank_accuracy(scores, truth) == 1
        assert errors_by_person(scores, truth, 2).goat.tolist() == [1, 0]
    assert scores.select([10], [3]).values.tolist() == [[5]]
    assert Scores.similarities(frame.loc[10]).to_frame().to_dict() == {
        "7": {"10": 0},
        "3": {"10": 5},
    }


@pytest.mark.parametrize("truth", [pd.Series(["A", "B"], ["p", "p"]), pd.Series({"p": np.nan})])
def test_truth_rejects_conflicting_or_missing_subject(truth):
    with pytest.raises(InputError, match="'p'"):
        rank_accuracy(Scores.similarities([1, 0], "p", "AB"), truth)


def test_explicit_labels_rename_but_never_permute_frame_labels():
    frame = pd.DataFrame(np.eye(2), ["p", "q"], ["A", "B"])
    assert Scores.similarities(frame, identities="XY").identities == ("X", "Y")
    with pytest.raises(InputError, match="identities="):
        Scores.similarities(frame, identities="BA")
    with pytest.raises(InputError, match="probes="):
        Scores(frame, ("q", "p"), ("A", "B"), "distance")


@pytest.mark.parametrize(
    "container", [list, tuple, np.array, pd.Series, pd.Categorical, pd.DataFrame]
)
@pytest.mark.parametrize(
    ("genuine", "impostor"),
    [
        (True, False),
        (1, 0),
        (1.0, 0.0),
        (1, -1),
        ("+1", "-1"),
        ("Genuine", "Impostor"),
        ("target", "non-target"),
        ("bona fide", "spoof"),
    ],
)
def test_from_labels_accepts_usual_labels(container, genuine, impostor):
    labels = container([impostor, genuine, impostor, genuine])
    pairs = Comparisons.from_labels(labels, [1, None, 3, 4], subject_ids=list("abcd"))
    np.testing.assert_array_equal(pairs.genuine, [np.nan, 4])
    assert pairs.impostor.tolist() == [1, 3]
    assert list(pairs.subject_ids) == list("bdac")


@pytest.mark.parametrize(
    ("labels", "named"),
    [
        ([1, 2, 1], "genuine_label"),
        (["a", "b", "a"], "genuine_label"),
        ([0, -1, 0], "genuine_label"),
        (["target", "nontarget", "spoof"], "spoof"),
        ([-1, 0, 1], "has 3"),
        ([1, 1, 1], "has 1"),
        ([1, None, 0], "row 1"),
        ([0.3, 0.5, 0.9], "0.3"),
        ([1, 0], "'labels': 2"),
        (np.eye(3), r"\(3, 3\)"),
    ],
)
def test_from_labels_rejects_ambiguous_labels(labels, named):
    with pytest.raises(InputError, match=named):
        Comparisons.from_labels(labels, [1, 0, 1])


def test_from_labels_applies_genuine_label():
    assert Comparisons.from_labels([0, 1], [5, 6], genuine_label=0).genuine.tolist() == [5]
    with pytest.raises(InputError, match="genuine_label='c'"):
        Comparisons.from_labels(["a", "b"], [5, 6], genuine_label="c")


def test_from_labels_aligns_series_or_refuses():
    labels = pd.Series([1, 0, 0], list("xyz"))
    scores = pd.Series([3, 9, 2], list("zxy"))
    assert Comparisons.from_labels(labels, scores).genuine.tolist() == [9]
    for other in (scores.reset_index(drop=True), scores.rename({"x": "w"}), scores.iloc[[0, 0, 1]]):
        with pytest.raises(InputError, match="indexes"):
            Comparisons.from_labels(labels, other)
    with pytest.raises(InputError, match="indexes"):
        Comparisons.from_labels(labels, scores, subject_ids=["a", "b", "c"])


def test_comparisons_validate_subject_ids():
    with pytest.raises(InputError, match="subject_ids"):
        Comparisons.from_labels([1, 0], [2, 1], subject_ids=["a", None])
    with pytest.raises(InputError, match=r"len\(subject_ids\)=2"):
        replace(Comparisons([2], [1], subject_ids=["a", "b"]), impostor=[1, 0])


@pytest.mark.parametrize("classes", [(0, 1), (-1, 1), (False, True), ("impostor", "genuine")])
@pytest.mark.parametrize("is_integer", [False, True])
@pytest.mark.parametrize("polarity", ["similarity", "distance"])
def test_comparisons_reject_labels_and_scores(classes, is_integer, polarity):
    rng = np.random.default_rng(0)
    is_genuine = rng.integers(2, size=200)
    labels = np.take(classes, is_genuine)
    scores = 50 + 10 * rng.normal(2 * is_genuine * (1 if polarity == "similarity" else -1))
    scores = scores.round() if is_integer else scores
    for arguments in ((labels, scores), (scores, labels)):
        with pytest.raises(InputError, match="from_labels"):
            Comparisons(*arguments, polarity)


@pytest.mark.parametrize(
    ("genuine", "impostor", "polarity", "expected"),
    [
        ([1, 1, 1, 0], [0, 0, 1, 0], "similarity", 0.25),  # Binary decisions.
        ([0, 1, 0, 1], [5, 7, 6, 9], "distance", 0),  # Edit distances.
        ([9, 12, 30, 8], [0, 1, 1, 0], "similarity", 0),  # Counts of matched minutiae.
        ([1, 1, 1, 1], [0.1, 0.2, 0.3, 0.4], "similarity", 0),
        ([1, 1, 0], [0.1, 0.2, 0.3, 0.4], "similarity", 1 / 3),
    ],
)
def test_comparisons_accept_binary_scores(genuine, impostor, polarity, expected):
    assert equal_error_rate(Comparisons(genuine, impostor, polarity)) == pytest.approx(expected)


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 3)), min_size=2))
def test_from_labels_partitions_any_scores(trials):
    trials = [(True, 0), (False, 0.5), *trials]
    pairs = Comparisons.from_labels(*zip(*trials, strict=True))
    assert pairs.genuine.tolist() == [score for label, score in trials if label]
    assert pairs.impostor.tolist() == [score for label, score in trials if not label]


def test_from_labels_rejects_undeclared_distances():
    labels = np.arange(400) % 2
    noise = np.random.default_rng(0).normal(size=400)
    distances = noise - 2 * labels
    with pytest.raises(InputError, match="polarity='distance'"):
        Comparisons.from_labels(labels, distances)
    assert equal_error_rate(Comparisons.from_labels(labels, distances, polarity="distance")) < 0.2
    assert equal_error_rate(Comparisons.from_labels(labels, distances, polarity="similarity")) > 0.8
    for chance_scores in (noise, -noise):
        assert Comparisons.from_labels(labels, chance_scores).polarity == "similarity"
    assert equal_error_rate(Comparisons.from_labels([1, 1, 0, 0], [1, 2, 3, 4])) == 1
