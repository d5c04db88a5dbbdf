import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import njit
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from facefuse_lib._kernels import depth_templates, fit_quality, neighbours, point_to_plane
from facefuse_lib._kernels.depth_templates import EMPTY_DEPTH, LANES, PADDING
from facefuse_lib.geometry import make_rigid_transform, move, rigid_motion, unit

generators = st.integers(0, 2**32 - 1).map(np.random.default_rng)
DAMPING = (5.0, 4.0, 3.0, 0.3, 0.2, 0.1)


@given(generators)
def test_point_to_plane_kernels_match_numpy(rng):
    rows = rng.normal(size=(10, 30))
    rows[9] = rng.random(30)
    p, q, n = rows[:9].reshape(3, 3, -1).mT
    weights = rows[9]
    jacobian = np.hstack([np.cross(p, n), n]).T
    residuals = np.sum((q - p) * n, axis=1)
    weighted = jacobian * weights
    x = np.linalg.solve(weighted @ jacobian.T + np.diag(DAMPING), weighted @ residuals)
    step = make_rigid_transform(Rotation.from_euler("xyz", x[:3]).as_matrix(), x[3:])

    actual = point_to_plane.linearise_distances(p, q, n)
    assert np.vstack(actual) == pytest.approx(np.vstack([jacobian, residuals]))
    assert point_to_plane.solve_least_squares(*actual, weights, DAMPING) == pytest.approx(x)
    assert point_to_plane.convert_to_matrix(x) == pytest.approx(step)
    assert point_to_plane.compute_plane_steps(rows[None], DAMPING)[0] == pytest.approx(step)


@given(generators, st.sampled_from([0, 6]))
def test_find_fourth_neighbour_distances_matches_sort(rng, decimals):
    points = rng.normal(0, 3, (60, 3)).round(decimals)  # Integers give ties.
    points = points[points[:, 1].argsort()]
    expected = np.sort(cdist(points, points))[:, 4]
    assert neighbours.find_fourth_neighbour_distances(*points.T.copy()) == pytest.approx(expected)


@given(generators)
def test_refine_closest_matches_argmin(rng):
    points = np.outer(np.sort(rng.random(20)), (9, 12, 15))  # Collinear, so descent is exact.
    adjacent = (np.arange(20)[:, None] + [0, -1, 1]).clip(0, 19)
    closest = rng.integers(20, size=(3, 4, 5), dtype=np.int16)
    centres = 3 * (np.indices(closest.shape).reshape(3, -1).T + 0.5)
    neighbours.refine_closest(closest, points, adjacent, 3.0)
    np.testing.assert_array_equal(closest.ravel(), cdist(centres, points).argmin(axis=1))


@given(generators)
def test_look_up_pairs_matches_numpy(rng):
    points, surface, normals = rng.normal(0, 4, (3, 80, 3))
    closest = rng.integers(-1, 80, (4, 5, 6), dtype=np.int16)
    corner = np.array([-6.0, -7, -8])
    transform = rigid_motion(*rng.normal(0, 20, 3), shift=(1, 2, 3))
    moved = move(points, transform)
    voxels = np.floor((moved - corner) / 3).astype(int).clip(-1, closest.shape)
    matches = np.pad(closest, 1, constant_values=-1)[tuple(voxels.T + 1)]
    distances = np.linalg.norm(moved - surface[matches], axis=1)
    weights = (1 - (distances / 9) ** 2) ** 2
    expected = np.column_stack([moved, surface[matches], normals[matches], weights])
    actual = neighbours.look_up_pairs(
        points, transform, 9.0, surface, normals, closest, corner, 3.0
    )
    assert np.column_stack(actual) == pytest.approx(expected[(matches >= 0) & (distances < 9)])


@given(generators)
def test_find_frontmost_matches_argmax(rng):
    cells = rng.integers(20, size=40)
    inside = rng.random(40) < 0.8
    z = rng.normal(size=(40, 3))[:, 2]
    in_cell = (np.arange(20)[:, None] == cells) & inside
    expected = np.where(in_cell.any(axis=1), np.where(in_cell, z, -np.inf).argmax(axis=1), -1)
    np.testing.assert_array_equal(depth_templates.find_frontmost(cells, inside, z, 20), expected)


