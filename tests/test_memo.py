import errno
import pickle
from dataclasses import dataclass, replace

import numpy as np
import pytest

from facefuse_lib.data.cache import cached
from facefuse_lib.errors import InputError, SetupError
from facefuse_lib.matchers import SurfaceFit, surface_fit
from facefuse_lib.memo import memoise, memoised_property
from facefuse_lib.registration import average_face, build_average_face, register, register_all


@pytest.fixture
def face(small_faces):
    return replace(next(iter(small_faces.values())))


def test_feature_is_computed_once(face):
    assert SurfaceFit().describe(face) is SurfaceFit().describe(face)


def test_feature_follows_reassigned_constant(face, monkeypatch, empty_cache):
    original = SurfaceFit().describe(face)
    with monkeypatch.context() as patch:
        patch.setattr(surface_fit, "BLUR", 0.3)
        expected = SurfaceFit().describe(replace(face))
        assert not np.array_equal(expected, original)
        np.testing.assert_array_equal(cached(SurfaceFit.describe, SurfaceFit(), face), expected)
    np.testing.assert_array_equal(SurfaceFit().describe(face), original)


def test_feature_follows_reassigned_class_attribute(face, monkeypatch):
    original = SurfaceFit().describe(face)
    monkeypatch.setattr(type(face), "facing", 0.0)
    assert not np.array_equal(SurfaceFit().describe(face), original)


def test_cached_follows_constant_mutated_in_place(face, monkeypatch, empty_cache):
    blur = np.array(2.0)
    monkeypatch.setattr(surface_fit, "BLUR", blur)
    original = SurfaceFit().describe(face)
    blur[...] = 0.3
    assert not np.array_equal(cached(SurfaceFit.describe, SurfaceFit(), face), original)


def test_feature_calls_user_function_every_time(face):
    offset = 0

    def get_offset(_face):
        return offset

    assert face.feature(get_offset) == 0
    offset = 1
    assert face.feature(get_offset) == 1


def test_face_with_memoised_feature_is_picklable(face):
    points = face.points
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(face)).points, points)


def test_memoise_follows_reassigned_constant(monkeypatch):
    sketch_face = memoise()(average_face.sketch_face)
    original = sketch_face()
    assert sketch_face() is original
    monkeypatch.setattr(average_face, "X", 2 * average_face.X)
    assert not np.array_equal(sketch_face().depth, original.depth)


def test_memoised_property_follows_reassigned_constant(monkeypatch):
    class Values:
        shape = (1,)
        image = memoised_property(average_face.as_image)

        def __array__(self, dtype=None, copy=None):
            return np.ones(1)

    values = Values()
    assert values.image is values.image
    monkeypatch.setattr(average_face, "OUTLINE", np.zeros_like(average_face.OUTLINE))
    assert np.isnan(values.image).all()


@dataclass
class FailingSource:
    name: str
    cause: Exception

    def load(self):
        raise InputError(f"{self.name} cannot be read.") from self.cause


@pytest.mark.parametrize(
    "cause", [OSError(errno.ENOSPC, "full"), OSError(errno.EMFILE, "too many"), MemoryError()]
)
def test_registration_raises_on_system_failure(cause, model):
    sources = [FailingSource("a.ply", cause)]
    with pytest.raises(SetupError, match=r"a\.ply"):
        register_all(sources, model)
    with pytest.raises(SetupError, match=r"a\.ply"):
        build_average_face(sources)


def test_register_reports_missing_file_as_failure(model):
    source = FailingSource("a.ply", FileNotFoundError(errno.ENOENT, "missing"))
    assert "a.ply" in register(source, model).failure
