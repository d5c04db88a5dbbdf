"""The simulated photographs of chapters 14 and 18."""

import numpy as np

from facefuse_lib import detect_faces
from facefuse_lib.course.scenes import simulate_background, simulate_photograph
from facefuse_lib.data.simulation import Person


def test_simulate_photograph_is_deterministic_for_each_session():
    first, repeat, second = (simulate_photograph(Person(0, 1), session) for session in (0, 0, 1))
    assert np.array_equal(first, repeat)
    assert np.mean(first != second) > 0.5


def test_simulate_photograph_shows_one_face():
    photograph = simulate_photograph(Person(0, 1))
    assert photograph.shape == simulate_background(0).shape == (360, 480, 3)
    assert photograph.dtype == np.uint8
    assert len(detect_faces(photograph)) == 1
