"""LDA-DI and PCA-DI: depth images in a subspace (chapter 5; the first paper's section 2)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from facefuse_lib.features.subspaces import Subspace, lda, pca
from facefuse_lib.matchers.subspace import SubspaceMatcher
from facefuse_lib.registration.average_face import OUTLINE
from facefuse_lib.registration.correspondence import RegisteredFace


@dataclass
class DepthPCA(SubspaceMatcher):
    """Euclidean distance between depth images, along the gallery's principal components.

    Attributes:
        dimensions: Keep at most this many. PCA also stops at 99% of the variance.
    """

    dimensions: int | None = None

    def describe(self, face: RegisteredFace) -> np.ndarray:
        """Return the depth image's pixels inside the face's outline, shape (m,)."""
        return face.depth[OUTLINE]

    def learn(self, features: np.ndarray, identities: Sequence[str]) -> None:
        self.subspace_ = pca(features, self.dimensions, energy=0.99)


def component_counts(identities: Sequence[str]) -> list[int]:
    """Return candidate PCA dimensions before LDA, for a gallery with these `identities`.

    They are 40%, 25% and 55% of the maximum rank of the within-class scatter.

    >>> component_counts([str(subject) for subject in range(106)] * 3)
    [85, 53, 117]
    """
    max_rank = len(identities) - len(set(identities))
    return [max(1, round(fraction * max_rank)) for fraction in (0.4, 0.25, 0.55)]


@dataclass
class DepthLDA(DepthPCA):
    """LDA-DI: Euclidean distance between depth images, along the gallery's linear discriminants.

    With more pixels than scans the within-class scatter is singular, and unregularised LDA
    overfits. The remedy of 2006, and the default, is to reduce the dimension with PCA first.
    The modern one is to regularise: `regularisation=1`.

    Attributes:
        regularisation: As in `fisher_axes`.
        components: The number of principal components before LDA. If it is None, regularised LDA
            uses every pixel. For unregularised LDA, a study then selects from `component_counts`
            on validation scans. Without those it is the first of them.
    """

    regularisation: float = 0.0
    components: int | None = None

    def free_settings(self, identities: Sequence[str]) -> dict[str, Sequence]:
        is_fixed = self.components or self.regularisation
        return {} if is_fixed else {"components": component_counts(identities)}

    def learn(self, features: np.ndarray, identities: Sequence[str]) -> None:
        if self.regularisation and not self.components:
            self.subspace_ = lda(features, identities, self.dimensions, self.regularisation)
            return
        principal = pca(features, self.components or component_counts(identities)[0])
        discriminant = lda(
            principal.project(features), identities, self.dimensions, self.regularisation
        )
        self.subspace_ = Subspace(
            principal.mean, principal.axes @ discriminant.axes, discriminant.strengths
        )
