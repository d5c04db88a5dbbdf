"""Mesh primitives, and the sampling of their texture maps into point colours."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from facefuse_lib.data.readers.photographs import read_image
from facefuse_lib.errors import InputError

WrapMode = Literal["repeat", "clamp", "mirror"]
UV_TOLERANCE = 0.001  # A coordinate this far outside 0 to 1 is rounding error, and is not wrapped.


@dataclass(frozen=True)
class Primitive:
    """The part of a mesh that has one material.

    Attributes:
        points: Shape (n, 3).
        colours: Shape (n, 3), uint8. With a texture, they multiply it in linear light.
        faces: Shape (m, 3) or (m, 4): indices of `points`. Only needed with a texture.
        uv: Shape (n, 2): texture coordinates, with the origin at the bottom left.
        texture: Shape (rows, columns, 3), uint8 sRGB.
        wrap: How u and v outside 0 to 1 are sampled.
    """

    points: np.ndarray
    colours: np.ndarray | None = None
    faces: np.ndarray | None = None
    uv: np.ndarray | None = None
    texture: np.ndarray | None = None
    wrap: tuple[WrapMode, WrapMode] = ("repeat", "repeat")

    def sample(self, subdivisions: int) -> np.ndarray:
        """Return shape (k, 3), or (k, 6) with colours.

        A textured primitive has each triangle split into four, `subdivisions` times.
        """
        from trimesh.geometry import triangulate_quads
        from trimesh.remesh import subdivide

        colours = [] if self.colours is None else [self.colours]
        if self.texture is None or self.uv is None:
            return np.hstack([self.points, *colours], dtype=float)
        rows = np.hstack([self.points, self.uv, *colours], dtype=float)
        faces = self.faces
        for _ in range(0 if faces is None else subdivisions):
            rows, faces = subdivide(rows, triangulate_quads(faces))[:2]
        height, width = self.texture.shape[:2]
        row = ((1 - _wrap_coordinate(rows[:, 4], self.wrap[1])) * height).clip(0, height - 1)
        column = (_wrap_coordinate(rows[:, 3], self.wrap[0]) * width).clip(0, width - 1)
        texels = self.texture[row.astype(int), column.astype(int)]
        if colours:
            texels = multiply_srgb(texels, rows[:, 5:] / 255)
        return np.hstack([rows[:, :3], texels])


def _wrap_coordinate(values: np.ndarray, mode: WrapMode) -> np.ndarray:
    """Map texture coordinates into 0 to 1."""
    if mode == "clamp":
        return values.clip(0, 1)
    if mode == "mirror":
        return 1 - np.abs(values % 2 - 1)
    return np.where(np.abs(values - 0.5) < 0.5 + UV_TOLERANCE, values, values % 1)


def multiply_srgb(colours: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Multiply 8-bit sRGB `colours` by `factors` in linear light, and return uint8 sRGB."""
    encoded = colours / 255
    linear = np.where(encoded <= 0.04045, encoded / 12.92, ((encoded + 0.055) / 1.055) ** 2.4)
    linear = (linear * factors).clip(0, 1)
    encoded = np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
    return np.rint(255 * encoded).astype(np.uint8)


def read_texture(source: Path | io.BytesIO, name: str) -> np.ndarray:
    """Read a texture map as shape (rows, columns, 3), uint8."""
    if isinstance(source, Path) and not source.is_file():
        raise InputError(
            f"its texture map {name} is missing, so part of it would have no colour. Put it "
            "beside the mesh, or remove the other maps to use the shape alone."
        )
    image = read_image(source, name)
    if image.orientation != 1:
        raise InputError(
            f"its texture map {name} has EXIF orientation {image.orientation}, which some "
            "exporters apply and others ignore. Save it without the tag, in the orientation "
            "that fits the mesh."
        )
    return image.to_rgb()


def resolve_reference(name: str, directory: Path) -> Path:
    """Resolve a referenced file, ignoring letter case and directories that do not exist."""
    path = directory / name.strip('"').replace("\\", "/")
    if path.is_file():
        return path
    matches = (file for file in directory.iterdir() if file.name.lower() == path.name.lower())
    return min(matches, default=directory / path.name)
