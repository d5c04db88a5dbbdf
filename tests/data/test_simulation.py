from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facefuse_lib.data import Fold
from facefuse_lib.data.open3d_import import import_open3d
from facefuse_lib.data.protocols import rotating_folds
from facefuse_lib.data.simulation import (
    DEPTH_CAMERA,
    LASER,
    STRIPE,
    WARPED_STRIPE,
    Capture,
    Head,
    Person,
    blend,
    decision_set,
    hard_set,
)
from facefuse_lib.data.simulation.ray_casting import cast_rays, is_lit
from facefuse_lib.errors import InputError
from facefuse_lib.geometry import rigid_motion, unit
from facefuse_lib.registration import OUTLINE, build_average_face, register

NOISELESS = replace(LASER, noise=0, warp=0, spikes=0, holes=0, photo=False)


def test_decision_set_has_published_sizes():
    data = decision_set()
    assert Counter(map(len, data.by_subject().values())) == {6: 87, 5: 19}
    assert [(len(f.gallery), len(f.validation), len(f.probes)) for f in data.folds] == [
        (318, 106, 193)
    ] * 4
    assert len({name for fold in data.folds for name in fold.validation}) == 424


def test_hard_set_has_documented_conditions():
    data = hard_set()
    (fold,) = data.folds
    probes = [source.capture for source in data.sources_of(fold.probes)]
    assert {source.capture.strength for source in data.sources_of(fold.gallery)} == {0}
    assert (len(fold.gallery), max(abs(capture.yaw) for capture in probes)) == (106, 45)
    assert np.mean([capture.hidden == 0.2 for capture in probes]) == pytest.approx(0.25, abs=0.05)


def test_rotating_folds_split_unequal_scan_counts():
    folds = rotating_folds({"A": "a", "B": "bc", "C": "def", "D": "ghij"})
    assert [("".join(f.gallery), f.validation, f.probes) for f in folds] == [
        (f"abde{rest}", (held_out,), ("c", "f", "j"))
        for held_out, rest in zip("ghi", ["hi", "gi", "gh"], strict=True)
    ]
    with pytest.raises(InputError, match="probe"):
        Fold(("a",), ("a",))


def test_noiseless_scanner_measures_sphere():
    sphere = import_open3d().geometry.TriangleMesh.create_sphere(40, 60)
    points = NOISELESS.scan(Head(np.asarray(sphere.vertices), np.asarray(sphere.triangles))).points
    assert len(points) > 2000
    assert np.linalg.norm(points, axis=1) == pytest.approx(40, abs=0.05)


def test_scan_has_float64_precision():
    xy = np.array([[-70.1, -60.2], [80.3, -50.4], [5.5, 90.6]])
    slope = np.array([0.3, -0.2])
    points = NOISELESS.scan(Head(np.column_stack([xy, xy @ slope]), np.array([[0, 1, 2]]))).points
    assert len(points) > 2000
    assert points[:, 2] == pytest.approx(points[:, :2] @ slope, abs=1e-9)


def test_cast_rays_matches_hand_calculation():
    head = Head(np.array([[0, 0, 4], [8, 0, -4], [0, 4, 4]]), np.array([[0, 1, 2]]))
    rays = np.array([[9, 9, -1], [1, 1, -4]])  # The second crosses at (2, 2, 2).
    hit, t, normals, paint = cast_rays(head, np.array([0, 0, 10]), rays)
    assert hit.tolist() == [1]
    assert [*t, *paint[0, :3]] == pytest.approx([2, 2, 2, 2])
    assert normals[0] == pytest.approx(np.sqrt([0.5, 0, 0.5]))


@pytest.mark.parametrize("light", [(0, 300, 1400), (-9e4, 2e4, 4e4), (0, 1e5, 0)])
def test_hits_and_shadows_match_open3d(light):
    head = Capture(yaw=30, pitch=-10, hidden=0.2).stage(Person(3).head(), np.random.default_rng(0))
    scene = import_open3d().t.geometry.RaycastingScene()
    scene.add_triangles(head.vertices.astype(np.float32), head.triangles.astype(np.uint32))

    def cast_with_open3d(origins, rays):
        rays = np.hstack(np.broadcast_arrays(origins, rays), dtype=np.float32)
        return scene.cast_rays(rays)["t_hit"].numpy()

    origin = np.array([0, 0, 1400])
    rays = STRIPE.rays()
    light = np.array(light)
    hit, t, normals, _ = cast_rays(head, origin, rays)
    expected = cast_with_open3d(origin, rays)
    assert len(hit) == pytest.approx(np.isfinite(expected).sum(), rel=0.005)
    assert np.mean(np.abs(expected[hit] - t) < 0.01) > 0.995

    points = origin + t[:, None] * rays[hit] + normals
    points = points[np.einsum("ij,ij->i", normals, unit(light - points)) > 0.1]
    to_light = unit(light - points)
    lit = np.isinf(
        cast_with_open3d(points + to_light, to_light)
    )  # The last millimetre casts no shadow.
    assert 10 < np.sum(~lit) < np.sum(lit)
    assert np.sum(is_lit(head, light, points) != lit) < 0.05 * np.sum(~lit)


