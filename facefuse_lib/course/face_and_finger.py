"""Synthetic scores and recorded BSSR1 results, for running chapter 20 without BSSR1.

`data_scripts/record_bssr1.py` regenerates the record, and a test fails if it is outdated.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np

from facefuse_lib.scores import Scores, Truth

RECORD = Path(__file__).with_name("bssr1_figures.json")


def load_recorded_results() -> dict[str, Any]:
    """Load the chapter's results from a run on BSSR1 at the default settings."""
    return json.loads(RECORD.read_text())


def make_synthetic_scores(seed: int = 0, people: int = 517) -> tuple[dict[str, Scores], Truth]:
    """Generate random scores in the format of `load_bssr1()`. No biometric sample is used.

    Their ranges, overlaps and correlations were tuned manually to resemble BSSR1's.
    """
    rng = np.random.default_rng(seed)

    def draw_correlated(correlation: float, *shape: int) -> np.ndarray:
        """Return two standard normal arrays with this correlation, shape (2, *shape)."""
        shared = rng.normal(size=shape)
        independent = rng.normal(size=(2, *shape))
        return np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * independent

    def draw_impostor_scores(correlation: float) -> np.ndarray:
        """Return impostor scores with a random effect per probe and per template."""
        probe_effects = draw_correlated(correlation, people, 1)
        effects = probe_effects + draw_correlated(correlation, 1, people)
        return 0.88 * draw_correlated(correlation, people, people) + 0.34 * effects

    def draw_genuine_offsets(correlation: float, means: list[float], spread: float) -> np.ndarray:
        """Return the offsets of genuine scores, on the diagonal. They are 0 for poor samples."""
        quality = np.c_[means] + spread * draw_correlated(correlation, people)
        return np.maximum(quality, 0)[..., None] * np.eye(people)

    face = draw_impostor_scores(0.28) + draw_genuine_offsets(0.85, [5.8, 5.4], 2.2)
    finger = 6.5 * np.exp(0.42 * draw_impostor_scores(0.16))
    finger = np.round(finger + draw_genuine_offsets(0.45, [7.0, 8.2], 3.4) ** 2)
    values = {"face-C": 0.53 + 0.031 * face[0], "face-G": 66 + 2.2 * face[1]}
    values |= {"finger-left": finger[0], "finger-right": finger[1]}
    values["face-C"][:, rng.integers(people)] = np.nan  # One failure to enrol.

    names = [f"{number:03}" for number in range(people)]
    truth = dict(zip((f"visit-{n}" for n in rng.permutation(people)), names, strict=True))
    return {name: Scores.similarities(v, list(truth), names) for name, v in values.items()}, truth
