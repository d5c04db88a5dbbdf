import json
from dataclasses import replace

import numpy as np
import pytest

from facefuse_lib.data import Scan
from facefuse_lib.data.protocols import single_gallery_fold
from facefuse_lib.data.simulation import LASER, boosted_set, simulate
from facefuse_lib.errors import InputError
from facefuse_lib.matchers import (
    BlockLBP,
    BoostedMatcher,
    Boosting,
    draw_pairs,
    load_model,
    save_model,
    train_boosted,
)
from facefuse_lib.registration.images import DepthFilter, FaceImages, face_images
from facefuse_lib.studies.boosted import (
    BINS_SYSTEM,
    SYSTEMS,
    _split_validation,
    boosted_study,
    choose_rounds,
)

DATASET = boosted_set(seed=7, size=0.06)
FAST_SETTINGS = Boosting(rounds=25, stride=6)


@pytest.fixture(scope="module")
def study():
    return boosted_study(DATASET, FAST_SETTINGS)


def test_boosted_set_has_published_counts_and_disjoint_subjects():
    data = boosted_set()
    (fold,) = data.folds
    training = set(data.subjects_of(fold.train))
    enrolled = set(data.subjects_of(fold.gallery))
    assert (len(fold.train), len(fold.gallery), len(fold.probes)) == (945, 252, 1108)
    assert (len(training), len(enrolled), training & enrolled) == (246, 252, set())


def test_draw_pairs_returns_unique_correctly_labelled_pairs():
    subjects = np.repeat(list("ABCDEF"), 3)
    first, second, labels = draw_pairs(subjects, 60)
    assert ((subjects[first] == subjects[second]) == (labels > 0)).all()
    assert (len(set(zip(first, second, strict=True))), (labels > 0).sum()) == (60, 18)


def test_boosted_study_runs_all_systems_on_disjoint_splits(study):
    assert study.methods == list(SYSTEMS)
    assert min(study.rank1(name) for name in SYSTEMS) > 0.4
    groups = [
        set(DATASET.subjects_of(names))
        for names in (study.learning, study.validating, study.probes)
    ]
    assert sum(map(len, groups)) == len(set().union(*groups))
    assert {model.rounds for model in study.models.values()} == {FAST_SETTINGS.rounds}
    assert "3 validation people are too few" in study.notes[-1]


def test_choose_rounds_stops_at_lowest_eer(study):
    faces = list(study.faces.values())
    model = choose_rounds(study.models["BOOST-2D"], faces, DATASET.subjects_of(study.faces))
    assert model.rounds == np.argmin(model.validation_eer) + 1
    assert model.validation_eer[model.rounds - 1] == min(model.validation_eer) > 0


def test_boosted_study_skips_models_with_too_few_subjects():
    study = boosted_study(simulate([3] * 8, LASER), FAST_SETTINGS)
    assert "needs more training people" in study.skipped["BOOST-FUSED"]
    assert not study.models


def test_boosted_study_reports_bins_system_and_stride(study):
    votes = study.models[BINS_SYSTEM].votes
    assert BINS_SYSTEM in study.table().index
    assert {(v.modality, v.bin is None, v.row % 8, v.column % 8) for v in votes} == {
        ("3D", False, 0, 0)
    }
    assert any(note.startswith(BINS_SYSTEM) and "stride 8" in note for note in study.notes)


def test_boosted_study_keeps_published_settings_for_laser(study):
    assert study.settings == replace(FAST_SETTINGS, radius=1, smoothing=0, less_mean=False)
    assert any("These are the paper's settings" in note for note in study.notes)
    assert any(note.startswith("Chosen on the training people") for note in study.notes)


def test_boosted_study_reports_untuned_settings_as_defaults():
    notes = " ".join(
        boosted_study(simulate([2] * 3, LASER), replace(FAST_SETTINGS, radius=2)).notes
    )
    assert "Chosen" not in notes
    assert "too few training people's depth images to choose on: depth smoothed" in notes
    assert "As given: LBP radius 2." in notes


def test_boosted_study_reports_unused_folds():
    data = simulate([2] * 3, LASER)
    fold = single_gallery_fold(data.by_subject())
    one_fold, two_folds = (
        boosted_study(replace(data, folds=(fold,) * n), FAST_SETTINGS).notes for n in (1, 2)
    )
    assert set(two_folds) - set(one_fold) == {"Only the first of the set's 2 folds is used."}
    assert "folds" not in " ".join(one_fold)


