"""Score normalisation: mapping different matchers' scores to a common scale (chapter 8)."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from facefuse_lib.estimator import Estimator
from facefuse_lib.scores import Scores

MAX_MAGNITUDE = 1e30  # Larger than any real score, yet its square does not overflow.


@dataclass
class Normaliser(Estimator, ABC):
    """Maps scores of either polarity to similarities: (similarity - location) / scale.

    After `fit`, one location and scale apply to all probes. Before it, they are estimated from
    each probe's row. That needs no validation data, but makes a score depend on the other enrolled
    identities, so the result is marked as not `comparable`. A scale of 0 is replaced by 1.
    """

    @abstractmethod
    def measure(self, similarities: np.ndarray) -> tuple[float, float]:
        """Return the location and scale of a flat array of finite similarities."""

    def squash(self, standardised: np.ndarray) -> np.ndarray:
        """Return an optional monotonic function, applied after standardisation."""
        return standardised

    def fit(self, validation: Scores) -> Self:
        """Estimate the location and scale from validation scores."""
        self.location_, self.scale_ = self._measure_finite(validation.similarity)
        return self

    def transform(self, scores: Scores) -> Scores:
        """Return the normalised similarities. NaN propagates."""
        similarity = scores.similarity
        if self.is_fitted:
            location, scale = self.location_, self.scale_
        else:
            statistics = [self._measure_finite(row) for row in similarity]
            location, scale = np.reshape(statistics, (-1, 2)).T[..., None]
        return replace(
            scores,
            values=self.squash((similarity - location) / scale),
            polarity="similarity",
            comparable=scores.comparable and self.is_fitted,
        )

    def _measure_finite(self, similarities: np.ndarray) -> tuple[float, float]:
        """`measure` of the finite similarities, with a non-zero scale."""
        finite = similarities[np.isfinite(similarities)]
        location, scale = self.measure(finite) if finite.size else (0.0, 0.0)
        return float(location), float(scale or 1.0)


class MinMax(Normaliser):
    """Min-max normalisation to the range 0 to 1, as in Gökberk and Akarun.

    Scores outside the fitted range are not clipped, which would tie the top matches.
    """

    def measure(self, similarities: np.ndarray) -> tuple[float, float]:
        return similarities.min(), np.ptp(similarities)


class ZScore(Normaliser):
    """Z-score: mean 0, standard deviation 1. Impostor scores, the majority, dominate both."""

    def measure(self, similarities: np.ndarray) -> tuple[float, float]:
        return similarities.mean(), similarities.std()


class MedianMAD(Normaliser):
    """Median 0 and median absolute deviation (MAD) 1. Both are robust to outliers.

    If most scores are equal, the MAD is 0, and the mean absolute deviation is used instead.
    """

    def measure(self, similarities: np.ndarray) -> tuple[float, float]:
        median = float(np.median(similarities))
        deviations = np.abs(similarities - median)
        return median, float(np.median(deviations) or deviations.mean())


@dataclass
class Tanh(MedianMAD):
    """(tanh(slope * z) + 1) / 2 of the median/MAD score z, so no outlier can dominate a sum.

    This is not the tanh normaliser of Jain, Nandakumar and Ross (2005). Theirs has a slope of 0.01,
    and its location and scale are Hampel estimates of the genuine scores' mean and standard
    deviation. Here they are the median and MAD of all the scores, so no labels are needed.

    Attributes:
        slope: The mapping is nearly linear within about 1 / slope MADs of the median.
    """

    slope: float = 0.1

    def squash(self, standardised: np.ndarray) -> np.ndarray:
        return (np.tanh(self.slope * standardised) + 1) / 2
