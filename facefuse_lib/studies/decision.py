"""Gökberk and Akarun's experiment: four shape matchers and ten ways to fuse them (chapter 12)."""

from collections.abc import Mapping
from dataclasses import replace

from facefuse_lib.data.dataset import Dataset, Fold
from facefuse_lib.data.protocols import rotating_folds
from facefuse_lib.data.simulation.datasets import decision_set
from facefuse_lib.errors import InputError
from facefuse_lib.estimator import EstimatorRegistry
from facefuse_lib.fusion.rule import Rule
from facefuse_lib.fusion.serial import GlobalLDA, SerialFusion
from facefuse_lib.matchers.clipping import Clipped
from facefuse_lib.matchers.depth import DepthLDA, DepthPCA
from facefuse_lib.matchers.matcher import Matcher
from facefuse_lib.matchers.point_cloud import PointCloud
from facefuse_lib.matchers.profile import Profile
from facefuse_lib.matchers.shape_index import ShapeIndex
from facefuse_lib.parallel import map_threads
from facefuse_lib.registration.pipeline import register_dataset
from facefuse_lib.scores import Scores
from facefuse_lib.studies.results import FoldScores, Study
from facefuse_lib.studies.rules import RULES, run_rules
from facefuse_lib.studies.running import (
    check_unique_names,
    describe_data,
    describe_unscored,
    run_matchers,
)
from facefuse_lib.studies.tuning import describe_tuning, tune

MATCHERS = EstimatorRegistry[Matcher](
    {"PC": PointCloud(), "SI": ShapeIndex(), "PRO": Profile(), "LDA-DI": DepthLDA()}
)
SERIAL_RULES = EstimatorRegistry[Matcher](
    {"SF": SerialFusion(), "SF-ROBUST": Clipped(SerialFusion())}
)
CONTROLS = EstimatorRegistry[Matcher](
    {"PCA-DI": DepthPCA(), "RLDA-DI": DepthLDA(regularisation=1.0), "LDA-PC": GlobalLDA()}
)


def decision_study(
    dataset: Dataset | None = None,
    *,
    matchers: Mapping[str, Matcher] = MATCHERS,
    rules: Mapping[str, Rule] = RULES,
    serial_rules: Mapping[str, Matcher] = SERIAL_RULES,
    controls: Mapping[str, Matcher] = CONTROLS,
) -> Study:
    """Register the scans, run the matchers on each fold, and fuse their scores.

    Each method's hyperparameters are selected on the fold's validation scans. To run `matchers`
    alone, pass `rules={}, serial_rules={}, controls={}`.

    Args:
        dataset: By default the simulated set. If it has no folds, `rotating_folds` are used.
        matchers: The inputs of fusion. To add yours, pass `{**MATCHERS, "MINE": Mine()}`.
        rules: The parallel fusion rules; extended in the same way.
        serial_rules: These take faces, not the matchers' scores. By default the paper's serial
            fusion (SF), and this library's variant with clipped depths (SF-ROBUST).
        controls: Baselines that are not fused. By default PCA on depth images (PCA-DI),
            regularised LDA on them (RLDA-DI), and LDA on point clouds with no shortlist (LDA-PC).
    """
    check_unique_names(matchers, rules, serial_rules, controls)
    dataset = dataset or decision_set()
    dataset = replace(dataset, folds=dataset.folds or rotating_folds(dataset.by_subject()))
    faces = register_dataset(dataset)
    truth = dataset.subjects
    skipped: dict[str, str] = {}
    folds = []
    tuned_by_fold = []
    for fold in dataset.folds:
        tuned = {name: tune(matcher, faces, fold, truth) for name, matcher in matchers.items()}
        matcher_scores = run_matchers(tuned, faces, fold, truth, skipped)
        if not matcher_scores.probes:
            raise InputError(f"None of matchers={list(matchers)} can run on this data: {skipped}.")
        fused = run_rules(rules, matcher_scores, truth, skipped)
        folds.append(FoldScores(matcher_scores.probes | fused, matcher_scores.validation))
        tuned_by_fold.append(tuned)

    unfused = {**serial_rules, **controls}

    def run_unfused_methods(fold: Fold) -> tuple[dict, dict[str, Scores], dict[str, str]]:
        tuned = {name: tune(method, faces, fold, truth) for name, method in unfused.items()}
        skip_reasons: dict[str, str] = {}
        scores = run_matchers(tuned, faces, replace(fold, validation=()), truth, skip_reasons)
        return tuned, scores.probes, skip_reasons

    unfused_results = map_threads(run_unfused_methods, dataset.folds)
    for index, (tuned, unfused_scores, skip_reasons) in enumerate(unfused_results):
        tuned_by_fold[index] |= tuned
        folds[index].probes.update(unfused_scores)
        skipped |= skip_reasons
    for fold_scores in folds:  # A method that is skipped in one fold has no mean over folds.
        for name in skipped:
            fold_scores.probes.pop(name, None)
    completed = {name: matchers[name] for name in matchers if name not in skipped}
    tunable = {
        name: method for name, method in {**matchers, **unfused}.items() if name not in skipped
    }
    tuning_notes = describe_tuning(tunable, tuned_by_fold, dataset.folds)
    unscored_notes = describe_unscored(
        [{name: fold_scores.probes[name] for name in completed} for fold_scores in folds], faces
    )
    return Study(
        title=f"Decision-level fusion on {describe_data(dataset)}",
        folds=folds,
        truth=truth,
        matchers=list(completed),
        controls=[name for name in controls if name not in skipped],
        faces=faces,
        skipped={
            name: reason
            for name, reason in skipped.items()
            if name not in controls or name not in CONTROLS  # A caller's control is reported.
        },
        notes=[*dataset.notes, *tuning_notes, *unscored_notes],
        frame=dataset.frame,
    )
