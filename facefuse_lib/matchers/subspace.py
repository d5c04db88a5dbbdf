"""The base class of the PCA and LDA matchers: a learned projection, then a distance."""

import numpy as np

from facefuse_lib.features.subspaces import Subspace
from facefuse_lib.matchers.distances import euclidean
from facefuse_lib.matchers.matcher import Face, Matcher


class SubspaceMatcher(Matcher[Face]):
    """Euclidean distance in the `subspace_` that a subclass's `learn` sets."""

    subspace_: Subspace

    def compare(self, probes: np.ndarray, gallery: np.ndarray) -> np.ndarray:
        return euclidean(self.subspace_.project(probes), self.subspace_.project(gallery))
