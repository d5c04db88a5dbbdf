import gzip
import json
import pickle
import struct
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import trimesh
from PIL import Image
from scan_writers import FORMATS, write_any_format
from scipy.spatial import KDTree

from facefuse_lib.data import Scan
from facefuse_lib.data.export import write_scan
from facefuse_lib.data.open3d_import import import_open3d
from facefuse_lib.data.readers.range_files import Intrinsics
from facefuse_lib.data.readers.scan_formats import read_scan
from facefuse_lib.data.readers.sidecar_files import build_scan_file
from facefuse_lib.data.simulation import DEPTH_CAMERA, LASER, Person
from facefuse_lib.errors import InputError
from facefuse_lib.registration import OUTLINE, register
from facefuse_lib.studies.own_data import open_scan

LOW_RESOLUTION_CAMERA = replace(DEPTH_CAMERA, grid=(14, 12))
CASES = Path(__file__).with_name("scans")


@pytest.fixture(scope="module")
def scan():
    return DEPTH_CAMERA.scan(Person(1, 3).head())


def read_raw(path):
    return build_scan_file(path, path.name).read_raw()


@pytest.mark.parametrize("kind", FORMATS)
def test_read_scan_round_trips_points_and_colours(scan, kind, tmp_path):
    write_any_format(scan, tmp_path / f"a.{kind}", DEPTH_CAMERA)
    actual = read_raw(tmp_path / f"a.{kind}")
    origin = (0, 0, DEPTH_CAMERA.distance if kind == "png" else 0)
    distances, nearest = KDTree(scan.points).query(actual.points + origin)
    assert len(actual.points) == len(scan.points)
    assert distances.max() < 1e-3
    if kind != "stl":
        np.testing.assert_array_equal(actual.colours, scan.colours[nearest])


