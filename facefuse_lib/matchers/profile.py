"""PRO: depth along vertical curves (chapter 6; Gökberk and Akarun, section 2)."""

from dataclasses import dataclass

import numpy as np

from facefuse_lib.errors import InputError
from facefuse_lib.features.curvature import principal_curvatures
from facefuse_lib.matchers.pointwise import PointwiseMatcher
from facefuse_lib.memo import memoise
from facefuse_lib.registration.average_face import GRID, AverageFace
from facefuse_lib.registration.correspondence import RegisteredFace


def ridge_direction(points: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """Return the unit direction (x, y) of the nasal ridge, for a nose tip at the origin.

    Curvature is strong across the ridge and weak along it, so the ridge follows the principal
    direction of k1. The directions near the tip are averaged, with the weights k1 - k2.
    """
    near = np.linalg.norm(points, axis=1) < 25
    near &= points[:, 1] > 0  # Below the tip, the strongest curvature is towards the lip.
    k1, k2, directions = principal_curvatures(points, points[near], normals[near], radius=10)
    scatter = directions[:, :2].T * (k1 - k2) @ directions[:, :2]
    ridge = np.linalg.eigh(scatter).eigenvectors[:, -1]
    return ridge * np.sign(ridge[1])


@memoise(maxsize=8)
def profile_curves(model: AverageFace, count: int = 7, spacing: float = 14.0) -> list[np.ndarray]:
    """Return the model point indices of each curve: curves left to right, points top to bottom."""
    along_x, along_y = ridge_direction(model.points, model.normals)
    lateral = model.points[:, :2] @ (along_y, -along_x)
    offsets = spacing * (np.arange(count) - (count - 1) / 2) + 1e-3  # No point on a boundary.
    curves = [np.flatnonzero(np.abs(lateral - offset) < GRID.spacing / 2) for offset in offsets]
    if not curves or not all(map(len, curves)):
        raise InputError(
            f"count={count} profiles at spacing={spacing} mm do not fit on the face. Use fewer."
        )
    return curves


@dataclass
class Profile(PointwiseMatcher):
    """The sum of the absolute depth differences, in mm, along parallel curves.

    Attributes:
        count: The number of curves. An odd number puts one along the nose.
        spacing: Between neighbouring curves, in mm.
    """

    count: int = 7
    spacing: float = 14.0

    def describe(self, face: RegisteredFace) -> np.ndarray:
        """Return the depths of the points on all curves, as one vector."""
        on_curves = np.concatenate(profile_curves(face.model, self.count, self.spacing))
        return self.apply_mask(face.points[:, 2], face)[on_curves]
