"""A subject's appearance: procedural skin, hair and eyes. Illumination is in `Capture`."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.ndimage import gaussian_filter

from facefuse_lib.geometry import ramp
from facefuse_lib.memo import memoise

Colour = tuple[float, float, float]
EYE_CENTRE = (28.8, 37.8)  # On the mean head, in millimetres.
NOISE_SIZE = 1024  # The side of the noise textures in pixels: a power of 2.
SKIN_TONES = np.array(
    [(0.95, 0.79, 0.69), (0.85, 0.64, 0.49), (0.62, 0.43, 0.3), (0.36, 0.24, 0.18)]
)
HAIR_COLOURS = np.array(
    [(0.08, 0.07, 0.07), (0.2, 0.13, 0.09), (0.36, 0.22, 0.12), (0.62, 0.5, 0.3)]
)
IRIS_COLOURS = np.array([(0.16, 0.1, 0.06), (0.33, 0.2, 0.1), (0.3, 0.36, 0.2), (0.3, 0.42, 0.55)])


@dataclass(frozen=True)
class Looks:
    """Appearance parameters. Colours are RGB in 0..1, lengths are mm, and amounts are 0..1.

    `fringe` is the y that loose hair reaches down to; the brows are at 54. `locks` is the y of
    the hair's edge in one capture, from left to right. If it is empty, the hair is combed back.
    """

    skin: Colour = (0.8, 0.6, 0.47)
    hair: Colour = (0.2, 0.13, 0.09)
    iris: Colour = (0.33, 0.2, 0.1)
    hair_depth: float = 10.0
    hairline: float = 104.0
    brow_height: float = 54.0
    brow_arch: float = 4.0
    brow_width: float = 3.0
    lip_colour: float = 0.5
    stubble: float = 0.0
    freckles: float = 0.0
    lines: float = 0.0
    seed: int = 0
    eye_shade: float = 0.2
    brow_density: float = 0.72
    fringe: float = 100.0
    locks: tuple[float, ...] = ()

    @classmethod
    def draw(cls, rng: np.random.Generator, male: float, old: float) -> Self:
        """Sample an appearance, given the weights of the `male` and `old` archetypes."""

        def interpolate(palette: np.ndarray, position: float) -> np.ndarray:
            stops = np.linspace(0, 1, len(palette))
            return np.array([np.interp(position, stops, channel) for channel in palette.T])

        darkness = rng.random()
        hair = interpolate(HAIR_COLOURS, rng.random() * (1 - darkness) ** 2)
        return cls(
            skin=tuple(interpolate(SKIN_TONES, darkness) * rng.normal(1, 0.012, 3)),
            hair=tuple(hair + (0.62 - hair) * ramp(old * rng.random(), 0.35, 0.8)),
            iris=tuple(interpolate(IRIS_COLOURS, rng.random() * (1 - darkness))),
            hair_depth=rng.uniform(4, 13) + 8 * (1 - male),
            hairline=rng.normal(100, 5) + 14 * male * old,
            brow_height=rng.normal(54, 1.3),
            brow_arch=rng.uniform(1.5, 5.5),
            brow_width=rng.uniform(1.8, 3.2) + 1.2 * male,
            lip_colour=rng.uniform(0.35, 0.9),
            stubble=float(ramp(male, 0.5, 0.8)) * rng.random(),
            freckles=rng.random() ** 3,
            lines=old * rng.random(),
            seed=int(rng.integers(2**32)),
            eye_shade=0.8 * rng.random() ** 1.5,
            brow_density=rng.uniform(0.4, 0.9),
            fringe=rng.uniform(52, 100),
        )

    def let_down(self, looseness: float, rng: np.random.Generator) -> Self:
        """Return a copy with a random hair edge, lowered by `looseness` from 0 to 1."""
        x = np.linspace(-1, 1, 23)
        edge = self.fringe + rng.normal(0, 8) * x + rng.normal(0, 3.5, len(x))
        edge = self.hairline + looseness * (np.maximum(edge, 50) - self.hairline)
        return replace(self, locks=tuple(edge.tolist()))

    def hairiness(self, places: np.ndarray) -> np.ndarray:
        """Return the hair mask (n,), from 0 to 1, at the points `places` of the mean head."""
        x, y, z = places.T
        depths = [-160, -135, -100, -80, -62, -30]
        edge = np.interp(z, depths, [-25, 45, 50, 35, self.hairline - 22, self.hairline])
        if self.locks:
            edge = np.minimum(edge, np.interp(x, np.linspace(-66, 66, len(self.locks)), self.locks))
        return ramp(y - edge.astype(y.dtype), -3, 5)

    def brows(self, places: np.ndarray) -> np.ndarray:
        """Return the eyebrow mask (n,), from 0 to 1, at the points `places` of the mean head."""
        abs_x = np.abs(places[:, 0])
        y = places[:, 1]
        z = places[:, 2]
        centre_line = self.brow_height + self.brow_arch * (1 - ((abs_x - 35) / 20) ** 2)
        distance = np.abs(y - centre_line) / (self.brow_width * (1.3 - np.minimum(abs_x, 60) / 90))
        return ramp(distance, 1.4, 0.4) * ramp(abs_x, 7, 14) * ramp(abs_x, 57, 48) * (z > -70)

    def absorbed(self, paint: np.ndarray) -> np.ndarray:
        """Return the maximum fraction (n,) of the scanner's light absorbed, at rows of `paint`."""
        return self.hairiness(paint[:, :3])

    def dark(self, paint: np.ndarray) -> np.ndarray:
        """Return the darkness (n,) of eyebrows and irises, from 0 to 1. Elsewhere it is 0."""
        iris = paint[:, 5] * ramp(_compute_pupil_distances(paint), 6.4, 5.4)
        return self.brows(paint) * (1 - self.hair[0]) + iris * (1 - self.iris[0])

    def colours(self, paint: np.ndarray, shirt: np.ndarray) -> np.ndarray:
        """Return the albedo (n, 3) at n surface points, given as rows of `Head.paint`."""
        # float32 is fast, and without transcendental functions it is the same on every processor.
        paint = np.asfortranarray(paint, np.float32)
        x, y, z, lips, mouth, eyeball, tooth = paint.T
        abs_x = np.abs(x)
        pupil_distance = _compute_pupil_distances(paint)
        skin = np.array(self.skin)
        grain, spots, blotches, moles = _sample_skin_noise(self.seed, x * (1 - z / 150), y)
        colour = np.outer(skin.astype(np.float32), 1 + 0.07 * blotches + 0.012 * grain)

        def composite(alpha: np.ndarray, tint: Colour | np.ndarray) -> None:
            for channel, level in zip(colour, tint, strict=True):
                channel += alpha * (float(level) - channel)

        cheeks = ramp(np.sqrt((abs_x - 38) ** 2 + (y - 5) ** 2), 48, 0)
        composite(0.3 * cheeks, skin * (1, 0.8, 0.8))
        composite(self.freckles * ramp(spots, 0.9, 2) * ramp(np.abs(y - 15), 55, 0), skin * 0.65)
        composite(0.8 * ramp(moles, 3.1, 3.7), skin * 0.4)
        composite(self.eye_shade * ramp(pupil_distance, 24, 8), skin * (0.6, 0.54, 0.58))
        phase = (y + x**2 / 500 + 0.6 * blotches + self.seed % 10) / 10
        furrows = ramp(np.abs(phase - np.rint(phase)), 0.17, 0)
        composite(0.5 * self.lines * furrows * ramp(y, 62, 70) * ramp(abs_x, 50, 30), skin * 0.7)
        beard_height = y - 0.012 * (abs_x - 22) ** 2 * (abs_x > 22) + 0.15 * abs_x
        beard = ramp(beard_height, -7, -16) * ramp(y, -92, -74)
        beard *= ramp(z, -105, -85) * (1 - lips)
        composite(self.stubble * beard * (0.65 + 0.1 * grain), self.hair)
        composite(self.lip_colour * lips, skin * (0.82, 0.5, 0.58))
        composite(self.brows(paint) * (self.brow_density + 0.1 * grain), self.hair)
        composite(self.hairiness(paint[:, :3]) * (0.97 + 0.015 * grain), self.hair)
        composite(ramp(y + 0.45 * (z + 130), -100, -104), shirt)
        composite(mouth, (0.25, 0.07, 0.08))
        composite(tooth, (0.8, 0.77, 0.7))
        composite(eyeball, (0.82, 0.79, 0.76))
        composite(eyeball * ramp(pupil_distance, 6.4, 5.4), self.iris)
        composite(eyeball * ramp(pupil_distance, 2.6, 1.6), (0.03, 0.03, 0.03))
        return colour.T


