import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scan_writers import FORMATS, write_any_format

from facefuse_lib.data import Scan
from facefuse_lib.data.export import export_dataset, write_scan
from facefuse_lib.data.readers.manifest import read_directory, read_manifest
from facefuse_lib.data.simulation import DEPTH_CAMERA, simulate
from facefuse_lib.errors import InputError
from facefuse_lib.fingerprint import compute_fingerprints
from facefuse_lib.studies.decision import decision_study
from facefuse_lib.studies.own_data import open_dataset, open_scan

CASES = Path(__file__).with_name("scans")
MANIFEST = """path,subject,role
José/1.ply,José,gallery
b/1.ply,007,gallery
b/2.ply,7,probe
b/3.ply,NA,probe
"""
VARIANTS = {
    "clean": MANIFEST.encode(),
    "excel": MANIFEST.replace(",", ";").replace("\n", "\r\n").encode("utf-8-sig"),
    "ansi": MANIFEST.encode("cp1252"),
    "unicode text": MANIFEST.replace(",", "\t").encode("utf-16"),
    "backslashes": MANIFEST.replace("/", "\\").encode(),
    "capitals": MANIFEST.replace("path,subject,role", "Path, SUBJECT ,Role")
    .replace("probe", "Probe")
    .encode(),
    "title and blanks": ("Our scans, spring,,\n\n" + MANIFEST.replace("\n", ",\n,,,\n")).encode(),
    "old mac": MANIFEST.replace("\n", "\r").encode(),
}


def read_manifest_bytes(tmp_path, content):
    (tmp_path / "list.csv").write_bytes(content)
    return read_manifest(tmp_path / "list.csv")


@pytest.mark.parametrize("variant", VARIANTS)
def test_read_manifest_accepts_common_dialects(tmp_path, variant):
    dataset = read_manifest_bytes(tmp_path, VARIANTS[variant])
    assert dataset.subjects == {
        "José/1.ply": "José",
        "b/1.ply": "007",
        "b/2.ply": "7",
        "b/3.ply": "NA",
    }
    assert dataset.folds[0].probes == ("b/2.ply", "b/3.ply")
    assert dataset.sources["b/1.ply"].path == tmp_path / "b" / "1.ply"


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("subject", "name", "columns path and subject"),
        ("7,probe", "7,query", "line 4.*'query'"),
        ("7,probe", "7,", "b/2.ply"),
        ("007", "", "line 3"),
        ("007", "JOSÉ", "JOSÉ"),
        ("b/2", "b/../b/1", "lines 3 and 4"),
        ("probe", "gallery", "probe"),
    ],
)
def test_read_manifest_rejects_invalid_rows(tmp_path, old, new, expected):
    with pytest.raises(InputError, match=f"list.csv.*{expected}"):
        read_manifest_bytes(tmp_path, MANIFEST.replace(old, new).encode())


def test_read_manifest_normalises_non_breaking_space(tmp_path):
    dataset = read_manifest_bytes(tmp_path, "path,subject\n1.ply,A B\n2.ply,A\xa0B\n".encode())
    assert list(dataset.by_subject()) == ["A B"]


def test_read_manifest_raises_only_input_error_on_fuzzed_file(tmp_path, mutations):
    for content in mutations(MANIFEST.encode(), 300):
        try:
            assert read_manifest_bytes(tmp_path, content).sources
        except InputError as error:
            assert "list.csv" in str(error)


def test_read_directory_sorts_naturally_and_skips_other_files(tmp_path):
    for name in [
        "A/s10.ply",
        "A/s2.PLY",
        "A/._s2.ply",
        "A/readme.txt",
        "A/s2.jpg",
        "B/day1/x.obj",
        "top.ply",
    ]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert read_directory(tmp_path).by_subject() == {
        "A": ["A/s2.PLY", "A/s10.ply"],
        "B": ["B/day1/x.obj"],
    }
    assert read_directory(tmp_path).notes == ("Left out, as no scan: A/readme.txt.",)


@pytest.fixture(scope="module")
def loaded_dataset():
    dataset = simulate([3, 3, 2], DEPTH_CAMERA, seed=3)
    return replace(dataset, sources={name: dataset.scan(name) for name in dataset.sources})


