"""Draw the README's image: simulated subjects, their raw scans, and their registered faces."""

import base64
import io
from pathlib import Path

import numpy as np
from PIL import Image

from facefuse_lib.data.simulation import LASER, Capture, Person
from facefuse_lib.registration import build_average_face, register
from facefuse_lib.viz import Picture, face_picture

POSES = [(25, 0, "smile"), (-30, 8, "neutral")]
HEIGHT = LASER.grid[0]


def render_tile(picture: Picture) -> Image.Image:
    """Return `picture` as an RGBA image of the cover's height."""
    image = Image.open(io.BytesIO(base64.b64decode(picture.data_url().partition(",")[2])))
    return image.convert("RGBA").resize((LASER.grid[1], HEIGHT), Image.Resampling.LANCZOS)


if __name__ == "__main__":
    model = build_average_face([LASER.scan(Person(k).head(), name=str(k)) for k in range(20)])
    tiles: list[Image.Image] = []
    for number, (yaw, pitch, expression) in enumerate(POSES, 2):
        scan = LASER.scan(Person(number).head(expression, 0.7), Capture(yaw, pitch, seed=number))
        assert scan.photo is not None and scan.pixels is not None
        depth = np.full(LASER.grid, np.nan)
        depth[tuple(scan.pixels.T)] = scan.points[:, 2]
        raw = Picture(depth, limits=(-150, 0), colourscale="Viridis")
        tiles += map(render_tile, [Picture(scan.photo), raw, face_picture(register(scan, model))])
    cover = Image.fromarray(np.hstack([np.asarray(tile) for tile in tiles]))
    cover.save(Path(__file__).parents[1] / "book/cover.png", optimize=True)
