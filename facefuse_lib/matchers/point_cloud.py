"""PC: the distance between corresponding points (chapter 4; Gökberk and Akarun, section 2)."""

from dataclasses import dataclass

import numpy as np

from facefuse_lib.matchers.pointwise import PointwiseMatcher
from facefuse_lib.registration.correspondence import RegisteredFace


@dataclass
class PointCloud(PointwiseMatcher):
    """The sum of the distances in mm between corresponding points: roughly, a volume.

    Attributes:
        radius: Use only the model points within this many mm of the nose tip.
    """

    radius: float = np.inf

    def describe(self, face: RegisteredFace) -> np.ndarray:
        """Return the corresponding points within `radius`, shape (points, 3)."""
        return self.apply_mask(face.points, face).compress(face.model.radii <= self.radius, axis=0)
