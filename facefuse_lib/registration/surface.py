"""The fixed surface of ICP, with a look-up table for closest-point queries."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import distance_transform_edt
from scipy.spatial import KDTree

from facefuse_lib._kernels.neighbours import look_up_pairs, refine_closest

VOXEL_SIZE = 2.0  # Of the look-up table, in millimetres.
MARGIN = 26.0  # The table extends this far around the surface.


class Pairs(NamedTuple):
    """Scan points matched to their closest surface points. `weights` is (n,), the rest (n, 3)."""

    moving: np.ndarray
    fixed: np.ndarray
    normals: np.ndarray
    weights: np.ndarray


class Surface:
    """The target surface of ICP.

    Every scan is registered to the same face, so the closest surface point is precomputed for each
    voxel of the space around it. No iteration then searches a tree.

    Args:
        points, normals: Shape (m, 3), about `VOXEL_SIZE` mm apart.
        on_rim: Shape (m,): a mask of boundary points. They are excluded from pairs, since hair
            and neck are closest to them.
    """

    def __init__(
        self, points: np.ndarray, normals: np.ndarray, on_rim: np.ndarray | None = None
    ) -> None:
        self.points = np.ascontiguousarray(points, dtype=float)
        self.normals = np.ascontiguousarray(normals, dtype=float)
        self.corner = self.points.min(axis=0) - MARGIN - VOXEL_SIZE / 2
        voxels = ((self.points - self.corner) / VOXEL_SIZE).astype(int)
        index_dtype = np.min_scalar_type(-len(points))  # Keeps the table in the CPU cache.
        point_indices = np.full(
            voxels.max(axis=0) + int(MARGIN / VOXEL_SIZE) + 1, -1, dtype=index_dtype
        )
        point_indices[tuple(voxels.T)] = np.arange(len(points))
        # The nearest occupied voxel is a fast initial estimate, wrong by a few points.
        nearest = distance_transform_edt(
            point_indices < 0, return_distances=False, return_indices=True
        )
        self.closest = point_indices[tuple(nearest)]
        _, neighbours = KDTree(self.points).query(self.points, k=13)
        refine_closest(self.closest, self.points - self.corner, neighbours, VOXEL_SIZE)
        if on_rim is not None:
            self.closest[on_rim[self.closest]] = -1

    def pair(self, points: np.ndarray, motion: np.ndarray, reach: float) -> Pairs:
        """Transform `points`, and pair each with its closest surface point within `reach` mm.

        A pair's weight falls smoothly from 1 at no distance to 0 at `reach` (Tukey's biweight).
        """
        points = np.ascontiguousarray(points, dtype=float)
        table = (self.points, self.normals, self.closest, self.corner, VOXEL_SIZE)
        return Pairs(*look_up_pairs(points, motion, float(reach), *table))
