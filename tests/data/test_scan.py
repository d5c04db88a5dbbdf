import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facefuse_lib.data import Scan
from facefuse_lib.data.scan import scale_colours
from facefuse_lib.errors import InputError

POINTS = np.zeros((2, 3))


@pytest.mark.parametrize(
    "colours",
    [[[255] * 3, [51] * 3], [[1.0] * 3, [0.2] * 3], [[255] * 4, [51, 51, 51, 255]], [1.0, 0.2]],
)
def test_scan_accepts_colour_conventions(colours):
    expected = [[255] * 3, [51] * 3]
    assert Scan(POINTS, colours=colours).colours.tolist() == expected
    assert Scan(POINTS, photo=[colours], pixels=[[0, 0], [0, 1]]).colours.tolist() == expected


@pytest.mark.parametrize("colours", [np.ones((2, 2)), np.full((2, 3), 70_000), -np.ones((2, 3))])
def test_scan_rejects_invalid_colours(colours):
    with pytest.raises(InputError, match="scan: colours"):
        Scan(POINTS, colours=colours)


@given(st.lists(st.integers(0, 255)), st.sampled_from([255, 1023, 4095, 65535]))
def test_scale_colours_inverts_any_bit_depth(levels, white):
    expected = np.array([*levels, 255])
    assert scale_colours(expected / 255).tolist() == expected.tolist()
    stored = np.rint(expected * white / 255)
    for dtype in (np.uint16, np.int32, np.float32):
        assert scale_colours(stored.astype(dtype)).tolist() == expected.tolist()
