"""Ray casting from one point onto a triangle mesh (chapter 2).

Under perspective projection from that point, each ray is one image point, so the search is 2D.
Everything is float64: registration would amplify float32 rounding, which differs between
processors, and a seed would give different results on another computer.
"""

import numpy as np
from scipy import sparse

from facefuse_lib._kernels.rasterisation import find_first_hits, sum_triangle_normals
from facefuse_lib.data.simulation.head_model import Head
from facefuse_lib.geometry import rigid_motion, unit


def cast_rays(head: Head, origin: np.ndarray, rays: np.ndarray) -> tuple[np.ndarray, ...]:
    """Intersect `rays` (n, 3) from `origin` with the mesh of `head`.

    Returns:
        The indices of the h rays that hit; each one's parameter t (h,), such that the hit is at
        origin + t * ray; and the interpolated normal (h, 3) and `Head.paint` (h, 7) there.
    """
    vertices = np.asarray(head.vertices, float)
    triangles = head.triangles.astype(np.uint32, "C")
    t, hit_triangles, barycentric = find_first_hits(
        _project(vertices - origin, origin), triangles, _project(rays, origin)
    )
    hit = np.flatnonzero(hit_triangles >= 0)
    weights = barycentric.take(hit, axis=0).ravel()
    vertex_indices = head.triangles.take(hit_triangles[hit], axis=0).ravel()
    row_starts = 3 * np.arange(len(hit) + 1)
    shape = (len(hit), len(vertices))
    interpolation = sparse.csr_array((weights, vertex_indices, row_starts), shape)
    normals = interpolation @ unit(sum_triangle_normals(vertices, triangles))
    return hit, t[hit], unit(normals), interpolation @ head.paint


def is_lit(head: Head, light: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return a mask (n,) of the `points` (n, 3) that are not in shadow, with a bias of 1 mm."""
    samples = _project(points - light, light)
    triangles = head.triangles.astype(np.uint32, "C")
    t, _, _ = find_first_hits(_project(head.vertices - light, light), triangles, samples)
    return t > 1 - samples[2]


def _project(offsets: np.ndarray, camera: np.ndarray) -> np.ndarray:
    """Return x, y and 1 / depth (3, n) of `offsets` (n, 3) from a `camera` that faces (0, 0, 0)."""
    azimuth = np.degrees(np.arctan2(camera[0], camera[2]))
    elevation = np.degrees(np.arctan2(camera[1], np.hypot(camera[0], camera[2])))
    projected = rigid_motion(azimuth, -elevation)[:3, :3].T @ offsets.T
    projected[2] = -1 / projected[2]
    projected[:2] *= projected[2]
    return projected
