"""Signatures by which `Recogniser.load` checks that it has the matchers that were saved."""

import json
from typing import Any

import numpy as np

from facefuse_lib.errors import InputError
from facefuse_lib.estimator import Estimator
from facefuse_lib.fusion.rule import Rule
from facefuse_lib.recogniser.cohorts import simulate_samples
from facefuse_lib.recogniser.samples import extract_template
from facefuse_lib.recogniser.templates import Matchers

FEATURE_COUNT = 64
FEATURE_TOLERANCE = 0.05  # Relative. It allows for rounding that differs between processors.


def compute_signatures(matchers: Matchers, rule: Rule, sensor: str | None) -> dict[str, Any]:
    """Return a JSON description of the rule and of the custom matchers, if any."""
    return {
        "matchers": {name: _describe_estimator(matcher) for name, matcher in matchers.items()},
        "rule": _describe_estimator(rule),
        "features": _sample_features(matchers, sensor) if matchers and sensor else {},
    }


def check_signatures(saved: dict[str, Any], actual: dict[str, Any]) -> None:
    """Reject matchers or a rule that differ from those that a gallery was saved with."""
    for parameter in ("matchers", "rule"):
        if not _agrees(saved[parameter], actual[parameter]):
            raise InputError(
                f"The gallery was saved with {parameter}={saved[parameter] or None}, but `load` "
                f"got {actual[parameter] or None}. Pass the same {parameter} to `load`."
            )
    for name, expected in saved["features"].items():
        error = np.linalg.norm(np.subtract(actual["features"].get(name, np.inf), expected))
        if error > FEATURE_TOLERANCE * np.linalg.norm(expected):
            raise InputError(
                f"matchers[{name!r}] computes other features than the one that the gallery was "
                "saved with. Pass that matcher, or enrol the subjects again."
            )


def _describe_estimator(estimator: Estimator) -> dict[str, Any]:
    """Return an estimator's class and parameters as JSON. Other objects appear by their type."""

    def encode(value: Any) -> Any:
        if isinstance(value, Estimator):
            return {"class": type(value).__name__, **value.get_params(deep=False)}
        if isinstance(value, np.ndarray | np.generic):
            return value.tolist()
        return "callable" if callable(value) else type(value).__name__

    return json.loads(json.dumps(estimator, default=encode))


def _sample_features(matchers: Matchers, sensor: str) -> dict[str, list[float]]:
    """Return a few features of one simulated face, which tell two functions or networks apart."""
    face = next(filter(None, simulate_samples(sensor, 0)))
    features = {}
    for name, values in extract_template(face, matchers).features.items():
        flat = np.nan_to_num(np.ravel(values).astype(float))
        features[name] = np.random.default_rng(0).choice(flat, FEATURE_COUNT).tolist()
    return features


def _agrees(saved: Any, actual: Any) -> bool:
    """Compare two descriptions, ignoring any parameter that a later release adds to a class."""
    if not (isinstance(saved, dict) and isinstance(actual, dict)):
        return saved == actual
    has_same_keys = "class" in saved or saved.keys() == actual.keys()
    return has_same_keys and all(_agrees(value, actual.get(key)) for key, value in saved.items())
