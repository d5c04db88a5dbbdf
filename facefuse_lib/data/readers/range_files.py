"""Range images: 16-bit depth PNG, FRGC, Bosphorus, and the VRML of CASIA and BU-3DFE.

The last three follow public descriptions. They have not been tested on the licensed files.
"""

import gzip
import json
import re
import struct
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from facefuse_lib.data.readers.aligned_photographs import attach_photograph, attach_to_grid
from facefuse_lib.data.readers.photographs import ORIENTATIONS, DecodedImage, read_image
from facefuse_lib.data.readers.point_files import build_scan
from facefuse_lib.data.readers.tables import MAX_FILE_BYTES, guard_input_file, read_text
from facefuse_lib.data.readers.validation import (
    CORRUPT_FILE,
    check_point_count,
    translate_parser_errors,
)
from facefuse_lib.data.scan import Scan
from facefuse_lib.errors import InputError

DISTORTION_KEYS = re.compile(r"coeffs|dist(ortion)?(_?coeff\w*|_?param\w*)?|d|[kp][1-6]|skew")
# The parameters of each VRML transform field that leave the points unchanged.
IDENTITY_FIELDS = {"translation": [0, 0, 0], "scale": [1, 1, 1], "scaleFactor": [1, 1, 1]}


class Intrinsics(NamedTuple):
    """A pinhole camera: focal lengths and principal point, in pixels.

    Attributes:
        step: The depth scale, in millimetres per level, if it is declared.
        width, height: The image size that the camera was calibrated for, if it is declared.
    """

    fx: float
    fy: float
    cx: float
    cy: float
    step: float | None = None
    width: float | None = None
    height: float | None = None

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read JSON with fx, fy, cx and cy (or ppx and ppy), or Open3D's `intrinsic_matrix`.

        The keys `width`, `height` and `depth_scale` are optional.
        """
        with guard_input_file(path), translate_parser_errors(str(path)):
            text = read_text(path)
            try:
                fields = _parse_camera_fields(text)
                fx, fy, cx, cy = np.asarray_chkfinite(
                    [float(fields[key]) for key in cls._fields[:4]]
                ).tolist()
                scale, width, height = (
                    None if fields.get(key) is None else float(fields[key])
                    for key in ("depth_scale", "width", "height")
                )
            except (ValueError, LookupError, TypeError, AttributeError) as error:
                raise InputError(
                    f"it is not JSON with the numbers fx, fy, cx and cy ({error}). Add them."
                ) from error
            for key in filter(DISTORTION_KEYS.fullmatch, fields):
                if re.search(r"(?<![\w.])[0.]*[1-9]", json.dumps(fields[key])):
                    raise InputError(
                        f"{key}={fields[key]} describes skew or lens distortion, which is not "
                        "applied. Undistort the images, or accept the error; then remove the key."
                    )
            if scale is not None and not (1e-6 <= scale <= 0.01 or 100 <= scale <= 1e6):
                raise InputError(
                    f"depth_scale={scale:g} is ambiguous. Give metres per level, such as 0.001, "
                    "or levels per metre, such as 1000."
                )
        step = scale and (1000 * scale if scale < 1 else 1000 / scale)
        return cls(fx, fy, cx, cy, step, width, height)


def _parse_camera_fields(text: str) -> dict[str, Any]:
    """Parse a camera file, and add the keys fx, fy, cx and cy if it uses other names."""

    def normalise_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        for key, value in pairs:
            name = key.strip().lower()
            if name in fields and fields[name] != value:
                raise ValueError(f"{name} has two values")
            fields[name] = value
        return fields

    fields = json.loads(text, object_pairs_hook=normalise_keys)
    fields = {"cx": fields.get("ppx"), "cy": fields.get("ppy")} | fields
    if "intrinsic_matrix" in fields:
        matrix = np.array(fields["intrinsic_matrix"], float).reshape(3, 3)
        symmetric = matrix + matrix.T  # The same for row-major and column-major order.
        fields |= {"fx": matrix[0, 0], "fy": matrix[1, 1], "skew": symmetric[0, 1]}
        fields |= {"cx": symmetric[0, 2], "cy": symmetric[1, 2]}
    return fields


def _check_camera(camera: Intrinsics, width: int, height: int) -> None:
    """Reject intrinsics that belong to an image of another size."""
    if (camera.width or width, camera.height or height) != (width, height):
        raise InputError(
            f"it is {width} x {height} pixels, but its camera has width={camera.width} and "
            f"height={camera.height}. Give the intrinsics for this image size."
        )
    is_inside = 1 <= camera.cx < width - 1 and 1 <= camera.cy < height - 1
    if not is_inside and not (camera.width and camera.height):
        raise InputError(
            f"its camera's cx={camera.cx:g} and cy={camera.cy:g} lie outside the image of {width} "
            f"x {height} pixels, or on its edge. Give the intrinsics for this image size, in "
            "pixels. If the image is a crop, confirm that with width and height in intrinsics.json."
        )


def _compute_rays(image: DecodedImage, camera: Intrinsics) -> np.ndarray:
    """Return shape (rows, columns, 2): x and y per unit of depth, for each displayed pixel.

    The intrinsics describe the stored pixels, unless their size matches only the displayed ones.
    """
    height, width = image.pixels.shape
    if width != height and (camera.width, camera.height) == (width, height):
        transpose = ORIENTATIONS[image.orientation][0]
        image = image._replace(orientation=1) if transpose else image
    rays = np.empty((height, width, 2))
    stored_rays = image.undo_orientation(rays)  # A view, so it fills `rays`.
    rows, columns = np.indices(stored_rays.shape[:2])
    _check_camera(camera, width=stored_rays.shape[1], height=stored_rays.shape[0])
    stored_rays[..., 0] = (columns - camera.cx) / camera.fx
    stored_rays[..., 1] = (camera.cy - rows) / camera.fy
    transpose, flip_rows, flip_columns = ORIENTATIONS[image.orientation]
    if transpose:
        rays = -rays[..., ::-1]
    return rays * (-1 if flip_columns else 1, -1 if flip_rows else 1)


def read_depth_png(
    path: Path, photo_path: Path | None, camera: Intrinsics | None, up: np.ndarray | None
) -> Scan:
    """Read a 16-bit depth image, in which 0 and 65,535 are missing data."""
    image = read_image(path)
    depth = image.pixels
    if depth.ndim != 2:
        raise InputError("it is not a 16-bit depth image with one channel. Export the raw depth.")
    if camera is None or not (camera.fx > 0 and camera.fy > 0):
        raise InputError(
            f"a depth image needs a positive fx and fy, and cx and cy, but camera={camera}. Put "
            "them in intrinsics.json beside it, or give --intrinsics FX FY CX CY."
        )
    check_point_count(depth.size)
    z = np.where((depth > 0) & (depth < 65535), depth * float(camera.step or 1), np.nan)
    grid = np.dstack([_compute_rays(image, camera) * z[..., None], -z])
    # If the depth has a tag too, both images are aligned as displayed.
    return attach_to_grid(grid, photo_path, up if image.orientation == 1 else None)


def _parse_numbers(text: str | bytes) -> np.ndarray:
    """Parse numbers that are separated by white space."""
    try:
        return np.fromstring(text, sep=" ") if text.strip() else np.empty(0)
    except (ValueError, DeprecationWarning) as error:
        raise InputError(f"it has text where numbers should be. {CORRUPT_FILE}") from error


def read_abs(path: Path, photo_path: Path | None, up: np.ndarray | None) -> Scan:
    """Read an FRGC or Notre Dame file, optionally gzipped: planes of validity flags, x, y and z."""
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        header = b"".join(file.readline(200) for _ in range(3))
        size = re.search(rb"(?i)(\d+)\s+rows\s+(\d+)\s+columns\s+pixels", header)
        if not size:
            raise InputError(f"its header has no row and column counts. {CORRUPT_FILE}")
        rows, columns = int(size[1]), int(size[2])
        max_bytes = min(MAX_FILE_BYTES, 100 * check_point_count(rows * columns))
        numbers = _parse_numbers(file.read(max_bytes))
    if len(numbers) != 4 * rows * columns:
        raise InputError(
            f"it does not hold the {rows} x {columns} pixels of its header. {CORRUPT_FILE}"
        )
    flags, *planes = numbers.reshape(4, rows, columns)
    grid = np.dstack([np.where(flags == 1, plane, np.nan) for plane in planes])
    return attach_to_grid(grid, photo_path, up)


def read_bnt(path: Path, photo_path: Path | None, up: np.ndarray | None) -> Scan:
    """Read a Bosphorus file: planes of x, y, z, and each point's u and v in the photograph."""
    content = path.read_bytes()
    rows, columns, background, name_length = struct.unpack_from("<HHdH", content)
    (value_count,) = struct.unpack_from("<I", content, 14 + name_length)
    offset = 18 + name_length
    expected_count = 5 * check_point_count(rows * columns)
    if value_count != expected_count or len(content) < offset + 8 * value_count:
        raise InputError(
            f"it does not hold the {rows} x {columns} pixels of its header. {CORRUPT_FILE}"
        )
    values = np.frombuffer(content, "<f8", value_count, offset).reshape(5, -1).T
    values = values[values[:, 2] != background]
    return attach_photograph(values[:, :3], values[:, [4, 3]], photo_path, up)


