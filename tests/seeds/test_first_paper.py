"""The first paper's findings on five seeds that were fixed before the scanner was frozen."""

from dataclasses import replace
from functools import partial

import pandas as pd
import pytest

from facefuse_lib.course.first_paper import (
    FRESH_FIRST_FOLD,
    FRESH_ROBUST,
    FRESH_SEEDS,
    FRESH_WARPED,
    PUBLISHED,
    SEEDS,
)
from facefuse_lib.data.simulation import STRIPE, WARPED_STRIPE, capstone_set, decision_set
from facefuse_lib.fusion import Sum
from facefuse_lib.fusion.serial import GlobalLDA
from facefuse_lib.matchers import Clipped, DepthLDA, ShapeIndex, SurfaceFit
from facefuse_lib.studies.decision import MATCHERS, decision_study
from facefuse_lib.studies.running import run_matchers


def run_robust_controls(dataset):
    """Run SF-ROBUST's controls: the same clipping under a global LDA and SUM's matchers.

    The limit and SI's radius are fixed at their defaults. Curvature cannot be shared between
    folds after clipping, so a grid search would take five times as long.
    """
    matchers = MATCHERS | {"SI": ShapeIndex(radius=16)}
    return decision_study(
        dataset,
        matchers={f"{name}-ROBUST": Clipped(matchers[name], limit=2.0) for name in matchers},
        rules={"SUM-ROBUST": Sum()},
        serial_rules={},
        controls={"LDA-PC-ROBUST": Clipped(GlobalLDA(), limit=2.0)},
    )


def run_first_fold(dataset):
    """Run SurfaceFit and SUM on fold E1 only, since SurfaceFit runs ICP for every pair."""
    study = decision_study(dataset)
    test_fold = replace(dataset.folds[0], validation=())
    scores = run_matchers({"SurfaceFit": SurfaceFit()}, study.faces, test_fold, study.truth, {})
    scores.probes["SUM"] = study.scores("SUM", fold=0)
    return replace(study, folds=[scores], matchers=(), controls=())


def measure_rank1(scanner, run_study):
    """Return rank-1 accuracy in percent, with one row per seed."""
    rows = [run_study(decision_set(seed, scanner=scanner)).table()["rank-1"] for seed in SEEDS]
    return pd.DataFrame(rows, SEEDS)


@pytest.fixture(scope="module")
def stripe_rank1():
    return measure_rank1(STRIPE, decision_study)


@pytest.fixture(scope="module")
def robust_rank1():
    return measure_rank1(STRIPE, run_robust_controls)


@pytest.fixture(scope="module")
def first_fold_rank1():
    return measure_rank1(STRIPE, run_first_fold)


@pytest.fixture(scope="module")
def warped_rank1():
    matchers = MATCHERS | {"LDA-DI": DepthLDA(regularisation=1)}
    return measure_rank1(WARPED_STRIPE, partial(decision_study, matchers=matchers))


@pytest.fixture
def mean_rank1(stripe_rank1):
    return stripe_rank1.mean()


@pytest.mark.parametrize(
    ("fixture_name", "recorded"),
    [
        ("stripe_rank1", FRESH_SEEDS),
        ("robust_rank1", FRESH_ROBUST),
        ("first_fold_rank1", FRESH_FIRST_FOLD),
        ("warped_rank1", FRESH_WARPED),
    ],
)
def test_decision_study_reproduces_recorded_results(fixture_name, recorded, request):
    measured = request.getfixturevalue(fixture_name)[recorded.columns]
    print(measured.T.round(2))
    # On another processor, rounding may move a probe or two. One probe is half a point.
    pd.testing.assert_frame_equal(measured, recorded, rtol=0, atol=1, check_names=False)


@pytest.mark.parametrize("matcher", MATCHERS)
def test_matcher_is_within_five_points_of_published_result(mean_rank1, matcher):
    assert mean_rank1[matcher] == pytest.approx(100 * PUBLISHED[matcher], abs=5)


def test_sum_exceeds_best_single_by_three_points(mean_rank1):
    assert mean_rank1["SUM"] - mean_rank1["best single"] >= 3


def test_sum_outperforms_regularised_lda(mean_rank1):
    assert mean_rank1["SUM"] > mean_rank1["RLDA-DI"] > mean_rank1["LDA-DI"]


def test_sf_robust_outperforms_sf_on_every_seed(stripe_rank1):
    assert (stripe_rank1["SF-ROBUST"] > stripe_rank1["SF"] + 3).all()


def test_sf_robust_underperforms_clipped_global_lda(mean_rank1, robust_rank1):
    assert robust_rank1["LDA-PC-ROBUST"].mean() > mean_rank1["SF-ROBUST"]


def test_surface_fit_outperforms_sum(first_fold_rank1):
    assert first_fold_rank1["SurfaceFit"].mean() > first_fold_rank1["SUM"].mean() + 1


def test_sum_underperforms_dominant_regularised_lda(warped_rank1):
    assert warped_rank1["LDA-DI"].mean() > warped_rank1["SUM"].mean()


@pytest.mark.parametrize("seed", [107, 108])
def test_capstone_set_is_unsaturated_and_supports_every_method(seed):
    study = decision_study(capstone_set(seed))
    assert not study.skipped
    assert 0.6 < study.rank1("best single") < study.rank1("SUM") < 0.9
