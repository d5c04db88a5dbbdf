import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from facefuse_lib.data.open3d_import import import_open3d
from facefuse_lib.geometry import move, pose_difference, rigid_motion
from facefuse_lib.registration import Pairs, icp, point_to_plane, point_to_point, sketch_face
from facefuse_lib.registration.raster import Grid, fill_holes, rasterise

FACE = sketch_face()
angles = st.floats(-12, 12)


@given(st.integers(0, 999))
def test_point_to_point_matches_scipy_without_reflection(seed):
    rng = np.random.default_rng(seed)
    moving = rng.normal(size=(9, 3))
    weights = rng.random(9)
    fixed = moving * (1, 1, -1) + rng.normal(0, 0.1, (9, 3))
    centred = [x - np.average(x, 0, weights) for x in (fixed, moving)]
    expected = Rotation.align_vectors(*centred, weights)[0].as_matrix()
    assert point_to_point(Pairs(moving, fixed, fixed, weights))[:3, :3] == pytest.approx(
        expected, abs=1e-6
    )


@given(angles, angles, angles, st.floats(-6, 6))
def test_icp_recovers_known_transform(yaw, pitch, roll, shift):
    motion = rigid_motion(yaw, pitch, roll, (shift, -shift, shift))
    alignment = icp(move(FACE.points, motion), FACE.surface)
    assert max(pose_difference(alignment.motion, np.linalg.inv(motion))) < 0.2


@pytest.mark.parametrize(("step", "tolerance"), [(point_to_plane, 0.3), (point_to_point, 1.5)])
def test_icp_matches_open3d_despite_outliers(step, tolerance):
    rng = np.random.default_rng(0)
    open3d = import_open3d()
    points = move(
        FACE.points + rng.normal(0, 0.7, FACE.points.shape), rigid_motion(8, -5, 4, (3, 2, -4))
    )
    source, target = (
        open3d.geometry.PointCloud(open3d.utility.Vector3dVector(p)) for p in (points, FACE.points)
    )
    target.normals = open3d.utility.Vector3dVector(FACE.normals)
    registration = open3d.pipelines.registration
    expected = registration.registration_icp(
        source, target, 15, np.eye(4), registration.TransformationEstimationPointToPlane()
    )
    with_outliers = np.vstack([points, rng.uniform(-80, 80, (800, 3))])
    alignment = icp(with_outliers, FACE.surface, step=step, schedule=[(None, 15)] * 80)
    assert max(pose_difference(alignment.motion, expected.transformation)) < tolerance


def test_icp_fails_without_pairs():
    alignment = icp(FACE.points + 500, FACE.surface)
    assert alignment.failed
    assert alignment.error == np.inf


def test_surface_pair_approximates_kd_tree():
    points = FACE.points + np.random.default_rng(0).normal(0, 4, FACE.points.shape)
    pairs = FACE.surface.pair(points, np.eye(4), 20)
    excess = (
        np.linalg.norm(pairs.moving - pairs.fixed, axis=1)
        - KDTree(FACE.points).query(pairs.moving)[0]
    )
    assert len(excess) > 0.85 * len(points)
    assert excess.mean() < 0.5


def test_rasterise_is_unbiased_on_slope_and_keeps_holes():
    points = np.random.default_rng(0).uniform(-30, 30, (2000, 2))
    grid = Grid(-20, 20, 2, (21, 21))
    points = points[np.hypot(*points.T) > 9]
    image = rasterise(points, points @ (0.8, -0.5), grid, 2)
    x, y = grid.xy
    outside = np.hypot(x, y) > 9
    assert image[outside] == pytest.approx((0.8 * x - 0.5 * y)[outside], abs=0.15)
    assert np.isnan(image[10, 10])
    assert fill_holes(image)[10, 10] == pytest.approx(0, abs=1)
