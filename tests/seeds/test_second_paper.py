"""The second paper's findings, on five seeds that were fixed before they were run."""

import pandas as pd
import pytest

from facefuse_lib.course.first_paper import SEEDS
from facefuse_lib.course.second_paper import FRESH_SEEDS
from facefuse_lib.data.simulation import boosted_set
from facefuse_lib.matchers import Boosting
from facefuse_lib.studies.boosted import boosted_study


@pytest.fixture(scope="module")
def table():
    """Rank-1 in percent, with the paper's dataset sizes and a window stride of 4."""
    studies = (boosted_study(boosted_set(seed), Boosting(stride=4, seed=seed)) for seed in SEEDS)
    table = pd.DataFrame([study.table()["rank-1"] for study in studies], SEEDS)
    print(table.round(1).to_string())
    return table


@pytest.fixture
def mean_rank1(table):
    return table.mean()


def test_boosted_study_reproduces_recorded_results(table):
    """On another processor, boosting can select other windows and move a rate by up to 3 points."""
    pd.testing.assert_frame_equal(table, FRESH_SEEDS, check_names=False, check_like=True, atol=3)
    assert dict(table.mean()) == pytest.approx(dict(FRESH_SEEDS.mean()), abs=1.5)


@pytest.mark.parametrize("modality", ["3D", "2D"])
def test_boosting_outperforms_pca_without_saturating(mean_rank1, modality):
    assert 60 <= mean_rank1[f"PCA-{modality}"] <= 80
    assert mean_rank1[f"PCA-{modality}"] + 5 <= mean_rank1[f"BOOST-{modality}"] <= 95.5


def test_joint_boosting_outperforms_single_modalities_and_cbf(mean_rank1):
    assert mean_rank1["BOOST-FUSED"] >= max(mean_rank1["BOOST-3D"], mean_rank1["BOOST-2D"]) + 1.5
    assert mean_rank1["BOOST-FUSED"] > mean_rank1["CBF"]


def test_unboosted_lbp_matches_boosting_in_2d_only(mean_rank1):
    assert mean_rank1["LBP-2D"] == pytest.approx(mean_rank1["BOOST-2D"], abs=3)
    assert mean_rank1["LBP-3D"] < mean_rank1["BOOST-3D"] - 10
