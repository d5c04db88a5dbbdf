import numpy as np
import pytest

from facefuse_lib.data.rap3df import DEVELOPMENT_PEOPLE, load_rap3df
from facefuse_lib.data.simulation import DEPTH_CAMERA, STRIPE, Capture, Person, simulate
from facefuse_lib.geometry import move, rigid_motion
from facefuse_lib.registration import Fit, locate_face, reference_face
from facefuse_lib.registration.nose import FrontView
from facefuse_lib.registration.verdict import judge

AXIS_SIGNS = {"upside down": (-1, -1, 1), "depth reversed": (1, 1, -1), "camera axes": (1, -1, -1)}


def count_accepted(clouds):
    return sum(not locate_face(cloud, reference_face()).fit.failure for cloud in clouds)


@pytest.fixture(scope="module")
def simulated():
    return [source.load().points for source in simulate([1] * 25, DEPTH_CAMERA).sources.values()]


@pytest.fixture(scope="module")
def real(reference_data):
    dataset = load_rap3df("frontal", slice(DEVELOPMENT_PEOPLE))
    return [dataset.scan(name).points for name in dataset.folds[0].gallery]


@pytest.mark.parametrize("scans", ["simulated", "real"])
def test_locate_face_accepts_upright_faces(scans, request):
    clouds = request.getfixturevalue(scans)
    assert count_accepted(clouds) == len(clouds)


@pytest.mark.parametrize("scans", ["simulated", "real"])
def test_locate_face_rejects_flipped_axes(scans, request):
    clouds = [c * signs for c in request.getfixturevalue(scans) for signs in AXIS_SIGNS.values()]
    assert count_accepted(clouds) <= 0.02 * len(clouds)


def test_locate_face_rejects_backs_of_heads():
    captures = [Capture(yaw=yaw, seed=k) for k, yaw in enumerate(np.linspace(120, 240, 50))]
    rear_views = [STRIPE.scan(Person(c.seed).head(), c).points for c in captures]
    assert count_accepted(rear_views) <= 0.02 * len(rear_views)


def test_judge_scores_model_against_itself():
    face = reference_face()
    fit = judge(FrontView(face.points), face, np.eye(4))
    assert min(fit.overlap, fit.nose, fit.clearance, fit.upright) > 0.95
    assert judge(FrontView(face.points), face, rigid_motion(roll=30)).upright == pytest.approx(0.5)


def test_fit_penalties_raise_threshold():
    fit = Fit(overlap=0.7, relief=0.4, facing=0.5, clearance=1)
    assert not fit.failure
    assert fit._replace(nose=0.5).failure
    assert fit._replace(upright=0.3).failure
    assert fit._replace(facing=0.25, overlap=0.77).failure  # Despite a higher quality.


@pytest.mark.parametrize("roll", [90, -90])
def test_locate_face_rejects_sideways_real_heads(roll, reference_data):
    real = load_rap3df("frontal", slice(20))
    clouds = [move(real.scan(n).points, rigid_motion(roll=roll)) for n in real.folds[0].gallery]
    assert all(locate_face(cloud, reference_face()).fit.failure for cloud in clouds)
