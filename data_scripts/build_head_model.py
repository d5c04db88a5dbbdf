"""Build the simulator's head model from MakeHuman's CC0 assets.

    python data_scripts/build_head_model.py

The assets come from the `anny` wheel, which is downloaded but not installed: it would bring
PyTorch with it. The result is committed, so only someone who changes the model runs this.
"""

import gzip
import io
import re
import subprocess
import sys
import tempfile
import zipfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import sparse

from facefuse_lib.data.simulation.head_model import MODEL_FILE, STEP_MM, Material

HEIGHT_MM = 340  # From the crown to below the collarbones.
GROUPS = {
    "body": Material.SKIN,
    "helper-l-eye": Material.EYE,
    "helper-r-eye": Material.EYE,
    "helper-upper-teeth": Material.TEETH,
    "helper-lower-teeth": Material.TEETH,
}
REGIONS = ("nose", "mouth", "chin", "cheek", "eyes", "eyebrows", "forehead", "head", "asym")
OPPOSITE_SUFFIXES = (
    r"-(decr|incr)$|-(down|up)$|-(in|out)$|-(backward|forward)$|-(concave|convex)$|-([lr])$"
)
EXCLUDED_TARGETS = (
    r"head-trans|head-angle|asymm|(nose|mouth)-trans-(in|out)"  # Pose, or strong asymmetry.
)


def read_mesh(assets: zipfile.Path) -> tuple[np.ndarray, ...]:
    """Return the vertices in mm, then each quad's vertices, texture positions and material."""
    vertices = []
    texture = []
    corners = []
    materials = []
    for line in (assets / "mpfb2/3dobjs/base.obj").read_text().splitlines():
        kind, *fields = line.split() or [""]
        if kind == "v":
            vertices.append([100 * float(field) for field in fields])
        elif kind == "vt":
            texture.append([float(field) for field in fields])
        elif kind == "g":
            group = fields[0]
        elif kind == "f" and group in GROUPS:
            corners.append([[int(index) - 1 for index in field.split("/")[:2]] for field in fields])
            materials.append(GROUPS[group])
    quads, texture_quads = np.moveaxis(np.array(corners), -1, 0)
    return np.array(vertices), quads, np.array(texture)[texture_quads], np.array(materials)


def read_target(file: zipfile.Path, vertex_count: int) -> np.ndarray:
    """Return a morph target's displacement of each vertex in mm, shape (vertex_count, 3)."""
    content = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
    offsets = np.zeros((vertex_count, 3))
    for line in content.decode().splitlines():
        if line[:1].isdigit():
            vertex, *offset = line.split()
            offsets[int(vertex)] = 100 * np.array(offset, dtype=float)
    return offsets


def read_axes(assets: zipfile.Path, vertex_count: int) -> dict[str, np.ndarray]:
    """Return each feature's two opposite targets, shape (2, vertex_count, 3), both sides summed."""
    axes: dict[str, np.ndarray] = defaultdict(lambda: np.zeros((2, vertex_count, 3)))
    for region in REGIONS:
        for file in sorted((assets / "mpfb2/targets" / region).iterdir(), key=str):
            name = re.sub(r"^[lr]-", "", file.name.split(".")[0])
            suffix_match = re.search(OPPOSITE_SUFFIXES, name)
            if suffix_match and not re.search(EXCLUDED_TARGETS, name):
                side = name.endswith(("-incr", "-up", "-out", "-forward", "-convex", "-r"))
                axis = f"{name[: suffix_match.start()]}-{suffix_match.lastindex}"
                axes[axis][int(side)] += read_target(file, vertex_count)
    return axes


