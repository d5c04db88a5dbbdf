import json
from dataclasses import dataclass, replace

import numpy as np
import pytest
from dask.distributed import Client
from joblib import parallel_config

from facefuse_lib.data import Scan
from facefuse_lib.data.protocols import single_gallery_fold
from facefuse_lib.fusion import ScoreRule
from facefuse_lib.matchers import DepthLDA, Embeddings, Matcher, PointCloud
from facefuse_lib.studies import running
from facefuse_lib.studies.decision import MATCHERS, RULES, decision_study

METHODS = "PC SI PRO LDA-DI SUM WS CV CV-M CV-W CV-A BC HC PRODUCT SF SF-ROBUST"


def test_decision_command_runs_all_methods(command, tmp_path):
    status, stdout, _ = command("study", "decision", "--json", tmp_path / "result.json")
    result = json.loads((tmp_path / "result.json").read_text())
    assert status == 0
    assert "simulated" in stdout
    assert "E4" in stdout
    assert list(result["rank1"]) == METHODS.split()
    assert (result["probes"], result["skipped"]) == (193, {})
    assert 0.85 < result["rank1"]["PC"] < 0.97
    assert result["failed"] <= 6
    assert {"PCA-DI", "RLDA-DI", "LDA-PC"} < set(result["controls"])
    assert result["rank1"]["SUM"] > result["controls"]["best single"]
    assert result["rank1"]["SF-ROBUST"] > result["rank1"]["SF"] + 0.03
    assert "LDA-DI has components" in stdout
    assert "SF-ROBUST has limit" in stdout


def test_decision_command_meets_accuracy_floor_on_real_scans(command, tmp_path, reference_data):
    assert (
        command("study", "decision", "--data", "rap3df", "--json", tmp_path / "result.json")[0] == 0
    )
    result = json.loads((tmp_path / "result.json").read_text())
    assert result["probes"] == 172
    assert result["rank1"]["SUM"] > 0.465


def test_decision_study_scores_ignore_probe_labels(small_set):
    probes = small_set.folds[0].probes
    permuted_labels = dict(zip(probes, small_set.subjects_of(probes)[::-1], strict=True))
    original = decision_study(small_set)
    permuted = decision_study(
        replace(small_set, subjects={**small_set.subjects, **permuted_labels})
    )
    for method in original.methods:
        np.testing.assert_array_equal(
            permuted.scores(method).values, original.scores(method).values
        )
    assert permuted.rank1("SUM") < 0.3 < 0.8 < original.rank1("SUM")


def test_decision_study_counts_failed_probe_as_error(small_set):
    name = small_set.folds[0].probes[0]
    study = decision_study(
        replace(small_set, sources={**small_set.sources, name: Scan(np.ones((9, 3)), name)})
    )
    assert list(study.failures) == [name]
    assert study.summary()["probes"] == len(small_set.folds[0].probes)
    assert not any(study.hits(method)[:, 0].any() for method in study.methods)


def test_decision_study_handles_single_templates_and_non_mated_probes(small_set):
    fold = single_gallery_fold(small_set.by_subject())
    study = decision_study(replace(small_set, folds=(replace(fold, gallery=fold.gallery[:5]),)))
    assert set(study.skipped) == {"LDA-DI", "WS", "CV-W", "SF", "SF-ROBUST"}
    assert "two gallery scans" in study.skipped["SF"]
    assert study.rank1("SUM") > 0.7
    assert 0 <= study.table().loc["PC", "FNIR at 10% FPIR"] < 100


def test_decision_study_runs_custom_methods_without_caching(small_set):
    @dataclass
    class Rows(Matcher):
        def describe(self, face):
            return face.depth[rows]

    class Median(ScoreRule):
        def combine(self, matchers):
            return np.median(self.normalised(matchers), axis=0)

    subject_ids = list(small_set.by_subject())
    vectors = {
        name: np.eye(8)[subject_ids.index(subject_id)]
        for name, subject_id in small_set.subjects.items()
    }
    results = []
    for rows in (slice(20, 45), slice(0, 1)):  # noqa: B007
        matchers = {**MATCHERS, "ROWS": Rows(), "NET": Embeddings(vectors)}
        study = decision_study(small_set, matchers=matchers, rules={**RULES, "MEDIAN": Median()})
        results.append(study.rank1("ROWS"))
    assert study.rank1("NET") == 1
    assert study.rank1("MEDIAN") > 0.8
    assert results[0] > results[1]


def test_decision_study_runs_only_requested_methods(small_set, monkeypatch):
    expected = decision_study(small_set).scores("PC", fold=1).values
    matched_types = []
    match = running.match

    def record_match(matcher, *arguments):
        matched_types.append(type(matcher))
        return match(matcher, *arguments)

    monkeypatch.setattr(running, "match", record_match)
    study = decision_study(
        small_set, matchers={"PC": PointCloud()}, rules={}, serial_rules={}, controls={}
    )
    assert matched_types == [PointCloud] * len(small_set.folds)
    assert list(study.table().index) == ["PC"]
    np.testing.assert_array_equal(study.scores("PC", fold=1).values, expected)


def test_decision_study_runs_or_reports_custom_controls(small_set):
    dataset = replace(small_set, folds=(single_gallery_fold(small_set.by_subject()),))
    controls = {"CROPPED": PointCloud(radius=50), "LDA": DepthLDA()}
    study = decision_study(
        dataset, matchers={"PC": PointCloud()}, rules={}, serial_rules={}, controls=controls
    )
    assert (study.methods, study.controls, list(study.skipped)) == (["PC"], ["CROPPED"], ["LDA"])


@pytest.mark.filterwarnings("ignore")
def test_decision_study_gives_same_table_on_dask(small_set, tmp_path, monkeypatch):
    expected = decision_study(small_set).table()
    monkeypatch.setenv("FACEFUSE_CACHE", str(tmp_path))
    cluster = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
    with Client(dashboard_address=None, **cluster) as client, parallel_config("dask"):
        table = decision_study(small_set).table()
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > 0
    assert table.equals(expected)
