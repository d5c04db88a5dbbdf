"""Serial fusion: a shortlist, re-ranked by LDA (chapter 11; Gökberk and Akarun, section 3)."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy.linalg import solve_triangular

from facefuse_lib.errors import InputError
from facefuse_lib.estimator import copy_estimator
from facefuse_lib.features.subspaces import (
    centre,
    class_membership,
    fisher_axes,
    lda,
    span_coordinates,
)
from facefuse_lib.matchers.matcher import Faces, Matcher
from facefuse_lib.matchers.point_cloud import PointCloud
from facefuse_lib.matchers.subspace import SubspaceMatcher
from facefuse_lib.parallel import map_threads, split_chunks
from facefuse_lib.registration.correspondence import RegisteredFace
from facefuse_lib.scores import Scores, positions

BATCH_SIZE = 32  # Probes per call of `lda_distances`.


def lda_distances(
    gram: np.ndarray, products: np.ndarray, membership: np.ndarray, regularisation: float
) -> np.ndarray:
    """Fit an LDA on a shortlist's n samples, and compute the probe's distances in it.

    The samples span at most n dimensions, however many features they have, and their
    inner products determine their coordinates there. Leading dimensions index probes.

    Args:
        gram, products: Shapes (..., n, n) and (..., n): the samples' inner products with each
            other, and with the probe.
        membership, regularisation: As in `fisher_axes`.

    Returns:
        Shape (..., classes): the distance to the nearest sample of each class.
    """
    samples = span_coordinates(gram)
    probe = solve_triangular(samples, products[..., None], lower=True, check_finite=False).mT
    axes, _ = fisher_axes(samples, membership, regularisation)
    distances = np.linalg.norm((samples - probe) @ axes, axis=-1, keepdims=True)
    return np.where(membership, distances, np.inf).min(axis=-2)


def shortlist_distances(
    probes: np.ndarray,
    gallery: np.ndarray,
    owners: np.ndarray,
    shortlists: np.ndarray,
    regularisation: float = 1.0,
) -> np.ndarray:
    """Return each probe's `lda_distances`, shape (p, length), from the gallery's Gram matrix.

    Args:
        probes, gallery: Shapes (p, features) and (g, features).
        owners: Shape (g,): each gallery sample's class index.
        shortlists: Shape (p, length): class indices.
        regularisation: As in `fisher_axes`.
    """
    mean, gallery = centre(gallery)
    gram = gallery @ gallery.T
    probe_products = (probes - mean) @ gallery.T
    is_shortlisted = np.zeros((len(probes), owners.max() + 1), dtype=bool)
    np.put_along_axis(is_shortlisted, shortlists, True, axis=1)
    sample_counts = is_shortlisted @ np.bincount(owners)

    def solve_batch(batch: Sequence[int]) -> np.ndarray:
        sample_indices = np.nonzero(is_shortlisted[batch][:, owners])[1].reshape(len(batch), -1)
        membership = owners[sample_indices][..., None] == shortlists[batch][:, None]
        shortlist_gram = gram[sample_indices[..., None], sample_indices[:, None]]
        products = np.take_along_axis(probe_products[batch], sample_indices, axis=1)
        return lda_distances(shortlist_gram, products, membership.astype(float), regularisation)

    # A batch holds shortlists with the same number of samples.
    groups = [np.flatnonzero(sample_counts == count).tolist() for count in np.unique(sample_counts)]
    batches = [batch for group in groups for batch in split_chunks(group, BATCH_SIZE)]
    distances = np.empty(shortlists.shape)
    distances[np.concatenate(batches)] = np.vstack(map_threads(solve_batch, batches))
    return distances


@dataclass
class GlobalLDA(SubspaceMatcher):
    """One LDA of the whole gallery's point clouds: the control for `SerialFusion`."""

    regularisation: float = 1.0

    def describe(self, face: RegisteredFace) -> np.ndarray:
        """Return the coordinates of the m corresponding points, of shape (3 m,)."""
        return face.points.ravel()

    def learn(self, features: np.ndarray, identities: Sequence[str]) -> None:
        self.subspace_ = lda(features, identities, regularisation=self.regularisation)


@dataclass
class SerialFusion(Matcher):
    """SF: re-rank the first stage's top identities by an LDA of only their point clouds.

    The other identities follow in the first stage's order. Each probe has a separate LDA space,
    so the distances of different probes are not comparable.

    Attributes:
        first_stage: Any matcher. An identity that is not on its shortlist cannot reach rank 1.
        shortlist: The number of identities to re-rank.
        regularisation: As in `fisher_axes`.
    """

    first_stage: Matcher = field(default_factory=PointCloud)
    shortlist: int = 20
    regularisation: float = 1.0

    def describe(self, face: RegisteredFace) -> np.ndarray:
        """Return the coordinates of the m corresponding points, of shape (3 m,)."""
        return face.points.ravel()

    def fit(self, gallery: Faces, identities: Sequence[str]) -> Self:
        if self.shortlist < 2:
            raise InputError(f"shortlist={self.shortlist} must be at least 2 identities.")
        super().fit(gallery, identities)
        class_membership(self.gallery_ids_)  # Raises if LDA cannot be fitted on this gallery.
        self.first_stage_ = copy_estimator(self.first_stage, Matcher)
        self.first_stage_.fit(gallery, identities)
        return self

    def score(self, probes: Faces) -> Scores:
        return self.rerank(probes, self.first_stage_.score(probes))

    def rerank(self, probes: Faces, first: Scores) -> Scores:
        """Run only the second stage, given the first stage's scores `first` for `probes`."""
        order = np.argsort(-first.similarity, axis=1, kind="stable")  # NaN sorts last.
        length = min(self.shortlist, len(set(self.gallery_ids_)))
        values = np.where(np.isnan(first.values), np.nan, np.argsort(order, axis=1))
        rows = np.flatnonzero(np.isfinite(values).sum(axis=1) >= length).tolist()
        if rows:
            features = self.features([probes[row] for row in rows])
            shortlists = order[rows, :length]
            class_indices = positions(self.gallery_ids_, first.identities)
            distances = shortlist_distances(
                features, self.templates_, class_indices, shortlists, self.regularisation
            )
            values[rows] += distances.max(axis=1, keepdims=True)
            values[np.c_[rows], shortlists] = distances
        return replace(first, values=values, polarity="distance", comparable=False)
