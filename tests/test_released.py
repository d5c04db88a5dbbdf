"""Compatibility with release 0.2.0: its names, their parameters, and its saved models."""

import inspect
import json
import pkgutil
from pathlib import Path

import numpy as np
import pytest

from facefuse_lib.matchers import BoostedMatcher, load_model
from facefuse_lib.registration.images import FaceImages

RELEASED = Path(__file__).with_name("released")


def test_released_names_keep_their_parameters():
    for name, parameters in json.loads((RELEASED / "names.json").read_text()).items():
        value = pkgutil.resolve_name(name)
        if parameters:
            assert set(parameters) <= set(inspect.signature(value).parameters), name


def test_format_1_model_gives_recorded_scores():
    y, x = np.indices((138, 118))
    depths = [(x * x * (k + 1) + y * (3 * k + 2)) // 97 % 23 + x // (k + 2) for k in range(4)]
    greys = [(x * y // (k + 9) + x * k) % 251 for k in range(4)]
    faces = [FaceImages(str(k), depths[k].astype("f4"), greys[k].astype("u1")) for k in range(4)]
    matcher = BoostedMatcher(load_model(RELEASED / "model-v1.json")).fit(faces[:2], "AB")
    expected = [
        [19.836201972, 22.517328049],
        [4.615681069, 18.915011277],
        [-6.443796821, 10.017863609],
    ]
    assert matcher.score(faces[1:]).values == pytest.approx(np.array(expected))
