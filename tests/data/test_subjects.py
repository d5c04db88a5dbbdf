"""The simulated subjects: their expressions, hair and colouring."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from facefuse_lib.data.simulation import (
    COOPERATIVE,
    EXPRESSIONS,
    LASER,
    VARIED,
    Capture,
    Head,
    Looks,
    Person,
)

NOISELESS = replace(LASER, noise=0, warp=0, spikes=0, holes=0, dropouts=0)


def compute_displacement(person, expression, strength=1.0):
    return (person.head(expression, strength).vertices - person.head().vertices).ravel()


def test_expression_varies_by_subject_and_is_deterministic():
    first_smile = compute_displacement(Person(0), "smile")
    second_smile = compute_displacement(Person(1), "smile")
    assert 0.6 < np.corrcoef(first_smile, second_smile)[0, 1] < 0.99
    assert np.corrcoef(first_smile, compute_displacement(Person(0), "frown"))[0, 1] < 0.4
    np.testing.assert_array_equal(compute_displacement(Person(0), "smile"), first_smile)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.sampled_from(list(EXPRESSIONS)), st.floats(0, 1))
def test_expression_is_linear_in_strength(number, expression, strength):
    full = compute_displacement(Person(number), expression)
    assert full.any() == (expression != "neutral")
    np.testing.assert_allclose(
        compute_displacement(Person(number), expression, strength), strength * full, atol=1e-9
    )


def test_fringe_changes_forehead_but_not_nose():
    head = Person(0).head()
    head = replace(head, looks=replace(head.looks, fringe=55, skin=(0.9,) * 3, hair=(0.1,) * 3))
    combed, loose = (NOISELESS.scan(head, Capture(fringe=fringe)) for fringe in (0, 1))

    def measure_depth_and_brightness(scan, height):
        near = np.hypot(scan.points[:, 0], scan.points[:, 1] - height) < 6
        return scan.points[near, 2].mean(), scan.photo[tuple(scan.pixels[near].T)].mean()

    assert (
        measure_depth_and_brightness(loose, 80)[0] > measure_depth_and_brightness(combed, 80)[0] + 2
    )
    assert (
        measure_depth_and_brightness(loose, 80)[1] < measure_depth_and_brightness(combed, 80)[1] / 2
    )
    assert measure_depth_and_brightness(loose, 10) == pytest.approx(
        measure_depth_and_brightness(combed, 10), rel=0.02
    )


@pytest.mark.parametrize(("shade", "expects_dropouts"), [(0.05, True), (0.8, False)])
def test_dropouts_affect_only_dark_brows_and_eyes(shade, expects_dropouts):
    head = replace(Person(0).head(), looks=Looks(hair=(shade,) * 3, iris=(shade,) * 3))
    complete, with_dropouts = (
        replace(NOISELESS, dropouts=d).scan(head).points for d in (0, LASER.dropouts)
    )
    missing = np.array(
        list(set(map(tuple, complete)) - set(map(tuple, with_dropouts))) or np.empty((0, 3))
    )
    assert (len(missing) > 150) == expects_dropouts
    assert ((missing[:, 1] > 20) & (missing[:, 1] < 75)).all()


def test_laser_median_error_is_about_100_microns():
    corners = np.array([[-300, -200, 0], [300, -200, 0], [0, 400, 0.0]])
    plate = Head(corners, np.array([[0, 1, 2]]), paint=np.zeros((3, 7)))
    depths = np.hstack([LASER.scan(plate, Capture(seed=k)).points[:, 2] for k in range(5)])
    assert 0.07 < np.median(np.abs(depths)) < 0.15


def test_varied_conditions_have_posed_expressions_and_fringes():
    rng = np.random.default_rng(0)
    varied, cooperative = ([c.draw(rng) for _ in range(200)] for c in (VARIED, COOPERATIVE))
    assert min(c.strength for c in varied) > 0.3 > min(c.strength for c in cooperative)
    assert min(c.fringe for c in varied) > 0 == max(c.fringe for c in cooperative)