@pytest.mark.parametrize("kind", FORMATS)
def test_open_dataset_reproduces_in_memory_study(loaded_dataset, kind, tmp_path):
    rng = np.random.default_rng(0)
    for subject, names in loaded_dataset.by_subject().items():
        (tmp_path / subject).mkdir()
        for index, scan in enumerate(loaded_dataset.sources_of(names)):
            order = rng.permutation(len(scan.points))
            shuffled = Scan(scan.points[order], photo=scan.photo, pixels=scan.pixels[order])
            write_any_format(shuffled, tmp_path / subject / f"{index}.{kind}", DEPTH_CAMERA)
    expected = decision_study(loaded_dataset)
    actual = decision_study(open_dataset(tmp_path))
    assert actual.table().equals(expected.table())
    assert actual.scores("PC").values == pytest.approx(expected.scores("PC").values, rel=0.02)


def test_study_command_reports_corrupt_scan_and_escapes_labels(
    loaded_dataset, command, tmp_path, empty_cache
):
    labels = {"P000": "<b>x</b>", "P001": "=1+1", "P002": "José"}
    dataset = replace(
        loaded_dataset,
        subjects={name: labels[subject] for name, subject in loaded_dataset.subjects.items()},
    )
    manifest = export_dataset(dataset, tmp_path / "scans")
    truncated = tmp_path / "scans/José/2.ply"
    truncated.write_bytes(truncated.read_bytes()[:9000])
    outputs = [
        part for kind in ("json", "html", "matrices") for part in (f"--{kind}", tmp_path / kind)
    ]
    status, out, _ = command("study", "decision", "--data", manifest, *outputs)
    result = json.loads((tmp_path / "json").read_text())
    assert (status, result["probes"], result["failed"]) == (0, 3, 1)
    assert result["rank1"]["PC"] == pytest.approx(2 / 3)
    assert "José/2.ply" in out
    assert "(failed)" in (tmp_path / "html").read_text("utf-8")
    assert (tmp_path / "matrices/PC.csv").read_text("utf-8-sig").startswith(",<b>x</b>,'=1+1,José")


def test_read_directory_stores_absolute_paths(tmp_path, monkeypatch):
    (tmp_path / "scans/A").mkdir(parents=True)
    (tmp_path / "scans/A/1.ply").touch()
    monkeypatch.chdir(tmp_path)
    assert read_directory(Path("scans")).sources["A/1.ply"].path == tmp_path / "scans/A/1.ply"


@pytest.mark.parametrize("duplicate_name", ["copy.ply", "metres.npy", "rounded.xyz", "1_RAW.ply"])
def test_read_directory_drops_or_rejects_duplicates(loaded_dataset, tmp_path, duplicate_name):
    first, second = loaded_dataset.sources_of(loaded_dataset.by_subject()["P000"][:2])
    (tmp_path / "A").mkdir()
    write_scan(first, tmp_path / "A/1_F3D.ply")
    noise = np.random.default_rng(0).normal(0, 0.1, first.points.shape) * (0, 0, 1)
    write_scan(Scan(first.points + noise), tmp_path / "A/2.ply")  # A distinct capture.
    points = {"npy": first.points[::-1] / 1000 + 1, "xyz": first.points.round(2)}
    duplicate = (
        second
        if "RAW" in duplicate_name
        else Scan(points[duplicate_name[-3:]])
        if duplicate_name[-3:] in points
        else first
    )
    write_scan(duplicate, tmp_path / "A" / duplicate_name)
    dataset = read_directory(tmp_path)
    assert list(dataset.sources) == ["A/1_F3D.ply", "A/2.ply"]
    assert dataset.notes == (f"Left out, as a copy: A/{duplicate_name} (of A/1_F3D.ply).",)
    for rows in ("A/1_F3D.ply,A,gallery\nA/{},A,probe", "A/1_F3D.ply,A,\nA/{},B,"):
        with pytest.raises(InputError, match=f"A/{duplicate_name} and A/1_F3D.ply"):
            read_manifest_bytes(
                tmp_path, f"path,subject,role\n{rows.format(duplicate_name)}".encode()
            )


