import errno
import os
import shutil
import stat
import subprocess
import sys
import time
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facefuse_lib import parallel
from facefuse_lib.data import cache
from facefuse_lib.data.serialise import pack, unpack
from facefuse_lib.data.simulation import STRIPE
from facefuse_lib.errors import InputError
from facefuse_lib.fingerprint import LIBRARY_DIRECTORY, UncacheableError, compute_fingerprints
from facefuse_lib.geometry import rigid_motion
from facefuse_lib.registration import register, register_all

# A copy of the library gets this module, whose function logs each call that is not a cache hit.
MODULE = """
import os, time
import numpy as np
from facefuse_lib.helper import OFFSET

def compute_total(path, factor):
    with open(os.environ["CALL_LOG"], "a") as log:
        log.write("x")
    time.sleep(float(os.environ.get("DELAY", 0)))
    return {"value": np.full(999, int(path.read_text()) * factor + OFFSET)}
"""
PRIVATE = """
_SCALE = 1
def _get_offset(base=1):
    return _SCALE * base
"""
PROGRAM = """
import pathlib, sys
from facefuse_lib.data.cache import cached
from facefuse_lib.job import compute_total
exec(sys.argv[2])
print(cached(compute_total, pathlib.Path("input"), int(sys.argv[1]))["value"][-1])
"""


class Sandbox:
    def __init__(self, directory):
        self.directory = directory
        shutil.copytree(
            LIBRARY_DIRECTORY,
            directory / "facefuse_lib",
            ignore=shutil.ignore_patterns("__py*", "*.npz"),
        )
        (directory / "facefuse_lib/job.py").write_text(MODULE)
        self.write("facefuse_lib/helper.py", "OFFSET = 0")
        self.write("input", "5")

    def write(self, name, text):
        (self.directory / name).write_text(text)

    def start(self, factor=2, setup_code="", delay=0):
        env = os.environ | {"FACEFUSE_CACHE": "cache", "CALL_LOG": "calls.log", "DELAY": str(delay)}
        arguments = [sys.executable, "-B", "-c", PROGRAM, str(factor), setup_code]
        return subprocess.Popen(arguments, cwd=self.directory, env=env, stdout=subprocess.PIPE)

    def run(self, *arguments):
        """Return the result, and the number of cache misses so far."""
        return int(self.start(*arguments).communicate()[0]), len(
            (self.directory / "calls.log").read_text()
        )


@pytest.fixture
def sandbox(tmp_path):
    return Sandbox(tmp_path)


def test_key_covers_arguments_input_files_and_imported_code(sandbox):
    assert sandbox.run() == sandbox.run() == (10, 1)
    assert sandbox.run(3) == (15, 2)
    sandbox.write("input", "6")
    assert sandbox.run() == (12, 3)
    sandbox.write("facefuse_lib/helper.py", "OFFSET = 1")
    assert sandbox.run() == (13, 4)
    sandbox.write("facefuse_lib/cli.py", "# Nothing that the job imports.")
    assert sandbox.run() == (13, 4)


def test_cached_bypasses_source_edited_after_import(sandbox):
    assert sandbox.run(2, "open('facefuse_lib/helper.py', 'w').write('OFFSET = 100')") == (10, 1)
    assert sandbox.run() == (110, 2)


def test_key_covers_reassigned_constant_and_function(sandbox):
    assert sandbox.run() == (10, 1)
    assert sandbox.run(2, "import facefuse_lib.job as job; job.OFFSET = 7") == (17, 2)
    assert sandbox.run(2, "import facefuse_lib.job as job; job.int = lambda text: 1") == (2, 3)
    assert sandbox.run(2, "import facefuse_lib.job as job; job.int = lambda text: 2") == (4, 4)
    assert sandbox.run() == (10, 4)


def test_key_covers_private_constant_and_default_argument(sandbox):
    sandbox.write("facefuse_lib/job.py", MODULE.replace("+ OFFSET", "+ _get_offset()") + PRIVATE)
    prefix = "import facefuse_lib.job as job; "
    assert sandbox.run() == (11, 1)
    assert sandbox.run(2, prefix + "job._SCALE = 3") == (13, 2)
    assert sandbox.run(2, prefix + "job._get_offset.__defaults__ = (5,)") == (15, 3)


def test_key_covers_kernel_imported_from_package(sandbox):
    (sandbox.directory / "facefuse_lib/_kernels").mkdir(exist_ok=True)
    (sandbox.directory / "facefuse_lib/_kernels/__init__.py").touch()
    module = MODULE.replace("+ OFFSET", "+ extra.get_offset()")
    sandbox.write("facefuse_lib/job.py", module + "from facefuse_lib._kernels import extra")
    for offset in (1, 2):
        sandbox.write("facefuse_lib/_kernels/extra.py", f"def get_offset(): return {offset}")
        assert sandbox.run() == (10 + offset, offset)


def test_cached_bypasses_reassigned_kernel_constant(sandbox):
    module = MODULE.replace("+ OFFSET", "+ get_offset()")
    kernel = "import numba\n@numba.njit\ndef get_offset(): return OFFSET"
    sandbox.write("facefuse_lib/job.py", module + kernel)
    prefix = "import facefuse_lib.job as job; "
    assert sandbox.run() == sandbox.run() == (10, 1)
    assert sandbox.run(2, prefix + "job.get_offset(); job.OFFSET = 7") == (10, 2)
    assert sandbox.run(2, prefix + "job.OFFSET = 7") == (17, 3)


