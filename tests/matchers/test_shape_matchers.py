from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.pipeline import make_pipeline

from facefuse_lib.errors import InputError
from facefuse_lib.evaluation import rank_accuracy
from facefuse_lib.features.subspaces import lda
from facefuse_lib.geometry import move, rigid_motion
from facefuse_lib.matchers import (
    CohortNormalised,
    DepthLDA,
    DepthPCA,
    PointCloud,
    Profile,
    ShapeIndex,
    SurfaceFit,
    Texture,
    face_shape_index,
    profile_curves,
)
from facefuse_lib.matchers.distances import euclidean, summed_distances
from facefuse_lib.matchers.profile import ridge_direction
from facefuse_lib.matchers.shape_index import _get_sample_indices
from facefuse_lib.registration import RegisteredFace


def test_distances_match_hand_calculation_and_scipy():
    assert summed_distances(np.array([[[3, 4, 0], [0, 0, 12]]]), np.zeros((1, 2, 3))) == 17
    assert summed_distances(np.array([[1, np.nan, 3, 5]]), np.array([[0, 0, 0, np.nan]])) == 8
    a, b = np.random.default_rng(0).normal(500, 1, (2, 40, 70))
    assert summed_distances(a, b) == pytest.approx(cdist(a, b, "cityblock"), rel=1e-4)
    assert euclidean(a, b) == pytest.approx(cdist(a, b))


@pytest.mark.parametrize("roll", [0, 12, -20])
def test_ridge_direction_follows_roll(model, roll):
    rotation = rigid_motion(roll=roll)
    ridge = ridge_direction(move(model.points, rotation), move(model.normals, rotation))
    assert ridge == pytest.approx(rotation[:2, 1], abs=0.02)


def test_profile_curves_are_evenly_spaced(model):
    x_values = [set(model.points[curve, 0]) for curve in profile_curves(model)]
    assert x_values == [{x} for x in range(-42, 43, 14)]


def test_face_shape_index_is_cap_at_nose_tip(small_faces, model):
    tip = np.linalg.norm(model.points, axis=1).argmin()
    assert np.median([face_shape_index(face, 12)[tip] for face in small_faces.values()]) > 0.85


@pytest.mark.parametrize("matcher_class", [PointCloud, ShapeIndex, Profile, DepthLDA, DepthPCA])
def test_matcher_identifies_and_keeps_failures(matcher_class, small_set, small_faces, model):
    fold = small_set.folds[0]
    failed_face = RegisteredFace("broken", model, failure="no face found")
    gallery = [small_faces[name] for name in fold.gallery]
    matcher = matcher_class().fit(
        [*gallery, failed_face], [*small_set.subjects_of(fold.gallery), "Z"]
    )
    scores = matcher.score([*(small_faces[name] for name in fold.probes), failed_face])
    assert np.mean(np.equal(scores.decisions()[:-1], small_set.subjects_of(fold.probes))) > 0.8
    assert np.isnan(scores.values[-1]).all()
    assert np.isnan(scores.select(identities="Z").values).all()


def test_depth_lda_matches_scikit_learn_pipeline(small_set, small_faces):
    faces = list(small_faces.values())
    subject_ids = small_set.subjects_of(small_faces)
    matcher = DepthLDA(components=12).fit(faces[::2], subject_ids[::2])
    images = matcher.features(faces).astype(float)
    pipeline = make_pipeline(PCA(12, svd_solver="full"), LinearDiscriminantAnalysis())
    projected = pipeline.fit(images[::2], subject_ids[::2]).transform(images)
    actual = matcher.compare(images[1::2], images[::2])
    expected = cdist(projected[1::2], projected[::2])
    assert actual / actual.max() == pytest.approx(expected / expected.max(), abs=1e-5)


def test_regularised_depth_lda_uses_every_pixel(small_set, small_faces):
    subject_ids = small_set.subjects_of(small_faces)
    fitted = DepthLDA(3, 0.5).fit(list(small_faces.values()), subject_ids)
    assert fitted.subspace_.axes == pytest.approx(lda(fitted.templates_, subject_ids, 3, 0.5).axes)


def test_shape_index_step_subsamples(small_faces, model):
    face = next(iter(small_faces.values()))
    face = replace(face, seen=model.points[:, 0] > 0)
    dense, sparse = (ShapeIndex(step=step, only_seen=True).describe(face) for step in (1, 2))
    assert len(sparse) == pytest.approx(len(dense) / 4, rel=0.05)
    np.testing.assert_allclose(sparse, dense[_get_sample_indices(2)], atol=1e-6)
    assert (np.isnan(dense) != face.seen).all()


def test_only_seen_ignores_filled_holes(small_faces):
    face = next(iter(small_faces.values()))
    depth = face.depth + 9 * (np.arange(face.depth.shape[1]) < 20)
    filled = replace(face, depth=depth, seen=face.model.points[:, 0] > -20)
    assert PointCloud(only_seen=True).fit([face], "A").score([filled]).values == 0
    assert PointCloud().fit([face], "A").score([filled]).values > 1000


def test_matcher_accepts_integer_identities(small_faces):
    faces = list(small_faces.values())[:3]
    scores = PointCloud().fit(faces, [7, 10, 8]).score(faces)
    assert rank_accuracy(scores, dict(zip(scores.probes, [7, 10, 8], strict=True))) == 1


def test_score_is_independent_of_batch_size(small_set, small_faces, monkeypatch):
    faces = list(small_faces.values())
    fitted = CohortNormalised(DepthLDA()).fit(faces[:20], small_set.subjects_of(small_faces)[:20])
    expected = fitted.score(faces[20:]).values
    monkeypatch.setattr("facefuse_lib.matchers.matcher.MAX_BATCH_PAIRS", 70)
    assert fitted.score(faces[20:]).values == pytest.approx(expected)


def test_summed_distances_rejects_two_coordinates():
    with pytest.raises(InputError, match="1, 4, 2"):
        summed_distances(np.ones((1, 4, 2)), np.ones((1, 4, 2)))


@pytest.mark.parametrize(
    ("matcher", "value"),
    [
        (Profile(count=30), "count=30"),
        (SurfaceFit(reaches=(2, 0)), r"reaches=\(2, 0\)"),
        (Texture(band=(6, 1)), r"band=\(6, 1\)"),
    ],
)
def test_describe_names_invalid_parameter(matcher, value, small_faces):
    with pytest.raises(InputError, match=value):
        matcher.describe(next(iter(small_faces.values())))


def test_cohort_normalised_compares_without_fit(small_faces):
    faces = list(small_faces.values())[:4]
    matcher = CohortNormalised(PointCloud())
    features = matcher.features(faces)
    matcher.learn(features, "ABCD")
    distances = summed_distances(features, features)
    expected = 0.5 * distances.sum(axis=0) / 3 - distances
    assert matcher.compared(features, features) == pytest.approx(expected)
    assert not matcher.matcher.is_fitted


def test_cohort_normalised_rejects_class(small_faces):
    with pytest.raises(InputError, match=r"matcher=.*PointCloud"):
        CohortNormalised(PointCloud).fit(list(small_faces.values())[:2], "AB")
