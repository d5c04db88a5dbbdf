"""Wavefront OBJ and its MTL materials. trimesh parses the geometry; it ignores map options."""

import io
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from facefuse_lib.data.readers.tables import read_text
from facefuse_lib.data.readers.textures import Primitive, read_texture, resolve_reference
from facefuse_lib.data.readers.validation import CORRUPT_FILE
from facefuse_lib.data.scan import scale_colours
from facefuse_lib.errors import InputError

MAP_OPTION = re.compile(
    r"-(?P<name>imfchan|type|colorspace)\s+(?P<word>\w+)\s+"
    r"|-(?P<option>\w+)(?P<values>(\s+([-+]?[\d.]+(e[-+]?\d+)?|on|off))+)\s+"
)
APPLIED_MAP_OPTIONS = {"o", "s", "mm", "clamp"}
FILTER_MAP_OPTIONS = {"blendu", "blendv", "bm", "boost", "cc", "texres"}  # No effect on a texel.
MIN_REFERENCED_VERTICES = 0.75  # As a fraction of all vertices.


class _Material(NamedTuple):
    """The diffuse part of an MTL material: `map_Kd`, its options, and `Kd`."""

    map_path: Path
    options: dict[str, list[str]]
    diffuse: list[str]


def _find_libraries(path: Path) -> list[Path]:
    """Return the MTL files that an OBJ names, whether or not they exist."""
    libraries = []
    content = path.read_bytes() if path.is_file() else b""
    for match in re.finditer(rb"mtllib[ \t]+([^\0\r\n]*[^\0\s])", content):
        if b"#" in content[content.rfind(b"\n", 0, match.start()) + 1 : match.start()]:
            continue
        names = match[1].decode(errors="replace")
        # One line may name several libraries, and a name may contain spaces.
        libraries += [
            resolve_reference(x, path.parent) for x in re.split(r"(?i)(?<=\.mtl)\s+", names)
        ]
    return list(dict.fromkeys(libraries))


def _read_materials(libraries: list[Path]) -> dict[str, _Material]:
    """Return each material that has a diffuse map, by name."""
    materials = {}
    for library in filter(Path.is_file, libraries):
        try:
            text = read_text(library)
        except InputError as error:
            raise InputError(f"{library.name}: {error}") from error
        for block in re.split(r"(?im)^[ \t]*(?=newmtl\b)", text):
            statements = re.findall(r"(?m)^[ \t]*(\w+)[ \t]+(.*\S)", block)
            fields = {keyword.lower(): value for keyword, value in statements}
            if not (map_name := fields.get("map_kd")):
                continue
            options = {}
            while match := MAP_OPTION.match(map_name):
                options[match["name"] or match["option"]] = (
                    match["word"] or match["values"]
                ).split()
                map_name = map_name[match.end() :]
            name = " ".join(fields.get("newmtl", "").partition("#")[0].split())
            diffuse = fields.get("kd", "1").partition("#")[0].split()
            materials[name] = _Material(
                resolve_reference(map_name, library.parent), options, diffuse
            )
    return materials


def find_obj_dependencies(path: Path) -> list[Path]:
    """Return an OBJ's material libraries and texture maps, whether or not they exist."""
    libraries = _find_libraries(path)
    try:
        materials = _read_materials(libraries)
    except InputError:  # It is reported when the mesh is loaded.
        return libraries
    return [*libraries, *(material.map_path for material in materials.values())]


