"""Skin texture, normalised for pose by the 3D shape and for illumination (chapter 17)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.ndimage import binary_closing, gaussian_filter

from facefuse_lib.errors import InputError, UnsupportedDataError
from facefuse_lib.geometry import ramp
from facefuse_lib.matchers.matcher import Matcher
from facefuse_lib.parallel import map_threads, split_chunks
from facefuse_lib.registration.average_face import GRID, LATTICE, OUTLINE
from facefuse_lib.registration.correspondence import RegisteredFace

BAND = (1.0, 6.0)  # In mm. Brows, lips and moles lie in this band; most shading is coarser.


def _compute_skin_weights(face: RegisteredFace) -> np.ndarray:
    """Return the texture's confidence on `GRID`: 1 if frontal, 0 if grazing or not visible."""
    if not len(face.texture):
        raise UnsupportedDataError(f"needs colour with every scan, and {face.name} has none")
    visible = OUTLINE.copy()
    visible[OUTLINE] = face.seen
    visible |= binary_closing(
        visible, iterations=2
    )  # The photograph covers small holes in the scan.
    return (visible & OUTLINE & face.texture.any(axis=-1)) * ramp(face.facing, 0.1, 0.6)


@lru_cache  # Safe without `memoise`: the result depends on no constant.
def _get_blur_matrix(size: int, sigma_pixels: float) -> np.ndarray:
    """Return a 1D Gaussian blur as a (size, size) matrix. For wide blurs it beats a filter."""
    return gaussian_filter(np.eye(size), (sigma_pixels, 0), mode="constant")


def _blur_weighted(image: np.ndarray, weight: np.ndarray, sigma_mm: float) -> np.ndarray:
    """Return the normalised convolution of `image` with a Gaussian, given per-pixel `weight`."""
    vertical, horizontal = (_get_blur_matrix(size, sigma_mm / GRID.spacing) for size in GRID.shape)
    total, support = vertical @ np.array([image * weight, weight]) @ horizontal
    return total / (support + 1e-9)


def render_frontal_colours(face: RegisteredFace) -> np.ndarray:
    """Return RGB (rows, columns, 3) for display: NaN off the face, inpainted where not visible."""
    weight = _compute_skin_weights(face)
    fill = np.dstack([_blur_weighted(face.texture[..., k], weight, 20) for k in range(3)])
    colours = fill + weight[..., None] * (face.texture - fill)
    return np.where(OUTLINE[..., None], colours, np.nan)


def texture_maps(face: RegisteredFace, band: tuple[float, float] = BAND) -> np.ndarray:
    """Return (rows, columns, 4): band-passed luma, red-green and green-blue; then the confidence.

    Illumination multiplies the skin's colour by a smooth function. In logarithms it is additive,
    so subtracting a blurred copy removes it, along with the skin tone and any colour cast.
    """
    weight = _compute_skin_weights(face)
    red, green, blue = np.log(face.texture + 8.0).transpose(2, 0, 1)

    def band_pass(image: np.ndarray, fine_sigma: float, coarse_sigma: float) -> np.ndarray:
        fine = _blur_weighted(image, weight, fine_sigma)
        detail = fine - _blur_weighted(image, weight, coarse_sigma)
        local_variance = _blur_weighted(detail**2, weight, 10)
        return detail / np.sqrt(local_variance + 1e-3)  # Normalises the contrast.

    luma = band_pass(0.3 * red + 0.59 * green + 0.11 * blue, *band)
    chroma = [band_pass(channel, 2, 20) for channel in (red - green, green - blue)]
    return np.dstack([luma, *chroma, weight]).astype(np.float32)


@dataclass
class Texture(Matcher):
    """The correlation of two faces' `texture_maps` where both are visible: a similarity up to 1.

    Attributes:
        slide: The maximum shift between the maps, in mm. The score is the maximum over all shifts.
            This absorbs small errors in registration, and in a depth camera's colour alignment.
        tints: Whether to use the two chroma channels, as well as luma.
        band: The standard deviations in mm of the difference of Gaussians that filters luma.
    """

    slide: int = 10
    tints: bool = True
    band: tuple[float, float] = BAND
    polarity = "similarity"

    def describe(self, face: RegisteredFace) -> np.ndarray:
        """Return the face's `texture_maps`."""
        if not 0 <= self.band[0] < self.band[1]:
            raise InputError(f"band={self.band} must be (fine, coarse) with 0 <= fine < coarse.")
        return face.feature(texture_maps, tuple(self.band))

    def learn(self, features: np.ndarray, identities: Sequence[str]) -> None:
        if np.median(np.abs(features[..., 0] * features[..., 3]).max(axis=(1, 2))) < 0.01:
            raise UnsupportedDataError("needs colour, and most gallery scans are one flat colour")

    def compare(self, probes: np.ndarray, gallery: np.ndarray) -> np.ndarray:
        def gather_terms(faces: np.ndarray, pixels: np.ndarray) -> tuple[np.ndarray, ...]:
            """Return the weighted maps, weighted squares and weights at these flat indices."""
            samples = faces.reshape(len(faces), -1, 4).take(pixels, axis=1)
            *maps, weights = samples.reshape(-1, pixels.shape[-1], 4).transpose(2, 0, 1)
            maps = maps if self.tints else maps[:1]
            weights = weights.copy()
            squares = sum(m * m for m in maps)
            return np.hstack([m * weights for m in maps]), squares * weights, weights

        def correlate(probe: np.ndarray) -> np.ndarray:
            # Each of the correlation's three sums, over all shifts and faces, is a matrix product.
            a, a_squared, a_weights = gather_terms(probe[None], shifted_pixels)
            squared_norms = (a_squared @ b_weights.T) * (a_weights @ b_squared.T)
            squared_norms[squared_norms < 1] = np.nan  # Without shared detail, the score is NaN.
            return np.fmax.reduce(a @ b.T / np.sqrt(squared_norms))

        mask = OUTLINE & LATTICE
        max_shift = int(self.slide / GRID.spacing)
        shifts = np.mgrid[-max_shift : max_shift + 1, -max_shift : max_shift + 1].reshape(2, -1, 1)
        coordinates = shifts + np.argwhere(mask).T[:, None]
        shifted_pixels = np.asarray(np.ravel_multi_index(coordinates, GRID.shape, mode="clip"))
        b, b_squared, b_weights = gather_terms(gallery, np.flatnonzero(mask))
        chunks = map_threads(
            lambda chunk: list(map(correlate, chunk)), split_chunks(list(probes), 16)
        )
        return np.concatenate(chunks)
