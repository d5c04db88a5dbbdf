"""A disk cache for results that are slow to compute. It is always safe to delete.

A key covers the arguments, the content of input files, and the code and constants that they use.
Above `MAX_CACHE_BYTES`, the least recently used entries are evicted.
"""

import os
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from filelock import FileLock
from platformdirs import user_cache_path

from facefuse_lib.data.files import write_atomically
from facefuse_lib.data.scan import ScanSource
from facefuse_lib.data.serialise import Packed, pack, unpack
from facefuse_lib.errors import InputError
from facefuse_lib.fingerprint import UncacheableError, compute_fingerprints, mark_immutable
from facefuse_lib.memo import refresh_code_versions
from facefuse_lib.parallel import map_processes, split_chunks

CHUNK_SIZE = 16  # Scans per cache entry, and per task of a worker.
MAX_CACHE_BYTES = 2_000_000_000
MIN_FILE_BYTES = 4096  # Even an empty lock file counts as one disk block.
CORRUPT_ENTRY_ERRORS = (OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile)
Result = TypeVar("Result")


def get_cache_directory() -> Path:
    """Return `FACEFUSE_CACHE` if it is set, and otherwise the user's cache directory."""
    return Path(os.environ.get("FACEFUSE_CACHE") or user_cache_path("facefuse"))


def list_cache_files() -> dict[Path, os.stat_result]:
    """Return the entries and lock files, most recently used first. Other files are ignored."""
    statuses = {}
    for path in get_cache_directory().glob("*"):
        if re.fullmatch(r"\w+-[0-9a-f]{32}\.(npz|lock)", path.name):
            with suppress(OSError):  # Another process may have evicted it.
                statuses[path] = path.stat()
    return dict(sorted(statuses.items(), key=lambda item: -item[1].st_mtime))


def trim_cache(max_bytes: int) -> None:
    """Evict the least recently used entries until the rest occupy at most `max_bytes`."""
    total_bytes = 0
    for path, status in list_cache_files().items():
        total_bytes += max(status.st_size, MIN_FILE_BYTES)
        if total_bytes > max_bytes:
            with suppress(OSError):
                path.unlink()


def cached(function: Callable[..., Result], *arguments: Any) -> Result:
    """Return `function(*arguments)`, memoised on disk.

    A call that involves code from outside the library is always computed, and is not stored.
    """
    (path,) = _get_entry_paths(function, [arguments])
    if path is None:
        return function(*arguments)
    with _lock_entry(path):
        if not (packed := _read_entry(path)):
            refresh_code_versions()
            packed = pack(function(*arguments))
            _write_entry(path, packed)
            trim_cache(MAX_CACHE_BYTES)
    return unpack(packed)


def map_scans(
    job: Callable[[ScanSource, Any], Result], sources: Sequence[ScanSource], model: Any, label: str
) -> dict[str, Result]:
    """Return `job(source, model)` by scan name, computed in parallel. Its arrays are read-only.

    Results are cached per chunk of `CHUNK_SIZE` scans, so an interrupted run resumes, and a
    modified file invalidates only its chunk. `label` is the title of the progress bar.
    """
    name_counts = Counter(source.name for source in sources)
    for name, count in name_counts.items():
        if count > 1:
            raise InputError(f"{count} scans have name={name!r}. Give each scan a unique name.")
    chunks = split_chunks(list(sources), CHUNK_SIZE)
    paths = _get_entry_paths(job, [(model, chunk) for chunk in chunks])
    entries = [_read_entry(path) for path in paths]
    if not all(entries):
        with _lock_entry(paths[0]):
            # Another process may have written some while this one waited for the lock.
            entries = [entry or _read_entry(p) for entry, p in zip(entries, paths, strict=True)]
            missing = [index for index, entry in enumerate(entries) if not entry]
            refresh_code_versions()
            task = partial(_process_chunk, job, model.prepared())
            computed = map_processes(task, [chunks[index] for index in missing], label)
            for index, packed in zip(missing, computed, strict=True):
                _write_entry(paths[index], packed)
                entries[index] = packed
        trim_cache(MAX_CACHE_BYTES)
    results = [result for entry in entries for result in unpack(entry, model, writeable=False)]
    mark_immutable(results)
    return dict(zip(name_counts, results, strict=True))


def _process_chunk(job: Callable, model: Any, sources: Sequence[ScanSource]) -> Packed:
    """Return the serialised results of one task of `map_scans`."""
    return pack([job(source, model) for source in sources], model)


def _get_entry_paths(function: Callable, calls: Sequence[Any]) -> Sequence[Path | None]:
    """Return the entry's path for each tuple of arguments in `calls`; None if uncacheable."""
    try:
        keys = compute_fingerprints((function, pack, call) for call in calls)
    except UncacheableError:
        return [None] * len(calls)
    return [get_cache_directory() / f"{function.__name__}-{key}.npz" for key in keys]


@contextmanager
def _translate_cache_errors() -> Iterator[None]:
    """Turn an `OSError` from a read-only or full cache directory into a message with a remedy."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write to the cache in {get_cache_directory()}: {error.strerror}. "
            "Free some disk space, or set FACEFUSE_CACHE to a writable directory."
        ) from error


def _lock_entry(path: Path | None) -> AbstractContextManager:
    """Acquire an entry's inter-process lock, so that concurrent processes compute it only once."""
    if path is None:
        return nullcontext()
    with _translate_cache_errors():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        return FileLock(path.with_suffix(".lock"), mode=0o600).acquire()


def _read_entry(path: Path | None) -> Packed:
    """Return an entry, or an empty dict if it is missing or fails the zip file's checksum."""
    if path is not None:
        with suppress(*CORRUPT_ENTRY_ERRORS), path.open("rb") as file:
            with suppress(OSError):
                os.utime(path)  # Eviction goes by modification time.
            return dict(np.load(file))
    return {}


def _write_entry(path: Path | None, packed: Packed) -> None:
    """Write an entry atomically, and with mode 0600, since it contains biometric data."""
    if path is not None:
        with _translate_cache_errors(), write_atomically(path) as temporary_path:
            temporary_path.touch()
            temporary_path.chmod(0o600)
            with temporary_path.open("wb") as file:
                np.savez(file, allow_pickle=False, **packed)
