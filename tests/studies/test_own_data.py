import gzip
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from facefuse_lib.data import Scan
from facefuse_lib.data.export import export_dataset, write_scan
from facefuse_lib.data.rap3df import DEVELOPMENT_PEOPLE, load_rap3df
from facefuse_lib.data.readers.scan_file import Frame, parse_length_mm
from facefuse_lib.data.simulation import DEPTH_CAMERA, STRIPE, Conditions, Head, Person, simulate
from facefuse_lib.errors import InputError
from facefuse_lib.registration import reference_face, register, register_dataset
from facefuse_lib.registration.frame_detection import RIGHT_HANDED_AXES, detect_frame
from facefuse_lib.studies.own_data import open_dataset, open_scan

CASES = Path(__file__).parents[1] / "data/readers/scans"


@pytest.fixture(scope="module")
def clouds():
    scanner = replace(DEPTH_CAMERA, photo=False)
    return [source.load().points for source in simulate([2] * 3, scanner, seed=4).sources.values()]


def write_clouds(clouds, directory):
    for k, cloud in enumerate(clouds):
        (directory / f"P{k // 2}").mkdir(parents=True, exist_ok=True)
        write_scan(Scan(cloud), directory / f"P{k // 2}/{k % 2}.npy")
    return directory


def assert_points_equal(dataset, clouds):
    for name, cloud in zip(dataset.sources, clouds, strict=True):
        np.testing.assert_allclose(dataset.scan(name).points, cloud, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "factor", "note"),
    [
        ("no_chin", 1, ""),
        ("long_nose", 1, ""),
        ("upside_down", (-1, -1, 1), "axes -x,-y,z (worked out)"),
        ("inches", 25.4, "unit in (worked out)"),
    ],
)
def test_open_scan_detects_and_logs_frame(name, factor, note, caplog, tmp_path):
    path = tmp_path / f"{name}.xyz"
    path.write_bytes(gzip.decompress((CASES / f"{name}.xyz.gz").read_bytes()))
    scan = open_scan(path)
    assert scan.points == pytest.approx(np.loadtxt(path) * factor)
    assert not register(scan, reference_face()).failure
    assert note in caplog.text if note else not caplog.text


def assert_detected_as_millimetres(clouds):
    frames = [detect_frame([cloud], None, None) for cloud in clouds]
    assert {(frame.axes, frame.units) for frame in frames} == {("x,y,z", "mm")}


def test_detect_frame_on_single_simulated_scans(tmp_path):
    export_dataset(simulate([3] * 20, seed=6), tmp_path, "ply")
    scans = [open_scan(path, axes="x,y,z", units="mm") for path in tmp_path.glob("*/*.ply")]
    assert len({scan.name for scan in scans}) == 60
    assert all(scan.name[:5] in ("0.ply", "1.ply", "2.ply", "3.ply") for scan in scans)
    assert_detected_as_millimetres([scan.points for scan in scans])


def test_detect_frame_on_single_real_scans(reference_data):
    real = load_rap3df("frontal", slice(DEVELOPMENT_PEOPLE))
    assert_detected_as_millimetres([real.scan(name).points for name in real.folds[0].gallery])


def test_detect_frame_on_ict_heads(reference_data, tmp_path):
    ict = dict(np.load(reference_data / "ict_face_model.npz"))
    rng = np.random.default_rng(3)
    shapes = np.tensordot(rng.normal(size=(20, 100)), ict["identity_modes"], 1)
    shapes += ict["mean"] - ict["mean"][ict["landmarks68"][30]]
    heads = [Head(shape, ict["triangles"]) for shape in shapes for _ in range(2)]
    scans = [STRIPE.scan(head, Conditions(turn=(12, 8, 4)).draw(rng)).points for head in heads]
    assert_detected_as_millimetres(scans)
    dataset = open_dataset(write_clouds([cloud / 1000 for cloud in scans], tmp_path))
    assert (dataset.frame["axes"], dataset.frame["units"]) == ("x,y,z", "m")
    faces = list(register_dataset(dataset).values())
    assert not any(face.failure for face in faces)
    assert min(face.motion[1, 1] for face in faces) > 0.8  # All are upright.


@pytest.mark.parametrize("axes", RIGHT_HANDED_AXES[::5])
def test_detect_frame_recovers_rotation(clouds, axes):
    assert len(set(RIGHT_HANDED_AXES)) == 24
    assert detect_frame([clouds[0] @ Frame(axes).basis], None, "mm").axes == axes


