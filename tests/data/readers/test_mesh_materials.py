"""Each glTF and MTL feature that moves or colours a vertex is applied or rejected."""

import io
import json
import struct
from pathlib import Path

import numpy as np
import pytest
import trimesh
from PIL import Image

from facefuse_lib.data.readers.scan_formats import read_scan
from facefuse_lib.errors import InputError
from facefuse_lib.studies.own_data import open_scan

MESHES = Path(__file__).with_name("scans") / "meshes"
RED, GREEN, BLUE, WHITE = [255, 0, 0], [0, 255, 0], [0, 0, 255], [255, 255, 255]
TEXTURE = Image.fromarray(np.array([[RED, GREEN], [BLUE, WHITE]], np.uint8))
TRIANGLE = np.array([[1, 0, 0], [0, 2, 0], [0, 0, 3]], "<f4")


def write_glb(directory, uv=(0.25, 0.25), **overrides):
    """Write `TRIANGLE` with `uv` at each vertex. `overrides` update the JSON objects by name."""
    image = io.BytesIO()
    TEXTURE.save(image, "png")
    views = [
        TRIANGLE.tobytes(),
        np.array([uv] * 3, "<f4").tobytes(),
        np.array([[49152, 49152]] * 3, "<u2").tobytes(),
        image.getvalue(),
    ]
    offsets = np.cumsum([0, *map(len, views)]).tolist()

    def build(name, **defaults):
        return defaults | overrides.get(name, {})

    model = build("pbr", baseColorTexture=build("reference", index=0))
    attributes = build("attributes", POSITION=0, TEXCOORD_0=1, TEXCOORD_1=2)
    document = build(
        "document",
        asset={"version": "2.0"},
        scenes=[{"nodes": [0]}],
        nodes=[build("parent", children=[1]), build("node", mesh=0)],
        meshes=[{"primitives": [build("primitive", attributes=attributes, material=0)]}],
        materials=[build("material", pbrMetallicRoughness=model)],
        textures=[{"source": 0, "sampler": 0}],
        samplers=[build("sampler")],
        images=[build("image", bufferView=3, mimeType="image/png")],
        accessors=[
            build("positions", bufferView=0, componentType=5126, count=3, type="VEC3"),
            build("uv0", bufferView=1, componentType=5126, count=3, type="VEC2"),
            build("uv1", bufferView=2, componentType=5123, count=3, type="VEC2", normalized=True),
        ],
        bufferViews=[
            {"buffer": 0, "byteOffset": offset, "byteLength": len(view)}
            for offset, view in zip(offsets, views, strict=False)
        ],
        buffers=[{"byteLength": offsets[-1]}],
    )
    chunks = b""
    for kind, content in ((b"JSON", json.dumps(document).encode()), (b"BIN\0", b"".join(views))):
        content += b" " * (-len(content) % 4)
        chunks += struct.pack("<I4s", len(content), kind) + content
    path = directory / "a.glb"
    path.write_bytes(struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks)
    return path


def build_uv_transform(**properties):
    return {"reference": {"extensions": {"KHR_texture_transform": properties}}}


@pytest.mark.parametrize("name", ["plain", "texture_transform", "second_uv_set"])
def test_open_scan_samples_declared_glb_coordinates(name):
    red, _, blue = open_scan(MESHES / f"{name}.glb", axes="x,y,z", units="mm").colours.T
    assert blue.min() > 150
    assert red.max() < 100


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, RED),
        ({"reference": {"texCoord": 1}}, WHITE),
        (build_uv_transform(texCoord=1), WHITE),
        (build_uv_transform(offset=[0, 0.5]), BLUE),
        (build_uv_transform(scale=[3, 1]), GREEN),
        (build_uv_transform(rotation=np.pi / 2), BLUE),  # (u, v) becomes (v, -u).
        ({"uv": (1.25, 0.25)}, RED),
        ({"uv": (2.25, 1.25), "sampler": {"wrapS": 33071}}, GREEN),
        ({"uv": (1.25, 1.25), "sampler": {"wrapT": 33648}}, BLUE),
        # Linear 0.5 is 188 in sRGB.
        ({"uv": (0.75, 0.75), "pbr": {"baseColorFactor": [1, 0.5, 0, 1]}}, [255, 188, 0]),
        ({"material": {"extensions": {"KHR_materials_unlit": {}}}}, RED),
        (
            {
                "material": {
                    "extensions": {
                        "KHR_materials_pbrSpecularGlossiness": {
                            "diffuseTexture": {"index": 0, "texCoord": 1}
                        }
                    }
                }
            },
            WHITE,
        ),
    ],
)
def test_read_glb_applies_material(tmp_path, options, expected):
    assert read_scan(write_glb(tmp_path, **options)).colours.tolist() == [expected] * 3


def test_read_glb_multiplies_texture_by_vertex_colours(tmp_path):
    identity = np.eye(3, dtype="<f4").tobytes()
    path = write_glb(tmp_path, (0.75, 0.75), attributes={"COLOR_0": 0})
    path.write_bytes(path.read_bytes().replace(TRIANGLE.tobytes(), identity))
    assert read_scan(path).colours.tolist() == [RED, GREEN, BLUE]


