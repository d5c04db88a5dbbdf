from dataclasses import replace

import numpy as np
import pytest
from recogniser_trials import Trials, flatten_colour, make_mean_head

from facefuse_lib import (
    DepthLDA,
    InputError,
    PointCloud,
    Profile,
    Recogniser,
    Scan,
    WeightedSum,
    simulate,
)
from facefuse_lib.data.simulation import LASER, SCANNERS, STRIPE
from facefuse_lib.fusion import ConsensusVote, LogisticFusion
from facefuse_lib.fusion.serial import SerialFusion
from facefuse_lib.matchers import CohortNormalised, SurfaceFit
from facefuse_lib.recogniser import samples


def enrol_five(scans, **settings):
    recogniser = Recogniser(**settings)
    for identity, subject_scans in zip("ABCDE", scans, strict=False):
        recogniser.enrol(identity, *subject_scans[:2])
    return recogniser


@pytest.fixture(scope="module")
def recogniser(scans):
    return enrol_five(scans)


def test_identify_accepts_mated_and_rejects_non_mated(recogniser, scans):
    assert [recogniser.identify(subject[2]).identity for subject in scans] == [*"ABCDE", None]
    answer = recogniser.identify(scans[1][2])
    assert answer.ranking[0] == ("B", answer.score)
    assert sorted(identity for identity, _ in answer.ranking) == recogniser.identities


def test_verify_matches_identify_scores(recogniser, scans):
    ranking = dict(recogniser.identify(scans[1][2]).ranking)
    true_claim, false_claim = (recogniser.verify(identity, scans[1][2]) for identity in "BA")
    assert true_claim.accepted
    assert not false_claim
    assert (true_claim.score, false_claim.score) == (ranking["B"], ranking["A"])
    assert true_claim.threshold == pytest.approx(2.3263, abs=1e-4)  # The Gaussian's 99% point.


def test_enrol_after_identify_recalibrates(scans):
    recogniser = Recogniser().enrol("A", scans[0][0])
    before = recogniser.identify(scans[5][2])
    after = recogniser.enrol("F", scans[5][0]).identify(scans[5][2])
    assert (before.identity, after.identity) == (None, "F")
    assert after.threshold > before.threshold


@pytest.mark.parametrize("remove_colour", [flatten_colour, lambda scan: Scan(scan.points)])
def test_probe_without_texture_scores_as_with_shape_alone(remove_colour, recogniser, scans):
    shape_only = enrol_five(scans, matchers={"shape": SurfaceFit(normals=0.3)})
    answer = recogniser.identify(remove_colour(scans[2][2]))
    expected = shape_only.identify(scans[2][2])
    assert (answer.identity, answer.matchers) == ("C", ("shape",))
    assert dict(answer.ranking) == pytest.approx(dict(expected.ranking), abs=1e-3)


def test_template_without_texture_leaves_texture_to_other_subjects(scans):
    recogniser = Recogniser().enrol("A", flatten_colour(scans[0][0])).enrol("B", scans[1][0])
    answers = [recogniser.identify(scans[index][2]) for index in (0, 1)]
    assert [answer.identity for answer in answers] == ["A", "B"]
    assert [answer.matchers for answer in answers] == [("shape",), ("shape", "texture")]


def test_mean_face_scores_no_higher_than_non_mated_probes(recogniser, scans):
    mean_face = LASER.scan(make_mean_head(3))
    scores = [score for _, score in recogniser.identify(mean_face).ranking]
    single = [Recogniser().enrol("A", s[0]).identify(mean_face).score for s in scans[:3]]
    assert max(np.mean(scores), np.mean(single)) < 0.3


def test_probe_without_face_is_failure_to_acquire(recogniser):
    answer = recogniser.verify("A", Scan(np.ones((9, 3))))
    assert not answer.accepted
    assert answer.failure


