import numpy as np
import pytest

from facefuse_lib.data.simulation import DEPTH_CAMERA, Capture, Person
from facefuse_lib.registration import OUTLINE, locate_face, reference_face
from facefuse_lib.registration.nose import (
    FrontView,
    nose_candidates,
)


def scan_head(number, **capture):
    return DEPTH_CAMERA.scan(Person(number, 3).head(), Capture(**capture)).points


def test_reference_face_is_symmetric_with_nose_at_origin():
    depth = reference_face().depth
    assert depth[OUTLINE] == pytest.approx(depth[:, ::-1][OUTLINE], abs=0.01)
    assert reference_face().points[reference_face().points[:, 2].argmax()].tolist() == [0, 0, 0]


@pytest.mark.parametrize("depth_offset", [60, 400])
@pytest.mark.parametrize("near_index", [0, 1])
def test_locate_face_selects_nearer_of_two_faces(near_index, depth_offset):
    heads = [scan_head(1, yaw=30, expression="surprise"), scan_head(2)]
    both = np.vstack(
        [heads[near_index], heads[1 - near_index] + np.array([320, 20, -depth_offset])]
    )
    expected = locate_face(heads[near_index], reference_face())
    actual = locate_face(both, reference_face())
    assert not actual.fit.failure
    assert actual.nose_tip == pytest.approx(expected.nose_tip, abs=2)


def test_nose_candidates_recover_translation_of_model():
    model = reference_face()
    best = nose_candidates(FrontView(model.points + np.array([40, -70, 300])), model.reliefs)[0]
    assert best[:3, :3] == pytest.approx(np.eye(3))
    assert best[:3, 3] == pytest.approx([40, -70, 300], abs=6)  # The stride of the search.
