"""Resampling of scattered points on a regular grid."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import distance_transform_edt, gaussian_filter, uniform_filter


@dataclass(frozen=True)
class Grid:
    """Pixel centres in the plane z = 0, top row first. Lengths are millimetres."""

    left: float
    top: float
    spacing: float
    shape: tuple[int, int]

    @property
    def xy(self) -> tuple[np.ndarray, np.ndarray]:
        """The x and y coordinates of every pixel, each with the grid's shape."""
        rows, columns = np.indices(self.shape)
        return self.left + self.spacing * columns, self.top - self.spacing * rows

    def pixels(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Convert coordinates in mm to fractional rows and columns, shape (2, ...)."""
        return np.array([self.top - y, x - self.left]) / self.spacing

    def cells(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the flat index of each point's pixel, and a mask of the points inside the grid."""
        rows, columns = np.rint(self.pixels(points[:, 0], points[:, 1])).astype(int)
        inside = (rows >= 0) & (rows < self.shape[0]) & (columns >= 0) & (columns < self.shape[1])
        return np.where(inside, rows * self.shape[1] + columns, 0), inside


IMAGE = Grid(left=-58.5, top=72, spacing=1, shape=(138, 118))  # That of every aligned image.


def rasterise(points: np.ndarray, values: np.ndarray, grid: Grid, blur: float) -> np.ndarray:
    """Resample `values` at scattered `points` on `grid`, by locally weighted linear regression.

    A weighted mean is biased on a slope where the points lie to one side; a fitted plane is not.
    Every sum that the fits need is a Gaussian blur of one image, which makes them fast.

    Args:
        points: Shape (n, 2 or more); x and y are used.
        values: Shape (n,) or (n, channels).
        grid: The output grid.
        blur: Standard deviation of the weights, in millimetres.

    Returns:
        The grid's shape, then any channels. NaN where no point is within about twice `blur`.
    """
    cells, inside = grid.cells(points)
    cells = cells[inside]
    x = points[inside, 0]
    y = points[inside, 1]
    channels = values[inside].T
    sigma = blur / grid.spacing

    def sum_locally(terms: np.ndarray) -> np.ndarray:
        image = np.bincount(cells, terms, np.prod(grid.shape)).reshape(grid.shape)
        return gaussian_filter(image.astype(float), sigma, mode="constant", truncate=3)

    weight = sum_locally(np.ones(len(x)))
    weight[weight * 2 * np.pi * sigma**2 < np.exp(-2)] = np.nan
    mean_x = sum_locally(x) / weight
    mean_y = sum_locally(y) / weight
    ridge = 0.03 * blur**2  # Collinear points leave one slope undetermined; this makes it 0.
    xx = sum_locally(x * x) / weight - mean_x**2 + ridge
    yy = sum_locally(y * y) / weight - mean_y**2 + ridge
    xy = sum_locally(x * y) / weight - mean_x * mean_y
    dx, dy = np.subtract(grid.xy, (mean_x, mean_y))
    gain_x, gain_y = np.array([yy * dx - xy * dy, xx * dy - xy * dx]) / (xx * yy - xy**2)

    images = []
    for channel in np.atleast_2d(channels):
        mean = sum_locally(channel) / weight
        covariance_x = sum_locally(channel * x) / weight - mean * mean_x
        covariance_y = sum_locally(channel * y) / weight - mean * mean_y
        images.append(mean + covariance_x * gain_x + covariance_y * gain_y)
    return np.stack(images, axis=-1).reshape(*grid.shape, *values.shape[1:])


def fill_holes(image: np.ndarray) -> np.ndarray:
    """Replace NaN by the nearest valid pixel, then smooth the filled areas. All NaN gives zeros."""
    holes = np.isnan(image)
    if holes.all() or not holes.any():
        return np.nan_to_num(image)
    nearest = distance_transform_edt(holes, return_distances=False, return_indices=True)
    filled = image[tuple(nearest)]
    for _ in range(8):
        filled = np.where(holes, uniform_filter(filled, 3), filled)
    return filled


def compute_depth_normals(depth: np.ndarray, spacing: float) -> np.ndarray:
    """Return a depth image's unit normals (rows, columns, 3), which point towards the scanner."""
    row_slope, column_slope = np.gradient(depth, spacing)
    normals = np.stack([-column_slope, row_slope, np.ones_like(depth)], axis=-1)
    return normals / np.sqrt(1 + column_slope**2 + row_slope**2)[..., None]
