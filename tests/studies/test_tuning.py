from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
import pytest

from facefuse_lib.data import Fold
from facefuse_lib.matchers import Clipped, DepthLDA, Matcher, ShapeIndex
from facefuse_lib.studies.decision import decision_study
from facefuse_lib.studies.tuning import tune

# Column 0 identifies the probes, and columns 1 and 2 the validation scans.
COLUMNS = {
    **{"a1": (0, 0, 0), "a2": (1, 0, 0), "a3": (0, 1, 1)},
    **{"b1": (1, 1, 1), "b2": (0, 1, 1), "b3": (1, 0, 0)},
    "c2": (0, 0, 0),
}
FACES = {n: SimpleNamespace(name=n, failure=None, values=v) for n, v in COLUMNS.items()}
TRUTH = {name: name[0] for name in COLUMNS}
FOLD = Fold(gallery=("a1", "b1"), probes=("a3", "b3"), validation=("a2", "b2"))


@dataclass
class Column(Matcher):
    column: int | None = None

    def free_settings(self, identities):
        return {"column": (0, 2, 1)}

    def describe(self, face):
        return np.array([face.values[self.column]], float)


def test_tune_selects_first_best_setting_on_validation_scans():
    matcher = Column()
    assert tune(matcher, FACES, FOLD, TRUTH).column == 2
    assert matcher.column is None


@pytest.mark.parametrize("validation", [(), ("c2",)])
def test_tune_without_mated_validation_returns_first_setting(validation):
    assert tune(Column(), FACES, replace(FOLD, validation=validation), TRUTH).column == 0


@pytest.mark.parametrize(
    "matcher",
    [ShapeIndex(9), DepthLDA(components=3), DepthLDA(5, 0.1), Clipped(ShapeIndex(9), 1.5)],
)
def test_tune_keeps_explicit_setting(matcher, small_set, small_faces):
    assert tune(matcher, small_faces, small_set.folds[0], small_set.subjects) == matcher


def test_decision_study_uses_reported_settings(small_set):
    study = decision_study(small_set)
    chosen = [tune(ShapeIndex(), study.faces, fold, study.truth) for fold in small_set.folds]
    radii = ", ".join(str(matcher.radius) for matcher in chosen)
    assert f"SI has radius {radii} by fold: chosen on validation scans." in study.notes
    for fold_index, matcher in enumerate(chosen):
        fixed = decision_study(small_set, matchers={"SI": matcher}, serial_rules={}, controls={})
        assert (
            fixed.scores("SI", fold_index).values == study.scores("SI", fold_index).values
        ).all()
        assert not fixed.notes

    unvalidated = replace(small_set, folds=(replace(small_set.folds[0], validation=()),))
    default = "SI has radius 16: a default, for want of validation scans."
    assert default in decision_study(unvalidated).notes


@dataclass
class DepthRows(Matcher):
    """Uses the first `row_count` rows of the depth image. With none, every identity ties."""

    row_count: int | None = None

    def free_settings(self, identities):
        return {"row_count": (0, 70)}

    def describe(self, face):
        return np.append(face.depth[: self.row_count], 0)


def test_decision_study_tunes_nested_settings_of_serial_rules(small_set):
    dataset = replace(small_set, folds=small_set.folds[:1])
    serial_rules = {"MINE": Clipped(DepthRows(), limit=3)}
    study = decision_study(dataset, rules={}, serial_rules=serial_rules, controls={})
    assert "MINE has matcher__row_count 70: chosen on validation scans." in study.notes
    assert study.rank1("MINE") > 0.5
