"""Detecting the axes and unit of scans, by a face search in each candidate frame (chapter 18).

The model is `reference_face()`: an average of the scans themselves would fit in any frame.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations, product
from typing import NamedTuple

import numpy as np

from facefuse_lib.data.readers.scan_file import COMMON_UNITS, Frame, compute_extent, parse_length_mm
from facefuse_lib.errors import InputError
from facefuse_lib.geometry import pose_difference
from facefuse_lib.registration.average_face import reference_face
from facefuse_lib.registration.cloud import thin
from facefuse_lib.registration.nose import SEARCH_ROTATIONS
from facefuse_lib.registration.search import DECISIVE_MARGIN, Placement, best_start

MIN_SCORE_DIFFERENCE = 0.04  # In `Fit.margin`: how far a frame must outscore every other.
MIN_EXTENT_MM = 80.0  # A cropped face.
MAX_EXTENT_MM = 10_000.0  # A room.
MAX_SIZE_RATIO = 2.0  # A scan this much larger or smaller than the rest may have another unit.
MAX_VOXELS = 80
MIN_POPULATION_SIZE = 3  # The mean head size of this many subjects varies little.

# The standard frame, a camera's, both rotated by 180 degrees, and two with z up.
COMMON_AXES = ("x,y,z", "x,-y,-z", "-x,-y,z", "-x,y,-z", "x,z,-y", "-x,z,y")
# A face is too nearly symmetric to reveal a reflection, so only the 24 rotations are candidates.
RIGHT_HANDED_AXES = tuple(
    axes
    for order, signs in product(permutations("xyz"), product(("", "-"), repeat=3))
    if np.linalg.det(Frame(axes := ",".join(map(str.__add__, signs, order))).basis) > 0
)


class _Candidate(NamedTuple):
    """A frame, and the result of the face search in each cloud when it is read in that frame."""

    frame: Frame
    placements: list[Placement]

    @property
    def margins(self) -> np.ndarray:
        """Each cloud's `Fit.margin`, or 0 where no face was detected."""
        return np.array([0 if fit.failure else fit.margin for _, fit in self.placements])

    @property
    def score(self) -> float:
        """The mean margin."""
        return float(self.margins.mean())

    @property
    def is_conclusive(self) -> bool:
        """Whether the faces fit so well, and are so frontal, that no other frame can compete."""
        fit = self.placements[self.margins.argmax()].fit
        return self.score > DECISIVE_MARGIN and min(fit.facing, fit.upright) > 0.6

    def get_file_pose(self, cloud_index: int) -> np.ndarray:
        """Return shape (4, 4): the transform from a cloud in the file's axes to the model."""
        pose = self.placements[cloud_index].motion.copy()
        pose[:3, :3] = pose[:3, :3] @ self.frame.basis
        return pose

    def agrees_with(self, other: "_Candidate") -> bool:
        """Return whether both found the same pose: a head rotated by 45 degrees fits two frames."""
        index = int(self.margins.argmax())
        difference = pose_difference(self.get_file_pose(index), other.get_file_pose(index))
        return self.frame.units == other.frame.units and max(difference) < 15


def _evaluate_frame(frame: Frame, clouds: Sequence[np.ndarray], crop: bool = True) -> _Candidate:
    """Search each cloud for a face. If `crop`, search only the densest part of a large scene."""
    start_count = len(SEARCH_ROTATIONS) // len(clouds)  # One miss matters less among several.
    placements = []
    for cloud in clouds:
        points = _select_densest_voxels(frame.apply(cloud), MAX_VOXELS if crop else None)
        placements.append(best_start(thin(points, 3.0), reference_face(), start_count))
    return _Candidate(frame, placements)


def _select_densest_voxels(points: np.ndarray, max_voxels: int | None) -> np.ndarray:
    """Return the points in the densest 10 cm voxels, or none if all are too sparse for a face.

    A scanner samples near surfaces most densely, so this keeps a person and drops most of a room.
    """
    keys = np.floor(points / 100) @ (1, 1e3, 1e6)
    _, voxel_indices, counts = np.unique(keys, return_inverse=True, return_counts=True)
    densest = np.argsort(-counts, kind="stable")[: max_voxels if counts.max() >= 100 else 0]
    return points[np.isin(voxel_indices, densest)]


def _list_plausible_units(extent: float) -> list[str]:
    """Return the units in which a scan of this extent could hold a face, the likeliest first."""
    extents_mm = {unit: extent * parse_length_mm(unit) for unit in (*COMMON_UNITS, "in")}
    plausible = [unit for unit in extents_mm if MIN_EXTENT_MM < extents_mm[unit] < MAX_EXTENT_MM]
    return sorted(plausible, key=lambda unit: abs(np.log(extents_mm[unit] / Frame.usual)))


