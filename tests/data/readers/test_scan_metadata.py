"""Metadata that changes the meaning of a range image or point file is applied or rejected."""

import errno
import gzip
import json
import shutil
import struct
import tempfile
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from facefuse_lib.data import Scan
from facefuse_lib.data.export import write_scan
from facefuse_lib.data.readers.manifest import read_directory
from facefuse_lib.data.readers.photographs import PhotographFile
from facefuse_lib.data.readers.range_files import Intrinsics
from facefuse_lib.data.readers.scan_formats import read_scan
from facefuse_lib.errors import InputError, SetupError
from facefuse_lib.studies.own_data import open_scan

CASES = Path(__file__).with_name("scans")
CAMERA = Intrinsics(425, 425, 63.5, 73.5)
DECLARED = {"axes": "x,y,z", "units": "mm"}
INVERSE_ORIENTATIONS = {6: 8, 8: 6}  # The others are involutions.


@pytest.fixture(scope="module")
def upright():
    return open_scan(CASES / "exif/upright_depth.png", **DECLARED)


@pytest.fixture(scope="module")
def depth():
    return np.asarray(Image.open(CASES / "exif/upright_depth.png"))


def save_oriented(pixels, path, orientation, write_tag=True):
    """Save `pixels` transformed so that Pillow restores them under `orientation`."""
    image = Image.fromarray(pixels)
    image.getexif()[274] = INVERSE_ORIENTATIONS.get(orientation, orientation)
    stored = Image.fromarray(np.asarray(ImageOps.exif_transpose(image)))
    exif = Image.Exif()
    exif[274] = orientation if write_tag else 1
    stored.save(path, exif=exif)
    return Intrinsics(425, 425, (stored.width - 1) / 2, (stored.height - 1) / 2)


@pytest.mark.parametrize("name", ["tagged", "quarter"])
def test_open_scan_applies_jpeg_orientation(upright, name):
    actual = open_scan(CASES / f"exif/{name}_depth.png")
    assert np.abs(actual.colours.astype(int) - upright.colours).mean() < 3  # JPEG noise.


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("tagged", ["depth", "colour", "depth colour"])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_open_scan_applies_every_orientation(upright, depth, tmp_path, orientation, tagged, suffix):
    path = tmp_path / "depth.png"
    camera = save_oriented(depth, path, orientation if "depth" in tagged else 1)
    photo_path = tmp_path / f"colour.{suffix}"
    save_oriented(upright.photo, photo_path, orientation if "colour" in tagged else 1)
    if (tagged, orientation) == ("colour", 2):  # The pose cannot reveal a left-right flip.
        with pytest.raises(InputError, match="orientation 2"):
            open_scan(path, camera=camera, **DECLARED)
        return
    actual = open_scan(path, camera=camera, **DECLARED)
    np.testing.assert_allclose(actual.points, upright.points)
    np.testing.assert_array_equal(actual.colours, upright.colours)


@pytest.mark.parametrize("is_square", [False, True])
@pytest.mark.parametrize("orientation", [3, 6, 8])
def test_open_scan_detects_untagged_rotated_depth(upright, depth, tmp_path, orientation, is_square):
    rows = slice(10, -10) if is_square else slice(None)
    camera = save_oriented(depth[rows], tmp_path / "depth.png", orientation, write_tag=False)
    save_oriented(upright.photo[rows], tmp_path / "colour.png", orientation)
    actual = open_scan(tmp_path / "depth.png", camera=camera, units="mm")
    expected = dict(zip(map(tuple, upright.points.round(3)), upright.colours.tolist(), strict=True))
    assert [expected[tuple(point)] for point in actual.points.round(3)] == actual.colours.tolist()


@pytest.mark.parametrize("name", ["bit_depth", "float"])
def test_open_scan_scales_photograph_by_its_maximum(name):
    assert open_scan(CASES / name / "a.png", **DECLARED).colours.mean() == pytest.approx(89, abs=1)


def test_read_directory_uses_16_bit_grey_photograph(depth, tmp_path):
    (tmp_path / "A").mkdir()
    Image.fromarray(depth).save(tmp_path / "A/1_depth.png")
    Image.fromarray(np.full(depth.shape, 4095, np.uint16)).save(tmp_path / "A/1_color.png")
    dataset = read_directory(tmp_path, CAMERA)
    assert (list(dataset.sources), dataset.notes) == (["A/1_depth.png"], ())
    assert (dataset.scan("A/1_depth.png").colours == 255).all()


def write_16_bit_rgb_png(path, value):
    """Write one pixel in a format that Pillow reads but cannot write."""
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", 1, 1, 16, 2, 0, 0, 0),
        b"IDAT" + zlib.compress(struct.pack(">B3H", 0, value, value, value)),
        b"IEND",
    ]
    encoded = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(encoded))


