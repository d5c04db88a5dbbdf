"""Photographs as a phone might take them: a portrait pasted into a cluttered scene."""

import csv

import numpy as np
from PIL import Image
from skimage import data

BACKGROUNDS = (data.coffee, data.rocket, data.brick, data.grass, data.coins, data.page)


def make_background(index, size=(800, 600)):
    return Image.fromarray(BACKGROUNDS[index % len(BACKGROUNDS)]()).convert("RGB").resize(size)


def paste_portrait(scene, portrait, centre, factor):
    """Paste `portrait` at the complex pixel `centre`, multiplied by the complex `factor`.

    Returns the function that maps the portrait's complex pixels to the scene's.
    """
    middle = complex(*portrait.size) / 2
    inverse = 1 / factor
    shift = middle - centre * inverse
    matrix = (inverse.real, -inverse.imag, shift.real, inverse.imag, inverse.real, shift.imag)
    warped = portrait.convert("RGBA").transform(scene.size, Image.AFFINE, matrix, Image.BICUBIC)
    scene.paste(warped, mask=warped)
    return lambda pixels: (pixels - middle) * factor + centre


def load_london(data_directory, subject_indices, seed):
    """Yield each subject's neutral scene, smiling scene, and complex pupils in the neutral one."""
    with (data_directory / "london_pupils.csv").open() as file:
        rows = sorted(csv.DictReader(file), key=lambda row: row["subject"])
    rng = np.random.default_rng(seed)
    for row in rows[subject_indices]:
        scenes = []
        for expression in ("smiling", "neutral"):
            scale = rng.uniform(0.55, 1.25)
            factor = scale * np.exp(1j * np.radians(rng.uniform(-15, 15)))
            margin = 150 * scale
            centre = complex(rng.uniform(margin, 800 - margin), rng.uniform(margin, 600 - margin))
            scenes.append(make_background(rng.integers(100)))
            with Image.open(
                data_directory / "london" / row["subject"] / f"{expression}.jpg"
            ) as file:
                to_scene = paste_portrait(scenes[-1], file, centre, factor)
        pupils = [complex(float(row[f"{s}_x"]), float(row[f"{s}_y"])) for s in ("left", "right")]
        yield scenes[1], scenes[0], to_scene(np.array(pupils)) - (0.5 + 0.5j)