@pytest.mark.parametrize("options", [{"write_ascii": True}, {"compressed": True}, {}])
@pytest.mark.parametrize("kind", ["ply", "pcd"])
def test_read_scan_reads_open3d_output_and_rejects_truncation(scan, tmp_path, kind, options):
    open3d = import_open3d()
    path = tmp_path / f"a.{kind}"
    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(scan.points))
    cloud.colors = open3d.utility.Vector3dVector(scan.colours / 255)
    open3d.io.write_point_cloud(str(path), cloud, **options)
    np.testing.assert_array_equal(read_raw(path).colours, scan.colours)
    assert read_raw(path).points == pytest.approx(scan.points, abs=1e-3)
    content = path.read_bytes()
    path.write_bytes(content[: content.index(b"\n", len(content) // 2) + 1])
    with pytest.raises(InputError, match=f"a.{kind}"):
        read_raw(path)


@pytest.mark.parametrize("kind", ["obj", "ply", "stl", "glb"])
def test_read_mesh_returns_vertices(tmp_path, kind):
    trimesh.creation.box().export(tmp_path / f"box.{kind}")
    assert np.abs(read_raw(tmp_path / f"box.{kind}").points).tolist() == [[0.5] * 3] * 8


@pytest.mark.parametrize(
    "text",
    [
        "1.5 2 3\n4 5 6.25\n",
        "A scan\r\n\r\nX;Y;Z\r\n1,5;2;3\r\n;;\r\n4;5;6,25\r\n",
        "id,z,x,y\n0,3,1.5,2\n1,6.25,4,5\n2,nan,1,1\n",
        "2\n  1.5\t2\t3\t-0.6\t0\t0.8\n  4\t5\t6.25\t0\t0\t1\n",
        "1,5 2 3\n4 5 6,25\n",
        "# z x y confidence\n3 1.5 2 9\n6.25 4 5 8\n",
        "Z (mm),X (mm),Y (mm)\n3,1.5,2\n6.25,4,5\n",
        '"x" "y" "z"\n"1" 1.5 2 3\n"2" 4 5 6.25\n',
        "0,1,2\n1.5,2,3\n4,5,6.25\n",
        "7 1.5 2 3\n8 4 5 6.25\n",
    ],
)
def test_read_xyz_accepts_common_dialects(tmp_path, text):
    (tmp_path / "a.XYZ").write_bytes(text.encode("utf-8-sig"))
    actual = read_raw(tmp_path / "a.XYZ")
    assert (actual.points.tolist(), actual.colours) == ([[1.5, 2, 3], [4, 5, 6.25]], None)


@pytest.mark.parametrize(
    "factor", [(0.001,) * 3, (0.1,) * 3, (1, -1, -1), (0.001, -0.001, -0.001), (-1, 1, -1)]
)
def test_open_scan_detects_units_and_axes(scan, model, tmp_path, factor, empty_cache):
    write_scan(Scan((scan.points - (40, 70, 850)) * factor), tmp_path / "a.npy")
    face = register(open_scan(tmp_path / "a.npy"), model)
    assert face.depth == pytest.approx(register(scan, model).depth, abs=1e-3)


def test_open_scan_detects_metres_in_large_scene(scan, model, tmp_path, empty_cache):
    wall = np.random.default_rng(0).uniform(-1200, 1200, (60_000, 3)) * (1, 1, 0) - (0, 0, 900)
    write_scan(Scan(np.vstack([scan.points, wall]) / 1000), tmp_path / "a.ply")
    face = register(open_scan(tmp_path / "a.ply"), model)
    assert np.abs(face.depth - register(scan, model).depth)[OUTLINE].mean() < 0.3


@pytest.mark.parametrize("count", [2000, pytest.param(1_000_000, marks=pytest.mark.thorough)])
def test_open_scan_accepts_sparse_and_dense_clouds(model, tmp_path, count, empty_cache):
    head = Person(1, 3).head()
    noiseless = replace(LASER, warp=0, unevenness=0, photo=False)
    side = int(np.sqrt(count / 0.52))
    write_scan(replace(noiseless, grid=(side, side)).scan(head), tmp_path / "a.ply")
    face = register(open_scan(tmp_path / "a.ply"), model)
    assert np.abs(face.depth - register(noiseless.scan(head), model).depth)[OUTLINE].mean() < 0.6


INVALID_FILES = {
    "a.ply": b"ply\nformat ascii 1.0\nelement vertex 999999999999\nend_header\n1\n",
    "b.ply": b"ply\nformat ascii 1.0\nelement vertex 1\nelement face 999999999999\nend_header\n1\n",
    "a.pcd": b"FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nPOINTS 999999999999\nDATA binary\n1234",
    "c.ply": b"ply\nformat ascii 1.0\nelement vertex 1\nproperty float x\nend_header\n1\n",
    "b.pcd": b"FIELDS x\nSIZE 4\nCOUNT 99999999\nPOINTS 30\nDATA binary_compressed\n12345678",
    "a.abs": b"999999 rows\n999999 columns\npixels (flag X Y Z):\n1\n",
    "a.abs.gz": gzip.compress(b"999999 rows\n999999 columns\npixels (flag X Y Z):\n1\n"),
    "a.bnt": struct.pack("<HHdHI", 65535, 65535, -1e9, 0, 2**32 - 1),
    "a.stl": bytes(80) + struct.pack("<I", 2**32 - 1) + bytes(50),
    "a.npy": pickle.dumps([1, 2, 3]),
    "empty.ply": b"",
    "a.doc": b"words",
    "nan.xyz": b"nan nan nan\n",
}


@pytest.mark.parametrize("name", [*INVALID_FILES, "missing.ply"])
def test_read_scan_names_invalid_file(tmp_path, name):
    if name in INVALID_FILES:
        (tmp_path / name).write_bytes(INVALID_FILES[name])
    with pytest.raises(InputError, match=name):
        read_raw(tmp_path / name)


def test_read_depth_png_requires_16_bits_and_camera(tmp_path):
    for dtype, expected in ((np.uint8, "16-bit"), (np.uint16, "intrinsics")):
        Image.fromarray(np.ones((4, 4), dtype)).save(tmp_path / "a.png")
        with pytest.raises(InputError, match=expected):
            read_raw(tmp_path / "a.png")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", FORMATS)
def test_read_scan_raises_only_input_error_on_fuzzed_file(kind, tmp_path, mutations):
    path = tmp_path / f"a.{kind}"
    rejected_count = 0
    write_any_format(LOW_RESOLUTION_CAMERA.scan(Person(1, 3).head()), path, LOW_RESOLUTION_CAMERA)
    for content in mutations(path.read_bytes()):
        path.write_bytes(content)
        try:
            assert np.isfinite(build_scan_file(path, "a").load().points).all()
        except InputError as error:
            assert path.name in str(error)
            rejected_count += 1
    assert rejected_count


@pytest.mark.parametrize(
    ("heading", "first", "second"),
    [
        ("", "10 20 30", "255 0 51"),
        ("", "2570 5140 7710", "65535 0 13107"),
        ("", "0.04 0.078 0.118", "1 0 0.2"),
        ("", "-77 10 20 30", "9 255 0 51"),
        ("", "0.5 10 20 30", "0.7 255 0 51"),
        ("", "10 20 30 255", "255 0 51 255"),
        ("", "0.6 0 0.8 10 20 30", "0 0 1 255 0 51"),
        ("", "10 20 30 0.6 0 0.8", "255 0 51 0 0 1"),
        ("x y z i r g b", "77 10 20 30", "9 255 0 51"),
    ],
)
def test_read_xyz_infers_colour_columns(tmp_path, heading, first, second):
    (tmp_path / "a.xyz").write_text(f"{heading}\n1 2 3 {first}\n5 6 7 {second}\n")
    assert read_raw(tmp_path / "a.xyz").colours.tolist() == [[10, 20, 30], [255, 0, 51]]


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.xyz", "1 2 3 77 10 20 30\n5 6 7 9 255 0 51\n", "column 4 or 5"),
        ("a.asc", "//X Y Z\n3\n1 2 3\n5 6 7\n", "2 of its 3 points"),
        ("a.csv", "(1.5),2,3\n4,5,6\n", "line 1 "),
        ("a.obj", "v 1 2 3\nf 1/1 1/1 1", "incomplete"),
        ("a.obj", "v 1 2 3 1 0 0\nv 5 6 7 1", "incomplete"),
    ],
)
def test_read_scan_rejects_ambiguous_or_truncated_text(tmp_path, name, text, expected):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=expected):
        read_raw(tmp_path / name)


