"""Ablation of this library's matcher: cumulative components, and rejected variants (chapter 17)."""

from dataclasses import dataclass, replace

import numpy as np

from facefuse_lib.data.dataset import Dataset
from facefuse_lib.errors import InputError
from facefuse_lib.fusion.confidence import ConfidenceWeightedSum, LeadWeightedSum
from facefuse_lib.fusion.normalisation import ZScore
from facefuse_lib.fusion.voting import TotalReliabilityVote
from facefuse_lib.matchers.matcher import Matcher
from facefuse_lib.matchers.surface_fit import SurfaceFit
from facefuse_lib.matchers.texture import Texture
from facefuse_lib.registration.average_face import Y
from facefuse_lib.registration.correspondence import RegisteredFace
from facefuse_lib.studies.best import PARTS, best_study
from facefuse_lib.studies.results import Study
from facefuse_lib.studies.running import run_matchers


@dataclass
class _MirroredFit(SurfaceFit):
    """Impute the occluded side of the face from the mirror image of the visible side."""

    def describe(self, face: RegisteredFace) -> np.ndarray:
        surface = super().describe(face)
        mirrored = surface[:, ::-1] * np.array([-1, 1, 1, -1, 1, 1, 1, 1], np.float32)
        return np.where(surface[..., 6:7] < mirrored[..., 6:7], mirrored, surface)


@dataclass
class _BandFit(SurfaceFit):
    """Use only a horizontal band of the face, between two heights in mm above the nose tip."""

    band: tuple[float, float] = (-99, 99)

    def describe(self, face: RegisteredFace) -> np.ndarray:
        surface = super().describe(face).copy()
        surface[..., 6] *= (self.band[0] <= Y) & (self.band[1] > Y)
        return surface


def _build_cumulative_steps() -> dict[str, SurfaceFit]:
    """Enable one more component per step, from a PC-like baseline. BEST-3D adds cohort scores."""
    changes: dict[str, dict] = {
        "start": {},
        "+ only what was seen": {"only_seen": True},
        "+ smoothing": {"blur": SurfaceFit.blur},
        "+ robust cost": {"robust": True},
        "+ ICP for each pair": {"refit": True},
        "+ jaw line": {"jaw": True},
        "+ normals": {"normals": SurfaceFit.normals},
    }
    matcher = SurfaceFit(only_seen=False, blur=2.0, jaw=False, refit=False, robust=False, normals=0)
    steps = {}
    for name, parameters in changes.items():
        matcher = replace(matcher, **parameters)
        steps[name] = matcher
    return steps


STEPS = _build_cumulative_steps()
BANDS = {"brow": (25, 99), "middle": (-15, 25), "mouth": (-99, -15)}
VARIANTS: dict[str, Matcher] = {
    "mirrored": _MirroredFit(),
    "rigid part only": _BandFit(band=(-15, 99)),
    **{f"{name} band": _BandFit(band=band) for name, band in BANDS.items()},
    "texture, no cohort": Texture(),
    "texture, no slide": Texture(slide=0),
    "texture, no tints": Texture(tints=False),
}


def ablation_study(dataset: Dataset) -> Study:
    """Run `best_study` on a one-fold colour dataset, with `STEPS` and `VARIANTS` as more controls.

    "vote of bands" is CV-M over the three bands. "weighted by margin" and "weighted by
    reliability" are alternative fusions of the components of BEST-2D+3D. The variants have no
    cohort normalisation: compare them with "+ normals" and "texture, no cohort".
    """
    if len(dataset.folds) != 1:
        raise InputError(f"len(dataset.folds)={len(dataset.folds)} must be 1: select one fold.")
    (fold,) = dataset.folds
    if dataset.scan(fold.gallery[0]).colours is None:
        raise InputError(f"Scan {fold.gallery[0]!r} has colours=None. Use a dataset in colour.")
    study = best_study(dataset)
    scores = study.folds[0].probes
    ablations = run_matchers({**STEPS, **VARIANTS}, study.faces, fold, study.truth, {}).probes
    band_scores = {name: ablations[f"{name} band"] for name in BANDS}
    ablations["vote of bands"] = TotalReliabilityVote().fuse(band_scores)
    component_scores = {name: scores[name] for name in PARTS}
    ablations["weighted by margin"] = LeadWeightedSum().fuse(component_scores)
    weighted_sum = ConfidenceWeightedSum("median", normaliser=ZScore())
    ablations["weighted by reliability"] = weighted_sum.fuse(component_scores)
    folds = [replace(study.folds[0], probes=scores | ablations)]
    return replace(study, folds=folds, controls=[*study.controls, *ablations])
