import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facefuse_lib._kernels.rasterisation import _sort_by_cell, find_first_hits, sum_triangle_normals

generators = st.integers(0, 2**32 - 1).map(np.random.default_rng)


@given(generators)
def test_find_first_hits_matches_exhaustive_search(rng):
    vertices = rng.uniform((-2, -2, 0.5), (2, 2, 2), (30, 3)).T.copy()
    samples = rng.uniform((-1, -1, 0.5), (1, 1, 2), (50, 3)).T.copy()
    triangles = np.arange(30, dtype=np.uint32).reshape(10, 3)
    corners = np.stack([*vertices[:2, triangles], np.ones((10, 3))], axis=1)
    weights = np.linalg.inv(corners) @ np.vstack([samples[:2], np.ones(50)])  # (t, 3, n)
    covers = (weights >= 0).all(axis=1) & (np.linalg.det(corners) > 0)[:, None]
    weights *= vertices[2, triangles][..., None]  # Perspective correction.
    inverse_depths = weights.sum(axis=1) * covers
    hit = covers.any(axis=0)
    nearest = inverse_depths.argmax(axis=0)

    t, indices, barycentric = find_first_hits(vertices, triangles, samples)
    np.testing.assert_array_equal(indices, np.where(hit, nearest, -1))
    assert samples[2] / t == pytest.approx(inverse_depths.max(axis=0))
    expected = weights[nearest, :, np.arange(50)][hit]
    assert barycentric[hit] == pytest.approx(expected / expected.sum(axis=1, keepdims=True))


@given(generators)
def test_sort_by_cell_matches_numpy(rng):
    cells = rng.integers(12, size=30)
    order, starts = _sort_by_cell(cells, 12)
    assert sorted(order) == list(range(30))
    np.testing.assert_array_equal(cells[order], np.sort(cells))
    np.testing.assert_array_equal(starts, np.searchsorted(np.sort(cells), np.arange(13)))


@given(generators)
def test_sum_triangle_normals_matches_numpy(rng):
    vertices = rng.normal(size=(12, 3))
    triangles = rng.integers(12, size=(20, 3), dtype=np.uint32)
    a, b, c = vertices[triangles.T]
    expected = np.zeros((12, 3))
    np.add.at(expected, triangles, np.cross(b - a, c - a)[:, None])
    assert sum_triangle_normals(vertices, triangles) == pytest.approx(expected)
