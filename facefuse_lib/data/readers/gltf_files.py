"""Binary glTF 2.0 (GLB). Each feature that moves or colours a vertex is applied or rejected.

trimesh is not used here: it silently drops texture transforms, UV sets, wrap modes, sparse
accessors and morph weights.
"""

import base64
import io
import json
import re
import struct
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from facefuse_lib.data.readers.textures import Primitive, WrapMode, multiply_srgb, read_texture
from facefuse_lib.data.readers.validation import CORRUPT_FILE, check_point_count
from facefuse_lib.data.scan import scale_colours
from facefuse_lib.errors import InputError

JsonObject = dict[str, Any]

COMPONENT_TYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
COMPONENT_COUNTS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4}
WRAP_MODES: dict[int, WrapMode] = {10497: "repeat", 33071: "clamp", 33648: "mirror"}
TRIANGLES, TRIANGLE_STRIP, TRIANGLE_FAN = 4, 5, 6
SPECULAR_GLOSSINESS = "KHR_materials_pbrSpecularGlossiness"
APPLIED_EXTENSIONS = {
    "KHR_texture_transform",
    "KHR_mesh_quantization",
    "EXT_texture_webp",
    SPECULAR_GLOSSINESS,
}
# These change lighting or metadata, but neither positions nor base colours.
NEUTRAL_EXTENSIONS = re.compile(
    r"KHR_materials_(unlit|specular|ior|clearcoat|sheen|emissive_strength|anisotropy|iridescence"
    r"|transmission|volume|dispersion|variants)|(KHR|EXT)_lights_\w+|KHR_xmp\w*"
)
# Unless the file requires one of these, it holds the same data in a core encoding too.
ENCODING_EXTENSIONS = re.compile(
    r"\w+_(draco_mesh_compression|meshopt_compression|basisu|avif|dds)"
)
TRIMESH_DEFAULT_FACTOR = 0.4  # trimesh writes this grey beside a texture when none was chosen.


