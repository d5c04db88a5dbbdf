"""Z-norm and T-norm: standardisation by a cohort's non-mated scores (chapter 20).

Both give the number of standard deviations above the impostor mean, independently of the other
enrolled identities. Unlike those of an unfitted `ZScore`, their results can be thresholded.
"""

from dataclasses import replace
from typing import ClassVar, Self

import numpy as np

from facefuse_lib.errors import InputError
from facefuse_lib.fusion.normalisation import ZScore
from facefuse_lib.scores import Scores, Truth, genuine_mask, positions


def mask_mated_scores(scores: Scores, truth: Truth) -> Scores:
    """Return a copy of `scores` with NaN for every mated comparison, for use as a cohort."""
    return replace(scores, values=np.where(genuine_mask(scores, truth), np.nan, scores.values))


class CohortNorm(ZScore):
    """A z-score with a separate location and scale for each row, or for each column.

    In a row or column with no cohort scores, every comparison fails: the result is NaN.
    """

    axis_name: ClassVar[str]  # The `Scores` attribute that labels them: "probes" or "identities".

    def fit(self, validation: Scores) -> Self:
        """Estimate the locations and scales from `validation`, which must be all non-mated."""
        cohorts = validation.similarity if self.axis_name == "probes" else validation.similarity.T
        self.labels_ = getattr(validation, self.axis_name)
        self.statistics_ = np.array([self._measure_finite(cohort) for cohort in cohorts])
        self.statistics_[~np.isfinite(cohorts).any(axis=1)] = np.nan
        return self

    def transform(self, scores: Scores) -> Scores:
        """Return the normalised similarities. NaN propagates."""
        labels = getattr(scores, self.axis_name)
        indices = positions(labels, self.labels_)
        if (indices < 0).any():
            raise InputError(
                f"{type(self).__name__} has no cohort scores for {np.sum(indices < 0)} of "
                f"scores.{self.axis_name}, such as {labels[indices.argmin()]!r}. "
                f"Fit it on non-mated scores of the same {self.axis_name}."
            )
        shape = (2, -1, 1) if self.axis_name == "probes" else (2, 1, -1)
        location, scale = self.statistics_[indices].T.reshape(shape)
        return replace(scores, values=(scores.similarity - location) / scale, polarity="similarity")


class ZNorm(CohortNorm):
    """Z-norm: a z-score per identity. Fit it on the cohort's probes against those identities.

    >>> cohort = Scores.similarities([[1, 10], [3, 30]])
    >>> ZNorm().fit(cohort).transform(Scores.similarities([5, 10])).values
    array([[ 3., -1.]])
    """

    axis_name = "identities"


class TNorm(CohortNorm):
    """T-norm: a z-score per probe. Fit it on those probes against the cohort's templates.

    >>> TNorm().fit(Scores.similarities([1, 3])).transform(Scores.similarities([5, 10])).values
    array([[3., 8.]])
    """

    axis_name = "probes"
