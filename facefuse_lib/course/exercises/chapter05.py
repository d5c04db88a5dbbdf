"""Test cases, reference solutions and common mistakes for chapter 5's exercises."""

import numpy as np

from facefuse_lib.viz.lesson import Exercise


def _compute_scatter(samples: np.ndarray) -> np.ndarray:
    """Return the scatter matrix of `samples` (n, features) about their mean."""
    return len(samples) * np.cov(samples.T, bias=True)


def _compute_class_means(samples: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the class mean of each sample, with the shape of `samples`."""
    return np.array([samples[labels == label].mean(axis=0) for label in labels])


def _solve_axis(within_scatter: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the LDA axis of two classes, given their within-class scatter matrix."""
    return np.linalg.solve(within_scatter, first.mean(axis=0) - second.mean(axis=0))


ANN = np.array([[-6, 2], [0, 5], [6, 2]])
BO = np.array([[-6, -2], [0, -5], [6, -2]])

compute_between_scatter = Exercise(
    reference=lambda samples, labels: _compute_scatter(_compute_class_means(samples, labels)),
    cases=[
        (np.vstack([ANN, BO]), np.repeat(["Ann", "Bo"], 3)),
        (np.array([[1, 2], [4, 0], [3, 2], [0, 7], [2, 5], [6, 2]]), np.array(list("ABACAB"))),
    ],
    hint="Add one outer product for each class: its mean minus the mean of all the samples.",
    mistakes={
        "Weight each class by its number of samples.": (
            lambda samples, labels: sum(
                np.outer(offset, offset)
                for offset in np.unique(_compute_class_means(samples, labels), axis=0)
                - samples.mean(axis=0)
            )
        ),
        "Subtract the mean of all the samples first.": (
            lambda samples, labels: (
                _compute_class_means(samples, labels).T @ _compute_class_means(samples, labels)
            )
        ),
        "That is the within-class scatter.": (
            lambda samples, labels: _compute_scatter(
                samples - _compute_class_means(samples, labels)
            )
        ),
    },
)

compute_lda_axis = Exercise(
    reference=lambda a, b, ridge: _solve_axis(
        _compute_scatter(a) + _compute_scatter(b) + ridge * np.eye(2), a, b
    ),
    cases=[
        (ANN, BO, 0.0),
        (np.array([[4, 3], [-2, -3], [2, -1], [0, 1]]), np.array([[0, 3], [-2, 1]]), 4.0),
        (np.array([[0, 0], [2, 2]]), np.array([[3, 0], [5, 2]]), 0.5),
    ],
    hint="Centre each class on its own mean, add the two scatter matrices and the ridge, and "
    "use np.linalg.solve.",
    mistakes={
        "The ridge goes on the diagonal only.": (
            lambda a, b, ridge: (
                np.linalg.pinv(_compute_scatter(a) + _compute_scatter(b) + ridge)
                @ (a.mean(0) - b.mean(0))
            )
        ),
        "That uses the total scatter. Centre each class on its own mean.": (
            lambda a, b, ridge: _solve_axis(
                _compute_scatter(np.vstack([a, b])) + ridge * np.eye(2), a, b
            )
        ),
        "np.cov divides by the number of samples minus one. A scatter is a plain sum.": (
            lambda a, b, ridge: _solve_axis(np.cov(a.T) + np.cov(b.T) + ridge * np.eye(2), a, b)
        ),
    },
)
