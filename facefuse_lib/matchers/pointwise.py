"""The base class of PC, PRO and SI: one value per model point, and a sum of differences."""

from dataclasses import dataclass

import numpy as np

from facefuse_lib.matchers.distances import summed_distances
from facefuse_lib.matchers.matcher import Matcher
from facefuse_lib.registration.correspondence import RegisteredFace


@dataclass(kw_only=True)
class PointwiseMatcher(Matcher):
    """Computes a distance between two faces at their corresponding points.

    Attributes:
        only_seen: Compare only the points that both scans measured. As in the paper, the default
            is to compare all of them, filled holes included.
    """

    only_seen: bool = False

    def apply_mask(self, values: np.ndarray, face: RegisteredFace) -> np.ndarray:
        """Return `values` (m, ...), with NaN at the points that are excluded from comparison."""
        return np.where(face.seen, values.T, np.nan).T if self.only_seen else values

    def compare(self, probes: np.ndarray, gallery: np.ndarray) -> np.ndarray:
        return summed_distances(probes, gallery)
