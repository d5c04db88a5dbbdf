import sys
from dataclasses import replace

import numpy as np
import pytest
from joblib import parallel_config

from facefuse_lib.data import Scan
from facefuse_lib.data.export import write_scan
from facefuse_lib.data.simulation import (
    DEPTH_CAMERA,
    LASER,
    STRIPE,
    Capture,
    Conditions,
    Head,
    Person,
    SimulatedScan,
)
from facefuse_lib.errors import InputError, SetupError
from facefuse_lib.fingerprint import compute_fingerprints
from facefuse_lib.geometry import move, pose_difference, rigid_motion, unit
from facefuse_lib.registration import (
    OUTLINE,
    build_average_face,
    icp,
    locate_face,
    register,
    register_all,
    register_dataset,
)
from facefuse_lib.registration.images import FaceImages, _apply_median_filter, face_images


def draw_rotated_capture(rng):
    """Draw a capture whose direction is uniform within 30 degrees of the scanner's axis."""
    angle = 30 * np.sqrt(rng.random())
    bearing = rng.uniform(0, 2 * np.pi)
    return replace(
        Conditions(turn=(0, 0, 7)).draw(rng),
        yaw=angle * np.cos(bearing),
        pitch=angle * np.sin(bearing),
    )


def measure_success_rate(make_head, count=600):  # With far fewer, two failures exceed 1%.
    rng = np.random.default_rng(5)
    captures = [draw_rotated_capture(rng) for _ in range(count + 24)]
    scanners = [STRIPE] * 4 + [DEPTH_CAMERA] * 3 + [replace(LASER, photo=False)]
    scans = [scanners[k % 8].scan(make_head(k, c, rng), c) for k, c in enumerate(captures)]
    model = build_average_face(scans[count:])
    success_count = 0
    for scan, capture in zip(scans[:count], captures, strict=False):
        placement = locate_face(rng.permutation(scan.points), model)
        reference = icp(
            scan.points,
            model.surface,
            np.linalg.inv(capture.motion),
            schedule=[(None, 22)] * 3 + [(None, 10)] * 20,
        )
        success_count += (
            not placement.fit.failure
            and max(pose_difference(placement.motion, reference.motion)) < 3
        )
    return success_count / count


def test_locate_face_matches_true_pose_on_simulated_heads():
    assert (
        measure_success_rate(lambda k, c, rng: Person(k, 11).head(c.expression, c.strength)) >= 0.99
    )


def test_locate_face_matches_true_pose_on_ict_heads(reference_data):
    ict = dict(np.load(reference_data / "ict_face_model.npz"))
    mean = ict["mean"] - ict["mean"][ict["landmarks68"][30]]

    def make_head(_, capture, rng):
        shape = mean + np.tensordot(rng.normal(size=100), ict["identity_modes"], 1)
        return Head(
            shape + capture.strength * ict["expression_modes"][rng.integers(24)], ict["triangles"]
        )

    assert measure_success_rate(make_head) >= 0.99


def test_register_is_invariant_to_order_origin_and_outliers(model):
    scan = STRIPE.scan(Person(1, 3).head(), Capture(yaw=15))
    rng = np.random.default_rng(0)
    face = register(scan, model)
    moved = register(Scan(rng.permutation(scan.points) + np.array([900, -50, -1400])), model)
    assert moved.depth == pytest.approx(face.depth, abs=1e-3)
    with_outliers = register(
        Scan(np.vstack([scan.points, [[0, 0, 300], [1e30, 0, 0], [np.nan] * 3]])), model
    )
    assert np.abs(with_outliers.depth - face.depth)[OUTLINE].mean() < 0.2


def test_locate_face_finds_nose_tip_in_near_profile(model):
    head = Person(2, 3).head()
    capture = Capture(yaw=-65, pitch=10)
    tip = move(head.vertices[head.paint[:, 2].argmax()], capture.motion)
    assert (
        np.linalg.norm(locate_face(DEPTH_CAMERA.scan(head, capture).points, model).nose_tip - tip)
        < 8
    )


def test_register_masks_holes(model):
    scan = replace(LASER, holes=0).scan(Person(1, 3).head())
    complete = register(scan, model)
    hole = np.hypot(*(move(scan.points, complete.motion)[:, :2] - (35, 0)).T) < 15
    face = register(Scan(scan.points[~hole]), model)
    hole_distances = np.hypot(*(model.points[:, :2] - (35, 0)).T)
    assert not face.seen[hole_distances < 8].any()
    assert (face.seen == complete.seen)[hole_distances > 18].mean() > 0.99


