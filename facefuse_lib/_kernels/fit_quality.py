"""Residual statistics of a candidate pose, for `registration.verdict`."""

import numpy as np
from numba import njit


@njit(cache=True, nogil=True)
def compute_residuals(
    model_points: np.ndarray,
    scan_points: np.ndarray,
    normals: np.ndarray,
    model_to_scan: np.ndarray,
    max_residual: float,
    sigma: float,
) -> tuple[np.ndarray, ...]:
    """Compare corresponding points (n, 3) in the scan's frame. `normals` are in the model's frame.

    Returns:
        Four arrays (n,): each point's area as projected to the scanner; its residual along the
        normal; the area where |residual| < `max_residual`, else 0; and that inlier area times a
        Gaussian of the residual with standard deviation `sigma`.
    """
    areas, residuals, inlier_areas, matched_areas = np.zeros((4, len(model_points)))
    m = model_to_scan
    for k in range(len(model_points)):
        a, b, c = normals[k, 0], normals[k, 1], normals[k, 2]
        for axis in range(3):
            component = m[axis, 0] * a + m[axis, 1] * b + m[axis, 2] * c
            residuals[k] += (scan_points[k, axis] - model_points[k, axis]) * component
        areas[k] = max(component - 0.2, 0) / c  # The last component is the rotated normal's z.
        if areas[k] and abs(residuals[k]) < max_residual:
            inlier_areas[k] = areas[k]
            matched_areas[k] = areas[k] * np.exp(-0.5 * (residuals[k] / sigma) ** 2)
    return areas, residuals, inlier_areas, matched_areas


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def compute_partial_correlation(
    detail: np.ndarray, residuals: np.ndarray, weights: np.ndarray, basis: np.ndarray
) -> float:
    """Return the weighted correlation of `detail` and `detail + residuals`, given `basis` (6, n).

    If the second has less variance than the first, the result is reduced in proportion to their
    standard deviations.
    """
    rows = np.empty((8, len(residuals)))
    gram = np.zeros((8, 8))
    for k in range(len(residuals)):
        for term in range(6):
            rows[term, k] = basis[term, k]
        rows[6, k] = detail[k]
        rows[7, k] = detail[k] + residuals[k]
    for i in range(8):
        for j in range(i, 8):
            total = 0.0
            for k in range(len(weights)):
                total += weights[k] * rows[i, k] * rows[j, k]
            gram[i, j] = total
    for term in range(6):  # Gaussian elimination leaves the Schur complement of the basis.
        for i in range(term + 1, 8):
            for j in range(i, 8):
                gram[i, j] -= gram[term, i] * gram[term, j] / gram[term, term]
    model_variance = gram[6, 6]
    scan_variance = gram[7, 7]
    return gram[6, 7] / np.sqrt(model_variance * max(scan_variance, model_variance))
