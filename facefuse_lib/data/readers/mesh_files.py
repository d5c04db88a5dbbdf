"""Meshes as point clouds: OBJ, GLB, STL and textured PLY."""

import io
import re
from pathlib import Path

import numpy as np
import pandas as pd

from facefuse_lib.data.readers.gltf_files import read_glb_primitives
from facefuse_lib.data.readers.obj_files import find_obj_dependencies, read_obj_primitives
from facefuse_lib.data.readers.point_files import read_ply
from facefuse_lib.data.readers.textures import Primitive, read_texture, resolve_reference
from facefuse_lib.data.readers.validation import check_point_count
from facefuse_lib.data.scan import Scan
from facefuse_lib.errors import InputError

# A phone's mesh has few vertices, and its detail is in the texture, so a textured mesh is
# subdivided until it has `TARGET_TRIANGLES`. One below `MIN_TRIANGLES` cannot be a face.
MIN_TRIANGLES = 200
TARGET_TRIANGLES = 60_000
MAX_PLY_HEADER_BYTES = 65_536


def find_material_files(path: Path) -> list[Path]:
    """Return the material libraries and texture maps that a mesh names. They need not exist."""
    if path.suffix.lower() == ".obj":
        return find_obj_dependencies(path)
    if path.suffix.lower() != ".ply" or not path.is_file():
        return []
    with path.open("rb") as file:
        header = file.read(MAX_PLY_HEADER_BYTES).decode(errors="replace")
    names = re.findall(r"(?im)^\s*comment[ \t]+TextureFile[ \t]+([^\0\n]*[^\0\s])", header)
    return [resolve_reference(name, path.parent) for name in names]


def _read_ply_primitives(path: Path) -> list[Primitive]:
    """Read one primitive per texture map of a PLY file."""
    from trimesh.exchange.ply import load_ply

    cloud = read_ply(path)  # This also validates the file's length.
    map_paths = find_material_files(path)
    mesh = load_ply(io.BytesIO(path.read_bytes()), skip_materials=True)
    if "visual" not in mesh:
        if cloud.colours is None:
            raise InputError(
                f"it names the texture map {map_paths[0].name}, but has no faces with texture "
                "coordinates. Export it with vertex colours, or remove the map to use the shape."
            )
        return [Primitive(cloud.points, cloud.colours)]
    face_element = mesh["metadata"]["_ply_raw"]["face"]
    map_indices = np.zeros(len(mesh["faces"]), int)
    if "texnumber" in face_element["properties"]:  # MeshLab's map index for each face.
        map_indices = np.ravel(face_element["data"]["texnumber"]).clip(0)
    primitives = []
    for map_index in np.unique(map_indices):
        faces = mesh["faces"][map_indices == map_index]
        vertex_indices, local_faces = np.unique(faces, return_inverse=True)
        primitive = Primitive(
            mesh["vertices"][vertex_indices],
            faces=local_faces.reshape(faces.shape),
            uv=mesh["visual"].uv[vertex_indices],
            texture=read_texture(map_paths[map_index], map_paths[map_index].name),
        )
        primitives.append(primitive)
    return primitives


def _read_stl_primitives(path: Path) -> list[Primitive]:
    """Read one primitive per solid of an STL file."""
    from trimesh.exchange.stl import load_stl

    loaded = load_stl(io.BytesIO(path.read_bytes()))
    return [Primitive(solid["vertices"]) for solid in loaded.get("geometry", {"": loaded}).values()]


PRIMITIVE_READERS = {
    ".ply": _read_ply_primitives,
    ".obj": read_obj_primitives,
    ".glb": read_glb_primitives,
    ".stl": _read_stl_primitives,
}


def read_mesh(path: Path) -> Scan:
    """Read the vertices of an OBJ, GLB, STL or PLY file, with their colours."""
    suffix = path.suffix.lower()
    if suffix == ".ply" and not any(map(Path.is_file, find_material_files(path))):
        return read_ply(path)
    primitives = PRIMITIVE_READERS[suffix](path)
    check_point_count(sum(len(primitive.points) for primitive in primitives))
    triangle_count = sum(len(p.faces) for p in primitives if p.faces is not None)
    subdivisions = 0
    while MIN_TRIANGLES <= triangle_count * 4**subdivisions < TARGET_TRIANGLES:
        subdivisions += 1
    samples = [primitive.sample(subdivisions) for primitive in primitives]
    width = max(sample.shape[1] for sample in samples)  # A primitive with no colour is black.
    rows = np.vstack([np.pad(sample, ((0, 0), (0, width - sample.shape[1]))) for sample in samples])
    rows = rows[~pd.DataFrame(rows).duplicated([0, 1, 2]).to_numpy()]  # Seams repeat vertices.
    return Scan(rows[:, :3], colours=rows[:, 3:].astype(np.uint8) if width > 3 else None)
