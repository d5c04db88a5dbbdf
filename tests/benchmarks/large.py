"""Benchmarks of each feature on a typical and a large input, from a seed not used for tuning."""

import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import trimesh
from benchmarks.latency import FACEFUSE, PYTHON, measure_command
from benchmarks.peers import time_call
from photograph_trials import make_background, paste_portrait
from PIL import Image

from facefuse_lib import InputError, Recogniser
from facefuse_lib.data.export import SCAN_FORMATS, write_scan
from facefuse_lib.data.readers.scan_file import ScanFile
from facefuse_lib.data.simulation import DEPTH_CAMERA, LASER, Person, decision_set, simulate
from facefuse_lib.evaluation import cmc, comparisons, eer_interval, equal_error_rate, error_curve
from facefuse_lib.fusion.serial import SerialFusion
from facefuse_lib.matchers import SurfaceFit
from facefuse_lib.registration import locate_face, register, register_dataset, sketch_face
from facefuse_lib.registration.images import face_images
from facefuse_lib.studies.decision import CONTROLS, MATCHERS
from facefuse_lib.studies.results import FoldScores
from facefuse_lib.studies.rules import SCORE_RULES, run_rules

SEED = 9


def measure_call(label, function, *arguments):
    result, duration = time_call(lambda: function(*arguments))
    print(f"{label:45} {duration:.3g} s", flush=True)
    return {label: {"seconds": round(duration, 4)}}, result


def measure_scan_steps(directory):
    results = {}
    model = sketch_face().prepared()
    for grid in (LASER.grid, (840, 700)):
        scan = replace(LASER, grid=grid).scan(Person(5, SEED).head())
        size = f"{len(scan.points):,} points"
        for suffix in SCAN_FORMATS:
            write_scan(scan, path := directory / f"scan.{suffix}")
            ScanFile(path, "scan").load()  # Excludes the reader's imports from the timing.
            results |= measure_call(f"read {suffix}, {size}", ScanFile(path, "scan").load)[0]
        assert not register(scan, model).failure
        results |= measure_call(f"locate_face, {size}", locate_face, scan.points, model)[0]
        results |= measure_call(f"register, {size}", register, scan, model)[0]
        results |= measure_call(f"face_images, {size}", face_images, scan, model)[0]
        program = (
            "from facefuse_lib.studies.own_data import *; from facefuse_lib.registration import *;"
            f"assert not register(open_scan({str(directory / 'scan.ply')!r}), sketch_face()).failure"
        )
        results |= measure_command(f"start, open and register a PLY, {size}", [*PYTHON, program])
    return results


def measure_textured_meshes(directory):
    """Read a grid mesh of a million vertices and two million triangles, with a 2,048-pixel texture."""
    results = {}
    side = 1000
    uv = np.indices((side, side)).reshape(2, -1).T / (side - 1)
    corner_indices = np.arange(side**2).reshape(side, side)[:-1, :-1].reshape(-1, 1)
    triangles = np.vstack(
        [corner_indices + half for half in np.array([[0, side, 1], [1, side, side + 1]])]
    )
    pixels = np.random.default_rng(SEED).integers(256, size=(2048, 2048, 3), dtype=np.uint8)
    texture = trimesh.visual.TextureVisuals(uv, image=Image.fromarray(pixels))
    points = np.column_stack([200 * uv, 20 * np.sin(9 * uv.sum(axis=1))])
    mesh = trimesh.Trimesh(points, triangles, visual=texture, process=False)
    for suffix in ("obj", "glb"):
        mesh.export(path := directory / f"mesh.{suffix}")
        timings, scan = measure_call(
            f"read a textured {suffix}, a million vertices", ScanFile(path, "").load
        )
        assert len(scan.points) == len(scan.colours) == side**2
        results |= timings
    return results


def measure_homework(directory, students):
    """Make and mark week 3's homework. The submissions are blank."""
    roster = directory / "roster.csv"
    output_directory = directory / f"homework-{students}"
    pd.DataFrame({"id": [f"s{k:04}" for k in range(students)]}).to_csv(roster, index=False)
    make = [
        *FACEFUSE,
        "homework",
        "make",
        "--week",
        3,
        "--roster",
        roster,
        "--out",
        output_directory,
    ]
    mark = [*FACEFUSE, "homework", "mark", output_directory, output_directory / "students"]
    mark += ["--csv", output_directory / "marks.csv"]
    results = measure_command(f"homework make, {students} students", make)
    return results | measure_command(f"homework mark, {students} students", mark)


def measure_boosted_study(probe_factor):
    """Run the boosted study with its default training set and gallery, and more probes."""
    program = f"""
from facefuse_lib.data.simulation.datasets import *
from facefuse_lib.studies.boosted import boosted_study
data = simulate(distribute_scans(945, 246) + distribute_scans(252 + {probe_factor} * 1108, 252), LASER, VARIED, {SEED})
boosted_study(replace(data, folds=(single_gallery_fold(data.by_subject(), 246),))).table()
"""
    return measure_command(f"boosted_study, {probe_factor * 1108:,} probes", [*PYTHON, program])


