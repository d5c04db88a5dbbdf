"""Simulated photographs of a subject in front of a cluttered background (chapters 14 and 18)."""

from dataclasses import asdict

import numpy as np
from PIL import Image
from skimage import data

from facefuse_lib.data.simulation import LASER, Conditions, Person, Scanner

SCENE_SIZE = (480, 360)  # Width and height, in pixels.
PATCH_COUNT = 10
SCALE_RANGE = (0.8, 1.3)  # Relative to the laser scanner's photograph.
MAX_ROLL = 15  # Degrees.
CONDITIONS = Conditions(turn=(2.5, 2, 0), expression=0.3, light=5)


class _CutOutScanner(Scanner):
    """A scanner whose photographs are black wherever no ray hits the subject."""

    def photograph(self, hit: np.ndarray, colours: np.ndarray) -> np.ndarray:
        photo = super().photograph(hit, colours)
        is_subject = np.zeros(self.grid, bool)
        is_subject.flat[hit] = True
        return np.where(is_subject, photo, -1)  # Below zero, so that noise cannot lighten it.


def simulate_background(seed: int) -> np.ndarray:
    """Return tinted patches of brick, grass and gravel, as uint8 of shape (360, 480, 3)."""
    rng = np.random.default_rng(seed)
    width, height = SCENE_SIZE
    textures = [load()[:height, :width, None] for load in (data.brick, data.grass, data.gravel)]
    scene = textures[0] * rng.uniform(0.7, 1, 3)
    for _ in range(PATCH_COUNT):
        top, left = rng.integers((height, width))
        patch = np.s_[top : top + height // 3, left : left + width // 3]
        scene[patch] = textures[rng.integers(len(textures))][patch] * rng.uniform(0.6, 1, 3)
    return scene.astype(np.uint8)


def simulate_photograph(person: Person, session: int = 0) -> np.ndarray:
    """Return a photograph of `person`, as uint8 of shape (360, 480, 3).

    Each `session` has a different background, capture, position, scale and roll.
    """
    rng = np.random.default_rng([person.seed, person.number, 1 + session])
    capture = CONDITIONS.draw(rng)
    head = person.head(capture.expression, capture.strength)
    photo = np.asarray(_CutOutScanner(**asdict(LASER)).scan(head, capture).photo)
    alpha = 255 * photo.any(axis=2).astype(np.uint8)
    portrait = Image.fromarray(np.dstack([photo, alpha]))

    scale = rng.uniform(*SCALE_RANGE)
    portrait = portrait.resize((round(scale * portrait.width), round(scale * portrait.height)))
    roll = rng.uniform(-MAX_ROLL, MAX_ROLL)
    portrait = portrait.rotate(roll, Image.Resampling.BICUBIC, expand=True)
    scene = Image.fromarray(simulate_background(int(rng.integers(2**32))))
    left = int(rng.integers(scene.width - portrait.width))
    top = scene.height - round(0.88 * portrait.height)  # The shoulders meet the lower edge.
    scene.paste(portrait, (left, top), mask=portrait)
    return np.asarray(scene)
