"""The boosted matcher: a weighted vote of LBP windows (chapters 14 and 15; Li et al., 3 and 4)."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from facefuse_lib.features.lbp import WINDOW, lbp_bins, window_histograms
from facefuse_lib.features.pair_features import compute_pair_levels
from facefuse_lib.matchers.matcher import Matcher, stack_all_pairs
from facefuse_lib.parallel import map_threads, split_chunks
from facefuse_lib.registration.average_face import AverageFace
from facefuse_lib.registration.images import UNFILTERED, DepthFilter, FaceImages, Modality

RADII = range(1, 60)  # Of the LBP operator, in pixels: less than half an image.
MAX_SMOOTHING = 50  # Millimetres. More would remove all facial detail.


class WindowVote(NamedTuple):
    """The weak classifier of one boosting round: a decision stump on one window.

    Attributes:
        modality, row, column: Its image, and its window's top left pixel.
        bin: The histogram bin whose difference it tests, or None to test the chi-square.
        threshold, weight: It adds `weight` at or below the threshold, and subtracts it above.
        error: Its weighted error in training.
    """

    modality: Modality
    row: int
    column: int
    bin: int | None
    threshold: int
    weight: float
    error: float

    def cast(self, histograms: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Return its weighted vote on each pair, from its window's `histograms` (faces, bins)."""
        levels = compute_pair_levels(histograms, first, second, self.bin)
        return np.where(levels <= self.threshold, self.weight, -self.weight)


@dataclass(frozen=True, repr=False)
class BoostedModel:
    """A boosted classifier of mated and non-mated pairs, which generalises to unseen subjects.

    Attributes:
        votes: The weak classifiers of all trained rounds.
        rounds: How many of them are used.
        radius: Of the LBP operator, in pixels.
        validation_eer: The EER on validation subjects after each round.
        average_face: The model that its images were registered to; new scans need the same one.
        depth_filter: The preprocessing of depth images before LBP.
    """

    votes: tuple[WindowVote, ...]
    rounds: int
    radius: int = 1
    validation_eer: tuple[float, ...] = ()
    average_face: AverageFace | None = None
    depth_filter: DepthFilter = UNFILTERED
    _windows: tuple[list[Modality], tuple[np.ndarray, ...]] = field(init=False, compare=False)

    def __post_init__(self) -> None:
        # Computed here and not on first use, so that using a model never changes it.
        modalities = sorted({vote.modality for vote in self.chosen})
        indices = [(modalities.index(vote.modality), vote.row, vote.column) for vote in self.chosen]
        object.__setattr__(self, "_windows", (modalities, tuple(np.array(indices).T)))

    @property
    def chosen(self) -> tuple[WindowVote, ...]:
        """The weak classifiers in use: the first `rounds` of `votes`."""
        return self.votes[: self.rounds]

    @property
    def places(self) -> tuple[list[Modality], tuple[np.ndarray, ...]]:
        """The modalities in use, and the (modality, row, column) indices of the chosen windows."""
        return self._windows

    def after(self, rounds: int) -> Self:
        """Return a copy that uses only the first `rounds` weak classifiers."""
        return replace(self, rounds=min(rounds, len(self.votes)))

    def histograms(self, face: FaceImages) -> np.ndarray:
        """Return the LBP histogram of each chosen window, shape (rounds, bins)."""
        modalities, indices = self.places
        images = [self.depth_filter.image(face, modality) for modality in modalities]
        bins = np.array([lbp_bins(image, self.radius) for image in images])
        windows = sliding_window_view(bins, WINDOW, (1, 2))[indices]
        return window_histograms(windows)[:, 0, 0]

    def __repr__(self) -> str:
        count_3d = sum(vote.modality == "3D" for vote in self.chosen)
        return f"BoostedModel({self.rounds} rounds: {count_3d} 3D, {self.rounds - count_3d} 2D)"


@dataclass
class BoostedMatcher(Matcher[FaceImages]):
    """Scores a pair by the model's weighted vote, a similarity. Enrolment trains nothing."""

    model: BoostedModel
    polarity = "similarity"

    def describe(self, face: FaceImages) -> np.ndarray:
        """Return the histograms of the model's windows, shape (rounds, bins)."""
        return self.model.histograms(face)

    def compare(self, probes: np.ndarray, gallery: np.ndarray) -> np.ndarray:
        faces, first, second = stack_all_pairs(probes, gallery)
        votes = self.model.chosen

        def sum_votes(rounds: Sequence[int]) -> np.ndarray:
            return np.asarray(sum(votes[t].cast(faces[:, t], first, second) for t in rounds))

        total = sum(map_threads(sum_votes, split_chunks(range(len(votes)), 32)))
        return np.round(total, 9).reshape(len(probes), len(gallery))  # Keeps ties exact.
