"""Hyperparameter selection on validation scans, never on probes (chapter 5)."""

from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any

from sklearn.model_selection import ParameterGrid

from facefuse_lib.data.dataset import Fold
from facefuse_lib.errors import UnsupportedDataError
from facefuse_lib.estimator import copy_estimator
from facefuse_lib.evaluation.identification import rank_accuracy
from facefuse_lib.matchers.matcher import Face, Matcher
from facefuse_lib.scores import Truth
from facefuse_lib.studies.running import match


def tune(
    matcher: Matcher[Face], faces: Mapping[str, Face], fold: Fold, truth: Truth
) -> Matcher[Face]:
    """Grid-search `matcher.free_settings`: return the copy with the best validation rank-1.

    The first grid point is returned in a tie, and if the fold has no mated validation scans.
    """
    gallery = [faces[name] for name in fold.gallery]
    gallery_ids = [truth[name] for name in fold.gallery]
    validation = [faces[name] for name in fold.validation if truth[name] in gallery_ids]
    grid = ParameterGrid(copy_estimator(matcher, Matcher).free_settings(gallery_ids))
    candidates = [copy_estimator(matcher, Matcher).set_params(**settings) for settings in grid]

    def measure_accuracy(candidate: Matcher[Face]) -> float:
        try:
            return rank_accuracy(match(candidate, gallery, gallery_ids, validation), truth)
        except UnsupportedDataError:  # `run_matchers` reports the reason.
            return 0.0

    return max(candidates, key=measure_accuracy) if validation and len(grid) > 1 else candidates[0]


def describe_tuning(
    matchers: Mapping[str, Matcher], tuned: Sequence[Mapping[str, Any]], folds: Sequence[Fold]
) -> list[str]:
    """Return a note for each hyperparameter of `matchers`, with its `tuned` value in each fold."""
    is_validated = any(fold.validation for fold in folds)
    source = (
        "chosen on validation scans" if is_validated else "a default, for want of validation scans"
    )
    scope = " by fold" if len(folds) > 1 else ""
    notes = []
    for name, matcher in matchers.items():
        for setting in matcher.free_settings(()):
            get_value = attrgetter(setting.replace("__", "."))  # As `set_params` names nested ones.
            values = ", ".join(str(get_value(fold[name])) for fold in tuned)
            notes.append(f"{name} has {setting} {values}{scope}: {source}.")
    return notes
