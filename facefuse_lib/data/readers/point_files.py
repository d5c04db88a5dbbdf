"""Point clouds in PLY and PCD: a text header, then one record per point, in the file's units."""

import codecs
import io
import re
import struct
from pathlib import Path
from typing import NamedTuple

import lzf
import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from facefuse_lib.data.readers.validation import CORRUPT_FILE, check_point_count
from facefuse_lib.data.scan import Scan, scale_colours
from facefuse_lib.errors import InputError

COLOUR_FIELDS = ("red green blue", "r g b", "diffuse_red diffuse_green diffuse_blue", "rf gf bf")
PLY_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
# NumPy understands the other PLY type names.
PLY_TYPES = {"char": "i1", "uchar": "u1", "int": "i4", "uint": "u4", "float": "f4"}


def find_colour_fields(names: list[str]) -> list[str]:
    """Return the three of `names` that denote red, green and blue, or an empty list."""
    return next((rgb for rgb in map(str.split, COLOUR_FIELDS) if set(rgb) <= set(names)), [])


def build_scan(rows: np.ndarray) -> Scan:
    """Build a scan from shape (n, 3) or (n, 6): x y z, then optionally red, green and blue."""
    check_point_count(len(rows))
    if rows.shape[1] < 6 or np.isnan(rows[:, 3:6]).all(axis=0).any():
        return Scan(rows[:, :3])
    rows = rows[np.isfinite(rows[:, :3]).all(axis=1)]
    return Scan(rows[:, :3], colours=scale_colours(rows[:, 3:6]))


def _select_fields(records: np.ndarray) -> np.ndarray:
    """Return x y z and any colour fields of a structured array, as float columns."""
    names = list(records.dtype.names or ())
    if not {"x", "y", "z"} <= set(names):
        raise InputError(f"its points have the fields {names}. Export them as x, y and z.")
    return structured_to_unstructured(records[["x", "y", "z", *find_colour_fields(names)]], float)


def _split_header(content: bytes, last_keyword: str) -> tuple[list[list[str]], bytes]:
    """Return the words of each header line, in lower case, and the data after the last line."""
    last_line = re.search(rf"[\r\n][ \t]*{last_keyword}\b[^\r\n]*(\r\n?|\n)".encode(), content)
    if not last_line:
        raise InputError(f"its header has no {last_keyword} line. {CORRUPT_FILE}")
    header = content[: last_line.end()].removeprefix(codecs.BOM_UTF8).lower()
    lines = [line.decode("latin-1").split() for line in header.splitlines()]
    return [words for words in lines if words], content[last_line.end() :]


class _PlyElement(NamedTuple):
    """One element of a PLY header.

    Attributes:
        properties: The name, the dtype and, for a list, the dtype of its length.
    """

    name: str
    record_count: int
    properties: list[tuple[str, np.dtype, np.dtype | None]]

    @property
    def scalar_fields(self) -> list[tuple[str, np.dtype]]:
        """The properties before the first list, which have fixed offsets in a record."""
        is_list = [length_type is not None for *_, length_type in self.properties]
        return [(name, dtype) for name, dtype, _ in self.properties[: [*is_list, True].index(True)]]

    def get_min_record_size(self, is_ascii: bool) -> int:
        """Return a lower bound on a record's size: in values for ASCII, otherwise in bytes."""
        size = 0
        for name, dtype, length_type in self.properties:
            value_count = 1
            if length_type is not None:
                value_count = 3 if self.name == "face" and name.startswith("vertex_ind") else 0
                size += 1 if is_ascii else length_type.itemsize
            size += value_count * (1 if is_ascii else dtype.itemsize)
        return size


def _parse_ply_header(lines: list[list[str]]) -> tuple[bool, list[_PlyElement]]:
    """Return whether the body is ASCII, and its elements in order."""
    encoding = {words[0]: words[1:] for words in lines}["format"][0]
    elements: list[_PlyElement] = []

    def get_dtype(name: str) -> np.dtype:
        return np.dtype(PLY_TYPES.get(name, name)).newbyteorder(PLY_BYTE_ORDERS[encoding])  # type: ignore[arg-type]

    for keyword, *words in lines[:-1]:
        if keyword == "element":
            elements.append(_PlyElement(words[0], int(words[1]), []))
        elif keyword == "property":
            length_type = get_dtype(words[1]) if words[0] == "list" else None
            elements[-1].properties.append((words[-1], get_dtype(words[-2]), length_type))
        elif keyword not in ("ply", "format", "comment", "obj_info") and elements:
            raise ValueError(f"unknown header keyword {keyword[:40]!r}")
    return encoding == "ascii", elements


