"""Z-buffering and template matching in depth images, for `registration.nose`."""

import numpy as np
from numba import njit
from numpy.lib.stride_tricks import sliding_window_view

EMPTY_DEPTH = -1e6  # The z of a pixel without a point.
PADDING = 40  # Empty pixels around the image: the largest offset that a template may have.
LANES = 8  # Columns of anchors that are evaluated together: the SIMD width in float32.


@njit(cache=True, nogil=True)
def find_frontmost(cells: np.ndarray, inside: np.ndarray, z: np.ndarray, size: int) -> np.ndarray:
    """Return, for each of `size` cells, the index of its point with the largest `z`, or -1."""
    frontmost = np.full(size, -1)
    for point, cell in enumerate(cells):
        if inside[point] and (frontmost[cell] < 0 or z[point] >= z[frontmost[cell]]):
            frontmost[cell] = point
    return frontmost


@njit(cache=True, nogil=True)
def sample_nearest(
    points: np.ndarray, image: np.ndarray, left: float, top: float, spacing: float
) -> np.ndarray:
    """Return the pixel of `image` (rows, columns, 3) at the x and y of each of `points` (n, 3).

    A point outside the image gets (0, 0, EMPTY_DEPTH).
    """
    samples = np.zeros(points.shape)
    for k in range(len(points)):
        row = np.rint((top - points[k, 1]) / spacing)
        column = np.rint((points[k, 0] - left) / spacing)
        samples[k, 2] = EMPTY_DEPTH
        if 0 <= row < image.shape[0] and 0 <= column < image.shape[1]:
            for axis in range(3):
                samples[k, axis] = image[int(row), int(column), axis]
    return samples


def match_templates(
    depth: np.ndarray, offsets: np.ndarray, heights: np.ndarray, face_count: int, limit: float
) -> np.ndarray:
    """Return each template's best position in `depth`: shape (t, 4) of cost, row, column and z.

    The cost is the variance of the depth residuals, each truncated at `limit`, plus a penalty for
    each clearance point that the image is in front of.

    Args:
        depth: Shape (rows, columns), with `EMPTY_DEPTH` in empty pixels.
        offsets: Shape (t, points, 2): each point's row and column relative to the anchor.
        heights: Shape (t, points), float32: each point's z relative to the anchor.
        face_count: The first so many points lie on the face. The others are clearance points.
        limit: In mm.
    """
    # The last strip may extend past the right and bottom edges.
    padded = np.pad(
        depth.astype(np.float32), (PADDING, PADDING + LANES), constant_values=EMPTY_DEPTH
    )
    strips = sliding_window_view(padded, LANES, axis=1).swapaxes(0, 1)
    strips = strips.reshape(-1, len(padded) * LANES)
    return _search_strips(strips, offsets, heights, face_count, np.float32(limit))


@njit(cache=True, nogil=True, fastmath=True)
def _search_strips(
    strips: np.ndarray, offsets: np.ndarray, heights: np.ndarray, face_count: int, limit: np.float32
) -> np.ndarray:
    """Run `match_templates`. Row c of `strips` holds columns c to c + LANES - 1, contiguously."""
    best = np.full((len(offsets), 4), 1e9)
    penalty = np.float32(2) * limit * limit
    for left in range(PADDING, len(strips) - PADDING, LANES):
        occupied = np.flatnonzero(strips[left] > EMPTY_DEPTH)
        if not len(occupied):
            continue
        top = occupied[0]
        count = (occupied[-1] - top) // 32 * 32 + 32  # A remainder loop is not vectorised.
        anchors = strips[left, top:]
        for t in range(len(offsets)):
            sums = np.zeros(count, np.float32)
            squares = np.zeros(count, np.float32)
            for point in range(offsets.shape[1]):
                depths = strips[left + offsets[t, point, 1], top + LANES * offsets[t, point, 0] :]
                height = heights[t, point]
                if point < face_count:
                    for k in range(count):
                        residual = depths[k] - anchors[k] - height
                        squares[k] += min(abs(residual), limit) * min(abs(residual), limit)
                        sums[k] += residual * (abs(residual) < limit)
                else:
                    for k in range(count):
                        squares[k] += penalty * (depths[k] - anchors[k] > height)
            for k in occupied - top:
                mean = sums[k] / face_count
                cost = squares[k] / face_count - mean**2
                if cost < best[t, 0]:
                    row, column = divmod(top + k, LANES)
                    best[t, 0] = cost
                    best[t, 1] = row - PADDING
                    best[t, 2] = left + column - PADDING
                    best[t, 3] = anchors[k] + mean
    return best