def test_open_dataset_reports_frame(clouds, tmp_path):
    directory = write_clouds([cloud * (0.1, -0.1, -0.1) for cloud in clouds], tmp_path)
    (directory / "P0/letter.doc").write_text("Dear all")
    dataset = open_dataset(directory)
    assert_points_equal(dataset, clouds)
    assert json.loads(json.dumps(dataset.frame)) == {
        "axes": "x,-y,-z",
        "axes_source": "worked out",
        "units": "cm",
        "units_source": "worked out",
    }
    assert "letter.doc" in dataset.notes[0]
    assert "right-handed" in dataset.notes[-1]


@pytest.mark.parametrize("units", [None, "mm"])
@pytest.mark.parametrize("axes", ["x,y,-z", "x,-y,z", "x,z,-y"])
def test_open_dataset_rejects_incorrect_axes(clouds, tmp_path, axes, units):
    with pytest.raises(InputError, match="--axes=x,y,z"):
        open_dataset(write_clouds(clouds, tmp_path), axes=axes, units=units)


def test_open_dataset_accepts_left_handed_axes(clouds, tmp_path):
    dataset = open_dataset(write_clouds([c * (1, 1, -1) for c in clouds], tmp_path), axes="x,y,-z")
    assert_points_equal(dataset, clouds)
    assert "right-handed" not in dataset.notes[-1]


@pytest.mark.parametrize("step", [0.125, 0.25])
def test_open_dataset_requires_uncommon_unit(clouds, tmp_path, step):
    directory = write_clouds([cloud / step for cloud in clouds], tmp_path)
    with pytest.raises(InputError, match="--units"):
        open_dataset(directory)
    assert_points_equal(open_dataset(directory, units=f"{step}mm"), clouds)


@pytest.mark.parametrize("units", ["m", "in", "um"])
def test_open_dataset_rejects_implausible_unit(clouds, tmp_path, units):
    with pytest.raises(InputError, match="--units"):
        open_dataset(write_clouds(clouds, tmp_path), axes="x,y,z", units=units)


def test_open_dataset_distinguishes_background_from_unit(clouds, tmp_path):
    wall = np.random.default_rng(0).uniform(-1300, 1300, (30_000, 3)) * (1, 1, 0) - (0, 0, 2000)
    expected = [np.vstack([clouds[0], wall]), *clouds[1:]]
    dataset = open_dataset(
        write_clouds([expected[0], expected[1] * 10, expected[2] / 1000, *expected[3:]], tmp_path)
    )
    assert_points_equal(dataset, expected)
    assert not register(dataset.scan("P0/0.npy"), reference_face()).failure


def test_open_dataset_uses_depth_scale(tmp_path):
    dataset = open_dataset(CASES / "depth_quarter_mm")
    assert (dataset.frame["units"], dataset.frame["units_source"]) == ("mm", "camera file")
    with pytest.raises(InputError, match="depth_scale"):
        open_dataset(CASES / "depth_quarter_mm", units="0.1mm")
    camera = shutil.copytree(CASES / "depth_quarter_mm", tmp_path / "set") / "intrinsics.json"
    camera.write_text(camera.read_text().replace("depth_scale", "unknown"))
    with pytest.raises(InputError, match="--units"):
        open_dataset(camera.parent)
    declared = open_dataset(camera.parent, units="0.25mm")
    assert_points_equal(dataset, [declared.scan(name).points for name in declared.sources])


def test_open_scan_rejects_cloud_without_face(tmp_path):
    head = Person(1).head()
    write_scan(Scan(head.vertices[head.vertices[:, 2] < -110]), tmp_path / "back.npy")
    with pytest.raises(InputError, match=r"back\.npy.*--axes"):
        open_scan(tmp_path / "back.npy")


def test_parse_length_mm_accepts_any_length():
    lengths = ["m", "0.1mm", " .25 MM", "1e-4m", "inches", "125µm"]
    assert list(map(parse_length_mm, lengths)) == pytest.approx([1000, 0.1, 0.25, 0.1, 25.4, 0.125])
    for invalid in ("0.001", "0mm", "-1mm", "furlong", ""):
        with pytest.raises(InputError, match=r"0\.25mm"):
            Frame(units=invalid)


@pytest.mark.parametrize("scale", [0.75, 1.5])
def test_detect_frame_rejects_implausible_face_size(clouds, scale):
    with pytest.raises(InputError, match="--units"):
        detect_frame([clouds[0] * scale], "x,y,z", None)


def test_open_dataset_rejects_oversized_population(clouds, tmp_path):
    with pytest.raises(InputError, match="units=mm"):
        open_dataset(write_clouds([cloud * 1.25 for cloud in clouds], tmp_path))
