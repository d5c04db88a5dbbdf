"""Test cases, reference solutions and common mistakes for chapter 11's exercises."""

from functools import partial

import numpy as np
from scipy.stats import median_abs_deviation

from facefuse_lib.viz.lesson import Exercise


def _rank_cascade(first: np.ndarray, second: np.ndarray, length: int) -> np.ndarray:
    """Return identities ordered by `first`, with the top `length` re-ranked by `second`."""
    return np.lexsort([second, np.maximum(first.argsort().argsort(), length - 1)])


rank_cascade = Exercise(
    reference=_rank_cascade,
    cases=[
        (np.array([4.0, 1, 5, 2, 3]), np.array([0.5, 0.9, 0.1, 0.7, 0.8]), 2),
        (np.array([6.0, 5, 4, 3, 2, 1]), np.array([0.1, 0.3, 0.2, 0.6, 0.4, 0.5]), 3),
    ],
    hint="Sort by `first`, cut at `length`, and reorder only the shortlist.",
    mistakes={
        "Only a shortlisted identity can be first.": lambda first, second, length: second.argsort(),
        "Append the identities that are not on the shortlist.": (
            lambda first, second, length: _rank_cascade(first, second, length)[:length]
        ),
        "Sorting the shortlist gives indices into it. Turn them back into identities.": (
            lambda first, second, length: np.r_[
                second[first.argsort()[:length]].argsort(), first.argsort()[length:]
            ]
        ),
    },
)

choose_length = Exercise(
    reference=lambda ranks, target: np.quantile(ranks, target, method="inverted_cdf"),
    cases=[
        (np.array([1, 7, 1, 2, 1, 30, 1, 4]), 0.75),
        (np.array([3, 1, 12, 1, 1]), 0.9),
        (np.array([1, 1, 9, 1]), 0.5),
    ],
    hint="Try lengths 1, 2, 3 and so on, until enough of the ranks are within the list.",
    mistakes={
        "A mate at rank M is on a shortlist of length M.": (
            lambda ranks, target: np.quantile(ranks, target, method="inverted_cdf") + 1
        ),
        "A length is a whole number: do not interpolate between ranks.": np.quantile,
        "Reaching the target exactly is enough.": (
            lambda ranks, target: np.sort(ranks)[int(target * len(ranks))]
        ),
    },
)


def _clip_depths(
    probe: np.ndarray, gallery: np.ndarray, limit: float, axis: int | None = 0
) -> np.ndarray:
    """Clip `probe` by the median and the MAD of `gallery` along `axis`."""
    median = np.median(gallery, axis)
    half_width = limit * 1.48 * median_abs_deviation(gallery, axis)
    return probe.clip(median - half_width, median + half_width)


_GALLERY_DEPTHS = np.array([[-2.0, 20, 5], [-1, 22, 5.5], [0, 24, 6], [1, 26, 7], [12, 28, 9]])

clip_depths = Exercise(
    reference=_clip_depths,
    cases=[
        (np.array([10.0, 25, 0]), _GALLERY_DEPTHS, 2),
        (np.array([-1.0, 40, 9]), _GALLERY_DEPTHS, 1),
    ],
    hint="At each pixel, find the median of the gallery, then the median distance from it.",
    mistakes={
        "Each pixel has its own median and MAD: use axis=0.": partial(_clip_depths, axis=None),
        "Multiply the MAD by 1.48.": (
            lambda probe, gallery, limit: _clip_depths(probe, gallery, limit / 1.48)
        ),
        "An outlier changes the mean and the standard deviation. Use the median and the MAD.": (
            lambda probe, gallery, limit: probe.clip(
                gallery.mean(axis=0) - limit * gallery.std(axis=0),
                gallery.mean(axis=0) + limit * gallery.std(axis=0),
            )
        ),
    },
)