def test_photograph_file_reads_or_rejects_deep_colour(tmp_path):
    write_16_bit_rgb_png(tmp_path / "full.png", 200 * 257)
    (tmp_path / "declared.ppm").write_bytes(b"P6 1 1 1023 " + struct.pack(">3H", *[802] * 3))
    for name in ("full.png", "declared.ppm"):
        assert PhotographFile(tmp_path / name, name).load().photo.tolist() == [[[200] * 3]]
    write_16_bit_rgb_png(tmp_path / "low.png", 802)
    (tmp_path / "low.ppm").write_bytes(b"P6 1 1 65535 " + struct.pack(">3H", *[802] * 3))
    for name in ("low.png", "low.ppm"):
        with pytest.raises(InputError, match="12 bits"):
            PhotographFile(tmp_path / name, name).load()


def test_photograph_file_rejects_several_frames(tmp_path):
    frames = [Image.new("L", (2, 2), grey) for grey in (10, 20)]
    frames[0].save(tmp_path / "a.tif", save_all=True, append_images=frames[1:])
    with pytest.raises(InputError, match="frames"):
        PhotographFile(tmp_path / "a.tif", "a").load()


def test_open_scan_finds_open3d_camera_file(upright, tmp_path):
    path = shutil.copytree(CASES / "open3d", tmp_path / "scan") / "depth.png"
    np.testing.assert_allclose(open_scan(path).points, upright.points)
    shutil.copy(CASES / "wrong_camera/intrinsics.json", path.parent)
    with pytest.raises(InputError, match=r"intrinsics\.json and intrinsic\.json"):
        open_scan(path)


def test_open_scan_rejects_principal_point_outside_image():
    path = CASES / "wrong_camera/depth.png"
    with pytest.raises(InputError, match=r"cx=476\.25 and cy=551\.25 lie outside"):
        open_scan(path)
    for camera in (Intrinsics(850, 850, 127.5, 147.5), Intrinsics(3.3, 2.9, 0.5, 0.5)):
        with pytest.raises(InputError, match=f"cx={camera.cx}"):
            open_scan(path, camera=camera)
    cropped = Intrinsics(425, 425, -20, 73.5, width=128, height=148)
    assert open_scan(path, camera=cropped, **DECLARED).points[:, 0].min() > 0


@pytest.mark.parametrize("key", ["coeffs", "distortion_coefficients", "k1", "skew"])
def test_intrinsics_read_rejects_distortion(tmp_path, key):
    path = tmp_path / "intrinsics.json"
    path.write_text(json.dumps(CAMERA._asdict() | {key: [0.0, 0]}))
    assert Intrinsics.read(path) == CAMERA
    path.write_text(json.dumps(CAMERA._asdict() | {key: [0.0, -0.05]}))
    with pytest.raises(InputError, match=key):
        Intrinsics.read(path)


def test_study_command_omits_and_names_infrared_frames(command, tmp_path):
    result_path = tmp_path / "result.json"
    status, out, err = command(
        "study", "best", "--data", CASES / "with_infrared", "--json", result_path
    )
    result = json.loads(result_path.read_text())
    assert (status, result["probes"], result["failed"]) == (0, 4, 0)
    assert "P000/ir0001.png" in out + err


