"""The average face model, to which every scan is registered (chapter 3)."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from scipy.ndimage import binary_erosion, gaussian_filter, map_coordinates

from facefuse_lib.memo import memoise, memoised_property
from facefuse_lib.registration.nose import DepthTemplates, build_templates
from facefuse_lib.registration.raster import Grid, compute_depth_normals, fill_holes, rasterise
from facefuse_lib.registration.surface import Surface

REFERENCE_FILE = Path(__file__).with_name("reference_face.npy")
GRID = Grid(left=-66, top=82, spacing=2, shape=(76, 67))
X, Y = GRID.xy
# An oval from the forehead to the chin, narrowing with the jaw. It excludes ears and hair.
OUTLINE = (np.abs(X) / 61) ** 2.3 + (np.abs(Y - 22) / np.where(Y > 22, 57, 87)) ** 2.3 <= 1
LATTICE = (Y % 4 == 2) & (X % 4 == 0)  # A 4 mm subgrid, which is enough for a smoothed image.


@dataclass(frozen=True, eq=False, repr=False)
class AverageFace:
    """A face model that looks along +z, with its nose tip at the origin.

    Attributes:
        depth: The z of each pixel of `GRID`, in mm. The pixels in `OUTLINE` are the model's points.
    """

    depth: np.ndarray

    @memoised_property
    def points(self) -> np.ndarray:
        """The model's points, shape (m, 3), in the order of `image[OUTLINE]`."""
        return np.stack([X, Y, self.depth], axis=-1)[OUTLINE]

    @memoised_property
    def radii(self) -> np.ndarray:
        """Each point's distance from the nose tip in mm, shape (m,)."""
        return np.linalg.norm(self.points, axis=1)

    @memoised_property
    def normals(self) -> np.ndarray:
        """The outward unit normals, shape (m, 3)."""
        return compute_depth_normals(self.depth, GRID.spacing)[OUTLINE]

    @memoised_property
    def detail(self) -> np.ndarray:
        """The high-pass filtered depth along the normals in mm, shape (m,)."""
        blurred = rasterise(self.points, self.points[:, 2], GRID, blur=18)
        correction = rasterise(self.points, (self.depth - blurred)[OUTLINE], GRID, blur=18)
        return (self.depth - blurred - correction)[OUTLINE] * self.normals[:, 2]

    @memoised_property
    def surface(self) -> Surface:
        """The face as the target surface of ICP."""
        return Surface(self.points, self.normals, on_rim=~binary_erosion(OUTLINE)[OUTLINE])

    @memoised_property
    def reliefs(self) -> DepthTemplates:
        """The face's depth templates at many rotations, for the nose search."""
        return build_templates(self.points, self.normals)

    @memoised_property
    def eyes(self) -> np.ndarray:
        """The eye positions, shape (2, 3), level with the deepest point of the nasal bridge."""
        bridge = np.where((Y > 24) & (Y < 50) & (np.abs(X) == 14), self.depth, np.inf)
        eye_y = Y.flat[bridge.argmin()]
        return np.stack([X, Y, self.depth], axis=-1)[(eye_y == Y) & (np.abs(X) == 32)]

    def depth_at(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Interpolate z bilinearly at the coordinates `x` and `y`. All lengths are in mm."""
        return map_coordinates(self.depth, GRID.pixels(x, y), order=1, mode="nearest")

    def prepared(self) -> Self:
        """Build the look-up tables and return `self`, so that workers need not build them."""
        _ = self.surface, self.reliefs, self.detail
        return self

    def __repr__(self) -> str:
        return f"AverageFace({OUTLINE.sum():,} points)"


def as_image(values: np.ndarray) -> np.ndarray:
    """Arrange one value per model point, shape (m, ...), on `GRID`. Other pixels are NaN."""
    image = np.full((*GRID.shape, *values.shape[1:]), np.nan)
    image[OUTLINE] = values
    return image


@memoise()
def reference_face() -> AverageFace:
    """Load a face model that is independent of your scans: the average of 200 virtual subjects.

    `data_scripts/build_reference_face.py` makes it.
    """
    return AverageFace(np.load(REFERENCE_FILE).astype(float))


def sketch_face() -> AverageFace:
    """Build a schematic face: a convex surface with Gaussian nose, mouth and eye sockets.

    It only gives the training scans their initial pose. Its depths do not enter the average.
    """

    def gaussian(x: float, y: float, width: float, height: float | np.ndarray) -> np.ndarray:
        return np.exp(-(((np.abs(X) - x) / width) ** 2) - ((Y - y) / height) ** 2)

    base = -26 * (np.abs(X) / 55) ** 2.4 * (1 + (np.minimum(Y, 0) / 55) ** 2) - (Y - 15) ** 2 / 900
    nose = 20 * gaussian(0, 0, 14, np.where(Y > 0, 26, 10))
    depth = base + nose + 7 * gaussian(0, -32, 24, 14) - 9 * gaussian(25, 35, 17, 12)
    return AverageFace(depth - depth.max())


def compute_median_face(images: Sequence[np.ndarray]) -> AverageFace:
    """Return the median of registered depth images and their reflections, centred on the nose tip.

    The median is robust to hair and misregistration. The reflections make the result symmetric,
    and complete the occluded side of rotated heads.
    """
    stack = np.ma.masked_invalid([*images, *(image[:, ::-1] for image in images)])
    depth = gaussian_filter(fill_holes(np.ma.median(stack, axis=0).filled(np.nan)), 0.5)
    tip = np.where((X == 0) & (np.abs(Y) <= 14), depth, -np.inf).argmax()
    rows = np.arange(len(depth)) - int(Y.flat[tip] / GRID.spacing)
    return AverageFace(depth[rows.clip(0, len(depth) - 1)] - depth.flat[tip])
