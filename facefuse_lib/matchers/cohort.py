"""Cohort normalisation: removing each template's bias towards all probes (chapter 17)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from facefuse_lib.errors import InputError
from facefuse_lib.estimator import copy_estimator
from facefuse_lib.matchers.matcher import Matcher
from facefuse_lib.registration.correspondence import RegisteredFace
from facefuse_lib.scores import polarity_sign


@dataclass
class CohortNormalised(Matcher):
    """Another matcher's similarities, minus a fraction of each template's mean impostor score.

    A smooth, average gallery face is fairly similar to every probe, and attracts false matches.
    A noisy one is dissimilar to all, its mated probes included. The rest of the gallery serves as
    the cohort that estimates this bias.

    Attributes:
        matcher: Any matcher that works through `describe`, `learn` and `compare`.
        strength: The fraction to subtract. It is below 1 because a distinctive face has low
            impostor scores, yet high genuine scores.
        cohort: The maximum number of gallery faces in the cohort.
    """

    matcher: Matcher
    strength: float = 0.5
    cohort: int = 128
    polarity = "similarity"

    def describe(self, face: RegisteredFace) -> np.ndarray:
        if not isinstance(self.matcher, Matcher):
            raise InputError(f"matcher={self.matcher!r} must be an instance of Matcher.")
        return self.matcher.describe(face)

    def learn(self, features: np.ndarray, identities: Sequence[str]) -> None:
        self.matcher_ = copy_estimator(self.matcher, Matcher)
        if type(self.matcher).score is not Matcher.score:
            raise InputError(
                f"{type(self.matcher).__name__} overrides `score`, so it gives no score "
                "for each template to normalise. Use it without CohortNormalised."
            )
        self.matcher_.learn(features, identities)
        cohort = slice(None, None, 1 + len(features) // self.cohort)
        subject_ids = np.array(list(identities))
        scores = self.similarities(features[cohort], features)
        impostor = (subject_ids[cohort, None] != subject_ids) & np.isfinite(scores)
        impostor_counts = np.maximum(impostor.sum(axis=0), 1)
        self.impostor_means_ = np.sum(scores, axis=0, where=impostor) / impostor_counts

    def similarities(self, probes: np.ndarray, gallery: np.ndarray) -> np.ndarray:
        """Return the wrapped matcher's scores as similarities, without normalisation."""
        return polarity_sign(self.matcher_.polarity) * self.matcher_.compared(probes, gallery)

    def compare(self, probes: np.ndarray, gallery: np.ndarray) -> np.ndarray:
        return self.similarities(probes, gallery) - self.strength * self.impostor_means_
