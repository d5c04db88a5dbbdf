"""Principal curvatures and the shape index (chapter 7; Gökberk and Akarun, section 2)."""

from typing import NamedTuple

import numpy as np

from facefuse_lib._kernels.curvature import accumulate_quadric_equations
from facefuse_lib.geometry import unit


class Curvature(NamedTuple):
    """Principal curvatures at m points. Convex is negative, and concave positive.

    Attributes:
        k1, k2: Shape (m,), in 1/mm, with k1 >= k2. Both are 0 with too few neighbours.
        directions: Shape (m, 3): the unit tangent along which the curvature is k1.
    """

    k1: np.ndarray
    k2: np.ndarray
    directions: np.ndarray


def shape_index(k1: np.ndarray, k2: np.ndarray) -> np.ndarray:
    """Return the shape index: cup 0, rut 0.25, saddle 0.5, ridge 0.75, cap 1. A plane gives 0.5.

    The paper's arctan((k1 + k2) / (k1 - k2)) would divide by zero on a sphere; atan2 does not.

    >>> shape_index(np.array([1, 1, 1, 0, -1]), np.array([1, 0, -1, -1, -1]))
    array([0.  , 0.25, 0.5 , 0.75, 1.  ])
    """
    return 0.5 - np.arctan2(k1 + k2, k1 - k2) / np.pi


def principal_curvatures(
    cloud: np.ndarray, places: np.ndarray, normals: np.ndarray, radius: float
) -> Curvature:
    """Estimate curvature by fitting h = a u^2 + b uv + c v^2 + d u + e v + f at each query point.

    Args:
        cloud: Shape (n, 3): points on the surface, in mm and in any order.
        places: Shape (m, 3): the query points, on or near the surface.
        normals: Shape (m, 3): approximate outward normals, along which h is measured.
        radius: The neighbourhood's radius in mm. Nearer points have more weight.
    """
    normals = unit(np.asarray(normals, dtype=float))
    not_parallel = np.where(np.abs(normals[:, 1:2]) < 0.9, [0, 1, 0], [1, 0, 0])
    tangents = unit(np.cross(not_parallel, normals))
    frames = np.stack([tangents, np.cross(normals, tangents), normals], axis=1)
    sorted_by_y = np.array(cloud[np.argsort(cloud[:, 1])].T, dtype=float, order="C")
    centres = np.array(places, dtype=float, order="C")
    sums = accumulate_quadric_equations(sorted_by_y, centres, frames, float(radius))
    coefficients = np.linalg.solve(sums[..., :6] + 1e-6 * np.eye(6), sums[..., 6:])[..., 0]
    coefficients[sums[:, 5, 5] < 1.5] = 0  # Fewer than about six points, for six unknowns.
    a, b, c, d, e, _ = coefficients.T

    # The slopes d and e tilt the patch, so curvature is measured per unit of arc length:
    # the shape operator is the first fundamental form's inverse times the second.
    determinant = 1 + d * d + e * e
    inverse_first = np.array([[1 + e * e, -d * e], [-d * e, 1 + d * d]]) / determinant
    second = np.array([[2 * a, b], [b, 2 * c]]) / (radius * np.sqrt(determinant))
    (p, q), (r, s) = np.einsum("ijm,jkm->ikm", inverse_first, second)
    half_difference = np.sqrt(np.maximum((p - s) ** 2 / 4 + q * r, 0))
    k1, k2 = (p + s) / 2 + half_difference, (p + s) / 2 - half_difference
    u, v = np.where(p >= s, [p - k2, r], [q, s - k2])  # k1's eigenvector: the longer column.
    directions = np.einsum("im,mij->mj", np.array([u, v, d * u + e * v]), frames)
    return Curvature(k1, k2, unit(directions))
