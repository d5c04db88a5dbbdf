"""The quality test that accepts or rejects a registration (chapter 3).

ICP's error is not enough: a chest or the back of a head fits a face to within a few millimetres.
"""

from typing import NamedTuple

import numpy as np

from facefuse_lib._kernels.fit_quality import compute_partial_correlation, compute_residuals
from facefuse_lib.geometry import move
from facefuse_lib.registration.average_face import OUTLINE, AverageFace, X, Y
from facefuse_lib.registration.nose import FrontView, compute_clearance_points

RESIDUAL_SIGMA = 5.0  # Faces differ from the average face by about this many mm.
MAX_INLIER_RESIDUAL = 12.0  # A point with a larger residual, in mm, is not on this face.
LEAST_QUALITY = 0.565  # The minimum `Fit.quality`, before the penalties of `Fit.margin`.
LEAST_RELIEF = 0.2  # The minimum `Fit.relief`.
LEAST_FACING = 0.2  # The minimum `Fit.facing`, which is below that of a full profile.
SUBSAMPLE = slice(None, None, 5)  # A fifth of the model's points is sufficient.
U, V = X[OUTLINE][SUBSAMPLE] / 60, Y[OUTLINE][SUBSAMPLE] / 60
QUADRATIC_BASIS = np.array([np.ones_like(U), U, V, U * U, U * V, V * V])
NOSE_TIP_MASK = 1.0 * (np.hypot(U, V) < 13 / 60)


class Fit(NamedTuple):
    """Quality measures of one pose. Each is at most 1, and larger is better.

    Attributes:
        overlap: The fraction of the model's visible area that the scan matches.
        relief: The correlation of the scan's surface detail with the model's nose, lips and eye
            sockets. A quadratic trend is removed from both, since faces differ in width and depth.
        facing: The visible fraction of the face in this pose. A smaller area is easier to fit.
        clearance: The fraction of the space around the head that is empty.
        nose: The overlap at the nose tip alone.
        upright: 1 minus the sine of the head's sideways tilt.
    """

    overlap: float = 0.0
    relief: float = 0.0
    facing: float = 0.0
    clearance: float = 0.0
    nose: float = 1.0
    upright: float = 1.0

    @property
    def quality(self) -> float:
        """The score that ranks poses. Its weights were fitted on RAP3DF's development subjects."""
        return 0.58 * self.overlap + 0.23 * self.relief + 0.14 * self.facing + 0.05 * self.clearance

    @property
    def margin(self) -> float:
        """The quality minus the acceptance threshold for this pose.

        Among so many poses, the search finds partial matches in an ear or a neck. So the threshold
        rises if little is visible, the nose is missed, or the head tilts by over 20 degrees.
        """
        facing_penalty = 0.25 * max(0.5 - self.facing, 0)
        nose_penalty = 0.15 * (1 - self.nose)
        tilt_penalty = 0.23 * max(0.65 - self.upright, 0)
        return self.quality - LEAST_QUALITY - facing_penalty - nose_penalty - tilt_penalty

    @property
    def failure(self) -> str | None:
        """The reason for rejecting the pose, or None if it is accepted."""
        if self.margin < 0 or self.facing < LEAST_FACING:
            return "no face found; if there is one, check the units and axes (y up, z forward)"
        if self.relief < LEAST_RELIEF:
            return "no face found: the best match has no nose or eye sockets"
        return None


def judge(view: FrontView, model: AverageFace, motion: np.ndarray) -> Fit:
    """Evaluate the scan-to-model transform `motion`, by comparing the posed model with `view`."""
    model_to_scan = np.linalg.inv(motion)
    points = move(model.points[SUBSAMPLE], model_to_scan)
    normals = model.normals[SUBSAMPLE]
    areas, residuals, inlier_areas, matched_areas = compute_residuals(
        points, view.sample(points), normals, model_to_scan, MAX_INLIER_RESIDUAL, RESIDUAL_SIGMA
    )
    if np.count_nonzero(inlier_areas) < 30:
        return Fit()
    detail = model.detail[SUBSAMPLE]
    arc = compute_clearance_points(model_to_scan)
    return Fit(
        overlap=float(matched_areas.sum() / areas.sum()),
        relief=compute_partial_correlation(detail, residuals, inlier_areas, QUADRATIC_BASIS),
        facing=float(areas.sum() / len(areas)),
        clearance=float(np.mean(view.sample(arc)[:, 2] < arc[:, 2])),
        nose=float(matched_areas @ NOSE_TIP_MASK / max(areas @ NOSE_TIP_MASK, 1e-9)),
        upright=float(1 - abs(model_to_scan[0, 1])),
    )