@given(st.integers(0, 2**32), st.floats(-40, 40), st.floats(-40, 40))
def test_cast_rays_is_watertight(seed, yaw, pitch):
    corners = 50.0 * np.array([[0, 0, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0], [-1, -1, 0]])
    square = Head(corners, np.array([[0, 1, 2], [0, 2, 3], [0, 3, 4], [0, 4, 1]]))
    on_edges = np.random.default_rng(seed).uniform(-0.9, 0.9, (50, 1)) * corners[1]
    origin = 500 * rigid_motion(yaw, pitch)[:3, 2]
    hit, t, _, paint = cast_rays(square, origin, on_edges - origin)
    assert len(hit) == 50
    assert t == pytest.approx(1)
    assert paint[:, :3] == pytest.approx(on_edges, abs=1e-9)


def measure_depth_errors(**scanner_options):
    """Return each point's x, ray's vertical slope and depth error, for `scanner_options`."""
    head = Person(0).head()
    noiseless = replace(NOISELESS, grid=(80, 100))
    clean, faulty = (
        s.scan(head).points for s in (noiseless, replace(noiseless, **scanner_options))
    )
    return clean[:, 0], clean[:, 1] / (noiseless.distance - clean[:, 2]), clean[:, 2] - faulty[:, 2]


def test_stripe_offset_is_constant_per_row():
    _, slopes, errors = measure_depth_errors(stripe_offset=0.5)
    _, first, row = np.unique(slopes.round(6), return_index=True, return_inverse=True)
    assert errors == pytest.approx(errors[first][row])
    assert errors[first].std() == pytest.approx(0.5, rel=0.25)


def test_bumps_are_local_and_scale_with_height():
    x, _, errors = measure_depth_errors(bumps=6, bump_height=5, bump_radius=4)
    assert np.abs(errors).max() > 2
    assert np.mean(np.abs(errors) > 0.1) < 0.1
    assert np.abs(errors[np.abs(x) > 95]).max() < 0.01
    assert measure_depth_errors(bumps=6, bump_height=10, bump_radius=4)[2] == pytest.approx(
        2 * errors
    )


def test_blend_interpolates_parameters():
    assert [blend(STRIPE, WARPED_STRIPE, share) for share in (0, 1)] == [STRIPE, WARPED_STRIPE]
    quarter = blend(replace(STRIPE, bumps=4, noise=1), replace(STRIPE, bumps=0, noise=3), 0.25)
    assert quarter == replace(STRIPE, bumps=3, noise=1.5)
    with pytest.raises(InputError, match=r"first\.field=\(340, 300\)"):
        blend(STRIPE, LASER, 0.5)
    with pytest.raises(InputError, match="share=2"):
        blend(STRIPE, WARPED_STRIPE, 2)


def test_cast_rays_misses_mesh_outside_view():
    head = Person(0).head()
    for shift in [(900, 0, 0), (0, 0, 3000)]:  # Beside the field, and behind the camera.
        displaced = replace(head, vertices=head.vertices + shift)
        assert len(cast_rays(displaced, np.array([0, 0, 1400]), STRIPE.rays())[0]) == 0
        assert is_lit(displaced, np.array([0, 0, 1400]), np.empty((0, 3))).shape == (0,)


def test_scanner_presets_have_documented_properties():
    head = Person(0).head()
    stripe, laser, camera = (scanner.scan(head) for scanner in (STRIPE, LASER, DEPTH_CAMERA))
    assert 3000 < len(stripe.points) < 5000 < len(camera.points) < len(laser.points)
    assert stripe.photo is None
    assert np.diff(np.unique(camera.points[:, 2])).min() == 4
    assert stripe.points[:, 1].min() < -130  # It reaches the shoulders.
    np.testing.assert_array_equal(LASER.scan(head).photo, laser.photo)
    relit = LASER.scan(head, Capture(light=(-60, 0)))
    np.testing.assert_array_equal(relit.points, laser.points)
    assert np.abs(relit.photo - laser.photo.astype(int)).mean() > 5


def test_subject_variance_matches_ict_model(reference_data):
    ict = dict(np.load(reference_data / "ict_face_model.npz"))
    rng = np.random.default_rng(0)
    mean = ict["mean"] - ict["mean"][ict["landmarks68"][30]]
    real = np.tensordot(rng.normal(size=(30, 100)), ict["identity_modes"], 1) + mean
    deviations = []
    for heads in (
        [Head(shape, ict["triangles"]) for shape in real],
        [Person(k).head() for k in range(30)],
    ):
        scans = [replace(NOISELESS, grid=(120, 100)).scan(head) for head in heads]
        model = build_average_face(scans)
        deviations.append(
            np.std([register(scan, model).depth[OUTLINE] for scan in scans], axis=0).mean()
        )
    assert 0.75 < deviations[1] / deviations[0] < 1.15
