"""Synthetic match scores for questions: Gaussian noise, shifted for mated comparisons."""

import numpy as np

from facefuse_lib.course.homework.serialisation import make_truth
from facefuse_lib.scores import Scores, Truth, genuine_mask

GALLERY_SIZE = 20


def sample_truth(rng: np.random.Generator, min_probes: int = 150) -> Truth:
    """Draw the probes' identities. The probe count varies, so students' rates seldom coincide."""
    probe_count = rng.integers(min_probes, min_probes * 3 // 2)
    return make_truth(rng.integers(GALLERY_SIZE, size=probe_count))


def sample_z_scores(
    rng: np.random.Generator, truth: Truth, d_prime: float | np.ndarray
) -> np.ndarray:
    """Draw standard normal similarities, (probes, GALLERY_SIZE), adding `d_prime` if mated.

    `d_prime` is a scalar, or one value per probe.
    """
    noise = rng.normal(size=(len(truth), GALLERY_SIZE))
    return noise + genuine_mask(Scores.similarities(noise), truth) * np.reshape(d_prime, (-1, 1))


def to_distances(z_scores: np.ndarray, scale: float = 900) -> Scores:
    """Convert to integer-valued distances, which are identical on every processor."""
    return Scores.distances(np.rint(scale * (12 - z_scores)))


def to_similarities(z_scores: np.ndarray, scale: float = 150) -> Scores:
    """Convert to integer-valued similarities."""
    return Scores.similarities(np.rint(scale * (6 + z_scores)))