def _apply_material(mesh: dict[str, Any], uv: np.ndarray, material: _Material) -> Primitive:
    """Build a textured primitive, with the map's scale, offset, clamping, gain and tint applied."""
    options = material.options
    for option in options.keys() - APPLIED_MAP_OPTIONS - FILTER_MAP_OPTIONS:
        if not re.fullmatch(r"[0. ]+|sRGB", " ".join(options[option])):
            raise InputError(
                f"the option -{option} {' '.join(options[option])} of map_Kd "
                f"{material.map_path.name} is not supported. Bake it into the map, or remove it."
            )

    def get_pair(option: str, defaults: tuple[int, int]) -> np.ndarray:
        values = options.get(option, [])
        return np.array([*values, *defaults[len(values) :]][:2], float)

    texture = read_texture(material.map_path, material.map_path.name)
    base, gain = get_pair("mm", (0, 1))
    # Exporters write an arbitrary grey Kd beside a map, so only its hue is applied.
    diffuse = np.array(material.diffuse, float)
    tint = diffuse / diffuse.max() if np.ptp(diffuse) else np.ones(3)
    if (base, gain) != (0, 1) or np.ptp(tint):
        texture = np.rint((255 * base + gain * texture) * tint).clip(0, 255).astype(np.uint8)
    return Primitive(
        mesh["vertices"],
        faces=mesh["faces"],
        uv=uv * get_pair("s", (1, 1)) + get_pair("o", (0, 0)),
        texture=texture,
        wrap=("clamp", "clamp") if options.get("clamp") == ["on"] else ("repeat", "repeat"),
    )


def _build_untextured(mesh: dict[str, Any]) -> Primitive:
    """Build a primitive from trimesh's vertices and optional vertex colours."""
    colours = mesh.get("vertex_colors")
    return Primitive(mesh["vertices"], None if colours is None else scale_colours(colours))


def _check_last_line(text: str) -> None:
    """Reject a file that ends inside a face or a vertex."""
    *_, previous, last = (line.split() for line in ["", *text[-1000:].split("\n")])
    is_partial_face = last[:1] == ["f"] and (
        len(last) < 4 or last[1].count("/") > last[-1].count("/")
    )
    is_partial_vertex = previous[:1] == last[:1] == ["v"] and len(last) < len(previous)
    if is_partial_face or is_partial_vertex:
        raise InputError(f"its last line, {' '.join(last)!r}, is incomplete. {CORRUPT_FILE}")


def read_obj_primitives(path: Path) -> list[Primitive]:
    """Read one primitive per material, or a single one if no texture map is available."""
    from trimesh.exchange.obj import load_obj

    text = "\n" + read_text(path).replace("\t", " ")
    text = re.sub(r"\n +", "\n", re.sub(r"#.*", "", text))
    _check_last_line(text)
    materials = _read_materials(_find_libraries(path))
    if "\nvt " not in text or not any(m.map_path.is_file() for m in materials.values()):
        return [_build_untextured(load_obj(io.StringIO("".join(re.findall(r"\nv .*", text)))))]
    if "\nf " not in text:
        raise InputError(f"it has a texture but no faces. {CORRUPT_FILE}")
    # trimesh counts a negative index from the end of the file, not from the face.
    relative_face = re.search(r"\nf [^\n-]*-", text)
    if relative_face and max(text.rfind("\nv "), text.rfind("\nvt ")) > relative_face.start():
        raise InputError(
            "it has negative (relative) indices between blocks of vertices. "
            "Export it with absolute indices."
        )

    # trimesh reports a group's material only if it finds the name in the first library.
    library = "".join(f"newmtl {name}\n" for name in materials)
    text = re.sub(r"\nusemtl (.*)", lambda match: "\nusemtl " + " ".join(match[1].split()), text)
    resolver: Any = {"materials": library}
    meshes = load_obj(io.StringIO("mtllib materials" + text), resolver)["geometry"]
    primitives = []
    for mesh in meshes.values():
        name = getattr(getattr(mesh["visual"], "material", None), "name", "")
        material = materials.get(name)
        if len(materials) == 1 and text.count("\nusemtl ") < 2:  # The only map needs no name.
            (material,) = materials.values()
        uv = getattr(mesh["visual"], "uv", None)
        if material is None or uv is None:
            primitives.append(_build_untextured(mesh))
        else:
            primitives.append(_apply_material(mesh, uv, material))
    vertex_count = text.count("\nv ")
    referenced_count = sum(len(primitive.points) for primitive in primitives)
    if referenced_count < MIN_REFERENCED_VERTICES * vertex_count:
        raise InputError(
            f"only {referenced_count:,} of its {vertex_count:,} vertices are in a face, as if it "
            "were truncated. Export it again, without unreferenced vertices."
        )
    return primitives
