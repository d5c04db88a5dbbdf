import numpy as np
import pytest

from facefuse_lib.features.curvature import principal_curvatures, shape_index
from facefuse_lib.geometry import move, rigid_motion

X, Y = np.random.default_rng(0).uniform(-15, 15, (2, 3000))


@pytest.mark.parametrize(
    ("z", "k1", "k2", "index"),
    [
        (np.sqrt(50**2 - X**2 - Y**2) - 50, -1 / 50, -1 / 50, 1),
        (50 - np.sqrt(50**2 - X**2 - Y**2), 1 / 50, 1 / 50, 0),
        (np.sqrt(40**2 - X**2) - 40, 0, -1 / 40, 0.75),
        ((Y**2 - X**2) / 120, 1 / 60, -1 / 60, 0.5),
    ],
    ids=["sphere", "bowl", "cylinder", "saddle"],
)
@pytest.mark.parametrize("tilt", [0, 25])
def test_principal_curvatures_match_analytic_surfaces(z, k1, k2, index, tilt):
    pose = rigid_motion(40, -20, 70, (5, 6, 7))
    normal = (pose @ rigid_motion(tilt, tilt / 2))[:3, 2]
    actual = principal_curvatures(
        move(np.column_stack([X, Y, z]), pose), pose[None, :3, 3], normal[None], 6
    )
    assert (actual.k1[0], actual.k2[0]) == pytest.approx((k1, k2), abs=6e-4)
    assert shape_index(actual.k1, actual.k2) == pytest.approx(index, abs=0.01)
    if k1 != k2:
        assert abs(actual.directions[0] @ pose[:3, 1]) == pytest.approx(1, abs=1e-3)


def test_shape_index_is_half_for_plane_and_empty_neighbourhood():
    centres = np.array([[0.0, 0, 0], [99, 99, 0]])
    normals = np.array([[0, 0, 1]] * 2)
    k1, k2, _ = principal_curvatures(np.column_stack([X, Y, 0 * X]), centres, normals, 6)
    assert shape_index(k1, k2).tolist() == [0.5, 0.5]
