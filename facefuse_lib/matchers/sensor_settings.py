"""Tuning of the LBP preprocessing to a sensor, on training subjects only (chapter 15).

The paper's 3 x 3 operator responds to the slope between adjacent millimetres. On a laser scan that
is facial shape. On a depth camera it is sensor noise and depth quantisation.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np

from facefuse_lib.matchers.image_baselines import BlockLBP
from facefuse_lib.registration.images import DepthFilter, FaceImages

# Mean subtraction, smoothing (mm) and radius (pixels). The paper's values come first.
PARAMETER_GRID = ((False, True), (0.0, 2.0, 4.0), (1, 3, 6))
MAX_TUNING_SUBJECTS = 40
MAX_SCANS_PER_SUBJECT = 6  # Bounds the time, whatever the dataset's size.
MIN_GAIN = 1.15  # The ratio of match rates that justifies departing from the paper's settings.


def _measure_match_rate(
    matcher: BlockLBP, faces: Sequence[FaceImages], subject_ids: np.ndarray
) -> float:
    """Return the fraction of mated distances below the probe's smallest non-mated distance."""
    features = matcher.features(faces)
    distances = matcher.compare(features, features)
    is_mated = subject_ids[:, None] == subject_ids
    nearest_non_mated = np.where(is_mated, np.inf, distances).min(axis=1, keepdims=True)
    is_other_scan = ~np.eye(len(faces), dtype=bool)
    return float((distances < nearest_non_mated)[is_mated & is_other_scan].mean())


def select_tuning_groups(
    faces: Sequence[FaceImages], subjects: Sequence[str]
) -> list[list[FaceImages]]:
    """Return the tuning scans by subject. Empty unless two subjects have two depth images each."""
    scans: dict[str, list[FaceImages]] = {}
    for face, subject in zip(faces, subjects, strict=True):
        if face.depth is not None:
            scans.setdefault(subject, []).append(face)
    groups = [group[:MAX_SCANS_PER_SUBJECT] for group in scans.values() if len(group) > 1]
    groups = groups[:MAX_TUNING_SUBJECTS]
    return groups if len(groups) > 1 else []


def suit_sensor(
    faces: Sequence[FaceImages], subjects: Sequence[str], given: Sequence[float | None]
) -> tuple:
    """Tune (subtract mean, smoothing, radius). Entries of `given` that are not None stay fixed.

    The paper's settings are kept unless smoothing alone improves the block matcher by `MIN_GAIN`,
    which shows that the operator responds to noise. Then the whole grid is searched, and the
    first candidate within `MIN_GAIN` of the best is selected.
    """
    options = [
        values if fixed is None else [fixed]
        for values, fixed in zip(PARAMETER_GRID, given, strict=True)
    ]
    candidates = list(product(*options))
    groups = select_tuning_groups(faces, subjects)
    if len(candidates) == 1 or not groups:
        return candidates[0]
    tuning_faces = [face for group in groups for face in group]
    subject_ids = np.repeat(np.arange(len(groups)), [len(group) for group in groups])

    def evaluate(less_mean: float, smoothing: float, radius: float) -> float:
        depth_filter = DepthFilter.of(tuning_faces, smoothing, bool(less_mean))
        return _measure_match_rate(
            BlockLBP("3D", 7, int(radius), depth_filter), tuning_faces, subject_ids
        )

    if evaluate(False, 4, 1) <= MIN_GAIN * evaluate(False, 0, 1):
        return candidates[0]
    rates = np.array([evaluate(*candidate) for candidate in candidates])
    return candidates[np.argmax(MIN_GAIN * rates >= rates.max())]
