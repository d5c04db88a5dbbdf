"""Triangle rasterisation at scattered samples, and vertex normals, for the simulator."""

import numpy as np
from numba import njit

CELL_ASPECT = 4  # Cells are this many times as high as wide: a run in one row is a single slice.


def find_first_hits(
    vertices: np.ndarray, triangles: np.ndarray, samples: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Find the nearest front-facing triangle that covers each sample.

    Args:
        vertices, samples: Shapes (3, v) and (3, n): image coordinates x and y, and 1 / depth.
        triangles: Shape (t, 3), uint32, anticlockwise.

    Returns:
        The hit's depth divided by the sample's (n,), the triangle's index (n,), and the hit's
        barycentric coordinates (n, 3). A miss has infinite depth and the index -1.
    """
    # The samples are binned in a row-major grid, so that a triangle tests only those near it.
    size = int(np.sqrt(samples.shape[1])) * np.array([[CELL_ASPECT], [1]]) + 1
    low = samples[:2].min(axis=1, keepdims=True, initial=1e9)
    scale = size / (samples[:2].max(axis=1, keepdims=True, initial=-1e9) - low + 1e-9)

    def find_cells(points: np.ndarray) -> np.ndarray:
        return np.floor((points[:2] - low) * scale).clip(-1, size).astype(np.int32)

    width, height = size.ravel()
    columns, rows = find_cells(samples)
    order, starts = _sort_by_cell(rows * width + columns, width * height)
    cells = find_cells(vertices)
    return _rasterise_triangles(vertices, cells, triangles, samples, order, starts, width, height)


@njit(cache=True, nogil=True)
def _sort_by_cell(cells: np.ndarray, cell_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Counting-sort `cells`. Returns the permutation, and the offset in it of each cell."""
    order = np.empty(len(cells), np.uint32)
    starts = np.zeros(cell_count + 1, np.uint32)
    for cell in cells:
        starts[cell] += 1
    total = 0
    for cell in range(cell_count + 1):
        total += starts[cell]
        starts[cell] = total
    for sample, cell in enumerate(cells):
        starts[cell] -= 1
        order[starts[cell]] = sample
    return order, starts


@njit(cache=True, nogil=True, error_model="numpy")
def _rasterise_triangles(
    vertices: np.ndarray,
    cells: np.ndarray,
    triangles: np.ndarray,
    samples: np.ndarray,
    order: np.ndarray,
    starts: np.ndarray,
    width: int,
    height: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Run `find_first_hits` with a z-buffer. `cells` (2, v) holds each vertex's column and row."""
    n = len(order)
    z_buffer = np.zeros(n)  # Inverse depths.
    hit_triangles = np.full(n, -1)
    barycentric = np.zeros((n, 3))
    covered = np.empty(n + 1, np.uint32)
    areas = np.empty((n + 1, 3))
    columns = cells[0]
    rows = cells[1]
    x, y, w = vertices[0], vertices[1], vertices[2]
    for triangle in range(len(triangles)):
        a, b, c = triangles[triangle, 0], triangles[triangle, 1], triangles[triangle, 2]
        xa, xb, xc = x[a], x[b], x[c]
        ya, yb, yc = y[a], y[b], y[c]
        wa, wb, wc = w[a], w[b], w[c]
        area = (xb - xa) * (yc - ya) - (yb - ya) * (xc - xa)
        if area <= 0 or min(wa, wb, wc) <= 0:
            continue  # Back-facing, or behind the camera.
        first_column = max(min(columns[a], columns[b], columns[c]), 0)
        end_column = min(max(columns[a], columns[b], columns[c]) + 1, width)
        last_row = min(max(rows[a], rows[b], rows[c]), height - 1)
        count = np.uint64(0)
        for row in range(max(min(rows[a], rows[b], rows[c]), 0), last_row + 1):
            for k in range(starts[row * width + first_column], starts[row * width + end_column]):
                i = order[k]
                ax, bx, cx = xa - samples[0, i], xb - samples[0, i], xc - samples[0, i]
                ay, by, cy = ya - samples[1, i], yb - samples[1, i], yc - samples[1, i]
                # Each vertex's weight is the signed area of the sample and the opposite edge.
                edges = bx * cy - by * cx, cx * ay - cy * ax, ax * by - ay * bx
                covered[count] = i
                areas[count, 0], areas[count, 1], areas[count, 2] = edges
                count += np.uint64((edges[0] >= 0) & (edges[1] >= 0) & (edges[2] >= 0))
        for j in range(count):  # Collecting the samples first avoids an unpredictable branch.
            i = covered[j]
            ua, ub, uc = areas[j, 0] * wa, areas[j, 1] * wb, areas[j, 2] * wc
            total = ua + ub + uc
            if total > z_buffer[i] * area:
                z_buffer[i] = total / area
                hit_triangles[i] = triangle
                barycentric[i, 0] = ua / total
                barycentric[i, 1] = ub / total
                barycentric[i, 2] = uc / total
    return samples[2] / z_buffer, hit_triangles, barycentric


@njit(cache=True, nogil=True)
def sum_triangle_normals(vertices: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """Return the area-weighted sum of the normals of each vertex's triangles, shape (v, 3)."""
    sums = np.zeros(vertices.shape)
    for triangle in range(len(triangles)):
        a, b, c = triangles[triangle, 0], triangles[triangle, 1], triangles[triangle, 2]
        for i, j, k in ((0, 1, 2), (1, 2, 0), (2, 0, 1)):  # The cross product of two edges.
            component = (vertices[b, j] - vertices[a, j]) * (vertices[c, k] - vertices[a, k])
            component -= (vertices[b, k] - vertices[a, k]) * (vertices[c, j] - vertices[a, j])
            sums[a, i] += component
            sums[b, i] += component
            sums[c, i] += component
    return sums
