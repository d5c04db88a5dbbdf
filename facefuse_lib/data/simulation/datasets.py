"""The book's simulated databases. Their settings were calibrated once and are frozen."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from facefuse_lib.data.dataset import Dataset
from facefuse_lib.data.protocols import rotating_folds, single_gallery_fold
from facefuse_lib.data.scan import Scan
from facefuse_lib.data.simulation.capture import Capture, Conditions
from facefuse_lib.data.simulation.head_model import Person
from facefuse_lib.data.simulation.scanner import DEPTH_CAMERA, STRIPE, Scanner

LASER = Scanner(
    grid=(232, 192),
    field=(290, 240),
    distance=1000,
    baseline=200,
    noise=0.12,
    warp=0.1,
    unevenness=0.3,
    spikes=0.002,
    holes=0.04,
    dropouts=1.3,
)
"""A laser scanner with a photograph, like the Minolta's: accurate to about 0.1 mm."""

SCANNERS = {"stripe": STRIPE, "laser": LASER, "depth camera": DEPTH_CAMERA}

COOPERATIVE = Conditions()
"""Slight changes of pose and expression, as in 3D_RMA."""

VARIED = Conditions(
    turn=(1.0, 0.7, 2.5),
    expression=1.0,
    mildest=0.35,
    light=3,
    ambient=(0.5, 0.65),
    unevenness=1.2,
    fringe=1.0,
)
"""Like Li et al.'s: posed expressions and loose hair. Most are frontal and evenly lit; not all."""

HARD = Conditions(turn=(25, 12, 6), max_turn=45, expression=1.0, light=30, occluded=0.25)
"""Rotations up to 45 degrees, full expressions, and occlusion in a quarter of the captures."""


@dataclass(frozen=True)
class SimulatedScan:
    """A `ScanSource` that simulates one capture of `person` with `scanner`."""

    person: Person
    capture: Capture
    scanner: Scanner
    name: str = "scan"

    def load(self) -> Scan:
        """Simulate the scan. The result is deterministic."""
        head = self.person.head(self.capture.expression, self.capture.strength)
        return self.scanner.scan(head, self.capture, self.name)


def simulate(
    scans_each: Sequence[int],
    scanner: Scanner = STRIPE,
    conditions: Conditions = COOPERATIVE,
    seed: int = 0,
    first: Conditions | None = None,
) -> Dataset:
    """Return a dataset of virtual subjects, with no protocol. Scans are simulated on demand.

    Args:
        scans_each: The number of scans of each subject.
        scanner: The scanner model.
        conditions: The distribution of the captures.
        seed: Selects the subjects and their captures.
        first: Different conditions for each subject's first scan, such as a supervised enrolment.
    """
    # A scan's name must not reveal its subject, nor collide with a name in another dataset.
    scan_ids = iter(np.random.default_rng(seed).permutation(sum(scans_each)))
    dataset_hash = zlib.crc32(np.array([seed, *scans_each], "<i8").tobytes())
    sources = {}
    subjects = {}
    for subject_index, count in enumerate(scans_each):
        for session in range(count):
            rng = np.random.default_rng([seed, subject_index, 1 + session])
            capture = (first if first and session == 0 else conditions).draw(rng)
            name = f"s{dataset_hash % 16**5:05x}-{next(scan_ids):04}"
            sources[name] = SimulatedScan(Person(subject_index, seed), capture, scanner, name)
            subjects[name] = f"P{subject_index:03}"
    return Dataset("simulated", sources, subjects, simulated=True)


def distribute_scans(scan_count: int, subject_count: int) -> list[int]:
    """Return the number of scans per subject, distributed as evenly as possible."""
    indices = range(subject_count)
    return [scan_count // subject_count + (k < scan_count % subject_count) for k in indices]


def decision_set(seed: int = 0, people: int = 106, scanner: Scanner = STRIPE) -> Dataset:
    """Simulate Gökberk and Akarun's set: 617 scans; 318 gallery, 106 validation, 193 probes."""
    dataset = simulate(
        distribute_scans(round(617 * people / 106), people), scanner, COOPERATIVE, seed
    )
    return replace(dataset, folds=rotating_folds(dataset.by_subject()))


def boosted_set(seed: int = 0, size: float = 1.0) -> Dataset:
    """Simulate Li et al.'s set: 945 training scans of 246 subjects; 252 enrolled; 1,108 probes.

    `size` scales all four counts.
    """
    training = distribute_scans(round(945 * size), round(246 * size))
    enrolled = distribute_scans(round((252 + 1108) * size), round(252 * size))
    dataset = simulate(training + enrolled, LASER, VARIED, seed)
    return replace(dataset, folds=(single_gallery_fold(dataset.by_subject(), len(training)),))


def hard_set(seed: int = 0) -> Dataset:
    """Simulate one neutral, near-frontal gallery scan and four `HARD` probes per subject."""
    enrolment = Conditions(turn=(4, 4, 2), expression=0)
    dataset = simulate([5] * 106, DEPTH_CAMERA, HARD, seed, first=enrolment)
    return replace(dataset, folds=(single_gallery_fold(dataset.by_subject()),))


def capstone_set(seed: int = 0) -> Dataset:
    """Simulate 80 uncooperative subjects, with validation scans and 240 probes in four folds."""
    uncooperative = Conditions(turn=(14, 8, 4), max_turn=35, expression=1.0, occluded=0.1)
    dataset = simulate([7] * 80, STRIPE, uncooperative, seed)
    return replace(dataset, folds=rotating_folds(dataset.by_subject()))
