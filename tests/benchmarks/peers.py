"""Benchmarks against the fastest peer libraries: same input, one thread, results compared first.

Each benchmark returns our time and the peer's in seconds, and a note. Where the peer would take
minutes, it runs on a subset and its time is scaled; the note then says "extrapolated".
"""

import json
import os
import re
import subprocess
import tempfile
import time
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
from benchmarks.latency import FACEFUSE, PYTHON
from joblib import parallel_config
from threadpoolctl import threadpool_limits

from facefuse_lib.data.open3d_import import import_open3d
from facefuse_lib.data.simulation import boosted_set, decision_set
from facefuse_lib.evaluation import equal_error_rate, estimate_interval
from facefuse_lib.features.adaboost import adaboost
from facefuse_lib.features.lbp import BINS, lbp_bins, window_histograms
from facefuse_lib.features.pair_features import build_window_pool
from facefuse_lib.features.stump_search import LANES, LEVELS
from facefuse_lib.fusion.serial import shortlist_distances
from facefuse_lib.geometry import move, pose_difference, rigid_motion
from facefuse_lib.matchers import PointCloud, draw_pairs
from facefuse_lib.registration import Surface, icp, register_dataset
from facefuse_lib.scores import Comparisons, positions
from facefuse_lib.studies.boosted import boosted_study


def time_call(function, repeats=1):
    """Return the result of `function`, and the median duration of `repeats` calls in seconds."""
    durations = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        durations.append(time.perf_counter() - start)
    return result, float(np.median(durations))


def benchmark_icp(faces):
    open3d = import_open3d()
    peer = open3d.pipelines.registration
    to_vector = open3d.utility.Vector3dVector
    model = next(iter(faces.values())).model
    offset = rigid_motion(8, -6, 4, (4, -3, 5))
    rng = np.random.default_rng(0)
    points = move(rng.choice(model.points, 4000) + rng.normal(0, 0.5, (4000, 3)), offset)
    target = open3d.geometry.PointCloud(to_vector(model.points))
    target.normals = to_vector(model.normals)
    sparse, dense = (open3d.geometry.PointCloud(to_vector(p)) for p in (points[::20], points))

    def run_peer():
        transform = np.eye(4)
        estimator = peer.TransformationEstimationPointToPlane()
        for source, iterations in ((sparse, 5), (dense, 1)):
            criteria = peer.ICPConvergenceCriteria(max_iteration=iterations)
            result = peer.registration_icp(source, target, 20, transform, estimator, criteria)
            transform = result.transformation
        return transform

    _, setup_seconds = time_call(lambda: Surface(model.points, model.normals), 3)
    schedule = [(200, 20)] * 5 + [(None, 20)]
    transform, seconds = time_call(
        lambda: icp(points, model.surface, schedule=schedule).motion, 200
    )
    peer_transform, peer_seconds = time_call(run_peer, 50)
    errors = [max(pose_difference(t, np.linalg.inv(offset))) for t in (transform, peer_transform)]
    assert errors[0] < errors[1] + 0.1
    note = f"Open3D; pose errors {errors[0]:.2f} and {errors[1]:.2f}"
    return seconds, peer_seconds, f"{note}; our lookup table takes {setup_seconds:.3f} s, once"


def benchmark_serial_fusion(faces):
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    dataset = decision_set()
    problems = []
    for fold in dataset.folds:
        gallery, probes = (
            [faces[name] for name in names if not faces[name].failure]
            for names in (fold.gallery, fold.probes)
        )
        gallery_ids = [dataset.subjects[face.name] for face in gallery]
        scores = PointCloud().fit(gallery, gallery_ids).score(probes)
        vectors = [np.array([face.points.ravel() for face in part]) for part in (probes, gallery)]
        shortlists = np.argsort(scores.values)[:, :20]
        problems.append((*vectors, positions(gallery_ids, scores.identities), shortlists))
    distances, seconds = time_call(lambda: [shortlist_distances(*p) for p in problems], 3)
    probes, gallery, gallery_labels, shortlists = problems[0]

    def run_peer(index):
        is_shortlisted = np.isin(gallery_labels, shortlists[index])
        templates = gallery[is_shortlisted]
        labels = gallery_labels[is_shortlisted]
        lda = LinearDiscriminantAnalysis().fit(templates, labels)
        residuals = lda.transform(templates) - lda.transform(probes[index : index + 1])
        return labels[np.linalg.norm(residuals, axis=1).argmin()]

    peer_decisions, peer_seconds = time_call(lambda: [run_peer(index) for index in range(60)])
    # The peer does not regularise, so its decisions differ. Ours must be no less accurate.
    probe_ids = [dataset.subjects[n] for n in dataset.folds[0].probes if not faces[n].failure]
    expected = positions(probe_ids[:60], scores.identities)
    accuracy = np.mean(shortlists[np.arange(60), distances[0][:60].argmin(axis=1)] == expected)
    peer_accuracy = np.mean(peer_decisions == expected)
    assert accuracy >= peer_accuracy
    note = (
        f"scikit-learn, extrapolated from 60 probes; rank-1 {accuracy:.0%} and {peer_accuracy:.0%}"
    )
    return seconds, peer_seconds * sum(map(len, distances)) / 60, note