def _compute_pupil_distances(points: np.ndarray) -> np.ndarray:
    """Return each point's distance (n,) from the nearer pupil, in the x-y plane."""
    dx = np.abs(points[:, 0]) - EYE_CENTRE[0]
    dy = points[:, 1] - EYE_CENTRE[1]
    return np.sqrt(dx**2 + dy**2)


def _sample_skin_noise(seed: int, x: np.ndarray, y: np.ndarray) -> list[np.ndarray]:
    """Sample the four noise textures at `x` and `y`, with offsets that depend on `seed`."""
    offsets = np.random.default_rng(seed).integers(NOISE_SIZE**2, size=4)
    pixels = np.rint(y).astype(int) * NOISE_SIZE + np.rint(x).astype(int)
    return [
        texture.take((pixels + offset) & (NOISE_SIZE**2 - 1))
        for texture, offset in zip(_get_noise_textures(), offsets, strict=True)
    ]


@memoise()
def _get_noise_textures() -> np.ndarray:
    """Return unit-variance noise at four scales, 1 mm per pixel: (4, NOISE_SIZE, NOISE_SIZE)."""
    noise = np.random.default_rng(0).standard_normal((4, NOISE_SIZE, NOISE_SIZE))
    scales = zip(noise, (0.6, 0.9, 9.0, 2.0), strict=True)
    textures = np.array([gaussian_filter(layer, sigma, mode="wrap") for layer, sigma in scales])
    return (textures / textures.std(axis=(1, 2), keepdims=True)).astype(np.float32)
