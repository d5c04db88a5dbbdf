import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from facefuse_lib.data.dataset import Dataset
from facefuse_lib.data.rap3df import POSES, load_rap3df, read_enrolment_order
from facefuse_lib.errors import InputError
from facefuse_lib.scores import Scores
from facefuse_lib.studies.label_audit import (
    assign_series,
    audit_labels,
    compare_series,
    find_candidates,
    relabel_study,
)
from facefuse_lib.studies.real_scans import load_recorded_audit, recorded
from facefuse_lib.studies.results import FoldScores, Study

SUBJECT_IDS = [f"P{index:02}" for index in range(12)]


def make_dataset(subjects, poses):
    return Dataset("test", dict.fromkeys(subjects), subjects, poses=poses)


def run_audit(overrides, seed=0, enrolment_order=SUBJECT_IDS):
    """Return each series' audited ids, and the candidates.

    `overrides` maps a subject index to the true person of each series under that id.
    """
    rng = np.random.default_rng(seed)
    faces = rng.normal(size=(20, 128))
    subjects = {}
    poses = {}
    embeddings = {}
    for index, subject_id in enumerate(SUBJECT_IDS):
        for series_index, true_index in enumerate(overrides.get(index, [index])):
            for pose in POSES:
                name = f"{index}/{series_index}/{pose}"
                subjects[name] = subject_id
                poses[name] = pose
                embeddings[name] = 10 + faces[true_index] + rng.normal(0, 1.5, 128)
    dataset = make_dataset(subjects, poses)
    pairs = compare_series(dataset, embeddings, enrolment_order)
    labels = audit_labels(dataset, pairs)
    assert list(labels) == list(subjects)
    changes = {name.rsplit("/", 1)[0]: new for name, new in labels.items() if new != subjects[name]}
    return changes, find_candidates(pairs)[0]


def test_assign_series_separates_repeated_rounds_from_retakes():
    poses = dict(enumerate(["front", "front", "left", "up"] + ["front", "left", "up"] * 2 + ["up"]))
    subjects = {name: "A" if name < 4 else "B" for name in poses}
    series = assign_series(make_dataset(subjects, poses))
    assert list(series.values()) == [(0, 0)] * 4 + [(1, 0)] * 3 + [(1, 1)] * 4


def test_compare_series_matches_hand_calculation():
    embeddings = {"a1": [8, 5], "a2": [8, 9], "b1": [2, 5], "b2": [2, 1]}  # The mean is (5, 5).
    subjects = {name: name[0] for name in [*embeddings, "a3", "c1"]}  # a3 and c1 failed to acquire.
    dataset = make_dataset(subjects, {name: name[1] for name in subjects})
    pairs = compare_series(dataset, embeddings, ["a", "c", "b"])
    assert pairs.similarity.tolist() == pytest.approx([0.6, -1, 0.6])
    assert not pairs.consecutive.any()


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.permutations(SUBJECT_IDS))
def test_audit_labels_keeps_correct_labels(seed, enrolment_order):
    assert run_audit({3: [3, 3]}, seed, enrolment_order)[0] == {}


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({4: [3]}, {"4/0": "P03"}),  # A duplicate enrolment.
        ({4: [3], 5: [3]}, {"4/0": "P03", "5/0": "P03"}),
        ({3: [3, 4]}, {"3/1": "P04"}),  # The next person was scanned under the previous id.
        ({3: [3, 19]}, {}),  # A person who has no id of their own.
    ],
)
def test_audit_labels_corrects_planted_errors(overrides, expected):
    assert run_audit(overrides)[0] == expected


def test_audit_labels_keeps_candidate_without_metadata_evidence():
    changes, candidates = run_audit({9: [3]})
    assert changes == {}
    assert candidates[["person", "other_person", "confirmed"]].values.tolist() == [[3, 9, False]]


@pytest.mark.parametrize("sign", [1, -1])
def test_relabel_study_merges_identities_and_keeps_every_probe(sign):
    subjects = {"a": "A", "b": "B", "c": "C", "b2": "B", "c2": "C", "c3": "C"}
    labels = subjects | {"b": "A", "b2": "A", "c3": "A"}
    make_scores = Scores.similarities if sign > 0 else Scores.distances
    values = sign * np.array([[9, 1, 5], [1, 2, 9], [1, 2, 9]])
    scores = make_scores(values, ["b2", "c2", "c3"], "ABC")
    study = Study(title="", folds=[FoldScores({"M": scores})], truth=subjects)
    relabelled = relabel_study(study, make_dataset(subjects, {}), labels)
    assert study.hits("M").tolist() == [[0, 1, 1]]
    assert relabelled.hits("M").tolist() == [[1, 1, 0]]


def test_recorded_audit_matches_index_file(reference_data):
    dataset = load_rap3df("frontal")
    rng = np.random.default_rng(0)
    embeddings = {name: rng.normal(size=4) for name in dataset.sources}
    actual = compare_series(dataset, embeddings, read_enrolment_order())
    assert actual.drop(columns="similarity").equals(
        load_recorded_audit().drop(columns="similarity")
    )


def test_recorded_rejects_audited_labels_for_halves():
    with pytest.raises(InputError, match="halves"):
        recorded("halves", "audited")