def benchmark_lbp(study):
    from skimage.feature import local_binary_pattern
    from skimage.filters.rank import windowed_histogram

    image = study.faces[study.learning[0]].grey
    window = np.ones((20, 15), np.uint8)
    bins = lbp_bins(image).copy()
    expected = 300 * windowed_histogram(bins, window, n_bins=BINS)[10:129, 7:111]
    np.testing.assert_allclose(window_histograms(bins)[..., :BINS], expected, atol=1e-3)

    def run_peer():
        codes = local_binary_pattern(image, 8, 1, "nri_uniform").astype(np.uint8)
        return windowed_histogram(codes, window, n_bins=BINS)

    _, seconds = time_call(lambda: window_histograms(lbp_bins(image)), 300)
    _, peer_seconds = time_call(run_peer, 20)
    return seconds, peer_seconds, "scikit-image; same histograms from the same codes"


def benchmark_boosting(study, learner, rounds, stride):
    """Boost the full study's depth images. The peer gets one block of features in `stride`."""
    import lightgbm

    names = [name for name in study.learning if not study.faces[name].failure]
    first, second, labels = draw_pairs([study.truth[name] for name in names], 11_000)
    bins = np.array([lbp_bins(study.faces[name].depth) for name in names])
    next(
        adaboost([build_window_pool(bins, first, second, learner, 50)[0]], labels)
    )  # Numba compiles.
    (pool, _), feature_seconds = time_call(lambda: build_window_pool(bins, first, second, learner))
    _, seconds = time_call(lambda: list(islice(adaboost([pool], labels), rounds)))

    subset = pool._replace(table=pool.table[::stride].copy())
    columns = [subset.values(feature).astype("u1") for feature in range(len(subset.table) * LANES)]
    matrix = np.array([column for column in columns if column.any()]).T.copy()
    options = {"objective": "binary", "num_leaves": 2, "max_bin": 64, "is_unbalance": True}
    options |= {"num_threads": 1, "force_col_wise": True, "learning_rate": 0.3, "verbose": -1}
    booster, peer_seconds = time_call(
        lambda: lightgbm.train(options, lightgbm.Dataset(matrix, labels > 0), rounds)
    )
    margins = sum(
        stump.alpha * stump.answers(subset.values(stump.feature))
        for stump, _ in islice(adaboost([subset], labels), rounds)
    )
    eers = [
        equal_error_rate(Comparisons.from_labels(labels, scores))
        for scores in (margins, booster.predict(matrix))
    ]
    assert eers[0] < eers[1] + 0.02
    scale = len(pool.table) / len(subset.table)
    extrapolation = f", extrapolated from 1/{scale:.0f} of the features" * (stride > 1)
    gigabytes = (pool.table.nbytes + len(pool.table) * LANES * LEVELS * 8) / 1e9
    note = (
        f"LightGBM{extrapolation}; we use {gigabytes:.2f} GB; training EERs {eers[0]:.3f} and "
        f"{eers[1]:.3f}; {rounds} rounds; both include {feature_seconds:.1f} s for the features"
    )
    return seconds + feature_seconds, peer_seconds * scale + feature_seconds, note


def benchmark_eer():
    import bob.measure

    values = np.random.default_rng(0).normal(size=(5000, 5000)) + 3 * np.eye(5000)
    pairs = Comparisons(values.diagonal(), values[~np.eye(5000, dtype=bool)])
    bob.measure.eer(pairs.impostor[:99], pairs.genuine[:99])  # It compiles on first use.
    eer, seconds = time_call(lambda: equal_error_rate(pairs), 5)
    peer_eer, peer_seconds = time_call(lambda: bob.measure.eer(pairs.impostor, pairs.genuine))
    assert abs(eer - peer_eer) < 1e-3
    return seconds, peer_seconds, "bob.measure"


def generate_trials(trial_count):
    """Return the labels and scores of independent trials, of which about 1% are genuine."""
    rng = np.random.default_rng(0)
    labels = rng.random(trial_count) < 0.01
    return labels, rng.normal(3 * labels)


