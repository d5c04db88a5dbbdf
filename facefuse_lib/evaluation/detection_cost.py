"""Detection costs, as used in speaker recognition and forensics: Cllr, minCllr and minDCF."""

import numpy as np
import scipy

from facefuse_lib.errors import InputError
from facefuse_lib.evaluation.verification import error_curve
from facefuse_lib.scores import Comparisons


def compute_log_losses(pairs: Comparisons) -> tuple[np.ndarray, np.ndarray]:
    """Return the cost in bits of each genuine and each impostor log-likelihood ratio."""
    genuine, impostor = (np.where(np.isnan(llr), 0, llr) for llr in pairs.as_similarities())
    return np.logaddexp(0, -genuine) / np.log(2), np.logaddexp(0, impostor) / np.log(2)


def cllr(pairs: Comparisons) -> float:
    """Return the log-likelihood-ratio cost in bits: 0 is perfect, and 1 is uninformative.

    The scores must be natural-log likelihood ratios, negated if `pairs` holds distances.
    A failed comparison gives no evidence, so it counts as a log-likelihood ratio of 0.

    >>> cllr(Comparisons([0.0], [0.0]))
    1.0
    """
    genuine_losses, impostor_losses = compute_log_losses(pairs)
    return float(genuine_losses.mean() + impostor_losses.mean()) / 2


def minimise_cllr(fmr: np.ndarray, fnmr: np.ndarray) -> float:
    """Return minCllr from error rates ordered from lenient to strict."""
    genuine_mass = np.diff(np.r_[0, fnmr, 1])
    impostor_mass = -np.diff(np.r_[1, fmr, 0])
    mass = genuine_mass + impostor_mass
    is_occupied = mass > 0
    weights = mass[is_occupied]
    proportions = genuine_mass[is_occupied] / weights
    posterior = scipy.optimize.isotonic_regression(proportions, weights=weights).x.clip(0, 1)
    entropy = scipy.special.entr(posterior) + scipy.special.entr(1 - posterior)
    return float(weights @ entropy / (2 * np.log(2)))


def min_cllr(pairs: Comparisons) -> float:
    """Return Cllr after the optimal monotonic calibration (pool adjacent violators).

    It depends only on the order of the scores. A failed comparison ranks below every score.
    """
    _, fmr, fnmr = error_curve(pairs)
    return minimise_cllr(fmr, fnmr)


def compute_detection_cost(
    fmr: np.ndarray,
    fnmr: np.ndarray,
    target_prior: float = 0.01,
    miss_cost: float = 1,
    false_match_cost: float = 1,
) -> np.ndarray:
    """Return the DCF, divided by the cost of the better of accepting and rejecting every trial."""
    if not (0 < target_prior < 1 and miss_cost > 0 and false_match_cost > 0):
        raise InputError(
            f"target_prior={target_prior} must lie between 0 and 1, and miss_cost={miss_cost} and "
            f"false_match_cost={false_match_cost} must be positive."
        )
    miss_weight = miss_cost * target_prior
    false_match_weight = false_match_cost * (1 - target_prior)
    return (miss_weight * fnmr + false_match_weight * fmr) / min(miss_weight, false_match_weight)


def min_dcf(
    pairs: Comparisons,
    *,
    target_prior: float = 0.01,
    miss_cost: float = 1,
    false_match_cost: float = 1,
) -> float:
    """Return the minimum over thresholds of the normalised detection cost function.

    0 is perfect, and 1 is the cost of a fixed decision that ignores the scores.

    Args:
        pairs: The trials.
        target_prior: The prior probability of a genuine trial in the application.
        miss_cost: The cost of a false non-match.
        false_match_cost: The cost of a false match.
    """
    _, fmr, fnmr = error_curve(pairs)
    costs = compute_detection_cost(fmr, fnmr, target_prior, miss_cost, false_match_cost)
    return float(costs.min(initial=1))
