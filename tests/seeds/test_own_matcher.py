"""`best_study` on every simulated scanner, over five seeds that were fixed in advance."""

from dataclasses import replace

import numpy as np
import pytest

from facefuse_lib.data.dataset import Dataset
from facefuse_lib.data.protocols import rotating_folds
from facefuse_lib.data.simulation.datasets import COOPERATIVE, HARD, LASER, VARIED, simulate
from facefuse_lib.data.simulation.head_model import Head
from facefuse_lib.data.simulation.scanner import DEPTH_CAMERA, STRIPE, WARPED_STRIPE
from facefuse_lib.studies.best import best_study
from facefuse_lib.studies.decision import MATCHERS

SEEDS = (1, 2, 3, 4, 5)
SUBJECT_COUNT = 30


def make_rotating_dataset(scanner, seed):
    """Return one fold of the first paper's protocol: its matchers are tuned, and LDA can run."""
    dataset = simulate([6] * SUBJECT_COUNT, scanner, COOPERATIVE, seed)
    return replace(dataset, folds=rotating_folds(dataset.by_subject())[:1])


def make_ict_dataset(data_directory, seed):
    """Return laser scans of a second head model, each with a blend of five expressions."""
    ict = dict(np.load(data_directory / "ict_face_model.npz"))
    rng = np.random.default_rng(seed)
    mean = ict["mean"] - ict["mean"][ict["landmarks68"][30]]
    identities, expressions = (ict[f"{k}_modes"].astype(float) for k in ("identity", "expression"))
    scanner = replace(LASER, photo=False)
    scans = {}
    subjects = {}
    for subject_index in range(SUBJECT_COUNT):
        shape = mean + np.tensordot(rng.normal(size=100), identities, 1)
        for session_index in range(3):
            blendshapes = expressions[rng.choice(len(expressions), 5, replace=False)]
            head = Head(
                shape + np.tensordot(rng.uniform(0.3, 1, 5), blendshapes, 1), ict["triangles"]
            )
            name = f"{subject_index}-{session_index}"
            scans[name] = scanner.scan(head, COOPERATIVE.draw(rng), name)
            subjects[name] = f"P{subject_index}"
    return Dataset("ICT heads", scans, subjects, simulated=True)


DATASET_FACTORIES = {
    "stripe": lambda seed: make_rotating_dataset(STRIPE, seed),
    "warped stripe": lambda seed: make_rotating_dataset(WARPED_STRIPE, seed),
    "laser": lambda seed: simulate([3] * SUBJECT_COUNT, LASER, VARIED, seed),
    "depth camera": lambda seed: simulate(
        [4] * SUBJECT_COUNT, DEPTH_CAMERA, HARD, seed, COOPERATIVE
    ),
}


def assert_outperforms_single_matchers(datasets):
    """Print every seed's rank-1 rates (see them with `-s`), and compare the means."""
    studies = [best_study(dataset) for dataset in datasets]
    rates = {}
    for name in ("BEST-3D", "BEST-2D+3D", "TEXTURE", *MATCHERS):
        if name in studies[0].folds[0].probes:
            seed_rates = np.array([100 * study.hits(name).mean() for study in studies])
            rates[name] = seed_rates.mean()
            print(f"{name:>10} {seed_rates.mean():5.1f} {seed_rates.round(1)}")
    assert rates["BEST-3D"] >= max(rates.get(name, 0) for name in MATCHERS)
    assert rates.get("BEST-2D+3D", 100) >= rates["BEST-3D"]


@pytest.mark.parametrize("scanner", DATASET_FACTORIES)
def test_best_study_outperforms_single_matchers_on_each_scanner(scanner):
    assert_outperforms_single_matchers(map(DATASET_FACTORIES[scanner], SEEDS))


def test_best_study_outperforms_single_matchers_on_ict_heads(reference_data):
    assert_outperforms_single_matchers(make_ict_dataset(reference_data, seed) for seed in SEEDS)