COLOURED_FILES = ["col255.obj", "col_vt.obj", "cc_count.asc"]
PLY_FILES = sorted(path.name for path in CASES.glob("meshes/*.ply"))


@pytest.mark.parametrize("name", [*COLOURED_FILES, *PLY_FILES, "tabs.obj", "double.pcd"])
def test_read_scan_matches_reference_for_other_exporters(name):
    actual = read_raw(CASES / "meshes" / name)
    reference = np.loadtxt(CASES / "meshes/reference.asc", skiprows=1)
    assert actual.points == pytest.approx(reference[:, :3], abs=1e-4)
    if name in COLOURED_FILES + PLY_FILES:
        assert actual.colours.tolist() == reference[:, 3:].tolist()


@pytest.mark.parametrize("name", [*PLY_FILES, "double.pcd", "ball.glb"])
def test_read_scan_rejects_truncated_file(tmp_path, name):
    (tmp_path / name).write_bytes((CASES / "meshes" / name).read_bytes()[:-9])
    with pytest.raises(InputError, match=name):
        read_raw(tmp_path / name)


@pytest.mark.filterwarnings("error")
def test_read_mesh_does_not_subdivide_small_mesh():
    names = ("textured.obj", "ball.glb", "warns.obj")
    textured, sphere, seamed = (read_raw(CASES / "meshes" / name) for name in names)
    assert textured.colours.tolist() == [[210, 180, 140]] * 3
    assert (len(sphere.points), len(seamed.points)) == (42, 4)