def _read_binary_records(stream: io.BytesIO, element: _PlyElement) -> np.ndarray:
    """Read an element's `scalar_fields` as a structured array, and advance `stream` past it."""
    record_type = np.dtype(element.scalar_fields)
    list_properties = element.properties[len(element.scalar_fields) :]
    if not list_properties:
        content = stream.read(element.record_count * record_type.itemsize)
    else:  # Records vary in length, as in OpenMVS's clouds.
        records = []
        for _ in range(element.record_count):
            records.append(stream.read(record_type.itemsize))
            for _, dtype, length_type in list_properties:
                length = 1
                if length_type is not None:
                    length = int(np.frombuffer(stream.read(length_type.itemsize), length_type)[0])
                stream.seek(length * dtype.itemsize, io.SEEK_CUR)
        content = b"".join(records)
    return np.frombuffer(content, record_type, element.record_count) if content else np.empty(0)


def read_ply(path: Path) -> Scan:
    """Read the vertices of a PLY file, with their colours."""
    header, body = _split_header(path.read_bytes(), "end_header")
    is_ascii, elements = _parse_ply_header(header)
    vertex_index = [element.name for element in elements].index("vertex")
    vertex = elements[vertex_index]
    check_point_count(vertex.record_count)
    elements_with_data = [element for element in elements if element.record_count]
    if is_ascii:
        lines = [line for line in body.splitlines() if line.strip()]
        is_complete = len(lines) >= sum(element.record_count for element in elements)
        min_value_count = elements_with_data[-1].get_min_record_size(is_ascii)
        is_complete = is_complete and len(lines[-1].split()) >= min_value_count
    else:
        sizes = (e.record_count * e.get_min_record_size(is_ascii) for e in elements_with_data)
        is_complete = len(body) >= sum(sizes)
    if not is_complete:
        raise InputError(
            f"it holds less data than its header declares ({vertex.record_count:,} vertices). "
            f"{CORRUPT_FILE}"
        )
    if is_ascii:
        start = sum(element.record_count for element in elements[:vertex_index])
        fields = [(name, float) for name, _ in vertex.scalar_fields]
        columns = range(len(fields)) if len(fields) < len(vertex.properties) else None
        vertex_lines = lines[start : start + vertex.record_count]
        records = np.loadtxt(vertex_lines, fields, usecols=columns, ndmin=1)
    else:
        stream = io.BytesIO(body)
        records = [_read_binary_records(stream, e) for e in elements[: vertex_index + 1]][-1]
    return build_scan(_select_fields(records))


def _read_pcd_records(body: bytes, encoding: str, record_type: np.dtype, count: int) -> np.ndarray:
    """Decode the `count` records that follow a PCD header."""
    if encoding == "binary":
        return np.frombuffer(body, record_type, count)
    names = record_type.names or ()
    if encoding == "ascii":
        text_type = [(name, float, record_type[name].shape) for name in names]
        return np.loadtxt(body.splitlines(), text_type, ndmin=1)
    compressed_size, size = struct.unpack_from("<II", body)
    if encoding != "binary_compressed" or size != count * record_type.itemsize:
        raise ValueError(f"DATA {encoding[:40]} of {size} bytes does not match the header")
    content = lzf.decompress(body[8 : 8 + compressed_size], size)
    # Compressed data is stored field by field.
    columns = np.frombuffer(content, [(name, record_type[name], (count,)) for name in names])[0]
    records = np.empty(count, record_type)
    for name in names:
        records[name] = columns[name]
    return records


def read_pcd(path: Path) -> Scan:
    """Read a Point Cloud Library file: ASCII, binary or compressed."""
    lines, body = _split_header(path.read_bytes(), "DATA")
    header = {words[0]: words[1:] for words in lines}
    encoding = header["data"][0]
    point_count = check_point_count(int(header["points"][0]))
    repeats = header.get("count", ["1"] * len(header["fields"]))
    fields = zip(header["fields"], header["type"], header["size"], repeats, strict=True)
    record_type = np.dtype(
        [
            # NumPy gives a unique name to each padding field, which PCL calls "_".
            (name.strip("_"), f"<{kind}{size}", () if repeat == "1" else (int(repeat),))
            for name, kind, size, repeat in fields
        ]
    )
    records = _read_pcd_records(body, encoding, record_type, point_count)
    if len(records) != point_count:
        raise InputError(f"it has {len(records):,} of its {point_count:,} points. {CORRUPT_FILE}")
    rows = _select_fields(records)
    for name in {"rgb", "rgba"} & set(header["fields"]):
        # The bytes B, G, R, A. In ASCII, PCL writes them as an integer even if TYPE says float.
        packed = records[name]
        if encoding == "ascii":
            is_integer = ((packed % 1 == 0) & (np.abs(packed) < 2**32)).all()
            packed = packed.astype(np.int64).astype("<u4") if is_integer else packed.astype("<f4")
        channels = np.ascontiguousarray(packed).view(np.uint8).reshape(point_count, 4)
        return Scan(rows[:, :3], colours=channels[:, 2::-1])
    return build_scan(rows)
