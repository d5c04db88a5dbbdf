"""SI: the local shape at corresponding points (chapter 7; Gökberk and Akarun, section 2)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from facefuse_lib.features.curvature import principal_curvatures, shape_index
from facefuse_lib.matchers.pointwise import PointwiseMatcher
from facefuse_lib.memo import memoise
from facefuse_lib.registration.average_face import OUTLINE
from facefuse_lib.registration.correspondence import RegisteredFace

RADII = (16, 20, 12)  # In mm. A larger radius suppresses more noise, and more detail.


@memoise()
def _get_sample_indices(step: int) -> np.ndarray:
    """Return the indices of the model points on every `step`th row and column."""
    return np.flatnonzero((np.argwhere(OUTLINE) % step == 0).all(axis=1))


def face_shape_index(face: RegisteredFace, radius: float, step: int = 1) -> np.ndarray:
    """Return the scan's shape index at the model points, `step` rows and columns apart."""
    indices = _get_sample_indices(step)
    normals = face.model.normals[indices]
    k1, k2, _ = principal_curvatures(face.cloud, face.points[indices], normals, radius)
    return shape_index(k1, k2).astype(np.float32)


@dataclass
class ShapeIndex(PointwiseMatcher):
    """The sum of the absolute differences in shape index.

    Attributes:
        radius: Of the neighbourhood in which curvature is measured, in mm. If it is None, a study
            chooses among `RADII` on validation scans. Without those it is the first of them.
        step: Measure at model points this many pixels apart. The neighbourhoods overlap
            so much that 2 is as good as 1, for a quarter of the work.
    """

    radius: float | None = None
    step: int = 2

    def free_settings(self, identities: Sequence[str]) -> dict[str, Sequence]:
        return {} if self.radius else {"radius": RADII}

    def describe(self, face: RegisteredFace) -> np.ndarray:
        """Return the shape index at the sampled points, as one vector."""
        values = face.feature(face_shape_index, self.radius or RADII[0], self.step)
        if not self.only_seen:
            return values
        return np.where(face.seen[_get_sample_indices(self.step)], values, np.nan)
