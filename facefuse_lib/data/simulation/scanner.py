"""A virtual range scanner: one ray per pixel, then a model of sensor errors (chapter 2)."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import gaussian_filter, zoom

from facefuse_lib.data.scan import Scan
from facefuse_lib.data.simulation.capture import Capture
from facefuse_lib.data.simulation.head_model import Head
from facefuse_lib.data.simulation.ray_casting import cast_rays, is_lit
from facefuse_lib.errors import InputError
from facefuse_lib.geometry import rigid_motion, unit
from facefuse_lib.memo import memoise

BACKGROUND_GREY = 0.62  # In photographs, from 0 to 1.
FACE_CENTRE = (0, 10, -30)
FACE_RADIUS = 75  # On the mean head: from brow to chin.
LIGHT_DISTANCE = 1e5  # In mm. The rays are effectively parallel.


@dataclass(frozen=True)
class Scanner:
    """A range scanner and its error model. Lengths are mm; the face is near the scan's origin.

    Attributes:
        grid: Rows and columns of rays.
        field: The height and width that they cover at the working distance.
        distance: The working distance, from the camera to the nominal position of the nose.
        baseline: The projector's height above the camera. Points in its shadow are missing.
        noise: Standard deviation of each depth.
        warp: Standard deviation of a smooth calibration error, which differs in every capture.
        unevenness: Noise and warp are multiplied by a log-normal factor per capture, whose
            logarithm has this standard deviation.
        depth_step: Depths are quantised to multiples of this, unless it is 0.
        spikes: The fraction of points that are outliers.
        holes: The fraction of the field that is missing, in patches.
        photo: Whether it also takes a photograph.
        bumps: The mean number of local depth errors per scan. Structured light mismatches its
            stripes where the face is folded, dark or specular.
        bump_height: Their mean absolute height. Heights have a Laplace distribution.
        bump_radius: Their mean radius, as a Gaussian's standard deviation.
        stripe_offset: Standard deviation of an error that all the points of a row share.
        dropouts: The absorption of dark eyebrows and irises. At 1, the darkest become holes.
    """

    grid: tuple[int, int]
    field: tuple[float, float]
    distance: float
    baseline: float
    noise: float
    warp: float
    unevenness: float = 0.0
    depth_step: float = 0.0
    spikes: float = 0.0
    holes: float = 0.0
    photo: bool = True
    bumps: float = 0.0
    bump_height: float = 8.0
    bump_radius: float = 7.0
    stripe_offset: float = 0.0
    dropouts: float = 0.0

    def scan(self, head: Head, capture: Capture | None = None, name: str = "scan") -> Scan:
        """Scan `head`, with its expression. `capture` sets the pose, illumination and seed."""
        capture = capture or Capture()
        rng = np.random.default_rng(capture.seed)
        head = capture.stage(head, rng)
        camera = np.array([0.0, 0.0, self.distance])
        rays = self.rays()
        hit, depth, normals, paint = cast_rays(head, camera, rays)
        rays = rays.take(hit, axis=0)
        points = camera + depth[:, None] * rays

        # A point is measured only if the projector lights it with enough reflected intensity.
        projector = camera + np.array([0, self.baseline, 0])
        intensity = -np.einsum("ij,ij->i", normals, rays) * is_lit(head, projector, points)
        intensity *= 1 - head.looks.absorbed(paint) * rng.random(len(hit))
        hole_field = _sample_smooth_noise(self.grid, 20, rng)
        if self.dropouts:
            intensity *= 1 - self.dropouts * head.looks.dark(paint) * (1 + 0.3 * hole_field[hit])
        valid = (intensity > 0.2) & (hole_field[hit] >= np.quantile(hole_field, self.holes))

        errors = self.warp * _sample_smooth_noise(self.grid, 11, rng)[hit]
        errors += rng.normal(0, self.noise, len(hit)) / np.sqrt(np.maximum(intensity, 0.2))
        depth += errors * np.exp(self.unevenness * rng.normal())
        depth += self.local_faults(hit, points, paint, *rng.spawn(1))
        depth += (rng.random(len(hit)) < self.spikes) * rng.normal(0, 30, len(hit))
        if self.depth_step:
            depth = np.round(depth / self.depth_step) * self.depth_step
        measured = (camera + depth[:, None] * rays).compress(valid, axis=0)
        if not self.photo:
            return Scan(measured, name)

        colours = head.looks.colours(paint, shirt=rng.uniform(0.1, 0.6, 3))
        photo = self.photograph(hit, _shade(head, capture, points, normals, colours))
        photo = 255 * capture.exposure * photo + rng.normal(0, 2, self.grid).astype(np.float32)
        pixels = np.column_stack(np.divmod(hit[valid], self.grid[1]))
        return Scan(measured, name, np.dstack(photo.clip(0, 255).astype(np.uint8)), pixels)

    def local_faults(
        self, hit: np.ndarray, points: np.ndarray, paint: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Return the depth errors (h,) from stripe offsets and bumps, for the ray indices `hit`."""
        errors = rng.normal(0, self.stripe_offset, self.grid[0])[hit // self.grid[1]]
        if not self.bumps:
            return errors
        face_indices = np.flatnonzero(
            np.linalg.norm(paint[:, :3] - FACE_CENTRE, axis=1) < FACE_RADIUS
        )
        # One generator per bump, so that raising `bumps` does not change the existing ones.
        for bump_rng in rng.spawn(rng.poisson(self.bumps) if len(face_indices) else 0):
            x, y, _ = points[bump_rng.choice(face_indices)]
            radius = self.bump_radius * bump_rng.uniform(0.5, 1.5)
            squared = (points[:, 0] - x) ** 2 + (points[:, 1] - y) ** 2
            errors += bump_rng.laplace(0, self.bump_height) * np.exp(-squared / (2 * radius**2))
        return errors

    def photograph(self, hit: np.ndarray, colours: np.ndarray) -> np.ndarray:
        """Render `colours` (3, h) over the background, with lens blur: (3, rows, columns)."""
        photo = np.full((3, self.grid[0] * self.grid[1]), BACKGROUND_GREY, np.float32)
        photo[:, hit] = colours
        return gaussian_filter(photo.reshape(3, *self.grid), (0, 0.5, 0.5), radius=1)

    def rays(self) -> np.ndarray:
        """Return the rays (rows * columns, 3), top row first. Each has z = -1."""
        y = np.linspace(0.5, -0.5, self.grid[0]) * self.field[0] / self.distance
        x = np.linspace(-0.5, 0.5, self.grid[1]) * self.field[1] / self.distance
        return np.stack(np.broadcast_arrays(x, y[:, None], -1.0), axis=-1).reshape(-1, 3)


def _shade(
    head: Head, capture: Capture, points: np.ndarray, normals: np.ndarray, colours: np.ndarray
) -> np.ndarray:
    """Return `colours` (n, 3) with ambient, diffuse and specular lighting and shadows: (3, n)."""
    direction = rigid_motion(capture.light[0], -capture.light[1])[:3, 2]
    diffuse = np.maximum(normals @ direction, 0) * is_lit(
        head, LIGHT_DISTANCE * direction, points + normals
    )
    illumination = capture.ambient * (0.7 + 0.3 * normals[:, 2]) + (1.1 - capture.ambient) * diffuse
    specular = 0.07 * diffuse * np.maximum(normals @ unit(direction + np.array([0, 0, 1])), 0) ** 24
    return colours.T * illumination + specular


def _sample_smooth_noise(
    grid: tuple[int, int], knot_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Sample a flattened unit-variance spline surface with `knot_count` knots along each axis."""
    vertical, horizontal = (_get_spline_matrix(knot_count, size) for size in grid)
    surface = vertical @ rng.standard_normal((knot_count, knot_count)) @ horizontal.T
    return (surface / surface.std()).ravel()


@memoise()
def _get_spline_matrix(knots: int, size: int) -> np.ndarray:
    """Return the matrix (size, knots) of cubic spline interpolation."""
    return zoom(np.eye(knots), (size / knots, 1), mode="nearest")


def blend(first: Scanner, second: Scanner, share: float) -> Scanner:
    """Interpolate linearly between two scanners: `share` 0 gives `first`, and 1 gives `second`."""
    if not 0 <= share <= 1:
        raise InputError(f"share={share} must be from 0 to 1.")
    endpoints = {name: (value, getattr(second, name)) for name, value in vars(first).items()}
    differing = {name: (a, b) for name, (a, b) in endpoints.items() if a != b}
    if fixed := differing.keys() & {"grid", "field", "photo"}:
        name = min(fixed)
        a, b = differing[name]
        raise InputError(f"first.{name}={a} must equal second.{name}={b}: it cannot be blended.")
    return replace(first, **{n: (1 - share) * a + share * b for n, (a, b) in differing.items()})


STRIPE = Scanner(
    grid=(82, 118),
    field=(340, 300),
    distance=1400,
    baseline=300,
    noise=0.7,
    warp=0.7,
    unevenness=0.25,
    spikes=0.005,
    holes=0.02,
    photo=False,
    bumps=2.2,
    stripe_offset=0.4,
)
"""Structured light like 3D_RMA's: about 4,000 points in horizontal stripes, with local faults."""

WARPED_STRIPE = replace(STRIPE, warp=0.75, unevenness=0.65, bumps=0.0, stripe_offset=0.0)
"""No local faults, but a few badly warped captures. Regularised LDA learns to ignore warps."""

DEPTH_CAMERA = Scanner(
    grid=(148, 128),
    field=(340, 295),
    distance=850,
    baseline=60,
    noise=1.3,
    warp=0.8,
    depth_step=4.0,
    spikes=0.005,
    holes=0.005,
)
"""A games-console depth camera: coarse, noisy, and in steps of 4 mm."""
