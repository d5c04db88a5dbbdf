import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import median_abs_deviation
from sklearn.neighbors import NearestNeighbors

from facefuse_lib.errors import InputError, UnsupportedDataError
from facefuse_lib.fusion.serial import SerialFusion
from facefuse_lib.matchers import Clipped, DepthLDA, Matcher, PointCloud, ShapeIndex
from facefuse_lib.registration.average_face import GRID, AverageFace
from facefuse_lib.registration.correspondence import RegisteredFace

FLAT_MODEL = AverageFace(np.zeros(GRID.shape))
CLOUD = np.array([[0, 0, 0.5], [10, 20, -0.5]], np.float32)


class DepthDistance(Matcher):
    def describe(self, face):
        return face.depth


def make_face(depth, name="face"):
    depth = np.broadcast_to(depth, GRID.shape).astype(np.float32)
    cloud = CLOUD + np.array([0, 0, depth.mean()], np.float32)
    return RegisteredFace(name, FLAT_MODEL, depth=depth, cloud=cloud)


@pytest.mark.parametrize(("depth", "expected"), [(20, 5.9652), (-20, 0.0348), (4.5, 4.5)])
def test_clip_matches_hand_values(depth, expected):
    # The median is 3 and the MAD is 1, so the range is 3 +- 2 * 1.4826, whatever the outlier is.
    gallery = [make_face(value) for value in (1, 2, 3, 4, 100)]
    face = make_face(depth)
    clipped = Clipped(PointCloud(), limit=2).fit(gallery, list("abcde")).clip(face)
    np.testing.assert_allclose(clipped.depth, expected, atol=1e-5)
    np.testing.assert_allclose(clipped.points[:, 2], expected, atol=1e-5)
    np.testing.assert_allclose(clipped.cloud, CLOUD + np.array([0, 0, expected]), atol=1e-5)
    assert (face.depth == depth).all()
    assert face.cloud[0, 2] == depth + 0.5


def test_clip_moves_only_cloud_points_on_clipped_pixels():
    gallery = [make_face(value) for value in (-1, 0, 1)]
    depth = np.zeros(GRID.shape, np.float32)
    depth[31, 38] = 10  # At x = 10 mm, y = 20 mm.
    face = RegisteredFace("probe", FLAT_MODEL, depth=depth, cloud=CLOUD)
    clipped = Clipped(PointCloud(), limit=1).fit(gallery, list("abc")).clip(face)
    np.testing.assert_allclose(clipped.cloud[:, 2], [0.5, -0.5 - 10 + 1.4826], atol=1e-5)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.floats(0.5, 4), st.integers(2, 7))
def test_clipped_scores_match_scipy_and_scikit_learn(seed, limit, gallery_size):
    depths = np.random.default_rng(seed).standard_t(2, (gallery_size + 3, *GRID.shape))
    faces = [make_face(depth, str(index)) for index, depth in enumerate(depths)]
    matcher = Clipped(DepthDistance(), limit).fit(faces[3:], list("abcdefg"[:gallery_size]))
    actual = matcher.score(faces[:3]).values

    rows = depths.reshape(len(depths), -1)
    median = np.median(rows[3:], axis=0)
    half_width = limit * median_abs_deviation(rows[3:], scale="normal")
    rows = rows.clip(median - half_width, median + half_width)
    expected, _ = NearestNeighbors(n_neighbors=gallery_size).fit(rows[3:]).kneighbors(rows[:3])
    np.testing.assert_allclose(np.sort(actual), expected, rtol=1e-4)


@pytest.mark.parametrize("matcher", [SerialFusion(), ShapeIndex(), DepthLDA()])
def test_clipped_equals_wrapped_matcher_only_with_wide_limit(matcher, small_set, small_faces):
    fold = small_set.folds[0]
    gallery = [small_faces[name] for name in fold.gallery]
    gallery_ids = small_set.subjects_of(fold.gallery)
    probes = [small_faces[name] for name in fold.probes]
    wide = Clipped(matcher, limit=1e9).fit(gallery, gallery_ids).score(probes)
    narrow = Clipped(matcher, limit=1).fit(gallery, gallery_ids).score(probes)
    assert not matcher.is_fitted
    expected = type(matcher)().fit(gallery, gallery_ids).score(probes)
    np.testing.assert_array_equal(wide.values, expected.values)
    assert narrow.comparable == expected.comparable
    assert not np.allclose(narrow.values, expected.values, rtol=0.01)


def test_clipped_gives_nan_for_failed_faces():
    failed = RegisteredFace("failed", FLAT_MODEL, failure="no face")
    matcher = Clipped(PointCloud()).fit([make_face(0), make_face(1), failed], list("abc"))
    values = matcher.score([make_face(0), failed]).values
    np.testing.assert_array_equal(np.isnan(values), [[False, False, True], [True, True, True]])


@pytest.mark.parametrize("limit", [0, -1, np.nan, np.inf])
def test_clipped_rejects_invalid_limit(limit):
    with pytest.raises(InputError, match=f"limit={limit}"):
        Clipped(PointCloud(), limit).fit([make_face(0), make_face(1)], list("ab"))


def test_clipped_rejects_gallery_without_spread():
    with pytest.raises(UnsupportedDataError, match="differ"):
        Clipped(PointCloud()).fit([make_face(0)], ["a"])