class _GlbFile:
    """The JSON document and the binary chunk of a GLB file."""

    def __init__(self, content: bytes) -> None:
        magic, version, size, json_size = struct.unpack_from("<4sIII", content)
        if (magic, version) != (b"glTF", 2) or size > len(content):
            raise InputError(f"it is not a complete GLB file of version 2. {CORRUPT_FILE}")
        extensions: set[str] = set()

        def record_extensions(json_object: JsonObject) -> JsonObject:
            extensions.update(json_object.get("extensions") or ())
            return json_object

        self.document = json.loads(content[20 : 20 + json_size], object_hook=record_extensions)
        self.binary = memoryview(content)[28 + json_size :]
        self.textures: dict[int, np.ndarray] = {}
        required = set(self.document.get("extensionsRequired", ()))
        for name in sorted((extensions | required) - APPLIED_EXTENSIONS):
            has_fallback = ENCODING_EXTENSIONS.fullmatch(name) and name not in required
            if not has_fallback and not NEUTRAL_EXTENSIONS.fullmatch(name):
                raise InputError(
                    f"it uses the glTF extension {name}, which is not supported. "
                    "Export it without that extension, and without compression."
                )

    def read_view(self, index: int) -> memoryview:
        """Return the bytes of a buffer view."""
        view = self.document["bufferViews"][index]
        buffer = self.document["buffers"][view["buffer"]]
        content = memoryview(_decode_uri(buffer["uri"])) if "uri" in buffer else self.binary
        return content[view.get("byteOffset", 0) :][: view["byteLength"]]

    def read_array(self, source: JsonObject, shape: tuple[int, int], component: int) -> np.ndarray:
        """Return the strided array at the `bufferView` and `byteOffset` of `source`."""
        dtype = np.dtype(COMPONENT_TYPES[component])
        index = source["bufferView"]
        stride = self.document["bufferViews"][index].get("byteStride") or shape[1] * dtype.itemsize
        offset = source.get("byteOffset", 0)
        return np.ndarray(shape, dtype, self.read_view(index), offset, (stride, dtype.itemsize))

    def read_accessor(self, index: int) -> np.ndarray:
        """Return shape (count, components), as floats, with sparse values and normalisation."""
        accessor = self.document["accessors"][index]
        component = accessor["componentType"]
        width = COMPONENT_COUNTS[accessor["type"]]
        if "bufferView" in accessor:
            values = self.read_array(accessor, (accessor["count"], width), component).astype(float)
        else:
            values = np.zeros((check_point_count(accessor["count"]), width))
        if sparse := accessor.get("sparse"):
            count = sparse["count"]
            rows = self.read_array(
                sparse["indices"], (count, 1), sparse["indices"]["componentType"]
            )
            values[rows[:, 0]] = self.read_array(sparse["values"], (count, width), component)
        dtype = np.dtype(COMPONENT_TYPES[component])
        if accessor.get("normalized") and dtype.kind != "f":
            return np.maximum(values / np.iinfo(dtype).max, -1)
        return values

    def read_attribute(self, primitive: JsonObject, name: str, weights: list[float]) -> np.ndarray:
        """Return a vertex attribute, displaced by the morph targets at their default `weights`."""
        values = self.read_accessor(primitive["attributes"][name])
        for weight, target in zip(weights, primitive.get("targets", ()), strict=False):
            if weight and name in target:
                values += weight * self.read_accessor(target[name])
        return values

    def read_faces(self, primitive: JsonObject, vertex_count: int) -> np.ndarray | None:
        """Return shape (m, 3), or None for points and lines."""
        indices = np.arange(vertex_count)
        if "indices" in primitive:
            indices = self.read_accessor(primitive["indices"]).astype(int).ravel()
        mode = primitive.get("mode", TRIANGLES)
        if mode in (TRIANGLE_STRIP, TRIANGLE_FAN):
            first = (
                indices[:-2] if mode == TRIANGLE_STRIP else np.full(len(indices) - 2, indices[0])
            )
            return np.column_stack([first, indices[1:-1], indices[2:]])
        return indices.reshape(-1, 3) if mode == TRIANGLES else None

    def read_image(self, texture: JsonObject) -> np.ndarray:
        """Return a texture's pixels, decoding each image once."""
        index = (_get_extension(texture, "EXT_texture_webp") or texture)["source"]
        if index not in self.textures:
            image = self.document["images"][index]
            content = (
                _decode_uri(image["uri"]) if "uri" in image else self.read_view(image["bufferView"])
            )
            self.textures[index] = read_texture(io.BytesIO(content), f"images[{index}]")
        return self.textures[index]

    def get_base_colour(self, primitive: JsonObject) -> tuple[JsonObject | None, np.ndarray]:
        """Return the material's base colour texture reference, if any, and its RGB factor."""
        material = (
            self.document["materials"][primitive["material"]] if "material" in primitive else {}
        )
        if model := _get_extension(material, SPECULAR_GLOSSINESS):
            reference, factor = model.get("diffuseTexture"), model.get("diffuseFactor")
        else:
            model = material.get("pbrMetallicRoughness", {})
            reference, factor = model.get("baseColorTexture"), model.get("baseColorFactor")
        if not reference and not any((factor or [1])[:3]) and "emissiveTexture" in material:
            # A black surface that emits its texture is how some exporters write an unlit scan.
            reference, factor = material["emissiveTexture"], material.get("emissiveFactor", [0] * 3)
        factors = np.array(factor or [1, 1, 1], float)[:3]
        is_from_trimesh = "trimesh" in self.document["asset"].get("generator", "")
        if is_from_trimesh and np.allclose(factors, TRIMESH_DEFAULT_FACTOR):
            return reference, np.ones(3)
        return reference, factors

    def read_primitive(self, primitive: JsonObject, weights: list[float]) -> Primitive:
        """Read a primitive in its node's coordinates."""
        points = self.read_attribute(primitive, "POSITION", weights)
        reference, factors = self.get_base_colour(primitive)
        colours = None
        if "COLOR_0" in primitive["attributes"]:
            colours = scale_colours(self.read_attribute(primitive, "COLOR_0", weights)[:, :3])
        if not reference:
            if colours is not None:
                colours = np.rint(colours * factors.clip(0, 1)).astype(np.uint8)
            return Primitive(points, colours)

        transform = _get_extension(reference, "KHR_texture_transform")
        uv_set = f"TEXCOORD_{transform.get('texCoord', reference.get('texCoord', 0))}"
        if uv_set not in primitive["attributes"]:
            raise InputError(f"a textured primitive has no {uv_set}. Export it with its UV set.")
        uv = self.read_attribute(primitive, uv_set, weights) * transform.get("scale", (1, 1))
        cos, sin = np.cos(transform.get("rotation", 0)), np.sin(transform.get("rotation", 0))
        uv = uv @ np.array([[cos, -sin], [sin, cos]]) + transform.get("offset", (0, 0))
        uv[:, 1] = 1 - uv[:, 1]  # The origin of glTF is the top left.

        texture = self.document["textures"][reference["index"]]
        sampler = self.document["samplers"][texture["sampler"]] if "sampler" in texture else {}
        wrap_u, wrap_v = (WRAP_MODES[sampler.get(key, 10497)] for key in ("wrapS", "wrapT"))
        pixels = self.read_image(texture)
        if (factors != 1).any():
            pixels = multiply_srgb(np.arange(256)[:, None], factors)[pixels, np.arange(3)]
        faces = self.read_faces(primitive, len(points))
        return Primitive(points, colours, faces, uv, pixels, (wrap_u, wrap_v))

    def traverse_scene(self) -> Iterator[tuple[JsonObject, np.ndarray]]:
        """Yield each node of the default scene with its (4, 4) transform to scene coordinates."""
        roots = self.document["scenes"][self.document.get("scene", 0)]["nodes"]
        stack = [(index, np.eye(4)) for index in roots]
        visited = set()
        while stack:
            index, parent_transform = stack.pop()
            if index in visited:
                raise InputError(f"node {index} occurs twice in its scene. {CORRUPT_FILE}")
            visited.add(index)
            node = self.document["nodes"][index]
            transform = parent_transform @ _get_local_transform(node)
            yield node, transform
            stack += [(child, transform) for child in node.get("children", ())]


