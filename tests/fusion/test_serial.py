import numpy as np
import pytest

from facefuse_lib.errors import UnsupportedDataError
from facefuse_lib.features.subspaces import lda
from facefuse_lib.fusion.serial import SerialFusion, shortlist_distances
from facefuse_lib.matchers import PointCloud


def test_shortlist_distances_match_separate_lda_per_probe():
    rng = np.random.default_rng(0)
    class_indices = np.repeat(np.arange(9), [1, 2, 3, 3, 3, 4, 2, 3, 3])
    gallery = rng.normal(size=(24, 200)) + rng.normal(size=(9, 200))[class_indices]
    probes = rng.normal(size=(12, 200))
    shortlists = np.array([rng.permutation(9)[:5] for _ in probes])
    actual = shortlist_distances(probes, gallery, class_indices, shortlists)
    for probe, shortlist, row in zip(probes, shortlists, actual, strict=True):
        is_shortlisted = np.isin(class_indices, shortlist)
        space = lda(gallery[is_shortlisted], class_indices[is_shortlisted])
        assert space.axes.shape[1] == 4
        distances = np.linalg.norm(space.project(gallery) - space.project(probe), axis=1)
        expected = [distances[class_indices == index].min() for index in shortlist]
        assert row == pytest.approx(expected, rel=1e-3)


def test_shortlist_distances_match_hand_values():
    # Within-class variance is large in x and zero in y, so the LDA axis is y.
    gallery = np.array([[-9.0, 0], [3, 0], [-3, 1], [9, 1]])
    distances = shortlist_distances(
        np.array([[3, 0.9]]), gallery, np.array([0, 0, 1, 1]), np.array([[0, 1]]), 1e-4
    )
    assert distances[0, 0] / distances[0, 1] == pytest.approx(9, rel=0.15)


def test_serial_fusion_reorders_only_shortlist(small_set, small_faces):
    fold = small_set.folds[0]
    gallery = [small_faces[name] for name in fold.gallery]
    probes = [small_faces[name] for name in fold.probes]
    subject_ids = small_set.subjects_of(fold.gallery)
    first_stage_order = np.argsort(PointCloud().fit(gallery, subject_ids).score(probes).values)
    scores = SerialFusion(shortlist=3).fit(gallery, subject_ids).score(probes)
    np.testing.assert_array_equal(np.argsort(scores.values)[:, 3:], first_stage_order[:, 3:])
    assert not scores.comparable

    five_subject_scores = (
        SerialFusion(shortlist=20).fit(gallery[:15], subject_ids[:15]).score(probes)
    )
    assert five_subject_scores.values.shape[1] == 5
    assert np.isfinite(five_subject_scores.values).all()
    with pytest.raises(UnsupportedDataError):
        SerialFusion().fit(gallery[::3], subject_ids[::3])
