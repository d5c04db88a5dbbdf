"""Baselines for boosting: PCA of whole images, and LBP in fixed blocks (chapters 13 and 14)."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from facefuse_lib.features.lbp import chi_square, lbp_bins, window_histograms
from facefuse_lib.features.subspaces import pca
from facefuse_lib.matchers.matcher import Matcher, stack_all_pairs
from facefuse_lib.matchers.subspace import SubspaceMatcher
from facefuse_lib.registration.images import UNFILTERED, DepthFilter, FaceImages, Modality


@dataclass
class ImagePCA(SubspaceMatcher[FaceImages]):
    """Euclidean distance between standardised images in a PCA space (Li et al., section 5.1).

    Attributes:
        modality: "3D" or "2D".
        training: The faces to learn the space from. By default, the gallery.
            The space keeps 99% of their variance.
    """

    modality: Modality
    training: Sequence[FaceImages] = field(default=(), repr=False)

    def describe(self, face: FaceImages) -> np.ndarray:
        """Return the pixels as a vector with mean 0 and standard deviation 1."""
        pixels = face.image(self.modality).astype(np.float32).ravel()
        return (pixels - pixels.mean()) / (pixels.std() or 1)

    def learn(self, features: np.ndarray, identities: Sequence[str]) -> None:
        usable = [face for face in self.training if not face.failure]
        self.subspace_ = pca(self.features(usable) if usable else features, energy=0.99)


@dataclass
class BlockLBP(Matcher[FaceImages]):
    """The classic LBP matcher: chi-square distances, summed over a grid of equal blocks.

    Attributes:
        modality: "3D" or "2D".
        blocks: The number of blocks along each side.
        radius: Of the LBP operator, in pixels.
        depth_filter: The preprocessing of depth images before LBP.
    """

    modality: Modality
    blocks: int = 7
    radius: int = 1
    depth_filter: DepthFilter = UNFILTERED

    def describe(self, face: FaceImages) -> np.ndarray:
        """Return each block's LBP histogram, shape (blocks * blocks, bins)."""
        bins = lbp_bins(self.depth_filter.image(face, self.modality), self.radius)
        n = self.blocks
        (height, width), (top, left) = np.divmod(bins.shape, n)  # The remainder is left as margin.
        centre = bins[top // 2 :, left // 2 :][: n * height, : n * width]
        tiles = centre.reshape(n, height, n, width).swapaxes(1, 2)
        return window_histograms(tiles, (height, width)).reshape(n * n, -1)

    def compare(self, probes: np.ndarray, gallery: np.ndarray) -> np.ndarray:
        faces, first, second = stack_all_pairs(probes, gallery)
        total = sum(chi_square(block, first, second) for block in faces.swapaxes(0, 1))
        return np.reshape(total, (len(probes), len(gallery)))
