"""Training the boosted matcher on pairs of faces (chapter 14; Li et al., sections 3 and 4)."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self

import numpy as np

from facefuse_lib.errors import InputError, UnsupportedDataError
from facefuse_lib.features.adaboost import adaboost
from facefuse_lib.features.lbp import PADDED_BINS, lbp_bins
from facefuse_lib.features.pair_features import LEARNERS, Learner, build_window_pool
from facefuse_lib.matchers.boosted import MAX_SMOOTHING, RADII, BoostedModel, WindowVote
from facefuse_lib.matchers.sensor_settings import suit_sensor
from facefuse_lib.registration.images import DepthFilter, FaceImages, Modality


@dataclass(frozen=True)
class Boosting:
    """Training hyperparameters. Those that are None are tuned on the training subjects.

    Attributes:
        learner: "chi2" tests a window's chi-square distance; "bins" tests one bin's difference.
        rounds: How many to train. Validation subjects then determine how many to keep.
        pairs: The number of training pairs. At most half are genuine.
        stride: The step between windows, in pixels. The paper's is 1.
        radius: Of the LBP operator, in pixels. The paper's is 1.
        seed: For sampling the pairs.
        smoothing: Of the depth image, in millimetres. The paper's is 0.
        less_mean: Whether to subtract the mean training face from the depth image.
            The paper does not.
    """

    learner: Learner = "chi2"
    rounds: int = 300
    pairs: int = 11_000
    stride: int = 1
    radius: int | None = None
    seed: int = 0
    smoothing: float | None = None
    less_mean: bool | None = None

    def __post_init__(self) -> None:
        if self.learner not in LEARNERS:
            raise InputError(f"learner={self.learner!r} must be one of {LEARNERS}.")
        _check_integer("rounds", self.rounds, 1)
        _check_integer("stride", self.stride, 1)
        _check_integer("pairs", self.pairs, 2)
        if self.radius is not None:
            _check_integer("radius", self.radius, RADII[0], RADII[-1])
        if not 0 <= (self.smoothing or 0) <= MAX_SMOOTHING:
            raise InputError(f"smoothing={self.smoothing} must be from 0 to {MAX_SMOOTHING} mm.")

    def suited_to(self, faces: Sequence[FaceImages], subjects: Sequence[str]) -> Self:
        """Return a copy in which each setting that is None is tuned on these training faces."""
        fixed_settings = self.less_mean, self.smoothing, self.radius
        less_mean, smoothing, radius = suit_sensor(faces, subjects, fixed_settings)
        return replace(self, less_mean=less_mean, smoothing=smoothing, radius=radius)

    def depth_filter(self, faces: Sequence[FaceImages]) -> DepthFilter:
        """Build the depth filter of these settings, with the mean of these training faces."""
        return DepthFilter.of(faces, self.smoothing or 0, bool(self.less_mean))


def _check_integer(name: str, value: int, minimum: int, maximum: float = np.inf) -> None:
    if not (isinstance(value, int | np.integer) and minimum <= value <= maximum):
        limits = f"from {minimum}" if maximum == np.inf else f"from {minimum} to {maximum}"
        raise InputError(f"{name}={value!r} is invalid: it takes whole numbers {limits}.")


def draw_pairs(subjects: Sequence[str], count: int, seed: int = 0) -> tuple[np.ndarray, ...]:
    """Sample pairs of faces. Returns both indices and the label: +1 genuine, -1 impostor.

    Genuine pairs are scarce, so all are used, up to half of `count`. Impostor pairs are sampled.
    """
    _, subject_indices = np.unique(subjects, return_inverse=True)
    is_genuine = subject_indices[:, None] == subject_indices
    rng = np.random.default_rng(seed)
    genuine, impostor = (np.flatnonzero(np.triu(mask, k=1)) for mask in (is_genuine, ~is_genuine))
    if not genuine.size or not impostor.size:
        raise UnsupportedDataError("needs training people with two scans each")
    rng.shuffle(genuine)
    rng.shuffle(impostor)
    genuine = genuine[: count // 2]
    selected = np.sort(np.concatenate([genuine, impostor[: count - len(genuine)]]))
    return *np.divmod(selected, len(subject_indices)), np.where(is_genuine.flat[selected], 1, -1)


def train_boosted(
    faces: Sequence[FaceImages],
    subjects: Sequence[str],
    modalities: Sequence[Modality] = ("3D", "2D"),
    settings: Boosting | None = None,
    watch: Callable[[Iterable], Iterable] = iter,
) -> BoostedModel:
    """Boost over the windows of one modality, or over one joint pool of both.

    `watch` wraps the iterator of rounds, for instance to show progress.
    """
    settings = (settings or Boosting()).suited_to(faces, subjects)
    depth_filter = settings.depth_filter(faces)
    radius = settings.radius or 1
    usable = [k for k, face in enumerate(faces) if not face.failure]
    first, second, labels = draw_pairs([subjects[k] for k in usable], settings.pairs, settings.seed)
    pools = []
    for modality in modalities:
        bins = np.array([lbp_bins(depth_filter.image(faces[k], modality), radius) for k in usable])
        pool, corners = build_window_pool(bins, first, second, settings.learner, settings.stride)
        pools.append(pool)

    votes = []
    by_bin = settings.learner == "bins"
    for stump, _ in watch(islice(adaboost(pools, labels), settings.rounds)):
        window, bin_index = divmod(stump.feature, PADDED_BINS) if by_bin else (stump.feature, None)
        row, column = corners[window].tolist()
        weight = stump.sign * stump.alpha
        modality = modalities[stump.pool]
        votes.append(
            WindowVote(modality, row, column, bin_index, stump.threshold, weight, stump.error)
        )
    if not votes:
        raise UnsupportedDataError("found no window that tells the training people apart")
    return BoostedModel(tuple(votes), len(votes), radius, depth_filter=depth_filter)
