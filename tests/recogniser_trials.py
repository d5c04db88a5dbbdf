"""Error rates of a default `Recogniser`, shared by its quick test and its test over many seeds."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from facefuse_lib import Recogniser, Scan, simulate
from facefuse_lib.data.rap3df import load_rap3df
from facefuse_lib.data.simulation import COOPERATIVE, LASER, SCANNERS, Capture, Head, Looks, Person
from facefuse_lib.geometry import move
from facefuse_lib.recogniser import recogniser as recogniser_module
from facefuse_lib.recogniser.samples import FailureToAcquireError, acquire_sample
from facefuse_lib.recogniser.threshold_calibration import compute_threshold

RAP3DF_EXCLUDED_INDICES = {2, 6, 12, 14, 25, 36, 42, 45, 49, 53, 60, 67, 71, 78}


def load_ict_model(data_directory):
    model = dict(np.load(data_directory / "ict_face_model.npz"))
    model["mean"] = model["mean"] - model["mean"][model["landmarks68"][30]]
    return model


def scan_ict_subjects(model, subject_count, rng):
    for _ in range(subject_count):
        shape = model["mean"] + np.tensordot(rng.normal(size=100), model["identity_modes"], 1)
        captures = [COOPERATIVE.draw(rng) for _ in range(3)]
        offsets = [c.strength * model["expression_modes"][rng.integers(24)] for c in captures]
        yield [
            LASER.scan(Head(shape + offset, model["triangles"]), capture)
            for offset, capture in zip(offsets, captures, strict=True)
        ]


def make_mean_head(seed):
    heads = [Person(index, seed).head() for index in range(100)]
    vertices = np.mean([head.vertices for head in heads], axis=0)
    return replace(heads[0], vertices=vertices, looks=Looks())


def load_scans(source, subject_count, seed, data_directory):
    """Return the scans of each subject, and scans of the population's mean face."""
    if source == "RAP3DF":
        dataset = load_rap3df("frontal")
        names = enumerate(dataset.by_subject().values())
        return [dataset.sources_of(n) for k, n in names if k not in RAP3DF_EXCLUDED_INDICES], []
    if source == "ICT":
        model = load_ict_model(data_directory)
        subjects = list(scan_ict_subjects(model, subject_count, np.random.default_rng(seed)))
        mean_head = Head(model["mean"], model["triangles"])
    else:
        dataset = simulate([3] * subject_count, SCANNERS[source], seed=seed)
        subjects = [dataset.sources_of(names) for names in dataset.by_subject().values()]
        mean_head = make_mean_head(seed)
    scanner = SCANNERS.get(source, LASER)
    return subjects, [scanner.scan(mean_head, Capture(yaw=4 * k, seed=k)) for k in range(2)]


@dataclass(frozen=True)
class Acquired:
    """A scan that was registered once, for use with many galleries."""

    face: object


def acquire(scan):
    try:
        return Acquired(acquire_sample(scan))
    except FailureToAcquireError:
        return None


def flatten_colour(scan):
    return Scan(scan.points, scan.name, colours=np.full((len(scan.points), 3), 170, np.uint8))


def crop_upper_half(scan, face):
    is_kept = move(scan.points, face.motion)[:, 1] > -8
    pixels = None if scan.pixels is None else scan.pixels[is_kept]
    return Scan(scan.points[is_kept], scan.name, scan.photo, pixels)


def acquire_subject(sources, subject_index):
    """Return a subject's samples by role. A failure to acquire is None."""
    scans = [source.load() for source in sources]
    samples = [acquire(scan) for scan in scans]
    usable = [index for index, sample in enumerate(samples) if sample]
    probe_index = usable[subject_index % len(usable)]  # RAP3DF's scans differ in pose.
    probe = scans[probe_index]
    return {
        "enrolment": [samples[index] for index in usable[:2]],
        "flat enrolment": [acquire(flatten_colour(scans[usable[0]]))],
        "mated": [sample for index, sample in enumerate(samples) if index not in usable[:2]],
        "ordinary": [samples[probe_index]],
        "flat colour": [acquire(flatten_colour(probe))],
        "upper half": [acquire(crop_upper_half(probe, samples[probe_index].face))],
    }


class Trials:
    """Registers a set of scans once, and measures galleries that are drawn from it."""

    def __init__(self, source, subject_count, seed, data_directory, monkeypatch):
        subjects, mean_faces = load_scans(source, subject_count, seed, data_directory)
        self.subjects = [acquire_subject(scans, index) for index, scans in enumerate(subjects)]
        self.mean_faces = [acquire(scan) for scan in mean_faces]
        monkeypatch.setattr(recogniser_module, "acquire_sample", lambda sample: sample.face)

    def run(self, gallery_size, gallery_count, probe_count, role="enrolment"):
        """Return the outcomes of `identify` and of `verify`, as booleans by kind of probe."""
        identified = defaultdict(list)
        verified = defaultdict(list)
        stride = len(self.subjects) // gallery_count
        for start in range(0, stride * gallery_count, stride):
            subjects = self.subjects[start:] + self.subjects[:start]
            enrolled = subjects[:gallery_size]
            non_mated = subjects[gallery_size:][:probe_count]
            recogniser = Recogniser()
            for index, subject in enumerate(enrolled):
                recogniser.enrol(index, *subject[role])
            identified["mated"] += [
                bool(probe) and recogniser.identify(probe).identity == str(index)
                for index, subject in enumerate(enrolled)
                for probe in subject["mated"]
            ]
            probes = {"mean face": self.mean_faces}
            for kind in ("ordinary", "flat colour", "upper half"):
                probes[kind] = [subject[kind][0] for subject in non_mated]
            for kind, samples in probes.items():
                for answer in map(recogniser.identify, filter(None, samples)):
                    identified[kind].append(answer.accepted)
                    threshold = compute_threshold(recogniser.fmr)  # `verify` uses the same scores.
                    verified[kind] += [score >= threshold for _, score in answer.ranking]
        return identified, verified
