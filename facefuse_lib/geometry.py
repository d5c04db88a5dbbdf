"""Rigid transforms, as 4 x 4 matrices that act on points of shape (n, 3) in millimetres."""

import numpy as np
from numpy.typing import ArrayLike


def make_rigid_transform(rotation: np.ndarray, translation: ArrayLike) -> np.ndarray:
    """Build matrices (..., 4, 4) that apply `rotation` (..., 3, 3), then `translation` (..., 3)."""
    transform = np.zeros((*rotation.shape[:-2], 4, 4))
    transform[..., :3, :3] = rotation
    transform[..., :3, 3] = translation
    transform[..., 3, 3] = 1
    return transform


def rigid_motion(
    yaw: float = 0, pitch: float = 0, roll: float = 0, shift: ArrayLike = (0, 0, 0)
) -> np.ndarray:
    """Build a rigid transform: roll about z, pitch about x, yaw about y (degrees), then `shift`.

    Seen from the scanner, positive yaw points the nose right, positive pitch points it down,
    and positive roll is anticlockwise.

    >>> move([[0, 0, 10]], rigid_motion(yaw=90, shift=(0, 5, 0))).round()
    array([[10.,  5.,  0.]])
    """
    angles = np.radians([yaw, pitch, roll])
    cy, cp, cr = np.cos(angles)
    sy, sp, sr = np.sin(angles)
    about_y = np.array([[cy, 0, sy], [0, 1, 0], [-sy, 0, cy]])
    about_x = np.array([[1, 0, 0], [0, cp, -sp], [0, sp, cp]])
    about_z = np.array([[cr, -sr, 0], [sr, cr, 0], [0, 0, 1]])
    return make_rigid_transform(about_y @ about_x @ about_z, shift)


def move(points: ArrayLike, motion: np.ndarray) -> np.ndarray:
    """Apply the rigid transform `motion` to `points`."""
    return np.asarray(points) @ motion[:3, :3].T + motion[:3, 3]


def pose_difference(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """Return the angle (degrees) and distance (mm) between two scan-to-model transforms.

    The distance is measured at the model's origin, which is the tip of the nose.
    """
    relative = first @ np.linalg.inv(second)
    cosine = np.clip((np.trace(relative[:3, :3]) - 1) / 2, -1, 1)
    return float(np.degrees(np.arccos(cosine))), float(np.linalg.norm(relative[:3, 3]))


def unit(vectors: np.ndarray) -> np.ndarray:
    """Normalise `vectors` to length 1 along the last axis. A zero vector stays zero."""
    lengths = np.sqrt(np.einsum("...i,...i", vectors, vectors))[..., None]
    return vectors / np.maximum(lengths, 1e-12)


def ramp(values: ArrayLike, start: float, end: float) -> np.ndarray:
    """Return the smoothstep of `values`: 0 at `start` and 1 at `end`."""
    t = np.clip((np.asarray(values) - start) / (end - start), 0, 1)
    return t * t * (3 - 2 * t)