def test_boosted_study_keeps_system_that_fails_only_validation():
    data = simulate([2] * 6, LASER)
    fold = single_gallery_fold(data.by_subject(), training_people=4)
    name = _split_validation(data, fold.train)[1].probes[0]
    colourless = Scan(data.sources[name].load().points, name)
    data = replace(data, sources={**data.sources, name: colourless}, folds=(fold,))
    study = boosted_study(data, FAST_SETTINGS)
    assert study.methods == ["PCA-3D", "PCA-2D"]
    assert set(study.skipped) == {*SYSTEMS, BINS_SYSTEM} - set(study.methods)
    assert name in study.skipped["CBF"]


@pytest.fixture(scope="module")
def quantised_faces(study):
    """The faces with noisy depths that are quantised to 8 mm, and their subject ids."""
    rng = np.random.default_rng(0)
    faces = [f for f in study.faces.values() if not f.failure]
    noisy_depths = [f.depth + rng.normal(0, 2, f.depth.shape) + rng.uniform(0, 8) for f in faces]
    faces = [
        replace(f, depth=np.float32(z // 8 * 8)) for f, z in zip(faces, noisy_depths, strict=True)
    ]
    return faces, DATASET.subjects_of(face.name for face in faces)


def test_suited_to_smooths_quantised_depth_and_keeps_explicit_settings(quantised_faces):
    tuned = Boosting().suited_to(*quantised_faces)
    assert tuned.smoothing > 0
    assert tuned.less_mean
    requested = Boosting(radius=2, less_mean=False).suited_to(*quantised_faces)
    assert (requested.radius, requested.less_mean, requested.smoothing > 0) == (2, False, True)


def test_save_model_preserves_depth_filter(quantised_faces, tmp_path):
    faces, subject_ids = quantised_faces
    model = train_boosted(
        faces, subject_ids, ["3D"], replace(FAST_SETTINGS, radius=2, smoothing=3, less_mean=True)
    )
    save_model(model, tmp_path / "model.json")
    models = model, load_model(tmp_path / "model.json"), replace(model, depth_filter=DepthFilter())
    before, after, unfiltered = (m.histograms(faces[0]) for m in models)
    np.testing.assert_array_equal(after, before)
    assert (unfiltered != before).any()


def test_depth_filter_matches_hand_calculation():
    flat = np.zeros((41, 41))
    grey = np.eye(41)
    spike = np.pad([[2.0]], 20)
    faces = [FaceImages("a", flat + 5, grey), FaceImages("b", spike + 5, grey)]
    depth_filter = DepthFilter.of([*faces, FaceImages("c", failure="no face")], 2, less_mean=True)
    assert depth_filter.image(faces[1], "3D")[20, 20] == pytest.approx(1 / (8 * np.pi), rel=1e-3)
    assert depth_filter.image(faces[1], "2D") is grey
    with pytest.raises(InputError, match="smoothing"):
        Boosting(smoothing=float("nan"))


def test_boosted_study_scores_ignore_probe_labels(study):
    permuted_labels = dict(zip(study.probes, study.subjects[::-1], strict=True))
    permuted = boosted_study(
        replace(DATASET, subjects={**DATASET.subjects, **permuted_labels}), FAST_SETTINGS
    )
    for method in SYSTEMS:
        np.testing.assert_array_equal(permuted.scores(method).values, study.scores(method).values)


def test_joint_boosting_starts_with_single_modality_votes(study):
    joint = study.models["BOOST-FUSED"].votes
    single_modality = study.models[f"BOOST-{joint[0].modality}"].votes
    shared = next(k for k, vote in enumerate(joint) if vote.modality != joint[0].modality)
    assert joint[:shared] == single_modality[:shared]


@pytest.mark.parametrize("learner", ["chi2", "bins"])
def test_boosted_matcher_reproduces_training_error_symmetrically(study, learner):
    faces = [study.faces[name] for name in study.learning]
    subject_ids = DATASET.subjects_of(study.learning)
    model = train_boosted(
        faces, subject_ids, settings=replace(FAST_SETTINGS, learner=learner, stride=12)
    ).after(1)
    matcher = BoostedMatcher(model)
    values = matcher.compare(*[matcher.features(faces)] * 2)
    first, second, labels = draw_pairs(subject_ids, FAST_SETTINGS.pairs)
    is_error = np.sign(values[first, second]) != labels
    assert (is_error[labels > 0].mean() + is_error[labels < 0].mean()) / 2 == pytest.approx(
        model.votes[0].error
    )
    np.testing.assert_array_equal(values, values.T)


def test_load_model_reproduces_scores_from_raw_scans(study, tmp_path):
    save_model(study.models["BOOST-FUSED"], tmp_path / "model.json")
    model = load_model(tmp_path / "model.json")
    (fold,) = DATASET.folds
    gallery = fold.gallery[:3]
    probes = fold.probes[:2]
    images = [
        face_images(source, model.average_face) for source in DATASET.sources_of(gallery + probes)
    ]
    scores = BoostedMatcher(model).fit(images[:3], DATASET.subjects_of(gallery)).score(images[3:])
    assert scores.values == pytest.approx(
        study.scores("BOOST-FUSED").select(probes, scores.identities).values
    )


VERSION_1 = {
    "format": "facefuse boosted model",
    "version": 1,
    "votes": [
        {
            "modality": "3D",
            "row": 9,
            "column": 4,
            "bin": None,
            "threshold": 20,
            "weight": 1.5,
            "error": 0.05,
        }
    ],
    "rounds": 1,
    "radius": 1,
    "validation_eer": [0.1],
    "average_face": None,
}


def test_load_model_reads_version_1(tmp_path):
    (tmp_path / "model.json").write_text(json.dumps(VERSION_1))
    assert load_model(tmp_path / "model.json").chosen == (("3D", 9, 4, None, 20, 1.5, 0.05),)


@pytest.mark.parametrize(
    "change",
    [
        {"version": 3},
        {"version": 2},
        {"version": 2, "depth_filter": {"smoothing": -1}},
        {"version": 2, "depth_filter": {"smoothing": 1e9}},
        {"version": 2, "depth_filter": {"mean": [1, 2]}},
        {"version": 2, "depth_filter": {"mean": [None] * 138 * 118}},
        {"format": "x"},
        {"rounds": 5},
        {"rounds": 1.0},
        {"radius": 1.0},
        {"votes": [VERSION_1["votes"][0] | {"row": 9.0}]},
        {"votes": [VERSION_1["votes"][0] | {"column": 4.0}]},
        {"votes": [VERSION_1["votes"][0] | {"bin": 3.0}]},
        {"votes": [VERSION_1["votes"][0] | {"bin": True}]},
        {"votes": [VERSION_1["votes"][0] | {"row": 500}]},
        {"average_face": [1]},
    ],
)
def test_load_model_rejects_malformed_file(tmp_path, change):
    (tmp_path / "model.json").write_text(json.dumps(VERSION_1 | change))
    with pytest.raises(InputError, match=r"model\.json"):
        load_model(tmp_path / "model.json")


def test_boosted_study_without_colour_runs_3d_systems():
    study = boosted_study(simulate([4] * 30, seed=7), FAST_SETTINGS)
    assert study.methods == ["PCA-3D", "BOOST-3D"]
    assert all("needs colour" in reason for reason in study.skipped.values())


@pytest.mark.thorough
def test_boosted_command_runs_both_learners_on_real_scans(command, tmp_path, reference_data):
    for learner in ("chi2", "bins"):
        options = ["--learner", learner, "--rounds", 8, "--stride", 8]
        outputs = ["--json", tmp_path / "result.json", "--save-model", tmp_path / "model.json"]
        status, _, error = command("study", "boosted", "--data", "rap3df", *options, *outputs)
        assert status == 0, error
        result = json.loads((tmp_path / "result.json").read_text())
        assert (result["probes"], tuple(result["rank1"])) == (231, SYSTEMS)
        assert (load_model(tmp_path / "model.json").votes[0].bin is None) == (learner == "chi2")


def test_boosted_study_rejects_subject_in_training_and_test():
    (fold,) = DATASET.folds
    with pytest.raises(InputError, match=DATASET.subjects[fold.gallery[0]]):
        boosted_study(replace(DATASET, folds=(replace(fold, train=fold.train + fold.gallery[:1]),)))


def test_boosted_study_runs_additional_matcher():
    study = boosted_study(DATASET, FAST_SETTINGS, matchers={"MINE": BlockLBP("2D")})
    assert study.methods == [*SYSTEMS, "MINE"]
    assert study.rank1("MINE") == study.rank1("LBP-2D")


@pytest.mark.parametrize("setting", [{"radius": 3.0}, {"radius": 0}, {"stride": 1.5}])
def test_boosting_rejects_invalid_count(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        Boosting(**setting)