@pytest.mark.parametrize(
    ("depth_name", "other_name"),
    [("1.png", "1_IR.png"), ("depth/1.png", "infrared/1.png"), ("depth1.png", "ab1.png")],
)
def test_read_directory_omits_other_16_bit_streams(depth, tmp_path, depth_name, other_name):
    for name, pixels in ((depth_name, depth), (other_name, depth[::-1])):
        (tmp_path / "Ir" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(tmp_path / "Ir" / name)
    dataset = read_directory(tmp_path, CAMERA)
    assert list(dataset.sources) == [f"Ir/{depth_name}"]
    assert f"Ir/{other_name}" in dataset.notes[0]


@pytest.mark.parametrize(
    "layout",
    [
        "x y z row column grey",
        "x y z grey column row",
        "x y z u v quality",
        "x y z number grey grey",
        "row column x y z",
    ],
)
@pytest.mark.parametrize("suffix", ["txt", "npy"])
def test_read_scan_rejects_index_columns_as_colours(tmp_path, layout, suffix):
    with gzip.open(CASES / "xyz_row_column_intensity.txt.gz") as file:
        rows = np.loadtxt(file)
    columns = dict(zip(["x", "y", "z", "row", "column", "grey"], rows.T, strict=True))
    columns |= {"u": rows[:, 4] / 128, "v": rows[:, 3] / 148, "quality": rows[:, 5] / 255}
    columns["number"] = np.arange(len(rows)) // 20
    path = tmp_path / f"a.{suffix}"
    save = np.save if suffix == "npy" else np.savetxt
    save(path, np.column_stack([columns[name] for name in layout.split()]))
    with pytest.raises(InputError, match=r"column \d|shape"):
        read_scan(path)


@pytest.mark.parametrize("with_indices", [False, True])
def test_read_xyz_finds_colours_after_index_columns(upright, tmp_path, with_indices):
    indices = [upright.pixels.round()] if with_indices else []
    np.savetxt(tmp_path / "a.xyz", np.hstack([upright.points, *indices, upright.colours]), "%.6g")
    np.testing.assert_array_equal(read_scan(tmp_path / "a.xyz").colours, upright.colours)


@pytest.mark.parametrize("header", ["x (mm),y (mm),z (m)", "x,y,z\nmm,mm,m"])
def test_read_xyz_rejects_mixed_units(tmp_path, header):
    (tmp_path / "a.csv").write_text(f"{header}\n1,2,3\n4,5,6\n")
    with pytest.raises(InputError, match=r"\['m', 'mm'\]"):
        read_scan(tmp_path / "a.csv")


@pytest.mark.parametrize("encoding", ["ascii", "binary_little_endian"])
def test_read_ply_skips_list_properties(tmp_path, encoding):
    header = (
        f"ply\nformat {encoding} 1.0\nelement camera 1\nproperty float focal\nelement vertex 2\n"
        "property float x\nproperty float y\nproperty float z\n"
        "property list uchar int view_indices\nend_header\n"
    )
    body = struct.pack("<f3fBi3fB2i", 9, 1, 2, 3, 1, 7, 4, 5, 6, 2, 7, 8)
    if encoding == "ascii":
        body = b"9\n1 2 3 1 7\n4 5 6 2 7 8\n"
    (tmp_path / "a.ply").write_bytes(header.encode() + body)
    assert read_scan(tmp_path / "a.ply").points.tolist() == [[1, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize(
    ("kind", "packed"), [("U", "4278850590"), ("F", "660510"), ("F", "9.2557165e-40")]
)
def test_read_pcd_unpacks_ascii_colour(tmp_path, kind, packed):
    (tmp_path / "a.pcd").write_text(
        f"FIELDS x y z _ rgb\nSIZE 4 4 4 1 4\nTYPE F F F U {kind}\nCOUNT 1 1 1 2 1\n"
        f"POINTS 1\nDATA ascii\n1 2 3 0 0 {packed} \n"
    )
    assert read_scan(tmp_path / "a.pcd").colours.tolist() == [[10, 20, 30]]


def test_read_vrml_applies_colour_indices_and_rejects_transforms(tmp_path):
    template = """Transform { %s children Shape { geometry IndexedFaceSet {
        coord Coordinate { point [1 0 0, 0 1 0, 0 0 1] } coordIndex [0, 1, 2, -1]
        color Color { color [1 0 0, 0 1 0, 0 0 1] } colorIndex [2, 0, 0, -1] } } }"""
    path = tmp_path / "a.wrl"
    path.write_text(template % "scale 1 1 1 rotation 0 0 1 0 translation 5 0 0")
    assert read_scan(path).colours.tolist() == [[0, 0, 255], [255, 0, 0], [255, 0, 0]]
    for transform in ("scale 1 2 1", "rotation 0 0 1 3.14"):
        path.write_text(template % transform)
        with pytest.raises(InputError, match=transform):
            read_scan(path)


@pytest.mark.parametrize("suffix", ["ply", "pcd"])
def test_read_scan_needs_no_temporary_directory(tmp_path, monkeypatch, suffix):
    write_scan(Scan(np.eye(3)), tmp_path / f"a.{suffix}")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    assert read_scan(tmp_path / f"a.{suffix}").points.tolist() == np.eye(3).tolist()


@pytest.mark.parametrize(
    "error",
    [MemoryError(), *(OSError(code, "") for code in (errno.ENOSPC, errno.EMFILE, errno.EIO))],
)
@pytest.mark.parametrize(
    "name", ["meshes/latin1.ply", "meshes/double.pcd", "meshes/plain.glb", "float/a.png"]
)
def test_read_scan_raises_setup_error_on_system_failure(monkeypatch, name, error):
    def raise_error(*_):
        raise error

    monkeypatch.setattr(Path, "read_bytes", raise_error)
    monkeypatch.setattr(Image, "open", raise_error)
    with pytest.raises(SetupError, match=Path(name).name):
        read_scan(CASES / name)


@pytest.mark.parametrize("newline", [b"\r\n", b"\r"])
def test_read_ply_accepts_byte_order_mark_and_any_newline(tmp_path, newline):
    original = CASES / "meshes/st_col.ply"
    content = b"\xef\xbb\xbf" + original.read_bytes().replace(b"\n", newline)
    (tmp_path / "a.ply").write_bytes(content)
    np.testing.assert_array_equal(read_scan(tmp_path / "a.ply").points, read_scan(original).points)