@given(generators)
def test_sample_nearest_matches_indexing(rng):
    image = rng.normal(size=(4, 5, 3))
    points = rng.normal(0, 8, (50, 3))
    padded = np.full((6, 7, 3), (0, 0, EMPTY_DEPTH))
    padded[1:-1, 1:-1] = image
    rows = np.rint((6 - points[:, 1]) / 3).astype(int).clip(-1, 4)
    columns = np.rint((points[:, 0] + 7) / 3).astype(int).clip(-1, 5)
    actual = depth_templates.sample_nearest(points, image, -7.0, 6.0, 3.0)
    np.testing.assert_array_equal(actual, padded[rows + 1, columns + 1])


@given(generators)
def test_match_templates_matches_exhaustive_search(rng):
    depth = np.where(rng.random((15, 19)) < 0.1, EMPTY_DEPTH, rng.normal(0, 6, (15, 19)))
    offsets = rng.integers(-3, 4, (1, 13, 2))
    heights = rng.normal(0, 6, (1, 13)).astype(np.float32)
    rows, columns = np.nonzero(depth > EMPTY_DEPTH)
    row_offsets, column_offsets = offsets[0].T[..., None] + 3
    padded = np.pad(depth, 3, constant_values=EMPTY_DEPTH)
    residuals = padded[rows + row_offsets, columns + column_offsets] - depth[rows, columns]
    face, clearance = np.split(residuals - heights.T, [10])
    means = (face * (np.abs(face) < 12)).mean(axis=0)
    squares = (face**2).clip(0, 12**2).sum(axis=0) + 2 * 12**2 * (clearance > 0).sum(axis=0)
    results = np.column_stack(
        [squares / 10 - means**2, rows, columns, depth[rows, columns] + means]
    )
    actual = depth_templates.match_templates(depth, offsets, heights, 10, 12)
    assert actual[0] == pytest.approx(results[results[:, 0].argmin()], abs=1e-3)


def test_match_templates_stays_within_bounds(monkeypatch):
    checked = njit(boundscheck=True)(depth_templates._search_strips.py_func)
    monkeypatch.setattr(depth_templates, "_search_strips", checked)
    offsets = PADDING * np.array([[[0, 0], [-1, -1], [-1, 1], [1, -1], [1, 1]]])
    heights = np.zeros((1, 5), np.float32)
    for width in range(10, 10 + LANES):  # The last strip may start at any column.
        matches = depth_templates.match_templates(np.zeros((width, width)), offsets, heights, 5, 10)
        assert matches[0, 0] == pytest.approx(4 * 10**2 / 5)


@given(generators)
def test_compute_residuals_matches_numpy(rng):
    model_points, scan_points = rng.normal(0, 8, (2, 50, 3))
    normals = unit(rng.normal((0, 0, 5), 1, (50, 3)))
    rotation = rigid_motion(*rng.normal(0, 50, 3))
    rotated = move(normals, rotation)
    areas = (rotated[:, 2] - 0.2).clip(0) / normals[:, 2]
    residuals = np.sum((scan_points - model_points) * rotated, axis=1)
    inlier_areas = areas * (np.abs(residuals) < 11)
    expected = [areas, residuals, inlier_areas, inlier_areas * np.exp(-(residuals**2) / 32)]
    actual = fit_quality.compute_residuals(model_points, scan_points, normals, rotation, 11.0, 4.0)
    assert np.array(actual) == pytest.approx(np.array(expected))


@given(generators, st.sampled_from([0.2, 2]))
def test_compute_partial_correlation_matches_least_squares(rng, amplitude):
    basis = rng.normal(size=(6, 90))
    detail, noise = rng.normal(size=(2, 90))
    scanned = amplitude * (detail + noise) + 9 * basis[3]
    weights = rng.random(90)
    design, targets = (np.transpose(np.sqrt(weights) * a) for a in (basis, [detail, scanned]))
    a, b = (targets - design @ np.linalg.lstsq(design, targets)[0]).T
    expected = a @ b / np.sqrt(a @ a * max(a @ a, b @ b))
    actual = fit_quality.compute_partial_correlation(detail, scanned - detail, weights, basis)
    assert actual == pytest.approx(expected)
