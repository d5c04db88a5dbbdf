import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facefuse_lib.geometry import make_rigid_transform, move, rigid_motion
from facefuse_lib.registration.camera import fit_camera


def test_make_rigid_transform_rotates_then_translates():
    rotations = np.array([np.eye(3), [[0, -1, 0], [1, 0, 0], [0, 0, 1]]])
    transforms = make_rigid_transform(rotations, [[1, 2, 3], [10, 0, 0]])
    assert (transforms @ [1, 0, 0, 1]).tolist() == [[2, 2, 3, 1], [10, 1, 0, 1]]


@given(st.integers(0, 999), st.booleans())
def test_fit_camera_predicts_held_out_pixels(seed, affine):
    rng = np.random.default_rng(seed)
    points = rng.uniform(-80, 80, (40, 3))
    x, y, z = move(points, rigid_motion(*rng.uniform(-40, 40, 3), shift=(5, -9, 600))).T
    distance = 600 if affine else z
    pixels = np.column_stack([240 - 900 * y / distance, 320 + 900 * x / distance])
    camera = fit_camera(points[:20], pixels[:20], affine=affine)
    assert camera.project(points[20:]) == pytest.approx(pixels[20:])