def test_probe_with_low_coverage_is_failure_to_acquire(recogniser, scans, monkeypatch):
    scan = scans[0][2]
    cropped = Scan(scan.points[scan.points[:, 1] > -12])
    assert recogniser.identify(cropped).failure is None
    monkeypatch.setattr(samples, "MIN_COVERAGE", 0.9)
    answer = recogniser.identify(cropped)
    assert not answer.accepted
    assert "90%" in answer.failure


@pytest.mark.parametrize("name", SCANNERS)
def test_select_scanner_recovers_simulated_scanner(name):
    sources = simulate([1] * 3, SCANNERS[name], seed=5).sources.values()
    assert {samples._select_scanner(samples.acquire_sample(source)) for source in sources} == {name}


@pytest.mark.parametrize(
    "settings",
    [
        {"matchers": {"PC": PointCloud(), "PRO": Profile()}, "rule": WeightedSum()},
        {"matchers": {"PC": CohortNormalised(PointCloud())}},
        {"rule": LogisticFusion()},
    ],
)
def test_custom_matchers_and_rules_are_calibrated(settings, scans):
    recogniser = enrol_five(scans, **settings)
    assert [recogniser.identify(scans[index][2]).identity for index in (0, 5)] == ["A", None]
    default_threshold = recogniser.identify(scans[0][2]).threshold
    recogniser.fpir = 0.001
    assert recogniser.identify(scans[0][2]).threshold > default_threshold


def test_learning_matcher_is_calibrated_out_of_sample():
    dataset = simulate([4] * 30, STRIPE, seed=7)
    subjects = [dataset.sources_of(names) for names in dataset.by_subject().values()]
    recogniser = Recogniser({"LDA": DepthLDA(regularisation=1)})
    for index, sources in enumerate(subjects[:15]):
        recogniser.enrol(index, *sources[:3])
    answers = [recogniser.identify(sources[3]) for sources in subjects]
    mated_scores = [dict(answers[index].ranking)[str(index)] for index in range(15)]
    assert np.median(mated_scores) > max(answer.score for answer in answers[15:])
    assert sum(answers[index].identity == str(index) for index in range(15)) >= 3
    assert not any(answers[15:])


def test_unusable_matchers_and_rules_are_rejected(scans):
    class Reversed(PointCloud):
        polarity = "similarity"

    with pytest.raises(InputError, match="SerialFusion"):
        Recogniser({"SF": SerialFusion()})
    with pytest.raises(InputError, match="polarity"):
        enrol_five(scans, matchers={"PC": Reversed()}).identify(scans[0][2])
    with pytest.raises(InputError, match="votes"):
        enrol_five(scans, matchers={"PC": PointCloud()}, rule=ConsensusVote()).identify(scans[0][2])


def test_invalid_enrolment_changes_nothing(scans):
    recogniser = Recogniser()
    with pytest.raises(InputError, match="enrol"):
        recogniser.identify(scans[0][0])
    recogniser.enrol("A", scans[0][0]).enrol("A", replace(scans[0][0], name="repeat"))
    for arguments, value in [
        (("B", scans[1][0], Scan(np.ones((9, 3)), "blank")), "blank"),
        (("B", scans[0][0]), "'A'"),
        (("B", "missing.ply"), "missing.ply"),
        (("B", scans[1]), "list"),
        (("b.ply",), "b.ply"),
    ]:
        with pytest.raises(InputError, match=value):
            recogniser.enrol(*arguments)
    assert repr(recogniser) == "Recogniser(1 person, 1 scan)"
    with pytest.raises(InputError, match="'B'"):
        recogniser.verify("B", scans[1][0])


@pytest.mark.parametrize("source", ["laser", "ICT"])
def test_default_rates_meet_targets(source, reference_data, monkeypatch):
    trials = Trials(source, 25, 7, reference_data, monkeypatch)
    results = [trials.run(1, 5, 10), trials.run(5, 5, 10)]
    assert np.mean([hit for identified, _ in results for hit in identified["mated"]]) >= 0.9
    for index, target in enumerate([0.02, 0.01]):
        for kind in ("ordinary", "flat colour", "upper half"):
            assert (
                np.mean([hit for result in results for hit in result[index][kind]]) <= 1.5 * target
            )