def benchmark_interval(peer_resamples=1000):
    """Time the EER's interval from labels and scores. Ours is the slower of its two units."""
    import score_analysis

    labels, scores = generate_trials(1_000_000)

    def run_peer():
        config = score_analysis.BootstrapConfig(nb_samples=peer_resamples)
        peer_scores = score_analysis.Scores.from_labels(labels, scores, pos_label=True)
        return peer_scores.bootstrap_ci(lambda sample: sample.eer()[1], config=config)

    (peer_low, peer_high), peer_seconds = time_call(run_peer)
    durations = {}
    for subject_ids in (None, np.arange(len(labels)) % 10_000):
        interval, seconds = time_call(
            lambda ids=subject_ids: estimate_interval(
                Comparisons.from_labels(labels, scores, subject_ids=ids), resamples=1000
            ),
            repeats=5,
        )
        tolerance = 0.25 * (peer_high - peer_low)
        np.testing.assert_allclose(
            [interval.low, interval.high], [peer_low, peer_high], 0, tolerance
        )
        durations[interval.resampling_unit] = seconds
    extrapolation = f", extrapolated from {peer_resamples} resamples" * (peer_resamples != 1000)
    note = (
        f"we take {durations['subject']:.2f} s by subject and {durations['trial']:.2f} s by trial"
    )
    peer_seconds *= 1000 / peer_resamples
    return max(durations.values()), peer_seconds, f"score-analysis{extrapolation}; {note}"


def time_score_commands(row_count):
    """Return each command's seconds from its start to its table of error rates, with no plots."""
    labels, scores = generate_trials(row_count)
    table = pd.DataFrame({"label": np.where(labels, 1, -1), "score": scores})
    # pyeer reads the same rows from one file per class.
    tables = {"trials.txt": table, "genuine.txt": table[labels], "impostor.txt": table[~labels]}
    pyeer = [*PYTHON, "from pyeer.eer_info import get_eer_info_cmd; get_eer_info_cmd()"]
    numpy_1_shim = "import numpy; numpy.trapz = numpy.trapezoid"  # bob.measure needs the old name.
    bob = [*PYTHON, f"{numpy_1_shim}; from bob.measure.script.commands import metrics; metrics()"]
    commands = {
        "facefuse": [*FACEFUSE, "scores", "trials.txt", "--json", "result.json"],
        "pyeer": [*pyeer, "-g", "genuine.txt", "-i", "impostor.txt", "-np", "-rf", "json"],
        "bob.measure": [*bob, "--decimal", "5", "trials.txt"],
    }
    thread_limits = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS")
    environment = os.environ | dict.fromkeys([*thread_limits, "LOKY_MAX_CPU_COUNT"], "1")
    outputs = {}
    durations = {}
    with tempfile.TemporaryDirectory() as directory:
        for name, rows in tables.items():
            rows.to_csv(
                Path(directory, name), sep=" ", header=False, index=False, float_format="%.6f"
            )
        for name, command in commands.items():
            outputs[name], durations[name] = time_call(
                lambda command=command: subprocess.check_output(
                    command, cwd=directory, env=environment, text=True
                )
            )
        result = json.loads(Path(directory, "result.json").read_text())
        pyeer_report = json.loads(Path(directory, "pyeer_report.json").read_text())
    (eer,) = result["eer"].values()
    pyeer_eer = pyeer_report["Stats for genuine.txt"]["EER"]
    bob_fmr = float(re.search(r"False Positive Rate +([\d.]+)%", outputs["bob.measure"])[1]) / 100
    np.testing.assert_allclose([pyeer_eer, bob_fmr], eer, 0, 1 / labels.sum())
    return durations


def benchmark_scores_command(row_count=5_000_000):
    time_score_commands(20_000)  # bob.measure compiles its kernels on first use.
    durations = time_score_commands(row_count)
    seconds = durations.pop("facefuse")
    note = ", ".join(f"{name} {duration:.1f} s" for name, duration in durations.items())
    return seconds, min(durations.values()), note


def run_benchmarks():
    faces = register_dataset(decision_set())
    study = boosted_study(boosted_set())
    benchmarks = {
        "icp": lambda: benchmark_icp(faces),
        "serial": lambda: benchmark_serial_fusion(faces),
        "lbp": lambda: benchmark_lbp(study),
        "boost_chi2": lambda: benchmark_boosting(study, "chi2", rounds=100, stride=1),
        "boost_bins": lambda: benchmark_boosting(study, "bins", rounds=100, stride=101),
        "eer": benchmark_eer,
        "interval": benchmark_interval,
        "scores_command": benchmark_scores_command,
    }
    import_open3d()
    ratios = {}
    details = {}
    for name, benchmark in benchmarks.items():
        with threadpool_limits(1), parallel_config(n_jobs=1):
            seconds, peer_seconds, note = benchmark()
        ratios[name] = peer_seconds / seconds
        details[name] = {"ours": seconds, "peer": peer_seconds, "note": note}
        summary = f"{seconds:.4g} s against {peer_seconds:.4g} s ({note})"
        print(f"{name:14} {ratios[name]:7.1f}x  {summary}", flush=True)
    return {"ratios": ratios, "peers": details}
