"""Virtual subjects: a morphable head model with identity and expression offsets (chapter 2).

The shapes are MakeHuman's CC0 morph targets; `data_scripts/build_head_model.py` packs them.
Coordinates are millimetres, with the mean head's nose tip at the origin.
"""

from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path

import numpy as np
from scipy import sparse

from facefuse_lib.data.simulation.appearance import Looks
from facefuse_lib.errors import InputError
from facefuse_lib.memo import memoise

MODEL_FILE = Path(__file__).with_name("head_model.npz")
STEP_MM = 0.01  # The file holds offsets as integer multiples of this.
FEATURE_STD = 0.21  # Standard deviation of each feature's weight.
ARCHETYPE_CONCENTRATION = 0.2  # Of the Dirichlet weights: lower makes subjects differ more.

# Weights of facial action units. A name stands for its left and right units together.
EXPRESSIONS = {
    "neutral": {},
    "smile": {"mouthSmile": 1.0, "cheekSquint": 0.6, "eyeSquint": 0.3, "jawOpen": 0.12},
    "frown": {"browDown": 1.0, "mouthFrown": 0.8, "mouthPress": 0.5, "mouthShrugLower": 0.4},
    "surprise": {"jawOpen": 0.6, "browInnerUp": 1.0, "browOuterUp": 0.9, "eyeWide": 0.8},
    "disgust": {"noseSneer": 0.9, "mouthUpperUp": 0.7, "browDown": 0.6, "eyeSquint": 0.5},
    "pucker": {"mouthPucker": 0.9, "mouthFunnel": 0.3},
    "puff": {"cheekPuff": 0.9, "mouthPress": 0.4},
}
# Action units that a subject may add to any expression.
IDIOSYNCRATIC_UNITS = (
    *("browDown", "browInnerUp", "browOuterUp", "cheekSquint", "eyeBlink", "eyeSquint"),
    *("jawForward", "mouthDimple", "mouthPress", "mouthShrugUpper", "mouthStretch", "noseSneer"),
)


class Material(IntEnum):
    """The material of a triangle."""

    SKIN = 0
    EYE = 1
    TEETH = 2


@dataclass(frozen=True, eq=False)
class Head:
    """A mesh that the scanner can scan. Only `vertices` and `triangles` are needed.

    Attributes:
        vertices: Shape (v, 3), facing +z with the nose tip near the origin.
        triangles: Shape (t, 3), anticlockwise from outside.
        looks: The colours of skin, hair and eyes.
        paint: Shape (v, 7): vertex attributes. The position on the mean head (x, y, z), which is
            the texture coordinate; then masks of lips, mouth interior, eyeballs and teeth.
    """

    vertices: np.ndarray
    triangles: np.ndarray
    looks: Looks = field(default_factory=Looks)
    paint: np.ndarray = field(default_factory=lambda: np.empty((0, 7)))

    def __post_init__(self) -> None:
        if not self.paint.size:
            object.__setattr__(self, "paint", np.pad(self.vertices, ((0, 0), (0, 4))))


class HeadModel:
    """The arrays of the model file. Offsets act on a coarse mesh, which is then subdivided."""

    def __init__(self, file: Path) -> None:
        with np.load(file) as stored:
            arrays = dict(stored)
        self.mean = arrays["mean"].astype(float)  # 32-bit sums would differ between processors.
        self.builds, self.axes, self.units = (
            arrays[name].astype(float) * STEP_MM for name in ("builds", "axes", "expressions")
        )
        self.unit_names = np.strings.replace(arrays["expression_names"], "Left", "")
        self.unit_names = np.strings.replace(self.unit_names, "Right", "")
        parts = (arrays[f"subdivision_{part}"] for part in ("weights", "columns", "rows"))
        self.subdivision = sparse.csr_array(tuple(parts))
        quads = arrays["quads"].astype(np.int32)
        self.triangles = np.vstack([quads.take([0, 1, 2], 1), quads.take([0, 2, 3], 1)])
        material = np.zeros(self.subdivision.shape[0])
        material[quads] = arrays["materials"][:, None]
        masks = [arrays["lips"], arrays["mouth"], material == Material.EYE]
        columns = [self.subdivision @ self.mean, *masks, material == Material.TEETH]
        self.paint = np.column_stack(columns)


@memoise()
def _load_head_model(file: Path = MODEL_FILE) -> HeadModel:
    """Load the head model from `file`, once."""
    return HeadModel(file)


@dataclass(frozen=True)
class Person:
    """The virtual subject with index `number` in the population `seed`. It is deterministic."""

    number: int
    seed: int = 0
    model_file: Path = field(default=MODEL_FILE, repr=False)  # So that the cache key covers it.

    def head(self, expression: str = "neutral", strength: float = 1.0) -> Head:
        """Return the subject's head, with one of the `EXPRESSIONS` at a `strength` from 0 to 1."""
        if expression not in EXPRESSIONS:
            raise InputError(f"expression={expression!r} must be one of {list(EXPRESSIONS)}.")
        model = _load_head_model(self.model_file)
        weights = strength * self.manner(expression)
        shape, looks = _sample_subject(self)
        shape = shape + sum(weights[unit] * model.units[unit] for unit in np.flatnonzero(weights))
        return Head(model.subdivision @ shape, model.triangles, looks, model.paint)

    def manner(self, expression: str) -> np.ndarray:
        """Return the subject's action unit weights for `expression`, shape (units,).

        Three idiosyncratic units are added. Each unit has a random gain, and a slight asymmetry.
        """
        nominal = EXPRESSIONS[expression]
        names = _load_head_model(self.model_file).unit_names
        rng = np.random.default_rng([self.seed, self.number, 0, *expression.encode()])
        extra_units = {
            unit: 0.35 for unit in rng.choice(IDIOSYNCRATIC_UNITS, 3, replace=False) if nominal
        }
        weights = {
            unit: weight * rng.uniform(0.5, 1.3) for unit, weight in (extra_units | nominal).items()
        }
        return np.array([weights.get(name, 0) for name in names]) * rng.uniform(
            0.8, 1.2, len(names)
        )


@memoise(maxsize=16)
def _sample_subject(person: Person) -> tuple[np.ndarray, Looks]:
    """Sample a subject's neutral coarse mesh (archetypes plus feature offsets) and appearance."""
    model = _load_head_model(person.model_file)
    rng = np.random.default_rng([person.seed, person.number])
    archetype_weights = rng.dirichlet(np.full(len(model.builds), ARCHETYPE_CONCENTRATION))
    feature_weights = rng.normal(0, FEATURE_STD, len(model.axes)).clip(-0.5, 0.5)
    target_weights = np.maximum(np.column_stack([-feature_weights, feature_weights]), 0)
    shape = model.mean + np.einsum("b,bvi->vi", archetype_weights, model.builds)
    shape += np.einsum("as,asvi->vi", target_weights, model.axes)
    # The archetypes (`builds`) are 3 ancestries x (female, male) x (young, old).
    fractions = archetype_weights.reshape(3, 2, 2)
    return shape, Looks.draw(
        rng, male=fractions[:, 1].sum().item(), old=fractions[..., 1].sum().item()
    )
