"""Locating the files that accompany a scan: its camera, its photograph and its materials."""

import re
from itertools import product
from pathlib import Path

from facefuse_lib.data.readers.mesh_files import find_material_files
from facefuse_lib.data.readers.photographs import PHOTO_SUFFIXES, is_photograph
from facefuse_lib.data.readers.range_files import Intrinsics
from facefuse_lib.data.readers.scan_file import ScanFile
from facefuse_lib.data.readers.scan_formats import RANGE_SUFFIXES, get_suffix
from facefuse_lib.errors import InputError

COLOUR_WORDS = ("color", "colour", "rgb", "Color", "Colour", "RGB", "COLOR")
CAMERA_STEMS = tuple(
    f"{prefix}intrinsic{plural}" for prefix in ("", "camera_", "depth_") for plural in ("s", "")
)
MAX_CAMERA_SEARCH_DEPTH = 3  # The image's directory, and two above it.


def build_scan_file(
    path: Path, name: str, image: Path | None = None, camera: Intrinsics | None = None
) -> ScanFile:
    """Build the source for one file. If `image` or `camera` is None, search for it nearby."""
    # Worker processes keep their initial working directory, so they need absolute paths.
    path = path.absolute()
    image = image and image.absolute()
    if get_suffix(path) not in RANGE_SUFFIXES:
        if image:
            raise InputError(
                f"{name} has no pixel coordinates for image={image.name!r}. Leave its image "
                "empty, and store a colour with each vertex; or give a depth image."
            )
        return ScanFile(path, name, materials=tuple(find_material_files(path)))
    if get_suffix(path) == ".png" and camera is None:
        camera = _find_camera(path)
    return ScanFile(path, name, image or _find_photograph(path), camera)


def _find_camera(path: Path) -> Intrinsics | None:
    """Read the nearest camera file: one with the image's stem, else one per directory."""
    stems = [path.stem, *(f"{path.stem}_{stem}" for stem in CAMERA_STEMS[:2])]
    groups = [[path.with_name(f"{stem}.json") for stem in stems]]
    for directory in path.parents[:MAX_CAMERA_SEARCH_DEPTH]:
        groups.append([directory / f"{stem}.json" for stem in (*CAMERA_STEMS, "camera")])
    for group in groups:
        cameras = {file.name: Intrinsics.read(file) for file in group if _is_camera_file(file)}
        if len(set(cameras.values())) > 1:
            raise InputError(
                f"{group[0].parent}: the camera files {' and '.join(cameras)} differ. "
                "Keep the one that describes the depth images."
            )
        if cameras:
            return cameras.popitem()[1]
    return None


def _is_camera_file(path: Path) -> bool:
    """Return whether a JSON file exists and mentions intrinsics, unlike a file of time stamps."""
    if not path.is_file():
        return False
    content = path.read_bytes().replace(b"\0", b"")  # It may be UTF-16.
    return "intrinsic" in path.name or bool(re.search(rb"(?i)fx|intrinsic", content))


def _find_photograph(path: Path) -> Path | None:
    """Find an image with the same stem, "color" or "rgb" for "depth", or FRGC's next number."""
    stem = path.name[: -len(get_suffix(path))]
    stems = [stem, *(re.sub("(?i)depth", word, stem) for word in COLOUR_WORDS)]
    if frgc := re.fullmatch(r"(\d{5}d)(\d+)", stem):
        stems.insert(0, f"{frgc[1]}{int(frgc[2]) + 1}")
    suffixes = [*PHOTO_SUFFIXES, *map(str.upper, PHOTO_SUFFIXES)]
    directories = [path.parent]
    if path.parent.name.lower() == "depth":
        directories += [path.parent.with_name(word) for word in COLOUR_WORDS]
    for directory, photo_stem, suffix in product(directories, dict.fromkeys(stems), suffixes):
        candidate = directory / (photo_stem + suffix)
        # A 16-bit grey PNG is a photograph only if its name or directory says so.
        has_colour_name = (directory, photo_stem) != (path.parent, stem)
        if candidate.is_file() and (has_colour_name or is_photograph(candidate)):
            return candidate
    return None