@pytest.mark.parametrize(
    "shape", ["sphere", "plane", "noise", "point", "empty", "camera axes", "metres"]
)
def test_register_fails_on_non_face(model, shape):
    rng = np.random.default_rng(0)
    sphere = 85 * unit(rng.normal(size=(9000, 3)))
    points = {
        "sphere": lambda: sphere[sphere[:, 2] > 0],
        "plane": lambda: rng.uniform(-150, 150, (8000, 3)) * (1, 1, 0),
        "noise": lambda: rng.uniform(-150, 150, (8000, 3)),
        "point": lambda: np.ones((500, 3)),
        "empty": lambda: np.empty((0, 3)),
        "camera axes": lambda: STRIPE.scan(Person(1).head()).points * (1, -1, -1),
        "metres": lambda: STRIPE.scan(Person(1).head()).points / 1000,
    }[shape]()
    assert "no face" in register(Scan(points), model).failure


def test_register_rejects_most_backs_of_heads(model):
    rear_views = [STRIPE.scan(Person(k).head(), Capture(yaw=180, seed=k)) for k in range(12)]
    assert sum(not register(scan, model).failure for scan in rear_views) <= 3


def test_register_dataset_excludes_probes_from_average(small_set, model):
    invalid_scans = {name: Scan(np.ones((9, 3)), name) for name in small_set.folds[0].probes}
    faces = register_dataset(replace(small_set, sources={**small_set.sources, **invalid_scans}))
    np.testing.assert_array_equal(next(iter(faces.values())).model.depth, model.depth)
    assert {name for name, face in faces.items() if face.failure} == set(invalid_scans)


def test_register_all_is_independent_of_worker_count(small_set, tmp_path, monkeypatch):
    sources = list(small_set.sources.values())[:18]
    results = []
    for workers in (1, 2):
        monkeypatch.setenv("FACEFUSE_CACHE", str(tmp_path / str(workers)))
        with parallel_config(n_jobs=workers):
            faces = register_all(sources, build_average_face(sources[:6]))
        results.append(compute_fingerprints(faces.values()))
    assert results[0] == results[1]


def test_register_all_resumes_after_interrupt(small_set, model, empty_cache, monkeypatch):
    sources = list(small_set.sources.values())[:18]
    loaded = []
    load = SimulatedScan.load

    def load_with_interrupt(source):
        loaded.append(source.name)
        if len(loaded) == 18:
            raise KeyboardInterrupt
        return load(source)

    monkeypatch.setattr(SimulatedScan, "load", load_with_interrupt)
    with parallel_config(n_jobs=1):
        with pytest.raises(KeyboardInterrupt):
            register_all(sources, model)
        assert list(register_all(sources, model)) == loaded[:18]
    assert loaded[18:] == loaded[16:18]


def test_write_scan_raises_setup_error_without_open3d(small_set, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "open3d", None)
    with pytest.raises(SetupError, match="apt install"):
        write_scan(small_set.scan(next(iter(small_set.sources))), tmp_path / "a.pcd")


def test_register_all_rejects_duplicate_names(model):
    with pytest.raises(InputError, match="'scan'"):
        register_all([Scan(np.ones((9, 3))), Scan(np.zeros((9, 3)))], model)


def test_face_images_rejects_invalid_modality():
    with pytest.raises(InputError, match="'3d'"):
        FaceImages("a", np.zeros((2, 2)), np.zeros((2, 2))).image("3d")


def test_median_filter_ignores_holes():
    image = np.array([[1, 2, np.nan], [3, 99, np.nan], [4, 5, np.nan]])
    assert _apply_median_filter(image)[1, 1] == 3.5
    assert np.isnan(_apply_median_filter(image)[:, 2]).all()


def test_face_images_are_aligned_and_grey_ignores_holes(model):
    head = Person(4, 3).head()
    scanner = replace(LASER, holes=0, unevenness=0)
    light = {"ambient": 1.0, "light": (0, 0)}
    upright = face_images(scanner.scan(head, Capture(**light)), model)
    rolled = scanner.scan(head, Capture(roll=15, shift=(9, -9, 40), **light))
    tilted = face_images(rolled, model)
    assert upright.depth.shape == upright.grey.shape == (138, 118)
    assert np.abs(upright.depth - tilted.depth).mean() < 1.2

    def correlate_grey(a, b):
        return np.corrcoef(a.grey[10:110, 20:98].ravel(), b.grey[10:110, 20:98].ravel())[0, 1]

    assert correlate_grey(upright, tilted) > 0.8
    outside_eye = (
        np.hypot(
            *move(rolled.points, np.linalg.inv(rigid_motion(roll=15, shift=(14, -9, 0))))[:, :2].T
            - [[30], [36]]
        )
        > 14
    )
    with_hole = Scan(
        rolled.points[outside_eye], photo=rolled.photo, pixels=rolled.pixels[outside_eye]
    )
    assert correlate_grey(face_images(with_hole, model), tilted) > 0.95
    assert (
        correlate_grey(face_images(Scan(rolled.points, colours=rolled.colours), model), tilted)
        > 0.8
    )
