"""Pose estimation in a raw point cloud, by multi-start ICP (chapter 3)."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from facefuse_lib.geometry import move, rigid_motion
from facefuse_lib.parallel import split_chunks
from facefuse_lib.registration.average_face import AverageFace
from facefuse_lib.registration.cloud import thin
from facefuse_lib.registration.icp import FINE, ROUGH, Schedule, icp
from facefuse_lib.registration.nose import FrontView, nose_candidates
from facefuse_lib.registration.verdict import Fit, judge

FACE_CENTRE = np.array([0.0, 10.0, -25.0])
FACE_RADIUS = 90.0  # A sphere of this radius in mm around the centre contains the face.
CROP_RADIUS = 115.0  # This radius also contains the corners of the face's images.
EARLY_STOP_QUALITY = 0.72  # Well above the quality of every wrong pose of the development scans.
DECISIVE_MARGIN = 0.12  # Well above the `Fit.margin` of every such pose.
HEAD_RADIUS = 130.0  # No part of another face is this close to the centre of a face.
MIN_POINTS = 200
# Yaw, pitch and roll for wrong axes: upside down, depth reversed, both, or sideways.
AXIS_FLIPS = ((0, 0, 180), (0, 180, 0), (180, 0, 0), (0, 0, 90), (0, 0, -90))


class Placement(NamedTuple):
    """The estimated pose of a face.

    Attributes:
        motion: The rigid transform from the scan's frame to the model's.
        fit: Its quality measures. Check `fit.failure` before you use `motion`.
    """

    motion: np.ndarray
    fit: Fit

    @property
    def nose_tip(self) -> np.ndarray:
        """The model's nose tip in the scan's frame, shape (3,)."""
        return np.linalg.inv(self.motion)[:3, 3]


def near_face(points: np.ndarray, motion: np.ndarray, radius: float = FACE_RADIUS) -> np.ndarray:
    """Return the rows of `points` (n, 3 or more) within `radius` mm of the face at this pose."""
    centre = (FACE_CENTRE - motion[:3, 3]) @ motion[:3, :3]
    return points.compress(cdist([centre], points[:, :3], "sqeuclidean")[0] < radius**2, axis=0)


def best_start(cloud: np.ndarray, model: AverageFace, starts: int | None) -> Placement:
    """Run a short ICP from each candidate pose, then refine the best result with a full one.

    Candidates are tried in batches of six, up to `starts` in all. The search stops early once
    the quality exceeds `EARLY_STOP_QUALITY`, so an easy scan is quick.
    """
    if len(cloud) < MIN_POINTS:
        return Placement(np.eye(4), Fit())
    view = FrontView(cloud)
    best = Placement(np.eye(4), Fit())

    def refine(start: np.ndarray, schedule: Schedule) -> Placement:
        alignment = icp(near_face(cloud, start), model.surface, start, schedule=schedule)
        fit = Fit() if alignment.failed else judge(view, model, alignment.motion)
        return Placement(alignment.motion, fit)

    candidates = np.linalg.inv(nose_candidates(view, model.reliefs)[:starts])
    for batch in split_chunks(list(candidates), 6):
        placements = [refine(start, ROUGH) for start in batch]
        best = max(best, *placements, key=lambda placement: placement.fit.quality)
        if best.fit.quality > EARLY_STOP_QUALITY:
            break
    return refine(best.motion, FINE)


def locate_face(points: np.ndarray, model: AverageFace, starts: int | None = None) -> Placement:
    """Estimate the face's pose in `points` (n, 3), which may include hair, neck and shoulders.

    Of several faces, it selects the one nearest the scanner.
    """
    cloud = thin(points, 3.0)
    best = best_start(cloud, model, starts)
    if best.fit.failure:
        return best
    # With wrong axes, a spurious match may pass narrowly. The true face then has a larger margin.
    if best.fit.margin < DECISIVE_MARGIN:
        flipped_clouds = (move(cloud, rigid_motion(*angles).round()) for angles in AXIS_FLIPS)
        flipped_fits = (best_start(flipped, model, starts=18).fit for flipped in flipped_clouds)
        if any(fit.margin > best.fit.margin + 0.02 for fit in flipped_fits):
            return Placement(best.motion, Fit())
    return _select_nearest_face(cloud, model, best)


def _select_nearest_face(cloud: np.ndarray, model: AverageFace, current: Placement) -> Placement:
    """Return `current`, unless the rest of `cloud` has a decisive match nearer the scanner."""
    outside_head = cdist([move(FACE_CENTRE, np.linalg.inv(current.motion))], cloud)[0] > HEAD_RADIUS
    relative_z = np.where(outside_head, cloud[:, 2] - current.nose_tip[2], -np.inf)
    if np.count_nonzero(relative_z > -30) < MIN_POINTS or relative_z.max() < 0:
        return current
    remaining = cloud[relative_z > -200]
    other = best_start(remaining, model, starts=12)
    if other.fit.failure or other.fit.margin < DECISIVE_MARGIN:
        return current
    other = _select_nearest_face(remaining, model, other)
    return max(current, other, key=lambda placement: placement.nose_tip[2])