@dataclass(frozen=True)
class DatasetFrame(Frame):
    """A dataset's frame. A scan of atypical extent has another unit, or includes the background."""

    def unit_of(self, points: np.ndarray) -> str:
        """Return the dataset's unit, unless this scan is an outlier and shows a face in another."""
        unit = super().unit_of(points)
        extent = compute_extent(points)
        if 1 / MAX_SIZE_RATIO < extent * parse_length_mm(unit) / self.usual < MAX_SIZE_RATIO:
            return unit
        scores = {
            other: _evaluate_frame(Frame(self.axes, other), [points]).score
            for other in dict.fromkeys([unit, *_list_plausible_units(extent)])
        }
        scores[unit] += MIN_SCORE_DIFFERENCE
        return max(scores, key=scores.__getitem__)


def detect_frame(
    clouds: Sequence[np.ndarray], axes: str | None, units: str | None, subject_count: int = 1
) -> Frame:
    """Return the frame in which clouds of similar extent show faces.

    Args:
        clouds: Each of shape (n, 3), in the file's coordinates.
        axes, units: If not None, they are validated and never changed.
        subject_count: The number of subjects from whose scans `clouds` were drawn.

    Raises:
        InputError: No frame shows a face, several do, or `axes` is clearly not the best.
    """
    extent = float(np.median([compute_extent(cloud) for cloud in clouds]))
    unit_options = [units] if units else _list_plausible_units(extent)
    axes_groups = ([axes] if axes else [], COMMON_AXES, RIGHT_HANDED_AXES)
    frames = [Frame(name, unit) for group in axes_groups for unit in unit_options for name in group]
    candidates = []
    for frame in dict.fromkeys(frames):
        is_declared = (frame.axes, frame.units) == (axes, units)
        candidates.append(_evaluate_frame(frame, clouds, crop=not is_declared))
        if candidates[-1].is_conclusive:
            break

    best_score = max((candidate.score for candidate in candidates), default=0)
    if best_score <= (0 if axes and units else MIN_SCORE_DIFFERENCE):
        raise InputError(
            f"no face was found in {' or '.join(unit_options) or 'any common unit'}, whatever the "
            f"axes. The scan is {extent:.3g} units across, and a head is about 250 mm. If it shows "
            "a face, give the length of one unit with --units, and the axes with --axes."
        )
    selected = _select_candidate(candidates, axes, most_probable_unit=unit_options[0])
    if units:
        return selected.frame
    _check_face_size(selected, clouds, subject_count)
    unit = str(selected.frame.units)
    return DatasetFrame(selected.frame.axes, unit, extent * parse_length_mm(unit))


def _select_candidate(
    candidates: list[_Candidate], axes: str | None, most_probable_unit: str
) -> _Candidate:
    """Return the first candidate that ties with the best, unless the tie is between two poses."""
    best = max(candidates, key=lambda candidate: candidate.score)
    min_score = best.score - MIN_SCORE_DIFFERENCE
    tied = [candidate for candidate in candidates if candidate.score > min_score]
    if best.frame.units == most_probable_unit:  # A weak fit in an unlikely unit does not compete.
        tied = [
            c for c in tied if c.frame.units == most_probable_unit or c.score > MIN_SCORE_DIFFERENCE
        ]
    if axes:
        declared = [c for c in candidates if c.frame.axes == axes and c.score]
        tied = [c for c in declared if c.score > min_score or best.agrees_with(c)]
        if not tied:
            raise InputError(
                f"with axes={axes}, it shows no face, or a worse fit than with {best.frame.axes}. "
                f"Give --axes={best.frame.axes}, or omit --axes."
            )
    selected, *others = tied
    is_profile = not axes and max(fit.facing for _, fit in selected.placements) < 0.45
    for other in others:
        if is_profile or not selected.agrees_with(other):
            raise InputError(
                f"it fits a face about as well in {selected.frame.units} with the axes "
                f"{selected.frame.axes} as in {other.frame.units} with {other.frame.axes}. "
                "Give --axes and --units."
            )
    return selected


def _check_face_size(
    candidate: _Candidate, clouds: Sequence[np.ndarray], subject_count: int
) -> None:
    """Reject an inferred unit if the faces fit clearly better after rescaling.

    One adult's head may be a quarter larger than the reference, but a population's mean is not.
    Depth cameras use 0.125 mm, which shrinks a face read in 0.1 mm, so that unit gets a stricter
    threshold.
    """
    is_population = min(subject_count, len(clouds)) >= MIN_POPULATION_SIZE
    checks = {  # The scale factor, and the score increase above which the unit is rejected.
        "small": (1.25, 0.03 if candidate.frame.units == "0.1mm" else 0.08),
        "large": (0.8, 0.08) if is_population else (0.715, 0.06),
    }
    for size, (factor, max_increase) in checks.items():
        rescaled = _evaluate_frame(candidate.frame, [cloud * factor for cloud in clouds])
        if rescaled.score > candidate.score + max_increase:
            raise InputError(
                f"with units={candidate.frame.units}, the face is too {size} for an adult's. "
                "Give the length of one unit with --units."
            )