def _get_extension(json_object: JsonObject, name: str) -> JsonObject:
    """Return an object's properties for the extension `name`, or an empty dict."""
    return json_object.get("extensions", {}).get(name, {})


def _decode_uri(uri: str) -> bytes:
    """Decode a data URI. An external file is rejected, since the cache would not see it change."""
    if not uri.startswith("data:"):
        raise InputError(
            f"it refers to the external file {uri!r}. Export it with all data embedded."
        )
    return base64.b64decode(uri.partition(",")[2])


def _get_local_transform(node: JsonObject) -> np.ndarray:
    """Return shape (4, 4): a node's column-major matrix, or its translation, rotation and scale."""
    if "matrix" in node:
        return np.reshape(node["matrix"], (4, 4)).T
    transform = np.eye(4)
    rotation = Rotation.from_quat(node.get("rotation", (0, 0, 0, 1))).as_matrix()
    transform[:3, :3] = rotation * node.get("scale", (1, 1, 1))
    transform[:3, 3] = node.get("translation", (0, 0, 0))
    return transform


def read_glb_primitives(path: Path) -> list[Primitive]:
    """Read the primitives of a GLB file's default scene, in scene coordinates."""
    file = _GlbFile(path.read_bytes())
    primitives = []
    point_count = 0
    for node, transform in file.traverse_scene():
        if "mesh" not in node:
            continue
        if "skin" in node:
            raise InputError("its mesh has a skin. Export it with the pose applied, and no rig.")
        mesh = file.document["meshes"][node["mesh"]]
        for description in mesh["primitives"]:
            primitive = file.read_primitive(
                description, node.get("weights", mesh.get("weights", []))
            )
            point_count = check_point_count(point_count + len(primitive.points))
            points = primitive.points @ transform[:3, :3].T + transform[:3, 3]
            primitives.append(replace(primitive, points=points))
    return primitives
