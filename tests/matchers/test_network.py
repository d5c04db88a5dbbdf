import bz2
import re
import time
from dataclasses import replace
from threading import Lock

import numpy as np
import pytest
from PIL import Image

from facefuse_lib import InputError, Scan, match, rank_accuracy, simulate
from facefuse_lib.data.protocols import single_gallery_fold
from facefuse_lib.data.simulation import LASER, Capture, Conditions, Person
from facefuse_lib.errors import UnsupportedDataError
from facefuse_lib.geometry import move, rigid_motion
from facefuse_lib.matchers import DlibNetwork, Network
from facefuse_lib.registration import (
    FaceCrop,
    RegisteredFace,
    face_crop,
    reference_face,
    register,
)
from facefuse_lib.studies.network import network_study, recorded_network, thumbnail
from facefuse_lib.studies.real_scans import probe_table, recorded


def make_marked_scan(motion, marker_xy, pixels_per_mm=2):
    """Return an orthographic scan of the transformed reference face, with one white marker."""
    model = reference_face()
    points = move(model.points, motion)
    pixels = pixels_per_mm * (150 + points[:, [1, 0]] * (-1, 1))
    photo = np.full((300 * pixels_per_mm, 300 * pixels_per_mm, 3), 50, np.uint8)
    nearest = np.linalg.norm(model.points[:, :2] - marker_xy, axis=1).argmin()
    row, column = pixels[nearest].round().astype(int)
    marker_radius = 3 * pixels_per_mm
    photo[
        row - marker_radius : row + marker_radius + 1,
        column - marker_radius : column + marker_radius + 1,
    ] = 255
    face = RegisteredFace("scan", model, np.linalg.inv(motion))
    return Scan(points, "scan", photo, pixels), face, model.points[nearest]


@pytest.mark.parametrize("pixels_per_mm", [1, 4])
@pytest.mark.parametrize(("yaw", "roll"), [(0, 0), (0, 35), (0, 180), (30, 0), (-30, 0)])
def test_face_crop_maps_marker_to_expected_pixel(yaw, roll, pixels_per_mm):
    motion = rigid_motion(yaw, 0, roll, (12, -20, -700))
    scan, face, point = make_marked_scan(motion, (30, 32), pixels_per_mm)
    picture = face_crop(scan, face, size=90, width=180).picture
    x, y, _ = rigid_motion(yaw)[:3, :3] @ (point - (0, -2, -25))  # Roll is undone, and yaw is not.
    actual = np.argwhere(picture[..., 0] > 150).mean(axis=0)
    assert actual == pytest.approx([44.5 - y / 2, 44.5 + x / 2], abs=0.7)


def test_face_crop_regions_sum_to_whole():
    scan, face, _ = make_marked_scan(np.eye(4), (0, 0))
    inside, outside, whole = (
        face_crop(scan, face, keep=keep).picture.astype(int)
        for keep in ("face", "surroundings", "all")
    )
    assert np.abs(inside + outside - whole).max() <= 1
    assert not outside[40:110, 50:100].any()
    assert not inside[:, :15].any()


def test_face_crop_is_invariant_to_roll():
    head = Person(0, 3).head()
    scans = [LASER.scan(head, Capture(roll=roll, ambient=1)) for roll in (0, 20)]
    upright, rolled = (face_crop(s, register(s, reference_face())).picture for s in scans)
    centre = np.s_[30:115, 40:110]
    assert np.corrcoef(upright[centre][..., 0].flat, rolled[centre][..., 0].flat)[0, 1] > 0.9


def test_face_crop_propagates_failure_and_rejects_invalid_input():
    scan, face, _ = make_marked_scan(np.eye(4), (0, 0))
    assert face_crop(scan, replace(face, failure="no face")).failure == "no face"
    with pytest.raises(UnsupportedDataError, match="scan"):
        face_crop(Scan(scan.points), face)
    with pytest.raises(InputError, match="'other'"):
        face_crop(replace(scan, name="other"), face)
    with pytest.raises(InputError, match="keep='hair'"):
        face_crop(scan, face, keep="hair")


