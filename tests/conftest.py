import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from hypothesis import settings

from facefuse_lib.cli import main
from facefuse_lib.data.simulation import decision_set
from facefuse_lib.registration import register_dataset

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def reference_data():
    """The directory of real scans, real scores and the second head model."""
    directory = Path(os.environ.get("FACEFUSE_DATA", ""))
    if not (directory / "ict_face_model.npz").exists():
        pytest.skip("FACEFUSE_DATA does not point at the reference data")
    return directory


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """With FACEFUSE_NO_SKIPS set, a missing browser or data set fails instead of skipping."""
    report = yield
    if report.skipped and os.environ.get("FACEFUSE_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"FACEFUSE_NO_SKIPS is set, but the test skipped: {report.longrepr}"
    return report


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FACEFUSE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def small_set():
    """Eight simulated subjects with five or six scans each."""
    return decision_set(seed=7, people=8)


@pytest.fixture(scope="session")
def small_faces(small_set):
    return register_dataset(small_set)


@pytest.fixture(scope="session")
def model(small_faces):
    return next(iter(small_faces.values())).model


@pytest.fixture
def command(capsys):
    """Run `facefuse ARGUMENTS`, and return its status, output and error text."""

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def run_nbmake(tmp_path, pytestconfig):
    """Run one code cell under nbmake with the project's root conftest.py. Return the process."""

    def run(code):
        shutil.copy(pytestconfig.rootpath / "conftest.py", tmp_path)
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
        nbformat.write(notebook, tmp_path / "a.ipynb")
        arguments = [sys.executable, "-m", "pytest", "--nbmake", "a.ipynb"]
        return subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)

    return run


@pytest.fixture
def mutations():
    """A seeded fuzzer: a generator of corrupted copies of a file's bytes."""
    tokens = [
        b"",
        b"\n",
        b",",
        b";",
        b'"',
        b" ",
        b"\0",
        b"\xff",
        b"-",
        b"9" * 30,
        b"nan",
        b"inf",
        b"[",
    ]

    def mutate(content, count=120):
        rng = random.Random(0)
        for _ in range(count):
            corrupted = content
            for _ in range(rng.randint(1, 3)):
                start = rng.randrange(min(len(corrupted), rng.choice([200, 10**9])) + 1)
                end = start + rng.choice([0, 1, 1, 2, 9, 10**9])
                corrupted = (
                    corrupted[:start] + rng.choice([*tokens, rng.randbytes(2)]) + corrupted[end:]
                )
            yield corrupted

    return mutate
