"""Nose tip detection by depth template matching (chapter 3).

The point nearest the scanner may be a spike, the chin, the hair or a shoulder. So templates of the
whole face at many rotations are matched against the scan, and each best match initialises ICP.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.ndimage import distance_transform_edt, uniform_filter

from facefuse_lib._kernels.depth_templates import (
    EMPTY_DEPTH,
    PADDING,
    find_frontmost,
    match_templates,
    sample_nearest,
)
from facefuse_lib.geometry import make_rigid_transform, move, rigid_motion
from facefuse_lib.registration.cloud import GRID_OFFSET
from facefuse_lib.registration.raster import Grid

# Yaw, pitch and roll, in degrees.
SEARCH_ROTATIONS = list(product(range(-80, 81, 20), range(-50, 51, 25), (-22, 0, 22)))
TEMPLATE_SIZE = 64  # Points on the face in each template.
PIXEL_SIZE = 3.0  # Of the front view, in mm. The search has a stride of two pixels.
MAX_RESIDUAL = 14.0  # Residuals are truncated at this many mm, for occluded or missing points.
HEAD_CENTRE = np.array([0.0, 25.0, -90.0])
CLEARANCE_OFFSETS = np.array(
    [(145 * np.sin(angle), 160 * np.cos(angle), -20) for angle in np.linspace(-1.6, 1.6, 9)]
)


class DepthTemplates(NamedTuple):
    """Samples of the visible part of a face at each of the t `SEARCH_ROTATIONS`.

    Attributes:
        rotations: Shape (t, 4, 4): transforms from the model's frame.
        points: Shape (t, TEMPLATE_SIZE + 9, 3), rotated: points on the face, then the clearance
            points. The first is near the centre, and is the anchor.
        offsets: Each point's (row, column) relative to the anchor, in strides of the search.
        heights: Each point's z relative to the anchor, in mm.
    """

    rotations: np.ndarray
    points: np.ndarray
    offsets: np.ndarray
    heights: np.ndarray


def compute_clearance_points(motion: np.ndarray) -> np.ndarray:
    """Return an arc of points (9, 3) around a head whose pose is `motion`.

    There is free space around a head, so at these points the scan should be empty or farther away.
    That distinguishes a face from a fold in clothing.
    """
    return move(HEAD_CENTRE, motion) + CLEARANCE_OFFSETS


def build_templates(points: np.ndarray, normals: np.ndarray) -> DepthTemplates:
    """Apply each search rotation to a face, and sample its visible area uniformly."""
    rotations = np.array([rigid_motion(*angles) for angles in SEARCH_ROTATIONS])
    templates = []
    for index, rotation in enumerate(rotations):
        cosines = normals @ rotation[2, :3]
        areas = np.where(cosines > 0.4, cosines / normals[:, 2], 0)
        quantiles = (np.arange(TEMPLATE_SIZE) + 0.5) / TEMPLATE_SIZE
        samples = move(points, rotation)[np.searchsorted(areas.cumsum(), quantiles * areas.sum())]
        # Adjacent rotations use different anchors, so that one occlusion cannot hide them all.
        centre = samples[:, :2].mean(axis=0) + np.array([0, (0, 25, -25, 12)[index % 4]])
        samples = samples[np.argsort(np.linalg.norm(samples[:, :2] - centre, axis=1))]
        templates.append(np.vstack([samples, compute_clearance_points(rotation)]))
    relative = np.array([template - template[0] for template in templates])
    offsets = np.rint(relative[..., [1, 0]] * (-1, 1) / (2 * PIXEL_SIZE)).clip(-PADDING, PADDING)
    heights = relative[..., 2].astype(np.float32)
    return DepthTemplates(rotations, np.array(templates), offsets.astype(int, "C"), heights)


class FrontView:
    """An orthographic z-buffer of a cloud: the frontmost point in each pixel, smoothed.

    Attributes:
        grid: The pixel grid.
        points: Shape (rows, columns, 3). An empty pixel's z is `EMPTY_DEPTH`.
    """

    def __init__(self, cloud: np.ndarray) -> None:
        low, high = np.quantile(cloud[:, :2], [0.002, 0.998], axis=0)  # Ignores distant outliers.
        margin = (3 + GRID_OFFSET) * PIXEL_SIZE
        columns, rows = ((high - low + 2 * margin) / PIXEL_SIZE).astype(int) + 1
        self.grid = Grid(low[0] - margin, high[1] + margin, PIXEL_SIZE, (rows, columns))
        cells, inside = self.grid.cells(cloud)
        front = find_frontmost(cells, inside, cloud[:, 2], rows * columns).reshape(rows, columns)
        nearest = distance_transform_edt(front < 0, return_distances=False, return_indices=True)
        points = cloud.take(front[tuple(nearest)], axis=0)
        # A pixel next to an occupied one is only the spacing between samples, and is filled.
        empty = np.abs(nearest - np.indices(front.shape)).max(axis=0) > 1
        smoothed = uniform_filter(points, (3, 3, 1))
        at_discontinuity = np.abs(smoothed[..., 2:] - points[..., 2:]) > 10
        self.points = np.where(at_discontinuity, points, smoothed)
        self.points[empty, 2] = EMPTY_DEPTH

    def sample(self, points: np.ndarray) -> np.ndarray:
        """Return the visible point (n, 3) at the x and y of each of `points`."""
        return sample_nearest(points, self.points, self.grid.left, self.grid.top, self.grid.spacing)


def nose_candidates(view: FrontView, reliefs: DepthTemplates) -> np.ndarray:
    """Return the best model-to-scan transform (t, 4, 4) of each template, by increasing cost.

    The cost is the variance of the depth residuals between a template in `reliefs` and the scan.
    The model's nose tip is its origin, so `candidates[:, :3, 3]` are the candidate nose tips.
    """
    depth = view.points[::2, ::2, 2]
    matches = match_templates(depth, reliefs.offsets, reliefs.heights, TEMPLATE_SIZE, MAX_RESIDUAL)
    costs, rows, columns, z = matches.T
    x = view.grid.left + 2 * view.grid.spacing * columns
    y = view.grid.top - 2 * view.grid.spacing * rows
    translations = np.column_stack([x, y, z]) - reliefs.points[:, 0]
    candidates = make_rigid_transform(reliefs.rotations[:, :3, :3], translations)
    return candidates[np.argsort(costs, kind="stable")]