@pytest.mark.parametrize("kind", ["obj", "glb"])
def test_read_mesh_samples_texture_between_vertices(tmp_path, kind):
    rows, columns = np.indices((256, 256), np.uint8)
    scene = trimesh.Scene()
    for blue in (0, 200):  # Two spheres, with one map each: red grows with x, and green with y.
        sphere = trimesh.creation.icosphere(2)
        image = Image.fromarray(np.dstack([columns, 255 - rows, 0 * rows + blue]))
        material = trimesh.visual.material.SimpleMaterial(image, name=f"skin{blue}")
        sphere.visual = trimesh.visual.TextureVisuals(sphere.vertices[:, :2] / 2 + 0.5, material)
        scene.add_geometry(
            sphere, transform=trimesh.transformations.translation_matrix((0, 0, blue))
        )
    scene.export(tmp_path / f"a.{kind}")
    actual = read_raw(tmp_path / f"a.{kind}")
    assert len(actual.points) > 30_000
    expected = actual.points * (128, 128, 1) + (127.5, 127.5, 0)
    assert np.abs(actual.colours - expected).max() < 1.01


@pytest.mark.parametrize(
    "camera",
    [
        {"fx": 4, "fy": 2, "ppx": 1, "ppy": 3, "depth_scale": 0.00025},
        {"intrinsic_matrix": [4, 0, 0, 0, 2, 0, 1, 3, 1], "depth_scale": 4000},
        {"intrinsic_matrix": [[4, 0, 1], [0, 2, 3], [0, 0, 1]], "depth_scale": "4000"},
    ],
)
def test_read_depth_png_applies_depth_scale(tmp_path, camera):
    Image.fromarray(np.array([[400, 0]], np.uint16)).save(tmp_path / "a.png")
    camera = camera | {"width": 2, "height": 1}
    (tmp_path / "a.json").write_text(json.dumps(camera), "utf-16")
    assert read_raw(tmp_path / "a.png").points.tolist() == [[-25, 150, -100]]
    for override in ({"depth_scale": 1}, {"width": 640}):
        (tmp_path / "a.json").write_text(json.dumps(camera | override))
        with pytest.raises(InputError, match=next(iter(override))):
            read_raw(tmp_path / "a.png")


def test_build_scan_file_finds_realsense_sidecars():
    file = build_scan_file(CASES / "realsense/a_Depth.png", "a")
    assert file.camera == Intrinsics(300, 300, 10, 10)
    assert file.read_raw().colours.tolist() == [[210, 180, 140]] * 400


def test_register_accepts_decimated_textured_mesh(reference_data, model, tmp_path):
    head = np.load(reference_data / "ict_face_model.npz")
    open3d = import_open3d()
    dense = trimesh.Trimesh(head["mean"], head["triangles"], process=False)
    dense.export(tmp_path / "dense.ply")
    decimated = open3d.io.read_triangle_mesh(
        str(tmp_path / "dense.ply")
    ).simplify_quadric_decimation(600)
    uv = np.zeros((len(decimated.vertices), 2))
    visual = trimesh.visual.TextureVisuals(uv, image=Image.new("RGB", (2, 2), (200, 150, 120)))
    trimesh.Trimesh(decimated.vertices, decimated.triangles, visual=visual).export(
        tmp_path / "a.glb"
    )
    face = register(read_raw(tmp_path / "a.glb"), model)
    assert np.abs(face.depth - register(Scan(head["mean"]), model).depth)[OUTLINE].mean() < 3


