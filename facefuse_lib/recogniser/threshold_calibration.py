"""Cohort normalisation, after which one threshold gives the requested false match rate.

A fused score is expressed in standard deviations above the mean non-mated score that is expected
for that probe and that subject. The expectation comes from two cohorts: the other enrolled
subjects and, while those are few, simulated subjects.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.ma import MaskedArray
from scipy import stats

from facefuse_lib.errors import UnsupportedDataError
from facefuse_lib.estimator import copy_estimator
from facefuse_lib.evaluation.verification import require_comparable
from facefuse_lib.fusion.rule import Rule
from facefuse_lib.geometry import ramp
from facefuse_lib.scores import Scores

# These three were chosen on simulated seeds from 1000 up and on RAP3DF's first 40 subjects.
PRIOR_WEIGHT_OF_MEAN = 2  # The simulated cohort counts as this many enrolled subjects.
PRIOR_WEIGHT_OF_VARIANCE = 8
EXCESS_GAIN = 2.0  # Scores saturate, so a mean over a cohort understates a probe's advantage.
SKEW_RANGE = (0.5, 1.0)  # The correction of skew grows from none to all over this range.
MIN_SCORED_FRACTION = 0.25  # A matcher with fewer reference scores cannot be calibrated.
Estimate = TypeVar("Estimate", float, MaskedArray)


@dataclass(frozen=True, eq=False)
class ReferenceScores:
    """Similarities whose truth is known, each of shape (matchers, probes, subjects).

    Attributes:
        enrolled: Enrolled templates against the other enrolled subjects. All are non-mated.
        simulated: Simulated probes against the enrolled subjects, if those are few, and then
            against the simulated subjects. Probe k is mated with simulated subject k.
    """

    enrolled: np.ndarray
    simulated: np.ndarray

    @property
    def has_prior(self) -> bool:
        """Whether the simulated subjects take part in normalisation."""
        return self.simulated.shape[2] > self.simulated.shape[1]

    @property
    def validation(self) -> np.ndarray:
        """The square block of simulated probes against simulated subjects."""
        return self.simulated[..., -self.simulated.shape[1] :]


class CohortNormaliser:
    """Fuses a probe's scores with a rule that is fitted on `reference`, and standardises them.

    Args:
        rule, matcher_names: The fusion, and the names of its inputs.
        reference: The cohorts' scores.
        prior_margin: Standard deviations by which real non-mated scores exceed simulated ones.
    """

    def __init__(
        self,
        rule: Rule,
        matcher_names: Sequence[str],
        reference: ReferenceScores,
        prior_margin: float,
    ) -> None:
        self.prior_margin = prior_margin
        self.reference = reference
        self.matcher_names = list(matcher_names)
        main_block = reference.validation if reference.has_prior else reference.enrolled
        self.is_calibrated = np.isfinite(main_block).mean(axis=(1, 2)) >= MIN_SCORED_FRACTION
        if not self.is_calibrated.any():
            raise UnsupportedDataError("give too few scores to calibrate a threshold")
        truth = {str(index): str(index) for index in range(reference.simulated.shape[1])}
        self.rule = copy_estimator(rule, Rule).fit(self._label(reference.validation), truth)

    def standardise(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Standardise one probe's similarities, of shape (matchers, enrolled + simulated subjects).

        Returns:
            The standardised scores (enrolled,), and which matchers gave each (matchers, enrolled).
        """
        enrolled_count = self.reference.enrolled.shape[2]
        has_score = np.isfinite(scores[:, :enrolled_count]) & self.is_calibrated[:, None]
        standardised = np.full(enrolled_count, np.nan)
        # The cohorts are fused from exactly those matchers that scored the comparison.
        for subset in np.unique(has_score[:, has_score.any(axis=0)], axis=1).T:
            columns = (subset == has_score.T).all(axis=1)
            standardised[columns] = self._standardise_subset(scores, subset)[columns]
        return standardised, has_score

    def _standardise_subset(self, scores: np.ndarray, subset: np.ndarray) -> np.ndarray:
        blocks = (scores[:, None], self.reference.enrolled, self.reference.simulated)
        fused = [self._fuse(block, subset) for block in blocks]
        non_mated = _mask_mated(fused[2]) if self.reference.has_prior else fused[1]
        transform = _fit_symmetrising_transform(non_mated.compressed())
        (probe,), enrolled, simulated = map(transform, fused)
        enrolled_count = enrolled.shape[1]
        probe_scores, probe_cohort = probe[:enrolled_count], probe[enrolled_count:]

        # Each subject's score is left out of the probe's mean for that subject: it may be mated.
        other_count = probe_scores.count() - 1
        probe_mean = (probe_scores.sum() - probe_scores) / np.ma.masked_equal(other_count, 0)
        mean = _estimate_mean(probe_mean, enrolled.mean(axis=0))
        if not self.reference.has_prior:
            row_centred = enrolled - enrolled.mean(axis=1, keepdims=True)
            all_but_best = np.sort(probe_scores.compressed())[:-1]
            variance = max(_estimate_variance(row_centred), _estimate_variance(all_but_best))
            return ((probe_scores - mean) / np.ma.sqrt(variance)).filled(np.nan)

        cohort = _mask_mated(simulated)
        subject_mean = simulated[:, :enrolled_count].mean(axis=0)
        # Real faces can all be unlike the simulated ones, and yet as similar to each other.
        domain_offset = np.maximum(cohort.mean() - subject_mean, 0)
        prior_mean = _estimate_mean(probe_cohort.mean(), subject_mean) + domain_offset
        prior_mean += self.prior_margin * np.sqrt(_estimate_variance(cohort))

        mean = _blend(mean, other_count, prior_mean, PRIOR_WEIGHT_OF_MEAN)
        variance = _blend(
            _estimate_variance(enrolled),
            other_count,
            _estimate_variance(cohort),
            PRIOR_WEIGHT_OF_VARIANCE,
        )
        variance = max(variance, _estimate_variance(probe_cohort))
        return ((probe_scores - mean) / np.ma.sqrt(variance)).filled(np.nan)

    def _fuse(self, scores: np.ndarray, subset: np.ndarray) -> MaskedArray:
        """Fuse the matchers in `subset`. The result is masked where any of them has no score."""
        fused = self.rule.fuse(self._label(np.where(subset[:, None, None], scores, np.nan)))
        require_comparable(fused)
        is_complete = np.isfinite(scores[subset]).all(axis=0)
        return np.ma.masked_invalid(np.where(is_complete, fused.values, np.nan))

    def _label(self, scores: np.ndarray) -> dict[str, Scores]:
        return {
            name: Scores.similarities(scores[index])
            for index, name in enumerate(self.matcher_names)
            if self.is_calibrated[index]
        }