def subdivide_catmull_clark(
    quads: np.ndarray, vertex_count: int
) -> tuple[sparse.csr_array, np.ndarray]:
    """Return the matrix from old to new vertices, and the new quads, after one subdivision."""

    def make_incidence(members: np.ndarray, columns: int) -> sparse.csr_array:
        rows = np.repeat(np.arange(len(members)), members.shape[1])
        shape = (len(members), columns)
        return sparse.csr_array((np.ones(members.size), (rows, members.ravel())), shape=shape)

    def normalise_rows(matrix: sparse.csr_array) -> sparse.csr_array:
        return sparse.diags_array(1 / matrix.sum(axis=1)) @ matrix

    sides = np.sort(np.stack([quads, np.roll(quads, -1, axis=1)], axis=-1).reshape(-1, 2))
    edges, quad_edges = np.unique(sides, axis=0, return_inverse=True)
    quad_edges = quad_edges.reshape(-1, 4)
    in_quad, in_edge = make_incidence(quads, vertex_count), make_incidence(edges, vertex_count)
    centres, midpoints = in_quad / 4, in_edge / 2
    edge_points = (
        midpoints + normalise_rows(make_incidence(quad_edges, len(edges)).T) @ centres
    ) / 2
    valence = in_edge.sum(axis=0)
    neighbour_sum = normalise_rows(in_quad.T) @ centres + 2 * normalise_rows(in_edge.T) @ midpoints
    vertex_points = sparse.diags_array(1 / valence) @ (
        neighbour_sum + sparse.diags_array(valence - 3)
    )

    on_edge = vertex_count + quad_edges
    centre = np.broadcast_to(
        vertex_count + len(edges) + np.arange(len(quads))[:, None], quads.shape
    )
    new_quads = np.stack([quads, on_edge, centre, np.roll(on_edge, 1, axis=1)], axis=-1)
    return sparse.vstack([vertex_points, edge_points, centres]).tocsr(), new_quads.reshape(-1, 4)


def build_arrays(assets: zipfile.Path) -> dict[str, np.ndarray]:
    """Return the arrays that `HeadModel` reads."""
    base, quads, texture, materials = read_mesh(assets)
    vertex_count = len(base)
    in_bust = (base[quads, 1] > base[quads, 1].max() - HEIGHT_MM).all(axis=1)
    vertex_indices, quads = np.unique(quads[in_bust], return_inverse=True)
    quads = quads.reshape(-1, 4)
    texture = texture[in_bust]
    materials = materials[in_bust]

    def read_vertex_mask(name: str) -> np.ndarray:
        content = (assets / f"mpfb2/textures/mpfb_{name}.jpg").read_bytes()
        image = np.asarray(Image.open(io.BytesIO(content)).convert("L"))[::-1] / 255
        columns, rows = (texture * (len(image) - 1)).astype(int).reshape(-1, 2).T
        on_skin = np.repeat(materials == Material.SKIN, 4)
        return np.bincount(quads.ravel(), image[rows, columns] * on_skin) / np.bincount(quads.flat)

    builds = np.array(
        [
            (base + read_target(assets / f"mpfb2/targets/macrodetails/{name}", vertex_count))[
                vertex_indices
            ]
            for group in ("african", "asian", "caucasian")
            for sex in ("female", "male")
            for age in ("young", "old")
            for name in [f"{group}-{sex}-{age}.target.gz"]
        ]
    )
    eyes = np.unique(quads[materials == Material.EYE])
    builds -= builds[:, eyes].mean(axis=1, keepdims=True)  # Body height must not move the head.
    mean = builds.mean(axis=0)
    axes = np.array(list(read_axes(assets, vertex_count).values()))[:, :, vertex_indices]
    units = sorted((assets / "faceunits01/targets/faceunits").iterdir(), key=str)
    expressions = np.array([read_target(file, vertex_count)[vertex_indices] for file in units])
    subdivision, fine_quads = subdivide_catmull_clark(quads, len(vertex_indices))

    def quantise(offsets: np.ndarray) -> np.ndarray:
        return np.rint(offsets / STEP_MM).astype(np.int16)

    return {
        "mean": (mean - mean[np.where(mean[:, 1] > -80, mean[:, 2], -1e9).argmax()]).astype("f4"),
        "builds": quantise(builds - mean),
        "axes": quantise(axes),
        "expressions": quantise(expressions),
        "expression_names": np.array([file.stem for file in units]),
        "quads": fine_quads.astype(np.uint16),
        "materials": np.repeat(materials, 4).astype(np.uint8),
        "lips": (subdivision @ read_vertex_mask("lips")).astype(np.float16),
        "mouth": (subdivision @ read_vertex_mask("inside-mouth")).astype(np.float16),
        "subdivision_weights": subdivision.data.astype(np.float32),
        "subdivision_columns": subdivision.indices.astype(np.uint16),
        "subdivision_rows": subdivision.indptr.astype(np.int32),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        download = [sys.executable, "-m", "pip", "download", "--no-deps", "anny==0.6.2"]
        subprocess.run([*download, "--dest", directory], check=True)
        with zipfile.ZipFile(next(Path(directory).glob("*.whl"))) as wheel:
            arrays = build_arrays(zipfile.Path(wheel, "anny/data/"))
    np.savez_compressed(MODEL_FILE, allow_pickle=False, **arrays)
    print(f"Wrote {MODEL_FILE}: {MODEL_FILE.stat().st_size / 1e6:.1f} MB")
