"""Writers for the formats that the library only reads, made from their public descriptions."""

import gzip
import json
import struct

import numpy as np
import trimesh
from PIL import Image

from facefuse_lib.data.export import SCAN_FORMATS, write_scan

FORMATS = (*SCAN_FORMATS, "stl", "wrl", "abs", "abs.gz", "bnt", "png")


def write_any_format(scan, path, scanner):
    """Write `scan`, captured by `scanner`, in the format of the path's suffix."""
    kind = path.name.split(".", 1)[1]
    rows, columns = scanner.grid
    if kind in SCAN_FORMATS:
        return write_scan(scan, path)
    if kind == "stl":
        faces = np.resize(np.arange(len(scan.points)), (len(scan.points) // 3 + 1, 3))
        return trimesh.Trimesh(scan.points, faces, process=False).export(path)
    if kind == "wrl":
        points, colours = (
            ",\n".join("{:e} {:f} {:f}".format(*row) for row in x)
            for x in (scan.points, scan.colours / 255)
        )
        return path.write_text(
            "#VRML V2.0 utf8\nShape { geometry IndexedFaceSet {\n"
            f"coord DEF c Coordinate {{ point [{points}] }} # A comment.\n"
            f"color Color {{ color [\n{colours},\n] }}\n"
            "texCoord TextureCoordinate { point [0 0, 1 1] } coordIndex [0, 1, 2, -1] } }"
        )

    grid = np.full((rows, columns, 3), np.nan)
    grid[tuple(scan.pixels.T)] = scan.points
    Image.fromarray(scan.photo).save(path.with_name(path.name.split(".")[0] + ".ppm"))
    if kind == "png":
        fy, fx = scanner.distance * (np.array(scanner.grid) - 1) / scanner.field
        camera = {"fx": fx, "fy": fy, "cx": (columns - 1) / 2, "cy": (rows - 1) / 2}
        (path.parent / "intrinsics.json").write_text(json.dumps(camera))
        depth = np.nan_to_num(scanner.distance - grid[..., 2]).round().astype(np.uint16)
        return Image.fromarray(depth).save(path)
    if kind == "bnt":
        v, u = (np.indices((rows, columns)) + 0.5) / np.reshape(scanner.grid, (2, 1, 1))
        planes = np.nan_to_num(np.dstack([grid, u, v]), nan=-1e9)[::-1].transpose(2, 0, 1)
        header = struct.pack("<HHdH5sI", rows, columns, -1e9, 5, b"a.png", planes.size)
        return path.write_bytes(header + planes.astype("<f8").tobytes())
    planes = [
        np.isfinite(grid[..., 0]) * 1,
        *np.nan_to_num(grid, nan=-999999).round(5).transpose(2, 0, 1),
    ]
    lines = [f"{rows} rows", f"{columns} columns", "pixels (flag X Y Z):"]
    text = "\r\n".join(
        lines + [" ".join(map(str, plane.ravel().tolist())) for plane in planes]
    ).encode()
    return path.write_bytes(gzip.compress(text, 1) if kind == "abs.gz" else text)
