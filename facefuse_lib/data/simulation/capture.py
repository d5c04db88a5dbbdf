"""The conditions of a capture: pose, expression, illumination and occlusion (chapter 2)."""

from dataclasses import dataclass

import numpy as np

from facefuse_lib.data.simulation.head_model import EXPRESSIONS, Head
from facefuse_lib.geometry import make_rigid_transform, move, ramp, rigid_motion, unit

NECK_PIVOT = np.array([0.0, -20.0, -115.0])  # The centre of head rotations.
SKULL_CENTRE = np.array([0.0, 40.0, -110.0])
FACE_AREA = 14_500.0  # From brow to chin, in square millimetres.


@dataclass(frozen=True)
class Capture:
    """The conditions of one scan. Angles are degrees, and lengths millimetres.

    Attributes:
        yaw, pitch, roll: The head's rotation, as in `rigid_motion`. The shoulders do not rotate.
        shift: The subject's translation from the nominal position; +z is towards the scanner.
        expression, strength: As in `Person.head`.
        light: The light's azimuth (to the right of the scanner) and elevation.
        ambient: The fraction of the illumination that is ambient, and casts no shadow.
        exposure: The photograph's gain; 1 is normal.
        hidden: The fraction of the face that a hand occludes.
        seed: For noise, holes, hair, clothing and the hand's position.
        fringe: How far the hair hangs over the forehead, from 0 (combed back) to 1 (loose).
    """

    yaw: float = 0.0
    pitch: float = 0.0
    roll: float = 0.0
    shift: tuple[float, float, float] = (0.0, 0.0, 0.0)
    expression: str = "neutral"
    strength: float = 1.0
    light: tuple[float, float] = (15.0, 20.0)
    ambient: float = 0.45
    exposure: float = 1.0
    hidden: float = 0.0
    seed: int = 0
    fringe: float = 0.0

    @property
    def motion(self) -> np.ndarray:
        """The ground-truth transform from the head's frame to the scan's. For tests and lessons."""
        rotation = rigid_motion(self.yaw, self.pitch, self.roll)[:3, :3]
        return make_rigid_transform(rotation, NECK_PIVOT - rotation @ NECK_PIVOT + self.shift)

    def stage(self, head: Head, rng: np.random.Generator) -> Head:
        """Return `head` with this capture's hair, pose and occluding hand applied."""
        canonical = head.paint[:, :3]
        looks = head.looks.let_down(self.fringe, rng) if self.fringe else head.looks
        hair_weights = looks.hairiness(canonical + np.array([0, -5, 8])) * ramp(
            canonical[:, 1], -20, 110
        )
        hair_indices = np.flatnonzero(hair_weights)
        roots = canonical[hair_indices]
        vertices = head.vertices.astype(float)
        depth_variation = 1 + 0.3 * np.sin(rng.normal(0, 0.06, (3, 3)).T @ roots.T).sum(axis=0)
        depth = looks.hair_depth * depth_variation * hair_weights[hair_indices]
        vertices[hair_indices] += depth[:, None] * unit(roots - SKULL_CENTRE)
        skinning_weights = ramp(canonical[:, 1] + 0.55 * (canonical[:, 2] + 115), -85, -35)
        translated = vertices.T + np.reshape(
            self.shift, (3, 1)
        )  # As rows of x, y and z, for speed.
        rotated = self.motion[:3, :3] @ vertices.T + self.motion[:3, 3:]
        vertices = np.ascontiguousarray((translated + skinning_weights * (rotated - translated)).T)
        if not self.hidden:
            return Head(vertices, head.triangles, looks, head.paint)
        hand, triangles = _make_hand_mesh(self.hidden, rng)
        hand_attributes = np.pad(0.2 * hand + (40, 0, -40), ((0, 0), (0, 4)))
        return Head(
            np.vstack([vertices, move(hand, self.motion)]),
            np.vstack([head.triangles, triangles + len(vertices)]),
            looks,
            np.vstack([head.paint, hand_attributes]),
        )


def _make_hand_mesh(hidden: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the vertices and triangles of an ellipsoid that occludes the fraction `hidden`."""
    radius = np.sqrt(hidden * FACE_AREA / np.pi)
    size = 16
    polar, azimuth = np.meshgrid(np.linspace(0, np.pi, size), np.linspace(0, 2 * np.pi, size))
    sphere = np.dstack(
        [np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth), np.cos(polar)]
    )
    angle = rng.uniform(0, 2 * np.pi)
    x, y = 34 * np.cos(angle), 8 + 44 * np.sin(angle)
    pose = rigid_motion(roll=np.degrees(angle) + 90, shift=(x, y, -0.2 * abs(x)))
    vertices = move(sphere.reshape(-1, 3) * (1.25 * radius, 0.8 * radius, 12), pose)
    quad_indices = np.arange(size * size).reshape(size, size)[:-1, :-1].reshape(-1, 1)
    triangle_offsets = np.array([[0, 1, size], [1, size + 1, size]])
    return vertices, np.vstack([quad_indices + offsets for offsets in triangle_offsets])


@dataclass(frozen=True)
class Conditions:
    """The distribution from which captures are sampled.

    Attributes:
        turn: Standard deviations of yaw, pitch and roll, in degrees.
        max_turn: Each angle is clipped to this magnitude.
        expression: The maximum expression strength. Strengths are uniformly distributed.
        light: Standard deviation of the light's azimuth, in degrees.
        occluded: The fraction of captures in which a hand occludes a fifth of the face.
        unevenness: The rotation and the light's angles are multiplied by a log-normal factor,
            whose logarithm has this standard deviation. That makes a few captures extreme.
        fringe: The fraction of captures in which hair may hang over the forehead.
        mildest: The minimum expression strength, as a fraction of the maximum.
        ambient: The range of `Capture.ambient`.
    """

    turn: tuple[float, float, float] = (8.0, 6.0, 3.0)
    max_turn: float = 30.0
    expression: float = 0.5
    light: float = 20.0
    occluded: float = 0.0
    unevenness: float = 0.0
    fringe: float = 0.0
    mildest: float = 0.0
    ambient: tuple[float, float] = (0.3, 0.55)

    def draw(self, rng: np.random.Generator) -> Capture:
        """Sample one capture."""
        angles = rng.normal(0, self.turn)
        shift = rng.normal(0, (6, 6, 30))
        strength_range = self.mildest * self.expression, self.expression
        expression = rng.choice(list(EXPRESSIONS))
        strength = rng.uniform(*strength_range)
        light_angles = rng.normal(0, (self.light, self.light / 2))
        ambient = rng.uniform(*self.ambient)
        exposure = rng.uniform(0.8, 1.15)
        hidden = 0.2 * (rng.random() < self.occluded)
        seed = int(rng.integers(2**32))
        scale = np.exp(self.unevenness * rng.normal())
        yaw, pitch, roll = (scale * angles).clip(-self.max_turn, self.max_turn).tolist()
        azimuth, elevation = (scale * light_angles).clip(-70, 70).tolist()
        return Capture(
            yaw,
            pitch,
            roll,
            shift=tuple(shift.tolist()),
            expression=str(expression),
            strength=strength,
            light=(azimuth, 20 + elevation),
            ambient=ambient,
            exposure=exposure,
            hidden=hidden,
            seed=seed,
            fringe=rng.uniform(0.75, 1) * (rng.random() < self.fringe),
        )