def _check_vrml_transforms(text: str) -> None:
    """Reject transforms that change the shape or its orientation, since none is applied."""
    has_one_shape = len(re.findall(r"\bCoordinate3?\s*\{", text)) == 1
    pattern = r"\b(translation|rotation|scale|scaleFactor|matrix)((?:[\s,]+[-+.\d][-+.\deE]*){3,})"
    for field, parameters in re.findall(pattern, text):
        values = _parse_numbers(parameters.replace(",", " ")).tolist()
        if field == "rotation":
            is_neutral = values[-1] == 0
        else:
            is_neutral = values == IDENTITY_FIELDS.get(field, np.eye(4).ravel().tolist())
        if not is_neutral and not (field == "translation" and has_one_shape):
            raise InputError(
                f"its transform, {field} {' '.join(parameters.split())}, is not supported. "
                "Export it with transforms applied to the points."
            )


def read_vrml(path: Path) -> Scan:
    """Read the `Coordinate` points of a VRML file, with their per-vertex colours."""
    text = re.sub(r"#.*", "", read_text(path))
    _check_vrml_transforms(text)

    def parse_lists(field_pattern: str) -> np.ndarray:
        lists = re.findall(field_pattern + r"\s*\[([^\[\]{}]*)\]", text)
        return _parse_numbers(" ".join(lists).replace(",", " "))

    points = parse_lists(r"\bCoordinate3?\s*\{\s*point").reshape(-1, 3)
    colours = parse_lists(r"\b(?:color|diffuseColor)").reshape(-1, 3)
    if not len(points):
        raise InputError(f"it has no complete `Coordinate {{ point [...] }}` list. {CORRUPT_FILE}")
    if not len(colours) or re.search(r"\bcolorPerVertex\s+FALSE|\bPER_FACE", text):
        return build_scan(points)
    colour_indices = parse_lists(r"\b(?:color|material)Index").astype(int)
    vertex_indices = parse_lists(r"\bcoordIndex").astype(int)
    if len(colour_indices) > 1 and not np.array_equal(colour_indices, vertex_indices):
        if text.count("coordIndex") > 1:
            raise InputError("it has several shapes with a colorIndex. Export them as one mesh.")
        palette = colours
        colours = np.zeros_like(points)
        colours[vertex_indices[vertex_indices >= 0]] = palette[colour_indices[colour_indices >= 0]]
    return build_scan(np.hstack([points, colours]) if len(colours) == len(points) else points)