def measure_score_files(directory):
    results = {}
    rng = np.random.default_rng(SEED)
    for probes, subject_count in ((500, 100), (5000, 1000)):
        probe, gallery = np.divmod(np.arange(probes * subject_count), subject_count)
        files = [directory / "a.txt", directory / "b.txt"]
        size = f"{len(probe):,} rows"
        for file in files:
            scores = rng.normal(size=len(probe)) + 3 * (gallery == probe % subject_count)
            table = pd.DataFrame(dict(enumerate([gallery, probe % subject_count, probe, scores])))
            table.to_csv(file, sep=" ", header=False, index=False, float_format="%.6f")
        results |= measure_command(f"scores, {size}", [*FACEFUSE, "scores", files[0]])
        fuse = [*FACEFUSE, "scores", *files, "--html", directory / "report.html"]
        results |= measure_command(f"scores, two files and a report, {size}", fuse)
    return results


def measure_decision_study(subject_count):
    """Time the decision study in a new process, and then each step of its first fold."""
    program = f"from facefuse_lib.studies.decision import *; decision_study(decision_set({SEED}, {subject_count})).table()"
    results = measure_command(f"decision_study, {subject_count} people", [*PYTHON, program])
    data = decision_set(SEED, subject_count)
    faces = register_dataset(data)
    fold = data.folds[0]
    truth = data.subjects

    def score_probes(matcher, gallery, probes):
        fitted = matcher.fit([faces[name] for name in gallery], data.subjects_of(gallery))
        return fitted.score([faces[name] for name in probes])

    def record_timing(label, function, *arguments):
        timings, result = measure_call(f"{label}, {subject_count} people", function, *arguments)
        results.update(timings)
        return result

    matched = FoldScores({}, {})
    for name, matcher in MATCHERS.items():
        scores = record_timing(
            name, score_probes, matcher, fold.gallery, fold.probes + fold.validation
        )
        matched.probes[name] = scores.select(fold.probes)
        matched.validation[name] = scores.select(fold.validation)
    for name, matcher in {"SF": SerialFusion(), **CONTROLS}.items():
        record_timing(name, score_probes, matcher, fold.gallery, fold.probes)
    record_timing("SurfaceFit", score_probes, SurfaceFit(), fold.gallery[::3], fold.validation)
    fused_scores = record_timing("all 13 rules", run_rules, SCORE_RULES, matched, truth, {})["SUM"]
    pairs = comparisons(fused_scores, truth)
    record_timing(
        "EER, DET and CMC",
        lambda: (equal_error_rate(pairs), error_curve(pairs), cmc(fused_scores, truth)),
    )
    record_timing("EER interval", eer_interval, fused_scores, truth)
    return results


LOAD_PROGRAM = """
import sys, time
from facefuse_lib import Recogniser
start = time.perf_counter()
Recogniser.load(sys.argv[1]).identify(sys.argv[2])
print(time.perf_counter() - start)
"""


def measure_recogniser(directory, subject_count, kind):
    """Time a `Recogniser` with one depth-camera scan, or one photograph, per subject."""
    data = simulate([2] * subject_count, DEPTH_CAMERA if kind == "scans" else LASER, seed=SEED)
    recogniser = Recogniser()
    scans = {subject_id: data.sources_of(names) for subject_id, names in data.by_subject().items()}
    for subject_id, (source, _) in scans.items():
        with suppress(InputError):  # A failure to enrol.
            recogniser.enrol(subject_id, source if kind == "scans" else source.load().photo)
    probes = [source.load() for _, source in list(scans.values())[:9]]
    if kind == "scans":
        probe_path = directory / "probe.ply"
        write_scan(probes[0], probe_path)
    else:
        probes = [write_phone_photograph(directory, k, scan) for k, scan in enumerate(probes)]
        probe_path = probes[0]

    durations = [time_call(partial(recogniser.identify, probe))[1] for probe in probes]
    recogniser.save(directory / "gallery.npz")
    command = [sys.executable, "-c", LOAD_PROGRAM, directory / "gallery.npz", probe_path]
    seconds = {
        "the first identify": durations[0],
        "identify": np.median(durations[1:]),
        "load and identify": np.median([float(subprocess.check_output(command)) for _ in range(3)]),
    }
    print(subject_count, kind, seconds, flush=True)
    return {
        f"{step}, {subject_count} {kind}": {"seconds": round(duration, 4)}
        for step, duration in seconds.items()
    }


def write_phone_photograph(directory, index, scan):
    """Write a JPEG of 12 megapixels with a simulated face in a cluttered scene."""
    scene = make_background(index, (4032, 3024))
    paste_portrait(scene, Image.fromarray(scan.photo), 2000 + 1500j, 7 + 0.5j)
    path = directory / f"{index}.jpg"
    scene.save(path, quality=92)
    return path


def run_benchmarks():
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        results = measure_textured_meshes(directory) | measure_score_files(directory)
        results |= measure_homework(directory, 60) | measure_homework(directory, 600)
        for subject_count, kind in product((5, 1000), ("scans", "photographs")):
            results |= measure_recogniser(directory, subject_count, kind)
    return {"large": results}


def measure_scaling():
    """Time each step of a study against the scan density and the number of subjects."""
    with tempfile.TemporaryDirectory() as directory:
        results = measure_scan_steps(Path(directory))
    return {
        "growth": results
        | measure_decision_study(106)
        | measure_decision_study(1000)
        | measure_boosted_study(10)
    }