def _mask_mated(simulated: MaskedArray) -> MaskedArray:
    """Return the non-mated scores of simulated probes against simulated subjects."""
    count = len(simulated)
    return np.ma.masked_where(np.eye(count, dtype=bool), simulated[:, -count:])


def _fit_symmetrising_transform(non_mated: np.ndarray) -> Callable[[MaskedArray], MaskedArray]:
    """Return an increasing function that removes the skew of `non_mated`, if they have much.

    A product or a likelihood ratio compresses high scores, which a Gaussian would not allow for.
    """
    strength = ramp(np.abs(stats.skew(non_mated)), *SKEW_RANGE)
    if not strength > 0:
        return lambda scores: scores
    mean, deviation = non_mated.mean(), non_mated.std()
    exponent = 1 + strength * (stats.yeojohnson_normmax((non_mated - mean) / deviation) - 1)
    return lambda scores: np.ma.masked_invalid(
        stats.yeojohnson((scores.filled(np.nan) - mean) / deviation, exponent)
    )


def _estimate_mean(probe_mean: MaskedArray, subject_mean: MaskedArray) -> MaskedArray:
    """Return the expected non-mated score, from each side's mean score against a cohort.

    A probe that resembles the cohort more than the subject does is charged for the excess, so a
    probe that is similar to every reference gains nothing. A mated probe has little excess.
    """
    return subject_mean + EXCESS_GAIN * np.maximum(probe_mean - subject_mean, 0)


def _estimate_variance(scores: np.ndarray) -> float:
    """Return the variance of a Gaussian that fits the upper half of the unmasked `scores`.

    Only high scores cause false matches, and a distance's other tail is often much longer.
    """
    values = np.ma.compressed(scores)
    if not values.size:
        return 0.0
    return float(2 * np.mean(np.maximum(values - np.median(values), 0) ** 2))


def _blend(estimate: Estimate, weight: int, prior: Estimate, prior_weight: int) -> Estimate:
    """Return the weighted mean of an estimate and its prior; the prior, where it is masked."""
    correction: Any = np.ma.filled(estimate - prior, 0)
    return prior + correction * weight / (weight + prior_weight)


def compute_threshold(false_positive_rate: float, subject_count: int = 1) -> float:
    """Return the score that a non-mated probe reaches at this rate, against any of the subjects."""
    false_match_rate = 1 - (1 - false_positive_rate) ** (1 / subject_count)
    return float(stats.norm.isf(false_match_rate))
