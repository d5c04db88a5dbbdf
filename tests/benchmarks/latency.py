"""End-to-end latency on all cores: the studies, the book and the other commands."""

import io
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

import psutil

from facefuse_lib.course.source import SOURCES
from facefuse_lib.data.rap3df import rap3df_index

FACEFUSE = [str(Path(sys.executable).with_name("facefuse"))]
BASELINE_COMMIT = "729d161"
BASELINE_CHAPTERS = range(1, 22)
REPEATS = {"study decision": 3, "study best": 3, "study boosted": 1, "book": 1}
WARM_UP_PROGRAM = """
from facefuse_lib.data.simulation import boosted_set
from facefuse_lib.studies.best import best_study
from facefuse_lib.studies.boosted import Boosting, boosted_study
from facefuse_lib.studies.decision import decision_set, decision_study
from facefuse_lib.data.simulation import DEPTH_CAMERA, simulate
decision_study(decision_set(1, 6)), best_study(simulate([2] * 9, DEPTH_CAMERA))
boosted_study(boosted_set(1, 0.05), Boosting(rounds=12, stride=9))
"""
PYTHON = [sys.executable, "-c"]


def measure_command(label, command, **environment):
    """Run a command, and return its duration and the peak memory of its process tree."""
    start = time.perf_counter()
    peak = 0
    process = psutil.Popen(
        list(map(str, command)), env=os.environ | environment, stdout=subprocess.DEVNULL
    )
    while process.poll() is None:
        try:
            peak = max(peak, sum(p.memory_info().rss for p in [process, *process.children(True)]))
            process.wait(0.25)
        except psutil.Error:  # The wait timed out, or a worker has just exited.
            continue
    assert not process.returncode, command
    result = {"seconds": round(time.perf_counter() - start, 2), "gigabytes": round(peak / 1e9, 2)}
    print(f"{label:45} {result}", flush=True)
    return {label: result}


def measure_cold_and_warm(label, command):
    """Measure a command with empty result and Numba caches, and then with both filled."""
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryDirectory() as numba_cache:
        results = {}
        for state in ("cold", "warm"):
            results |= measure_command(
                f"{label}, {state}", command, FACEFUSE_CACHE=cache, NUMBA_CACHE_DIR=numba_cache
            )
    return results


def compare_with_baseline(*jobs):
    """Run each job from an empty cache, at BASELINE_COMMIT and in this checkout: median times."""
    results = {}
    with tempfile.TemporaryDirectory() as directory:
        archive = subprocess.check_output(["git", "archive", BASELINE_COMMIT], cwd=SOURCES)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(f"{directory}/source", filter="data")
        sources = {"baseline": f"{directory}/source", "current": str(SOURCES)}
        for source in sources.values():  # Numba compiles once per installation, not per run.
            variables = os.environ | {"PYTHONPATH": source, "FACEFUSE_CACHE": f"{directory}/cache"}
            subprocess.run([*PYTHON, WARM_UP_PROGRAM], env=variables, cwd=directory, check=True)

        def measure_job(job, version):
            run_directory = Path(directory, "run")
            shutil.rmtree(run_directory, ignore_errors=True)
            command = [*FACEFUSE, *job.split()]
            if job == "book":
                command += ["--out", run_directory / "site", "--only", *BASELINE_CHAPTERS]
            variables = {
                "FACEFUSE_CACHE": str(run_directory / "cache"),
                "FACEFUSE_DATA": str(run_directory / "data"),  # Empty, as after an installation.
                "PYTHONPATH": sources[version],
            }
            if (job, version) == ("book", "current"):
                del variables["FACEFUSE_CACHE"]  # Fills the empty cache that later parts share.
            timings = measure_command(f"{job}, cold, {version}", command, **variables)
            if job == "book":
                size = sum(path.stat().st_size for path in run_directory.glob("site/**/*"))
                timings[f"book, cold, {version}"]["site megabytes"] = round(size / 1e6)
            elif version == "current":
                timings |= measure_command(f"{job}, warm, current", command, **variables)
            return timings

        for job in jobs or REPEATS:
            runs = [  # The versions alternate, since a machine's speed drifts.
                measure_job(job, "baseline") | measure_job(job, "current")
                for _ in range(REPEATS[job])
            ]
            for label in runs[0]:
                ordered = sorted((run[label] for run in runs), key=lambda t: t["seconds"])
                results[label] = ordered[len(runs) // 2]
    return {"release": results}


def measure_commands():
    results = measure_command("import facefuse_lib", [*PYTHON, "import facefuse_lib"])
    results |= measure_command("facefuse --help", [*FACEFUSE, "--help"])
    with tempfile.TemporaryDirectory() as directory:
        results |= measure_command("course", [*FACEFUSE, "course", directory])
    real_studies = [f"{study} --data rap3df" for study in ("decision", "boosted", "best")]
    for study in real_studies * rap3df_index().exists():
        results |= measure_cold_and_warm(f"study {study}", [*FACEFUSE, "study", *study.split()])
    return {"commands": results}
