"""Li, Zhao, Ao and Lei's experiment: boosting against PCA, in 3D, 2D and both (chapter 15)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from facefuse_lib.data.cache import cached
from facefuse_lib.data.dataset import Dataset, Fold
from facefuse_lib.data.protocols import single_gallery_fold
from facefuse_lib.data.simulation.datasets import boosted_set
from facefuse_lib.errors import InputError, UnsupportedDataError
from facefuse_lib.evaluation.verification import equal_error_rate
from facefuse_lib.fusion.arithmetic import Sum
from facefuse_lib.fusion.confidence import ConfidenceWeightedSum
from facefuse_lib.matchers.boosted import BoostedMatcher, BoostedModel
from facefuse_lib.matchers.boosted_training import Boosting, draw_pairs, train_boosted
from facefuse_lib.matchers.image_baselines import BlockLBP, ImagePCA
from facefuse_lib.matchers.matcher import Matcher
from facefuse_lib.matchers.sensor_settings import select_tuning_groups
from facefuse_lib.parallel import track_progress
from facefuse_lib.registration.average_face import sketch_face
from facefuse_lib.registration.images import (
    FaceImages,
    Modality,
    all_face_images,
    describe_treatment,
)
from facefuse_lib.registration.pipeline import build_average_face
from facefuse_lib.scores import Comparisons, Scores
from facefuse_lib.studies.results import FoldScores, Study
from facefuse_lib.studies.rules import run_rules, skip_if_unsupported
from facefuse_lib.studies.running import (
    check_unique_names,
    describe_data,
    describe_unscored,
    run_matchers,
)

SYSTEMS = ("PCA-3D", "PCA-2D", "CBF", "BOOST-3D", "BOOST-2D", "BOOST-SUM", "BOOST-FUSED")
MODALITIES: Mapping[str, tuple[Modality, ...]] = {
    "BOOST-3D": ("3D",),
    "BOOST-2D": ("2D",),
    "BOOST-FUSED": ("3D", "2D"),
}
SCORE_FUSIONS = {
    "CBF": (ConfidenceWeightedSum, ("PCA-3D", "PCA-2D")),
    "BOOST-SUM": (Sum, ("BOOST-3D", "BOOST-2D")),
}
BINS_SYSTEM = "BOOST-3D-BINS"  # The system of section 3: its weak learner tests one bin.
BINS_STRIDE = 8  # This leaves 11,505 bins: about as many features as chi2 has in 12,376 windows.
VALIDATION_PAIRS = 20_000
MIN_ROUNDS = 10
MIN_VALIDATION_SUBJECTS = 20  # With fewer, one round can have zero error by chance.


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BoostedStudy(Study):
    """A `Study` that also holds the trained models and the training split.

    Attributes:
        models: The trained models, by method.
        settings: The training hyperparameters, including those selected for the sensor.
        faces: Every scan's aligned images, by name.
        learning, validating: The names of the training scans and of the validation scans.
    """

    models: Mapping[str, BoostedModel]
    settings: Boosting
    faces: Mapping[str, FaceImages]
    learning: Sequence[str]
    validating: Sequence[str]


def choose_rounds(
    model: BoostedModel, faces: Sequence[FaceImages], subjects: Sequence[str]
) -> BoostedModel:
    """Early stopping: truncate `model` at the round with the lowest EER on validation pairs.

    Every round is kept if `subjects` has fewer than `MIN_VALIDATION_SUBJECTS` distinct ids, or if
    some round has zero error. The subjects must not be among the model's training subjects.
    """
    votes = model.votes
    valid_indices = [index for index, face in enumerate(faces) if not face.failure]
    first, second, labels = draw_pairs([subjects[i] for i in valid_indices], VALIDATION_PAIRS)
    histograms = BoostedMatcher(model.after(len(votes))).features([faces[i] for i in valid_indices])
    weak_scores = [vote.cast(histograms[:, t], first, second) for t, vote in enumerate(votes)]
    staged_scores = np.cumsum(weak_scores, axis=0).round(9)
    eers = [
        equal_error_rate(Comparisons(scores[labels > 0], scores[labels < 0]))
        for scores in staged_scores
    ]
    can_select = len(set(subjects)) >= MIN_VALIDATION_SUBJECTS and min(eers) > 0
    rounds = int(np.argmin(eers)) + 1 if can_select else len(votes)
    return replace(model, rounds=rounds, validation_eer=tuple(eers))


def _select_fold(dataset: Dataset) -> Fold:
    """Return the first fold, or a default one. Its training and test subjects must be disjoint."""
    subjects = dataset.by_subject()
    fold = dataset.folds[0] if dataset.folds else single_gallery_fold(subjects, len(subjects) // 2)
    test_ids = set(dataset.subjects_of(fold.gallery + fold.probes))
    if overlap := test_ids.intersection(dataset.subjects_of(fold.train)):
        raise InputError(
            f"{dataset.name}: subject {min(overlap)!r} is in both the training set and the test "
            "set, which would bias the results. Give the role 'train' only to untested subjects."
        )
    return fold


def _split_validation(dataset: Dataset, train: Sequence[str]) -> tuple[list[str], Fold | None]:
    """Split `train` by subject into training scans and a validation fold of about one fifth."""
    sources = {name: dataset.sources[name] for name in train}
    scans_by_subject = replace(dataset, sources=sources).by_subject()
    eligible_ids = [subject_id for subject_id, scans in scans_by_subject.items() if len(scans) > 1]
    if len(eligible_ids) < 4:
        return list(train), None
    validation_ids = eligible_ids[:: min(5, len(eligible_ids) // 2)]
    validation = {subject_id: scans_by_subject[subject_id] for subject_id in validation_ids}
    training_names = [name for name in train if dataset.subjects[name] not in validation]
    return training_names, single_gallery_fold(validation)


def _describe_settings(requested: Boosting, resolved: Boosting, is_tuned: bool) -> str:
    """Return a note on the LBP settings, and on whether each was tuned, a default or requested."""
    descriptions = {
        "radius": f"LBP radius {resolved.radius}",
        "smoothing": f"depth smoothed over {resolved.smoothing:g} mm",
        "less_mean": f"mean face {'removed' if resolved.less_mean else 'kept'}",
    }
    automatic = [text for name, text in descriptions.items() if getattr(requested, name) is None]
    fixed = [text for text in descriptions.values() if text not in automatic]
    default_label = "By default, with too few training people's depth images to choose on"
    automatic_label = "Chosen on the training people" if is_tuned else default_label
    groups = {automatic_label: automatic, "As given": fixed}
    note = " ".join(f"{label}: {', '.join(texts)}." for label, texts in groups.items() if texts)
    is_as_published = (resolved.radius, resolved.smoothing, resolved.less_mean) == (1, 0, False)
    return note + " These are the paper's settings." * is_as_published


def boosted_study(
    dataset: Dataset | None = None,
    settings: Boosting | None = None,
    *,
    matchers: Mapping[str, Matcher[FaceImages]] | None = None,
) -> BoostedStudy:
    """Train the seven systems, then evaluate identification on a disjoint set of subjects.

    The controls are section 3's system on bins (BOOST-3D-BINS), and the classic block matcher on
    the same images (LBP-3D, LBP-2D).

    Args:
        dataset: By default the simulated set. If it has no folds, the first half of its subjects
            are the training set. Of several folds, only the first is used.
        settings: The boosting hyperparameters.
        matchers: Additional matchers of `FaceImages` to evaluate.
    """
    check_unique_names(SYSTEMS, [BINS_SYSTEM, "LBP-3D", "LBP-2D"], matchers or {})
    dataset = dataset or boosted_set()
    requested_settings = settings or Boosting()
    truth = dataset.subjects
    fold = _select_fold(dataset)
    training_names, validation_fold = _split_validation(dataset, fold.train)
    validation_names = validation_fold.gallery + validation_fold.probes if validation_fold else ()
    try:
        average_face = build_average_face(dataset.sources_of(training_names or fold.gallery))
    except UnsupportedDataError:  # The sources are photographs, which need no 3D registration.
        average_face = sketch_face()
    images = all_face_images(list(dataset.sources.values()), average_face)
    training = [images[name] for name in training_names]
    training_ids = dataset.subjects_of(training_names)
    validation = [images[name] for name in validation_names]
    validation_ids = dataset.subjects_of(validation_names)

    settings = cached(Boosting.suited_to, requested_settings, training, training_ids)
    configurations = {name: (modalities, settings) for name, modalities in MODALITIES.items()}
    if settings.learner != "bins":
        stride = max(settings.stride, BINS_STRIDE)
        configurations[BINS_SYSTEM] = ("3D",), replace(settings, learner="bins", stride=stride)

    skipped: dict[str, str] = {}
    models = {}
    for name, (modalities, boosting) in configurations.items():
        with skip_if_unsupported(name, skipped):
            if not validation_fold:
                raise UnsupportedDataError("needs four training people with two scans each")
            progress = partial(track_progress, label=f"Training {name}", total=settings.rounds)
            model = cached(train_boosted, training, training_ids, modalities, boosting, progress)
            if len(model.votes) < min(settings.rounds, MIN_ROUNDS):
                raise UnsupportedDataError(
                    f"needs more training people: {len(set(training_ids))} are so few that one "
                    "window tells them all apart, and boosting stops"
                )
            model = cached(choose_rounds, model, validation, validation_ids)
            models[name] = replace(model, average_face=average_face)

    systems: dict[str, Matcher[FaceImages]] = {
        f"PCA-{modality}": ImagePCA(modality, training) for modality in MODALITIES["BOOST-FUSED"]
    }
    controls: dict[str, Matcher[FaceImages]] = {}
    for name, model in models.items():
        (systems if name in SYSTEMS else controls)[name] = BoostedMatcher(model)
    for modality in MODALITIES["BOOST-FUSED"]:
        depth_filter = settings.depth_filter(training)
        controls[f"LBP-{modality}"] = BlockLBP(modality, 7, settings.radius or 1, depth_filter)
    additional = {**(matchers or {}), **controls}
    scores = run_matchers(systems | additional, images, fold, truth, skipped).probes
    validation_scores: dict[str, Scores] = {}
    unvalidated: dict[str, str] = {}  # These systems are reported, but cannot be fused.
    if validation_fold:
        validation_scores = run_matchers(
            systems, images, validation_fold, truth, unvalidated
        ).probes
    unfusable = unvalidated | skipped
    for name, (rule_class, inputs) in SCORE_FUSIONS.items():
        if reasons := [unfusable[system] for system in inputs if system in unfusable]:
            skipped[name] = reasons[0]
            continue
        input_scores = FoldScores(
            {system: scores[system] for system in inputs},
            {system: validation_scores[system] for system in inputs if validation_scores},
        )
        scores |= run_rules({name: rule_class()}, input_scores, truth, skipped)

    is_tuned = bool(select_tuning_groups(training, training_ids))
    notes = [_describe_settings(requested_settings, settings, is_tuned)]
    for name, model in models.items():
        notes.append(f"{name}: {model!r}, stride {configurations[name][1].stride}")
    if models and (count := len(set(validation_ids))) < MIN_VALIDATION_SUBJECTS:
        notes.append(f"{count} validation people are too few to choose the rounds: all are kept.")
    if len(dataset.folds) > 1:
        notes.append(f"Only the first of the set's {len(dataset.folds)} folds is used.")
    ordered_scores = {name: scores[name] for name in (*SYSTEMS, *additional) if name in scores}
    return BoostedStudy(
        title=f"Boosted 2D+3D fusion ({settings.learner}) on {describe_data(dataset)}",
        folds=[FoldScores(ordered_scores, validation_scores)],
        truth=truth,
        controls=[name for name in controls if name in scores],
        faces=images,
        skipped={name: reason for name, reason in skipped.items() if name not in controls},
        notes=[
            *dataset.notes,
            *describe_treatment(images.values()),
            *describe_unscored([scores], images),
            *notes,
        ],
        frame=dataset.frame,
        models=models,
        settings=settings,
        learning=training_names,
        validating=validation_names,
    )
