"""A sheet embeds its data as text, since a seed would let a student regenerate the answers."""

import base64
import io
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from facefuse_lib.scores import Scores, Truth

Variable = Scores | Truth | np.ndarray


def make_truth(subject_indices: np.ndarray) -> Truth:
    """Return the `Truth` for `Scores` with default labels, from each probe's mated column."""
    return {str(probe): str(subject) for probe, subject in enumerate(subject_indices.astype(int))}


def _downcast_losslessly(values: np.ndarray) -> np.ndarray:
    """Return `values` in the smallest dtype that represents them exactly."""
    with np.errstate(all="ignore"):
        for dtype in ("u1", "<i2", "<f2", "<f4"):
            copy = values.astype(dtype)
            # Comparing with floats rounds a large integer, so convert back as well.
            if all(
                np.array_equal(x, values, equal_nan=True) for x in (copy, copy.astype(values.dtype))
            ):
                return copy
    return values


def is_serialisable(variable: object) -> bool:
    """Whether `serialise_data` preserves `variable`. It stores no labels."""
    if isinstance(variable, Scores):
        unlabelled = Scores.similarities(variable.values)
        return (variable.probes, variable.identities) == (unlabelled.probes, unlabelled.identities)
    if isinstance(variable, Mapping):
        indices = [int(x) for x in variable.values() if str(x).isdecimal()]
        return variable == make_truth(np.array(indices))
    return isinstance(variable, np.ndarray) and variable.dtype.kind in "biuf"


def serialise_data(data: Mapping[int, Mapping[str, Variable]]) -> str:
    """Encode each question's named variables as one base64 NPZ archive."""
    arrays: dict[str, Any] = {}
    for question, variables in data.items():
        for name, variable in variables.items():
            if isinstance(variable, Scores):
                kind = str(variable.polarity)
                values = variable.values
            elif isinstance(variable, Mapping):
                kind = "truth"
                values = np.array([int(subject_id) for subject_id in variable.values()])
            else:
                kind = {"f": "float", "b": "bool"}.get(variable.dtype.kind, "int")
                values = variable
            arrays[f"{question} {name} {kind}"] = _downcast_losslessly(values)
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)
    return base64.b64encode(buffer.getvalue()).decode()


def deserialise_data(text: str) -> dict[int, list]:
    """Decode the output of `serialise_data` into a list of variables per question."""
    constructors: dict[str, Any] = {
        "distance": Scores.distances,
        "similarity": Scores.similarities,
        "truth": make_truth,
        "float": lambda values: values.astype(float),
        "bool": lambda values: values.astype(bool),
        "int": lambda values: values.astype(int),
    }
    data = defaultdict(list)
    for label, values in np.load(io.BytesIO(base64.b64decode(text)), allow_pickle=False).items():
        question, _, kind = label.split()
        data[int(question)].append(constructors[kind](values))
    return dict(data)
