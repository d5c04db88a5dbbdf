"""Clipping outlying depths before matching (chapter 11). This step is in neither paper."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from facefuse_lib.errors import InputError, UnsupportedDataError
from facefuse_lib.estimator import copy_estimator
from facefuse_lib.matchers.matcher import Faces, Matcher
from facefuse_lib.registration.average_face import GRID
from facefuse_lib.registration.correspondence import RegisteredFace
from facefuse_lib.scores import Scores

LIMITS = (2.0, 3.0)  # In robust standard deviations. Each costs a study one more fit per fold.
MAD_TO_SIGMA = 1.4826  # A normal distribution's standard deviation, divided by its MAD.


@dataclass
class Clipped(Matcher):
    """Another matcher, run on faces whose depths are clipped to the gallery's usual range.

    At each pixel, that range is the gallery's median, plus or minus `limit` robust standard
    deviations. It bounds the cost of a scanner's artefact, which Euclidean distance and LDA
    would square. `Clipped(SerialFusion())` is SF-ROBUST.

    Attributes:
        matcher: Any matcher of `RegisteredFace`. Its gallery and its probes are clipped alike.
        limit: In robust standard deviations. If it is None, a study selects among `LIMITS` on
            validation scans. Without those it is the first of them.
    """

    matcher: Matcher
    limit: float | None = None

    def free_settings(self, identities: Sequence[str]) -> dict[str, Sequence]:
        inner_grid = copy_estimator(self.matcher, Matcher).free_settings(identities)
        grid = {f"matcher__{name}": values for name, values in inner_grid.items()}
        return {"limit": LIMITS, **grid} if self.limit is None else grid

    def describe(self, face: RegisteredFace) -> np.ndarray:
        """Return the depth image in mm, shape (rows, columns)."""
        return face.depth

    def learn(self, features: np.ndarray, identities: Sequence[str]) -> None:
        limit = LIMITS[0] if self.limit is None else self.limit
        if not 0 < limit < np.inf:
            raise InputError(f"limit={limit} must be a finite number above 0.")
        median = np.median(features, axis=0)
        sigma = MAD_TO_SIGMA * np.median(np.abs(features - median), axis=0)
        if not sigma.any():  # Every face would be clipped to the same surface.
            raise UnsupportedDataError("needs gallery scans that differ from each other")
        self.lower_ = median - limit * sigma
        self.upper_ = median + limit * sigma

    def clip(self, face: RegisteredFace) -> RegisteredFace:
        """Return a copy of `face` with its depth clipped. Its cloud moves with the surface."""
        if face.failure:
            return face
        depth = np.clip(face.depth, self.lower_, self.upper_)
        cells, _ = GRID.cells(face.cloud)
        cloud = face.cloud.copy()
        cloud[:, 2] += (depth - face.depth).take(cells)
        return replace(face, depth=depth, cloud=cloud)

    def fit(self, gallery: Faces, identities: Sequence[str]) -> Self:
        super().fit(gallery, identities)
        self.matcher_ = copy_estimator(self.matcher, Matcher)
        self.matcher_.fit([self.clip(face) for face in gallery], identities)
        return self

    def score(self, probes: Faces) -> Scores:
        return self.matcher_.score([self.clip(face) for face in probes])