def test_read_directory_accepts_photographs(tmp_path):
    names = ["s1/1.pgm", "s1/2.png", "s2/1.BMP", "s2/2.tif", "s2/3.png"]
    for name, grey in zip(names, (10, 20, 30, 40, 30), strict=True):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.new("L", (3, 4), grey).save(tmp_path / name)
    manifest = "path,subject\n" + "".join(f"{name},{name[:2]}\n" for name in names)
    for dataset in (read_directory(tmp_path), read_manifest_bytes(tmp_path, manifest.encode())):
        photos = [dataset.scan(name).photo for name in dataset.sources]
        assert np.array_equal(photos, [np.full((4, 3, 3), grey) for grey in (10, 20, 30, 40)])
        assert "s2/3.png (of s2/1.BMP)" in dataset.notes[0]
        assert "photographs" in dataset.notes[1]
    (tmp_path / "s1/2.png").rename(tmp_path / "s1/2_Depth.png")
    with pytest.raises(InputError, match="16-bit"):
        read_directory(tmp_path)


def test_read_directory_applies_depth_scale():
    dataset = read_directory(CASES / "depth_quarter_mm")
    levels = np.asarray(Image.open(CASES / "depth_quarter_mm/P000/0.png"))
    assert (-4 * dataset.sources["P000/0.png"].read_raw().points[:, 2] == levels[levels > 0]).all()
    assert (len(dataset.sources), dataset.notes) == (
        20,
        ("A level of depth, from depth_scale: 0.25 mm.",),
    )


def test_scan_file_fingerprint_covers_texture(tmp_path):
    shutil.copytree(CASES / "meshes", tmp_path, dirs_exist_ok=True)
    (tmp_path / "t.mtl").write_text("newmtl m\nmap_Kd -s 1 1 1 C:\\Scans\\t.png\n")
    file = read_manifest_bytes(tmp_path, b"path,subject\ntextured.obj,A").sources["textured.obj"]
    before = compute_fingerprints([file])
    Image.new("RGB", (2, 2), (1, 2, 3)).save(tmp_path / "t.png")
    assert compute_fingerprints([file]) != before
    assert file.read_raw().colours.tolist() == [[1, 2, 3]] * 3
    (tmp_path / "t.png").unlink()
    assert "not found: t.png" in read_manifest(tmp_path / "list.csv").notes[0]
    assert file.read_raw().colours is None


@pytest.mark.parametrize("missing", ["t.png", "t.mtl"])
def test_open_scan_warns_of_missing_texture(tmp_path, caplog, missing):
    shutil.copytree(CASES / "meshes", tmp_path, dirs_exist_ok=True)
    assert open_scan(tmp_path / "textured.obj", axes="x,y,z", units="mm").colours is not None
    assert not caplog.text
    (tmp_path / missing).unlink()
    assert open_scan(tmp_path / "textured.obj", axes="x,y,z", units="mm").colours is None
    assert f"not found: {missing}" in caplog.text


def test_read_directory_rejects_two_exports_of_one_scan(tmp_path):
    (tmp_path / "A").mkdir()
    for name in ("1.ply", "1.obj"):
        (tmp_path / "A" / name).touch()
    with pytest.raises(InputError, match=r"1\.obj and .*1\.ply"):
        read_directory(tmp_path)


@pytest.mark.parametrize("study", ["decision", "boosted", "best"])
def test_study_command_accepts_single_subject(loaded_dataset, command, tmp_path, study):
    names = loaded_dataset.by_subject()["P000"]
    export_dataset(
        replace(loaded_dataset, sources={n: loaded_dataset.sources[n] for n in names}),
        tmp_path / "s",
    )
    assert command("study", study, "--data", tmp_path / "s", "--html", tmp_path / "r.html")[0] == 0


@pytest.mark.parametrize(
    ("names", "expected"),
    [(["train/a", "Test/a"], "Test"), (["Ann", "ann"], "'Ann'")],
)
def test_read_directory_rejects_non_subject_directories(tmp_path, names, expected):
    for name in names:
        (tmp_path / name).mkdir(parents=True, exist_ok=True)
        (tmp_path / name / "1.xyz").write_text("1 2 3\n")
    if len(list(tmp_path.iterdir())) == 1:
        pytest.skip("this file system ignores letter case")
    with pytest.raises(InputError, match=expected):
        read_directory(tmp_path)


def test_read_manifest_reports_unused_columns(tmp_path):
    (tmp_path / "m.csv").write_text("path,subject,split\na.xyz,a,gallery\nb.xyz,a,probe\n")
    assert read_manifest(tmp_path / "m.csv").notes == ("Columns that were not used: split.",)
    (tmp_path / "m.csv").write_text("path subject\n1 a.xyz a\n2 b.xyz a\n")
    with pytest.raises(InputError, match="3 columns"):
        read_manifest(tmp_path / "m.csv")