def make_crop(name, *red_values):
    return FaceCrop(name, np.array([[[red, 0, 0] for red in red_values]], np.uint8))


def get_red_channel(picture):
    return picture[0, :, 0]


@pytest.mark.parametrize(("mirror", "cosines"), [(False, [0.6, 0]), (True, [0.6, 0.6])])
def test_network_scores_match_hand_calculation(mirror, cosines):
    gallery = [make_crop("a", 9, 0, 0, 0), make_crop("b", 0, 0, 0, 2)]
    probes = [make_crop("p", 30, 40, 0, 0), FaceCrop("q", np.empty(0), "no face")]
    scores = match(Network(get_red_channel, mirror), gallery, ["A", "B"], probes)
    assert scores.values[0] == pytest.approx(cosines)
    assert np.isnan(scores.values[1]).all()


def test_network_serialises_calls_and_protects_crops():
    class NonReentrantNetwork:
        def __init__(self):
            self.lock = Lock()  # A lock cannot be copied.

        def __call__(self, picture):
            assert self.lock.acquire(blocking=False)
            time.sleep(0.001)
            vector = get_red_channel(picture).copy()
            picture[:] = 0
            self.lock.release()
            return vector[None]  # A batch of one, as many networks give.

    crops = [make_crop(str(k), k, 70 - k, 9) for k in range(70)]
    matcher = Network(NonReentrantNetwork(), False)
    names = [crop.name for crop in crops]
    assert rank_accuracy(match(matcher, crops, names, crops), {n: n for n in names}) == 1
    assert not matcher.is_fitted


def test_network_rejects_invalid_embedding_and_input():
    with pytest.raises(InputError, match=r"embed.*nan"):
        Network(lambda picture: None).fit([make_crop("a", 1, 2)], ["A"])
    with pytest.raises(InputError, match="RegisteredFace"):
        Network(get_red_channel).fit([RegisteredFace("a", reference_face())], ["A"])


def test_dlib_network_names_missing_weights_and_invalid_shape(tmp_path, monkeypatch):
    monkeypatch.setenv("FACEFUSE_DATA", str(tmp_path))
    with pytest.raises(InputError, match="davisking/dlib-models") as error:
        DlibNetwork()(np.zeros((150, 150, 3), np.uint8))
    assert str(tmp_path / "networks") in str(error.value)
    with pytest.raises(InputError, match="112, 112, 3"):
        DlibNetwork()(np.zeros((112, 112, 3), np.uint8))


@pytest.mark.parametrize("content", [b"<html>", bz2.compress(b"other"), bz2.compress(b"cut")[:-9]])
def test_dlib_network_rejects_wrong_checksum(content, tmp_path, monkeypatch):
    monkeypatch.setattr("facefuse_lib.matchers.dlib_network.find_spec", lambda name: True)
    (tmp_path / "weights").write_bytes(content)
    with pytest.raises(InputError, match=re.escape(str(tmp_path / "weights"))):
        DlibNetwork(str(tmp_path / "weights"))(np.zeros((150, 150, 3), np.uint8))


def test_network_study_accepts_any_embedding():
    def embed_thumbnail(picture):
        return thumbnail(np.array(Image.fromarray(picture).crop((30, 20, 120, 130))))

    data = simulate([2] * 4, LASER, Conditions(turn=(2, 2, 8), expression=0, light=0), seed=7)
    with pytest.raises(InputError, match="fold"):
        network_study(data, embed_thumbnail)
    data = replace(data, folds=(single_gallery_fold(data.by_subject()),))
    table = probe_table(network_study(data, embed_thumbnail), data)
    assert list(table) == list(recorded_network())
    assert table["NETWORK"].mean() >= 0.75


def test_recorded_network_has_frontal_protocol_probes():
    probe = ["person", "held_out", "pose"]
    assert recorded_network()[probe].equals(recorded("frontal")[probe])
