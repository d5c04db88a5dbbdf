"""These need dlib, its weights and RAP3DF, so pytest runs them only if it is given this file."""

import numpy as np

from facefuse_lib.data.rap3df import load_rap3df, read_enrolment_order
from facefuse_lib.data.simulation import LASER, Capture, Person
from facefuse_lib.matchers import DlibNetwork
from facefuse_lib.registration import face_crop, reference_face, register
from facefuse_lib.studies.label_audit import audit_labels, compare_series
from facefuse_lib.studies.network import embed_scans, network_study, recorded_network
from facefuse_lib.studies.real_scans import load_recorded_audit, probe_table


def test_dlib_network_is_robust_to_pose_and_illumination():
    first = Person(0, 0).head()
    second = Person(1, 0).head()
    network = DlibNetwork()
    varied_capture = Capture(yaw=15, roll=15, light=(-20, 20))
    scans = [LASER.scan(first), LASER.scan(first, varied_capture), LASER.scan(second)]
    reference, mated, non_mated = (
        network(face_crop(scan, register(scan, reference_face())).picture) for scan in scans
    )
    assert reference.shape == (128,)
    assert np.linalg.norm(reference - mated) < np.linalg.norm(reference - non_mated)


def test_label_audit_matches_record():
    dataset = load_rap3df("frontal")
    expected = load_recorded_audit()
    actual = compare_series(dataset, embed_scans(dataset, DlibNetwork()), read_enrolment_order())
    assert (actual.similarity - expected.similarity).abs().mean() < 0.01
    assert audit_labels(dataset, actual) == audit_labels(dataset, expected)


def test_network_study_matches_record():
    dataset = load_rap3df("frontal")
    expected = recorded_network()
    actual = probe_table(network_study(dataset, DlibNetwork()), dataset)
    assert list(actual) == list(expected)
    changed = (actual != expected).loc[:, "NETWORK":].mean()
    assert changed.max() <= 0.02, changed  # Rounding may change a few near ties.