def test_read_glb_composes_node_transforms_as_trimesh_does(tmp_path):
    matrix = trimesh.transformations.rotation_matrix(0.7, (1, 2, 3), (4, 5, 6))
    node = {"translation": [1, 2, 3], "rotation": [0.5, 0.5, 0.5, 0.5], "scale": [2, 3, -4]}
    path = write_glb(tmp_path, parent={"matrix": matrix.T.ravel().tolist()}, node=node)
    expected = trimesh.load(path, force="mesh", process=False).vertices
    np.testing.assert_allclose(read_scan(path).points, expected, atol=1e-6)


def test_read_glb_applies_morph_weights_and_sparse_values(tmp_path):
    path = write_glb(tmp_path, primitive={"targets": [{"POSITION": 0}]}, node={"weights": [0.5]})
    np.testing.assert_array_equal(read_scan(path).points, 1.5 * TRIANGLE)
    sparse = {
        "count": 1,
        "indices": {"bufferView": 0, "componentType": 5121},  # The first byte of 1.0 is 0.
        "values": {"bufferView": 1},
    }
    path = write_glb(tmp_path, positions={"sparse": sparse})
    assert read_scan(path).points.tolist() == [[0.25] * 3, [0, 2, 0], [0, 0, 3]]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"node": {"extensions": {"EXT_mesh_gpu_instancing": {}}}}, "EXT_mesh_gpu_instancing"),
        ({"document": {"extensionsRequired": ["KHR_draco_mesh_compression"]}}, "KHR_draco"),
        ({"document": {"extensionsRequired": ["KHR_texture_basisu"]}}, "KHR_texture_basisu"),
        ({"reference": {"texCoord": 2}}, "TEXCOORD_2"),
        ({"node": {"skin": 0}}, "skin"),
        ({"node": {"children": [0]}}, "node 0"),
        ({"image": {"uri": "skin.png"}}, "skin.png"),
        ({"image": {"bufferView": 0}}, r"images\[0\]"),
    ],
)
def test_read_glb_rejects_unsupported_feature(tmp_path, options, expected):
    with pytest.raises(InputError, match=expected):
        read_scan(write_glb(tmp_path, **options))


@pytest.mark.filterwarnings("ignore")
def test_read_glb_raises_only_input_error_on_fuzzed_file(tmp_path, mutations):
    path = write_glb(tmp_path)
    for content in mutations(path.read_bytes()):
        path.write_bytes(content)
        try:
            assert np.isfinite(read_scan(path).points).all()
        except InputError as error:
            assert path.name in str(error)


def write_obj(directory, material, faces="vt 0.25 0.25\nf 1/1 2/1 3/1\n"):
    """Write a triangle whose material is in the second of two libraries."""
    TEXTURE.save(directory / "my map.png")
    (directory / "a.mtl").write_text("newmtl unused\nmap_Kd missing.png\n")
    (directory / "b.mtl").write_text(f"newmtl my skin\n{material} my map.png\n")
    vertices = "v 1 0 0\nv 0 2 0\nv 0 0 3\n"
    (directory / "a.obj").write_text(f"mtllib a.mtl b.mtl\n{vertices}usemtl my skin\n{faces}")
    return directory / "a.obj"


@pytest.mark.parametrize(
    ("material", "expected"),
    [
        ("map_Kd", BLUE),
        ("map_Kd -o 0.5", WHITE),
        ("map_Kd -s 1 3 1", RED),
        ("map_Kd -s 3 1 1 -o -0.5 0.5 0", RED),
        ("map_Kd -o 1 0 0", BLUE),
        ("map_Kd -clamp on -o 1 0 0", WHITE),
        ("map_Kd -mm 0.2 0.4", [51, 51, 153]),
        ("map_Kd -blendu off -bm 1.0 -t 0 0 0", BLUE),
        ("Kd 0.8 0.8 0.8\nmap_Kd", BLUE),
        ("Kd 1 1 0.2\nmap_Kd", [0, 0, 51]),
    ],
)
def test_read_obj_applies_map_options(tmp_path, material, expected):
    assert read_scan(write_obj(tmp_path, material)).colours.tolist() == [expected] * 3


@pytest.mark.parametrize("option", ["-t 1 1 1", "-imfchan r", "-type sphere", "-unknown 2"])
def test_read_obj_rejects_unsupported_map_option(tmp_path, option):
    with pytest.raises(InputError, match=option):
        read_scan(write_obj(tmp_path, f"map_Kd {option}"))


def test_read_obj_applies_or_rejects_relative_indices(tmp_path):
    face = "vt 0.25 0.25\nf -3/-1 -2/-1 -1/-1\n"
    assert read_scan(write_obj(tmp_path, "map_Kd", face)).colours.tolist() == [BLUE] * 3
    with pytest.raises(InputError, match="relative"):
        read_scan(write_obj(tmp_path, "map_Kd", face + face.replace("0.25", "0.75")))


def test_read_obj_rejects_texture_with_exif_orientation(tmp_path):
    path = write_obj(tmp_path, "map_Kd")
    exif = Image.Exif()
    exif[274] = 3
    TEXTURE.save(tmp_path / "my map.png", exif=exif)
    with pytest.raises(InputError, match="orientation 3"):
        read_scan(path)