@pytest.mark.parametrize(
    "text",
    [
        "Scan 2\n,0,1,2,3,4,5\n40,1,2,3,10,20,30\n7,5,6,7,255,0,51\n",
        "RGB:0,RGB:1,RGB:2,Points:0,Points:1,Points:2\n10,20,30,1,2,3\n255,0,51,5,6,7\n",
        "row,pos_z,pos_y,pos_x,color_r,color_g,color_b\n9,3,2,1,10,20,30\n4,7,6,5,255,0,51\n",
        "px,x,y,z,Red (0-255),Green (0-255),Blue (0-255)\n9,1,2,3,10,20,30\n4,5,6,7,255,0,51\n",
    ],
)
def test_read_xyz_accepts_other_exporters_headings(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    actual = read_scan(tmp_path / "a.csv")
    assert actual.points.tolist() == [[1, 2, 3], [5, 6, 7]]
    assert actual.colours.tolist() == [[10, 20, 30], [255, 0, 51]]


def test_read_xyz_transposes_coordinate_rows(tmp_path):
    points = np.random.default_rng(0).random((50, 3))
    np.savetxt(tmp_path / "a.txt", points.T)
    np.testing.assert_allclose(read_scan(tmp_path / "a.txt").points, points, atol=1e-6)


def test_read_ply_accepts_mixed_types(tmp_path):
    types = ["double x", "float y", "short z", "uint red", "uint green", "uint blue"]
    header = "".join(f"property {declaration}\n" for declaration in types) + "end_header\n"
    path = tmp_path / "a.ply"
    path.write_text(f"ply\nformat ascii 1.0\nelement vertex 1\n{header}1 2 -3 10 20 30\n")
    actual = read_scan(path)
    assert (actual.points.tolist(), actual.colours.tolist()) == ([[1, 2, -3]], [[10, 20, 30]])
    for order, endianness in (("<", "little"), (">", "big")):
        start = f"ply\nformat binary_{endianness}_endian 1.0\nelement vertex 1\n{header}"
        path.write_bytes(start.encode() + struct.pack(f"{order}dfh3I", 1, 2, -3, 10, 20, 30))
        actual = read_scan(path)
        assert (actual.points.tolist(), actual.colours.tolist()) == ([[1, 2, -3]], [[10, 20, 30]])


@pytest.mark.parametrize("name", ["Skin.PNG", '"skin.png"'])
def test_read_mesh_resolves_texture_case_insensitively(tmp_path, name):
    Image.fromarray(np.full((2, 2), 65535, np.uint16)).save(tmp_path / "skin.png")
    (tmp_path / "a.mtl").write_text(f"newmtl skin\nmap_Kd {name}\n")
    mesh = "mtllib a.mtl\nv 1 0 0\nv 0 1 0\nv 0 0 1\nvt 0 0\nusemtl other\nf 1/1 2/1 3/1\n"
    (tmp_path / "a.obj").write_text(mesh)
    assert read_scan(tmp_path / "a.obj").colours.tolist() == [[255] * 3] * 3


GRID = np.indices((20, 30)).reshape(2, -1).T
POINTS = np.column_stack([2.5 * GRID - 20, 500 + 9 * np.sin(GRID.sum(axis=1))])
RANDOM_COLOURS = np.random.default_rng(0).random((600, 3))
NORMALS = RANDOM_COLOURS / np.linalg.norm(RANDOM_COLOURS, axis=1, keepdims=True)
EXTRA_COLUMNS = {
    "i": np.random.default_rng(0).permutation(600),
    "row column": GRID,
    "valid": np.ones(600),
    "quality": RANDOM_COLOURS[:, 0],
    "r g b": np.rint(255 * RANDOM_COLOURS),
    "nx ny nz": NORMALS,
}


@pytest.mark.parametrize("names", EXTRA_COLUMNS)
def test_read_xyz_requires_header_for_leading_columns(tmp_path, names):
    path = tmp_path / "a.xyz"
    rows = np.column_stack([EXTRA_COLUMNS[names], POINTS])
    np.savetxt(path, rows)
    with pytest.raises(InputError, match=f"z may start in column 1 or {len(names.split()) + 1}"):
        read_raw(path)
    np.savetxt(path, rows, header=f"{names} x y z")
    assert read_raw(path).points == pytest.approx(POINTS)
    for points in (POINTS, POINTS / 1000, POINTS.round(), np.c_[GRID + 1, POINTS[:, 2]]):
        np.savetxt(path, np.column_stack([points, EXTRA_COLUMNS[names]]))
        assert read_raw(path).points == pytest.approx(points)


def write_two_triangles(directory, kind):
    """Write a mesh with a red map on its first triangle and a blue one on its second."""
    for name in ("red", "blue"):
        Image.new("RGB", (2, 2), name).save(directory / f"{name}.png")
    corners = [f"{x} {y} {z}" for z in (1, 2) for x, y in ((0, 0), (1, 0), (0, 1))]
    if kind == "obj":
        materials = (f"newmtl {name}\nmap_Kd {name}.png\n" for name in ("red", "blue", "unused"))
        (directory / "a.mtl").write_text("".join(materials))
        lines = ["mtllib a.mtl", *(f"v {corner}" for corner in corners), "vt 0 0"]
        lines += ["usemtl red", "f 1/1 2/1 3/1", "usemtl blue", "f 4/1 5/1 6/1"]
    else:  # As MeshLab writes it.
        lines = ["ply", "format ascii 1.0"]
        lines += ["comment TextureFile red.png", "comment TextureFile blue.png"]
        lines += ["element vertex 6", *(f"property float {axis}" for axis in "xyz")]
        lines += ["element face 2", "property list uchar int vertex_indices"]
        lines += ["property list uchar float texcoord", "property int texnumber", "end_header"]
        lines += [*corners, "3 0 1 2 6 0 0 1 0 0 1 0", "3 3 4 5 6 0 0 1 0 0 1 1"]
    (directory / f"a.{kind}").write_text("\n".join([*lines, ""]))
    return directory / f"a.{kind}"


@pytest.mark.parametrize("kind", ["obj", "ply"])
def test_read_mesh_requires_all_maps_or_none(tmp_path, kind):
    actual = read_raw(path := write_two_triangles(tmp_path, kind))
    assert actual.colours[np.argsort(actual.points[:, 2])].tolist() == (
        [[255, 0, 0]] * 3 + [[0, 0, 255]] * 3
    )
    (tmp_path / "blue.png").write_text("damaged")
    with pytest.raises(InputError, match=r"blue\.png cannot be read"):
        read_raw(path)
    (tmp_path / "blue.png").unlink()
    with pytest.raises(InputError, match=r"blue\.png is missing"):
        read_raw(path)
    (tmp_path / "red.png").unlink()
    assert (len(read_raw(path).points), read_raw(path).colours) == (6, None)
    assert tmp_path / "red.png" in build_scan_file(path, "a").materials  # A study reports it.


@pytest.mark.parametrize("encoding", ["ascii", "binary"])
def test_read_mesh_samples_ply_texture(tmp_path, encoding):
    rows, columns = np.indices((256, 256), np.uint8)
    Image.fromarray(np.dstack([columns, 255 - rows, 0 * rows])).save(tmp_path / "my skin.png")
    sphere = trimesh.creation.icosphere(2)
    sphere.visual = trimesh.visual.TextureVisuals(sphere.vertices[:, :2] / 2 + 0.5)
    content = sphere.export(file_type="ply", encoding=encoding)
    with_texture = content.replace(b"element", b"comment TextureFile my skin.png\nelement", 1)
    (tmp_path / "a.ply").write_bytes(with_texture)
    actual = read_raw(tmp_path / "a.ply")
    assert np.abs(actual.colours - (actual.points * (128, 128, 0) + (127.5, 127.5, 0))).max() < 1.01
