"""This library's matcher, compared with the first paper's methods on the same probes (chapter 17).

Its constants were selected on RAP3DF's first 40 subjects and on simulated seeds from 1000 up.
"""

from dataclasses import replace

from facefuse_lib.data.dataset import Dataset
from facefuse_lib.data.protocols import single_gallery_fold
from facefuse_lib.data.simulation.datasets import hard_set
from facefuse_lib.estimator import EstimatorRegistry
from facefuse_lib.fusion.arithmetic import Sum
from facefuse_lib.fusion.normalisation import ZScore
from facefuse_lib.matchers.cohort import CohortNormalised
from facefuse_lib.matchers.matcher import Matcher
from facefuse_lib.matchers.surface_fit import SurfaceFit
from facefuse_lib.matchers.texture import Texture
from facefuse_lib.studies.decision import decision_study
from facefuse_lib.studies.results import FoldScores, Study
from facefuse_lib.studies.running import describe_data, run_matchers

PARTS = EstimatorRegistry[Matcher](
    {"BEST-3D": CohortNormalised(SurfaceFit()), "TEXTURE": CohortNormalised(Texture(), 0.25)}
)


def best_study(dataset: Dataset | None = None) -> Study:
    """Evaluate BEST-3D and BEST-2D+3D, with TEXTURE and the first paper's methods as controls.

    BEST-2D+3D is the unweighted sum of the z-scores of BEST-3D and TEXTURE.

    Args:
        dataset: By default the hard simulated set. If it has no folds, each subject's first scan
            is enrolled.
    """
    dataset = dataset or hard_set()
    dataset = replace(dataset, folds=dataset.folds or (single_gallery_fold(dataset.by_subject()),))
    baseline = decision_study(dataset)
    skipped: dict[str, str] = {}
    scores_by_fold = []
    for fold, baseline_scores in zip(dataset.folds, baseline.folds, strict=True):
        test_fold = replace(fold, validation=())
        scores = run_matchers(PARTS, baseline.faces, test_fold, baseline.truth, skipped).probes
        if not skipped:
            scores["BEST-2D+3D"] = Sum(normaliser=ZScore()).fuse(scores)
        scores |= {name: baseline_scores.probes[name] for name in baseline.methods}
        scores_by_fold.append(scores)
    if skipped:  # The fusion needs both components in every fold.
        skipped["BEST-2D+3D"] = next(iter(skipped.values()))
    folds = [
        FoldScores({name: matrix for name, matrix in scores.items() if name not in skipped})
        for scores in scores_by_fold
    ]
    control_notes = [
        f"No {name} control: it {reason}." for name, reason in baseline.skipped.items()
    ]
    return Study(
        title=f"Beyond the papers on {describe_data(dataset)}",
        folds=folds,
        truth=baseline.truth,
        faces=baseline.faces,
        controls=[name for name in folds[0].probes if not name.startswith("BEST")],
        notes=[*baseline.notes, *control_notes],
        frame=dataset.frame,
        skipped={name: reason for name, reason in skipped.items() if name.startswith("BEST")},
    )
