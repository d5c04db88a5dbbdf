import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from facefuse_lib.errors import InputError
from facefuse_lib.matchers import BoostedMatcher, load_model, save_model
from facefuse_lib.registration.images import IMAGE, FaceImages

MODEL_V1 = Path(__file__).parents[1] / "released" / "model-v1.json"
MODEL_V2 = MODEL_V1.with_name("model-v2.json")
Y, X = np.indices(IMAGE.shape)
FACES = [
    FaceImages(str(k), np.float32(X * X * k // 97 % 23 + Y), np.uint8(X * Y // (k + 9) % 251))
    for k in range(3)
]


def score_faces(model):
    return BoostedMatcher(model).fit(FACES[:2], "AB").score(FACES).values


@pytest.mark.parametrize("path", [MODEL_V1, MODEL_V2], ids=["v1", "v2"])
def test_save_model_round_trips_after_fit(path, tmp_path):
    model = load_model(path)
    state = pickle.dumps(model)
    expected = score_faces(model)
    assert pickle.dumps(model) == state
    save_model(model, tmp_path / "model.json")
    np.testing.assert_array_equal(score_faces(load_model(tmp_path / "model.json")), expected)


def test_save_model_reproduces_released_file(tmp_path):
    save_model(load_model(MODEL_V2), tmp_path / "model.json")
    assert json.loads((tmp_path / "model.json").read_bytes()) == json.loads(MODEL_V2.read_bytes())


def test_save_model_accepts_numpy_integers(tmp_path):
    model = replace(load_model(MODEL_V2), radius=np.int64(3)).after(np.int64(2))
    save_model(model, tmp_path / "model.json")
    loaded = load_model(tmp_path / "model.json")
    assert (loaded.radius, loaded.rounds, len(loaded.places[1][0])) == (3, 2, 2)


@pytest.mark.parametrize(
    ("name", "value"), [("row", 119), ("column", 3.0), ("bin", 59), ("modality", "4D")]
)
def test_load_model_names_invalid_field(name, value, tmp_path):
    fields = json.loads(MODEL_V1.read_bytes())
    fields["votes"][0][name] = value
    (tmp_path / "model.json").write_text(json.dumps(fields))
    with pytest.raises(InputError, match=f"{name}={value!r}"):
        load_model(tmp_path / "model.json")
