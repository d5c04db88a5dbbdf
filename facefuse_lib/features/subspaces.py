"""PCA and LDA for few samples with many features (chapters 5 and 11)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from facefuse_lib.errors import UnsupportedDataError


class Subspace(NamedTuple):
    """A linear projection.

    Attributes:
        mean: Shape (features,).
        axes: Shape (features, dimensions), in decreasing order of strength.
        strengths: Shape (dimensions,): the eigenvalues. Variances for PCA, Fisher ratios for LDA.
    """

    mean: np.ndarray
    axes: np.ndarray
    strengths: np.ndarray

    def project(self, samples: np.ndarray) -> np.ndarray:
        """Project `samples` (n, features) to shape (n, dimensions)."""
        return (samples - self.mean) @ self.axes


def centre(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean of `samples` (n, features) and the centred samples, if any two differ."""
    if (samples == samples[0]).all():
        raise UnsupportedDataError("needs at least two different training scans")
    mean = samples.mean(axis=0, dtype=float)
    return mean, samples - mean


def pca(samples: np.ndarray, dimensions: int | None = None, energy: float = 1.0) -> Subspace:
    """Return the principal components of `samples` (n, features).

    With more features than samples, the n x n Gram matrix has the same non-zero
    eigenvalues as the covariance, and is far smaller.

    Args:
        samples: One row per sample.
        dimensions: Keep at most this many.
        energy: Keep only as many as explain this fraction of the variance.
    """
    mean, centred = centre(samples)
    use_gram = centred.shape[1] > len(centred)
    eigenvalues, eigenvectors = np.linalg.eigh(
        centred @ centred.T if use_gram else centred.T @ centred
    )
    eigenvalues = eigenvalues[::-1]
    eigenvectors = eigenvectors[:, ::-1]
    rank = np.count_nonzero(eigenvalues > 1e-10 * eigenvalues[0])
    target = energy * eigenvalues[:rank].sum()
    energy_count = np.searchsorted(eigenvalues[:rank].cumsum(), target) + 1
    retained = slice(min(rank, energy_count, dimensions or rank))
    axes = eigenvectors[:, retained]
    if use_gram:
        axes = centred.T @ (axes / np.sqrt(eigenvalues[retained]))
    return Subspace(mean, axes, eigenvalues[retained] / (len(samples) - 1))


def class_membership(labels: Sequence | np.ndarray) -> np.ndarray:
    """Return the one-hot matrix (n, classes). LDA needs two classes, and one repeated label."""
    classes, index = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise UnsupportedDataError("needs at least two enrolled people")
    if len(classes) == len(labels):
        raise UnsupportedDataError("needs two gallery scans a person")
    return np.eye(len(classes))[index]


def fisher_axes(
    samples: np.ndarray, membership: np.ndarray, regularisation: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the directions that maximise between-class scatter relative to within-class scatter.

    Any leading dimensions are a batch of independent problems.

    Args:
        samples: Shape (..., n, d).
        membership: Shape (..., n, classes), from `class_membership`.
        regularisation: With few samples, the within-class scatter is singular. This multiple of
            its mean non-zero eigenvalue is added to its diagonal.

    Returns:
        The axes (..., d, k) and their Fisher ratios (..., k), with k = min(d, classes - 1).
    """
    n, classes = membership.shape[-2:]
    d = samples.shape[-1]
    sizes = membership.sum(axis=-2)[..., None]
    centred = samples - samples.mean(axis=-2, keepdims=True)
    means = membership.mT @ centred / sizes
    residuals = centred - membership @ means
    within = residuals.mT @ residuals
    mean_eigenvalue = np.linalg.trace(within) / min(d, max(n - classes, 1))
    ridge = regularisation * mean_eigenvalue + 1e-10 * np.sum(centred**2, axis=(-2, -1)) + 1e-30
    within += ridge[..., None, None] * np.eye(d)

    # With between = B B', the eigenvectors of within^-1 between are within^-1 B times those of
    # B' within^-1 B, which has only a row for each class.
    b = (means * np.sqrt(sizes)).mT
    whitened = np.linalg.solve(within, b)
    ratios, eigenvectors = np.linalg.eigh(b.mT @ whitened)
    leading = slice(-1, -1 - min(d, classes - 1), -1)
    ratios = ratios[..., leading].clip(1e-12)
    return whitened @ eigenvectors[..., leading] / np.sqrt(ratios)[..., None, :], ratios


def span_coordinates(gram: np.ndarray) -> np.ndarray:
    """Return coordinates (..., n, n) of n samples whose Gram matrix is `gram`.

    They are the rows of its Cholesky factor L, since gram = L L'.
    """
    jitter = 1e-13 * np.linalg.trace(gram) + 1e-30  # Centred data has a singular Gram matrix.
    return np.linalg.cholesky(gram + jitter[..., None, None] * np.eye(gram.shape[-1]))


def lda(
    samples: np.ndarray,
    labels: Sequence | np.ndarray,
    dimensions: int | None = None,
    regularisation: float = 1.0,
) -> Subspace:
    """Return the regularised linear discriminants of `samples` (n, features).

    LDA depends only on inner products. With more features than samples, it is solved in the
    n-dimensional span of the samples, and the axes are then mapped back to the features.
    """
    membership = class_membership(labels)
    mean, centred = centre(samples)
    if centred.shape[1] <= len(centred):
        axes, ratios = fisher_axes(centred, membership, regularisation)
    else:
        coordinates = span_coordinates(centred @ centred.T)
        axes, ratios = fisher_axes(coordinates, membership, regularisation)
        axes = centred.T @ solve_triangular(coordinates.T, axes)
    return Subspace(mean, axes[:, :dimensions], ratios[:dimensions])
