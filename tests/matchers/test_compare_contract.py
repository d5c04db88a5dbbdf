"""What `Matcher` reports when a subclass's `compare` does not follow its contract."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial import distance

from facefuse_lib import InputError, Matcher

PAIR_FUNCTIONS = {
    "scalar": lambda a, b: np.abs(a - b).sum(),
    "last axis": lambda a, b: np.linalg.norm(a - b, axis=-1),
    "dot product": lambda a, b: 1 - a @ b / np.linalg.norm(a) / np.linalg.norm(b),
    "scipy": distance.cityblock,
    "math": math.dist,
    "index loop": lambda a, b: sum(abs(a[index] - b[index]) for index in range(30)),
}


def fit_matcher(compare_function, gallery_size):
    class VectorMatcher(Matcher):
        def describe(self, face):
            return face.vector

        def compare(self, probes, gallery):
            return compare_function(probes, gallery)

    vectors = np.random.default_rng(0).normal(size=(gallery_size, 30))
    faces = [SimpleNamespace(name="scan", failure=None, vector=vector) for vector in vectors]
    return VectorMatcher().fit(faces, list(map(str, range(gallery_size))))


@pytest.mark.parametrize("gallery_size", [1, 3, 20])
@pytest.mark.parametrize("name", PAIR_FUNCTIONS)
def test_fit_explains_compare_written_for_one_pair(name, gallery_size):
    expected = rf"VectorMatcher\.compare .*stacks.*gallery\.shape=\({gallery_size}, 30\).*matrix"
    with pytest.raises(InputError, match=expected):
        fit_matcher(PAIR_FUNCTIONS[name], gallery_size)


def test_compared_accepts_suggested_loop_over_pairs():
    def compare_all(probes, gallery):
        return np.array([[math.dist(a, b) for b in gallery] for a in probes])

    matcher = fit_matcher(compare_all, 20)
    templates = matcher.templates_
    expected = distance.cdist(templates[:3], templates)
    assert matcher.compared(templates[:3], templates) == pytest.approx(expected)


def test_compared_keeps_original_error():
    with pytest.raises(InputError, match="invalid literal") as raised:
        fit_matcher(lambda probes, gallery: int("x"), 3)
    assert type(raised.value.__cause__) is ValueError


def test_compared_passes_input_error_unchanged():
    def reject(probes, gallery):
        raise InputError("Rejected.")

    with pytest.raises(InputError, match=r"^Rejected\.$"):
        fit_matcher(reject, 3)
