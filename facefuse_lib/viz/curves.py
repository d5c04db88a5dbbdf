"""The coordinates and axis labels that the Plotly charts and the Matplotlib plots share."""

from collections.abc import Iterable

import numpy as np
from scipy.special import ndtri

from facefuse_lib.evaluation.verification import ErrorCurve, error_curve
from facefuse_lib.scores import Comparisons

CMC_LABEL = "Identification rate (%)"
HISTOGRAM_LABEL = "Relative frequency (%)"
MIN_RATE = 1e-9  # Replaces a rate of 0, whose normal deviate is infinite.
DET_RESOLUTION = 0.01  # In normal deviates: about one pixel.


def to_normal_deviates(rates: np.ndarray) -> np.ndarray:
    """Return the probit of `rates` (fractions): their coordinates on a DET axis."""
    return ndtri(np.clip(rates, MIN_RATE, 1 - MIN_RATE))


def downsample_error_curve(pairs: Comparisons) -> ErrorCurve:
    """Return the points of `error_curve` that are distinct at `DET_RESOLUTION`: 2,401 at most."""
    curve = error_curve(pairs)
    pixels = np.round(to_normal_deviates(np.stack([curve.fmr, curve.fnmr])) / DET_RESOLUTION)
    is_distinct = np.append(True, np.diff(pixels).any(axis=0))
    return ErrorCurve(*(values[is_distinct] for values in curve))


def get_rate_labels(methods: Iterable[Comparisons]) -> tuple[str, str, str]:
    """Return the axis labels for FMR, FNMR and 1 - FNMR.

    If any comparison failed, the rates include failures, and ISO/IEC 19795-1 calls them FAR
    and FRR.
    """
    if any(pairs.failed for pairs in methods):
        return "False accept rate (%)", "False reject rate (%)", "True accept rate (%)"
    return "False match rate (%)", "False non-match rate (%)", "True match rate (%)"


def compute_histograms(
    pairs: Comparisons, limits: tuple[float, float] | None, bins: int
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Return the bin edges, and the percentage of "genuine" and of "impostor" trials per bin.

    A failed comparison is in no bin, but counts in its class's total.
    """
    classes = {"genuine": pairs.genuine, "impostor": pairs.impostor}
    if limits is None:
        finite_scores = [scores[np.isfinite(scores)] for scores in classes.values()]
        extremes = [(scores.min(), scores.max()) for scores in finite_scores if scores.size]
        limits = (np.min(extremes), np.max(extremes)) if extremes else (0, 1)
    percentages = {}
    for name, scores in classes.items():
        counts, edges = np.histogram(scores, bins, limits)  # Explicit edges would need a sort.
        percentages[name] = 100 * counts / len(scores)
    return edges, percentages
