"""A common mistake gives the correct result or an error, never a plausible wrong result."""

import re
from dataclasses import replace

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from facefuse_lib import (
    Embeddings,
    InputError,
    Matcher,
    PointCloud,
    Profile,
    Scores,
    Sum,
    boosted_study,
    decision_set,
    decision_study,
    fusion,
    match,
    rank_accuracy,
)
from facefuse_lib.fusion.serial import SerialFusion
from facefuse_lib.geometry import unit
from facefuse_lib.matchers import BlockLBP, CohortNormalised, ImagePCA, SurfaceFit
from facefuse_lib.registration import OUTLINE, as_image
from facefuse_lib.studies.decision import CONTROLS, MATCHERS
from facefuse_lib.studies.rules import RULES, SCORE_RULES

TRUTH = {"0": "0", "1": "1"}
SCORES = {"A": Scores.similarities([[3, 1], [0, 2]]), "B": Scores.distances([[1, 5], [4, 2]])}


class DepthMatcher(Matcher):
    def describe(self, face):
        return (face.depth - face.model.depth)[OUTLINE]


@pytest.fixture
def faces(small_set, small_faces):
    """The gallery faces, their subject ids, and the probe faces of one fold."""
    fold = small_set.folds[0]
    gallery = [small_faces[name] for name in fold.gallery]
    probes = [small_faces[name] for name in fold.probes]
    return gallery, small_set.subjects_of(fold.gallery), probes


def test_match_preserves_score_metadata(faces):
    class VotingMatcher(DepthMatcher):
        def score(self, probes):
            return fusion.ConsensusVote().fuse([super().score(probes)])

    scores = match(VotingMatcher(), *faces)
    assert (scores.polarity, scores.ranks_all) == ("similarity", False)
    assert scores.decisions() == match(DepthMatcher(), *faces).decisions()


class CosineMatcher(DepthMatcher):
    def compare(self, probes, gallery):
        return unit(probes) @ unit(gallery).T


class NaNFeatureMatcher(DepthMatcher):
    def describe(self, face):
        return as_image(super().describe(face))


class RaggedFeatureMatcher(Matcher):
    def describe(self, face):
        return face.cloud


class DescribeWithoutReturn(Matcher):
    def describe(self, face):
        face.depth.ravel()


class CompareWithoutReturn(DepthMatcher):
    def compare(self, probes, gallery):
        super().compare(probes, gallery)


class WrongPolarityMatcher(DepthMatcher):
    def score(self, probes):
        return replace(super().score(probes), polarity="similarity")


@pytest.mark.parametrize(
    ("matcher", "named_value"),
    [
        (CosineMatcher(), "polarity"),
        (CohortNormalised(CosineMatcher()), "polarity"),
        (WrongPolarityMatcher(), "MINE.*polarity"),
        (NaNFeatureMatcher(), "NaN"),
        (RaggedFeatureMatcher(), "shape"),
        (DescribeWithoutReturn(), "describe"),
        (CompareWithoutReturn(), "compare"),
        (DepthMatcher, r"DepthMatcher\(\)"),
        (Sum(), "Sum"),
        (CohortNormalised(SerialFusion()), "SerialFusion"),
    ],
)
def test_decision_study_rejects_invalid_matcher(matcher, named_value, small_set):
    with pytest.raises(InputError, match=named_value):
        decision_study(small_set, matchers={"MINE": matcher})


def test_decision_study_rejects_invalid_rule(small_set):
    class CombineWithoutReturn(fusion.Rule):
        def combine(self, matchers):
            pass

    for rule, named_value in [(CombineWithoutReturn(), "combine"), (Sum, r"Sum\(\)")]:
        with pytest.raises(InputError, match=named_value):
            decision_study(small_set, matchers={"PC": PointCloud()}, rules={"MINE": rule})


def get_reported_nan_counts(study):
    """The numbers in the study's remarks about NaN scores of the matcher MINE."""
    remarks = [remark for remark in study.remarks() if "MINE" in remark and "NaN" in remark]
    return re.findall(r"\b\d+\b", " ".join(remarks))


def test_decision_study_isolates_and_counts_nan_features(small_set, small_faces):
    fold = small_set.folds[0]
    invalid_depths = [small_faces[name].depth for name in (fold.gallery[1], fold.probes[0])]

    class PartlyNaNMatcher(DepthMatcher):
        def describe(self, face):
            is_invalid = any(np.array_equal(face.depth, depth) for depth in invalid_depths)
            return super().describe(face) * (np.nan if is_invalid else 1)

    study = decision_study(small_set, matchers={"MINE": PartlyNaNMatcher()})
    assert np.isnan(study.scores("MINE").values).any(axis=1).sum() == 1
    assert "1" in get_reported_nan_counts(study)