def test_fingerprints_reject_file_with_io_error(tmp_path, monkeypatch):
    def raise_eio(*_):
        raise OSError(errno.EIO, "Input/output error")

    (tmp_path / "a.ply").touch()
    monkeypatch.setattr("hashlib.file_digest", raise_eio)
    with pytest.raises(UncacheableError, match=r"a\.ply"):
        compute_fingerprints([tmp_path / "a.ply"])


def test_register_all_applies_reassigned_constant_in_workers(small_set, model, monkeypatch):
    sources = list(small_set.sources.values())[:17]
    before = register_all(sources, model)
    monkeypatch.setattr("facefuse_lib.registration.correspondence.BLUR", 5.0)
    for name, face in register_all(sources, model).items():
        assert np.abs(face.depth - before[name].depth).max() > 0.5
    np.testing.assert_array_equal(face.depth, register(sources[-1], model).depth)


def test_register_all_recomputes_mutated_scan(small_set, model):
    scan = small_set.scan(next(iter(small_set.sources)))
    assert not register_all([scan], model)[scan.name].failure
    scan.points[:, 2] = 0
    assert register_all([scan], model)[scan.name].failure


def test_entries_have_owner_only_permissions(small_set, model, empty_cache):
    empty_cache.mkdir(mode=0o755)
    register_all(list(small_set.sources.values())[:1], model)
    assert {stat.S_IMODE(path.stat().st_mode) for path in empty_cache.iterdir()} == {0o600}


def test_cached_reports_full_disk(empty_cache, monkeypatch):
    def raise_enospc(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(np, "savez", raise_enospc)
    with pytest.raises(InputError, match=r"No space.*FACEFUSE_CACHE"):
        cache.cached(rigid_motion, 10)
    assert not list(empty_cache.glob("*.npz"))


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
        lambda children: (
            st.lists(children)
            | st.tuples(children, children)
            | st.dictionaries(st.text(), children)
        ),
    )
)
def test_pack_round_trips_nested_values(value):
    assert unpack(pack(value)) == value


def test_pack_round_trips_face_with_shared_model(small_faces, model):
    face = next(iter(small_faces.values()))
    restored = unpack(pack(face, model), model)
    assert restored.model is model
    assert compute_fingerprints([restored]) == compute_fingerprints([face])


def test_cached_recomputes_corrupt_or_deleted_entry(sandbox):
    sandbox.run()
    (entry,) = (sandbox.directory / "cache").glob("*.npz")
    original = entry.read_bytes()
    for call_count, corrupted in enumerate(
        [original[:4000], b"", original[:8100] + b"\xff" + original[8101:]], 2
    ):
        entry.write_bytes(corrupted)
        assert sandbox.run() == (10, call_count)
    shutil.rmtree(sandbox.directory / "cache")
    assert sandbox.run() == sandbox.run() == (10, 5)


def test_cached_computes_once_for_concurrent_processes(sandbox):
    processes = [sandbox.start(delay=1), sandbox.start(delay=1)]
    assert [int(process.communicate()[0]) for process in processes] == [10, 10]
    assert (sandbox.directory / "calls.log").read_text() == "x"


def test_fingerprints_distinguish_similar_values():
    zeros = np.zeros(4)
    values = [
        1,
        1.0,
        "1",
        (1,),
        [[1], 2],
        [[1, 2]],
        zeros,
        zeros.reshape(2, 2),
        STRIPE,
        replace(STRIPE, warp=9),
    ]
    assert len(set(compute_fingerprints(values))) == len(values)


def test_cached_reports_unwritable_directory(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("FACEFUSE_CACHE", str(tmp_path / "file" / "cache"))
    with pytest.raises(InputError, match="FACEFUSE_CACHE"):
        cache.cached(cache.get_cache_directory)


def test_trim_cache_evicts_least_recently_used_entries_only(empty_cache, monkeypatch, command):
    monkeypatch.setattr(cache, "MAX_CACHE_BYTES", 5 * 4096)
    empty_cache.mkdir()
    (empty_cache / "thesis-2.npz").write_bytes(bytes(99_999))
    for yaw in (1, 2, 1, 3, 1, 4, 1, 5):
        cache.cached(rigid_motion, yaw)
        time.sleep(0.02)  # Modification times have a coarse resolution.
    is_cached = [cache._get_entry_paths(rigid_motion, [(yaw,)])[0].exists() for yaw in range(1, 6)]
    assert is_cached[:2] == [True, False]  # Entry 1 is the oldest, but was used recently.
    assert is_cached[-1]
    assert str(empty_cache) in command("cache")[1]
    assert command("cache", "--clear")[0] == 0
    assert [path.name for path in empty_cache.iterdir()] == ["thesis-2.npz"]


@pytest.mark.parametrize(("gigabytes", "expected_n_jobs"), [(0.5, 1), (8, 5), (200, -1)])
def test_default_n_jobs_is_limited_by_memory(gigabytes, expected_n_jobs, monkeypatch):
    monkeypatch.setattr(parallel, "cpu_count", lambda: 64)
    memory = SimpleNamespace(available=int(gigabytes * 1e9))
    monkeypatch.setattr(parallel.psutil, "virtual_memory", lambda: memory)
    assert parallel._get_default_n_jobs() == expected_n_jobs


def test_key_is_independent_of_faces_in_memory(small_set, model):
    before = compute_fingerprints([register_all])
    faces = register_all(list(small_set.sources.values())[:1], model)
    assert len(faces) == 1
    assert compute_fingerprints([register_all]) == before
