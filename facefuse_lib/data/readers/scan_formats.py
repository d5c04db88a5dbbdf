"""Dispatch from a scan file's suffix to its reader."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from facefuse_lib.data.readers.mesh_files import PRIMITIVE_READERS, read_mesh
from facefuse_lib.data.readers.point_files import read_pcd
from facefuse_lib.data.readers.point_tables import read_npy, read_xyz
from facefuse_lib.data.readers.range_files import (
    Intrinsics,
    read_abs,
    read_bnt,
    read_depth_png,
    read_vrml,
)
from facefuse_lib.data.readers.tables import guard_input_file
from facefuse_lib.data.readers.validation import translate_parser_errors
from facefuse_lib.data.scan import Scan
from facefuse_lib.errors import InputError

POINT_READERS = {
    **dict.fromkeys(PRIMITIVE_READERS, read_mesh),
    **dict.fromkeys([".xyz", ".xyzn", ".xyzrgb", ".csv", ".tsv", ".txt", ".asc"], read_xyz),
    **dict.fromkeys([".wrl", ".vrml"], read_vrml),
    ".pcd": read_pcd,
    ".npy": read_npy,
}
RANGE_READERS = {".abs": read_abs, ".abs.gz": read_abs, ".bnt": read_bnt}
RANGE_SUFFIXES = (*RANGE_READERS, ".png")  # The formats that take an aligned photograph.
SCAN_SUFFIXES = (*POINT_READERS, *RANGE_SUFFIXES)
MIN_SENTINEL = 999_999  # Many scanners write missing data as a huge number, or as the origin.


def get_suffix(path: Path) -> str:
    """Return a file's suffix in lower case, such as ".ply" or ".abs.gz"."""
    return ".abs.gz" if path.name.lower().endswith(".abs.gz") else path.suffix.lower()


def read_scan(
    path: Path,
    photo_path: Path | None = None,
    camera: Intrinsics | None = None,
    up: np.ndarray | None = None,
) -> Scan:
    """Read a scan in the file's axes, and in the file's units unless `camera.step` is set.

    `up`, the face's up direction in those axes, disambiguates a photograph's EXIF orientation.
    """
    suffix = get_suffix(path)
    subject = f"the {suffix} file {path.name}"
    with guard_input_file(path), translate_parser_errors(subject), np.errstate(all="ignore"):
        if suffix in POINT_READERS:
            scan = POINT_READERS[suffix](path)
        elif suffix in RANGE_READERS:
            scan = RANGE_READERS[suffix](path, photo_path, up)
        elif suffix == ".png":
            scan = read_depth_png(path, photo_path, camera, up)
        else:
            raise InputError(
                f"{suffix!r} is not a scan format. Use one of {' '.join(SCAN_SUFFIXES)}."
            )
        magnitudes = np.abs(scan.points).max(axis=1, initial=0)
        is_origin = magnitudes == 0
        is_missing = (magnitudes >= MIN_SENTINEL) | (is_origin & (is_origin.sum() > 1))
        if is_missing.all():
            raise InputError("it has no measured points. Check the scanner's export.")
    return replace(scan, points=np.where(is_missing[:, None], np.nan, scan.points))