def test_decision_study_counts_nan_probes_once_across_folds(small_set):
    fold_indices = iter(range(3))

    class EarlyFoldNaNMatcher(DepthMatcher):
        def score(self, probes):
            scores = super().score(probes)
            values = scores.values.copy()
            values[: 2 - next(fold_indices)] = np.nan  # Two probes, then one, then none.
            return replace(scores, values=values)

    dataset = replace(small_set, folds=small_set.folds[:3])
    study = decision_study(dataset, matchers={"MINE": EarlyFoldNaNMatcher()}, rules={})
    assert "2" in get_reported_nan_counts(study)


def test_unfitted_estimator_raises_not_fitted_error(faces):
    with pytest.raises(NotFittedError, match="PointCloud"):
        PointCloud().score(faces[2])
    with pytest.raises(NotFittedError, match="LogisticFusion"):
        fusion.LogisticFusion().fuse(SCORES)


@pytest.mark.parametrize("name", ["SF", "SUM", "PCA-DI", "oracle"])
def test_studies_reject_reserved_method_name(name, small_set):
    with pytest.raises(InputError, match=name):
        decision_study(small_set, matchers={**MATCHERS, name: DepthMatcher()})
    with pytest.raises(InputError, match="CBF"):
        boosted_study(small_set, matchers={"CBF": BlockLBP("3D")})


def test_fit_does_not_mutate_shared_estimators(faces):
    RULES["SUM"].fit(SCORES, TRUTH)
    MATCHERS["PC"].set_params(radius=5).fit(*faces[:2])
    assert not RULES["SUM"].is_fitted
    assert MATCHERS["PC"].radius == np.inf
    wrapped = CONTROLS["PCA-DI"]
    CohortNormalised(wrapped).fit(*faces[:2])
    assert not wrapped.is_fitted


def test_match_cache_depends_on_mutated_parameters(faces, small_set):
    default = match(CohortNormalised(PointCloud()), *faces)
    strong = match(CohortNormalised(PointCloud(), strength=9), *faces)
    assert rank_accuracy(strong, small_set.subjects) < rank_accuracy(default, small_set.subjects)
    mutated = PointCloud()
    match(mutated, *faces)
    mutated.polarity = "similarity"
    with pytest.raises(InputError, match="polarity"):
        match(mutated, *faces)


def test_embeddings_reject_unknown_scan(small_set):
    vectors = dict.fromkeys(decision_set(seed=8, people=8).sources, np.ones(3))
    with pytest.raises(InputError, match=small_set.folds[0].gallery[0]):
        decision_study(small_set, matchers={"NET": Embeddings(vectors)})


def test_decision_study_hides_subject_ids_from_matchers_and_rules(small_set):
    paths = {name: f"{subject_id}/{name}.ply" for name, subject_id in small_set.subjects.items()}
    dataset = replace(
        small_set,
        sources={paths[n]: replace(s, name=paths[n]) for n, s in small_set.sources.items()},
        subjects={paths[name]: subject_id for name, subject_id in small_set.subjects.items()},
        folds=(),
    )
    observed_names = set()

    class RecordingMatcher(DepthMatcher):
        def describe(self, face):
            observed_names.add(face.name)
            return super().describe(face)

    class RecordingRule(Sum):
        def combine(self, matchers):
            observed_names.update(matchers[0].probes)
            return super().combine(matchers)

    subject_ids = list(dataset.by_subject())
    vectors = {
        name: np.eye(8)[subject_ids.index(subject_id)]
        for name, subject_id in dataset.subjects.items()
    }
    matchers = {"MINE": RecordingMatcher(), "NET": Embeddings(vectors)}
    study = decision_study(dataset, matchers=matchers, rules={"RULE": RecordingRule()})
    assert len(observed_names) == len(paths)
    assert not any(subject_id in name for name in observed_names for subject_id in subject_ids)
    assert study.rank1("NET") == 1
    assert set(study.scores("RULE").probes) < set(paths.values())


@pytest.mark.parametrize(
    "method",
    [
        *SCORE_RULES.values(),
        *MATCHERS.values(),
        *CONTROLS.values(),
        fusion.Tanh(0.3),
        SerialFusion(Profile(5), 9),
        CohortNormalised(SurfaceFit(blur=2)),
        ImagePCA("2D"),
    ],
    ids=lambda method: type(method).__name__,
)
def test_clone_preserves_parameters(method):
    cloned = clone(method)
    assert cloned is not method
    assert repr(cloned.get_params()) == repr(method.get_params())


def test_set_params_reaches_nested_estimator():
    assert SerialFusion().set_params(first_stage__radius=40).first_stage.radius == 40


def test_clone_discards_fitted_state():
    fitted = Sum(normaliser=fusion.Tanh(0.3)).fit(SCORES, TRUTH)
    assert not clone(fitted).is_fitted
    assert clone(fitted).get_params()["normaliser__slope"] == 0.3
