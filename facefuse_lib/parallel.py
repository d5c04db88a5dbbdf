"""Parallel maps, over fixed chunks so that results do not depend on the number of workers.

All cores are used, as far as memory allows, unless ``joblib.parallel_config`` says otherwise.
It can also send the work to a Dask cluster.
"""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from threading import current_thread
from typing import TypeVar

import psutil
from joblib import Parallel, cpu_count, delayed, effective_n_jobs
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from facefuse_lib.fingerprint import ContentHasher, UncacheableError, hash_code

WORKER_MEMORY_BYTES = 350_000_000  # Approximate.
Item = TypeVar("Item")
Result = TypeVar("Result")


def split_chunks(items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    """Split `items` into consecutive chunks of length `size`; the last may be shorter."""
    return [items[start : start + size] for start in range(0, len(items), size)]


@cache
def _get_threadpool_controller() -> ThreadpoolController:
    """Return the controller of the BLAS and OpenMP thread pools, which is slow to construct."""
    return ThreadpoolController()


def map_threads(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Map `function` over `items` in a thread pool: for short tasks that release the GIL."""
    is_nested = current_thread().name.startswith(__name__)  # Nested submission would deadlock.
    if is_nested or len(items) < 2:
        return [function(item) for item in items]
    executor = _get_executor(get_active_backend()[1] or -1, os.getpid())
    with _get_threadpool_controller().limit(limits=1):
        return list(executor.map(function, items))


@cache
def _get_executor(n_jobs: int, _process_id: int) -> ThreadPoolExecutor:
    """Return a persistent pool: joblib's costs 10 ms per call. A forked process gets a new one."""
    return ThreadPoolExecutor(effective_n_jobs(n_jobs), thread_name_prefix=__name__)


def _get_default_n_jobs() -> int:
    """Return one worker per core, within a quarter of the free memory: chapters run in parallel."""
    max_workers = psutil.virtual_memory().available // (4 * WORKER_MEMORY_BYTES)
    if max_workers >= cpu_count():
        return -1  # Under Dask, this also means every worker of the cluster.
    return max(max_workers, 1)


def map_processes(
    function: Callable[[Item], Result], items: Sequence[Item], label: str
) -> Iterator[Result]:
    """Map `function` over `items` in worker processes, in order, with `label` on a progress bar.

    Workers import the library from disk, so if this process has patched it, the work runs here.
    """
    hasher = ContentHasher(strict=False)
    hasher.digest((function, items[:1]))
    modules = frozenset(hasher.modules)
    task = delayed(partial(_call_if_code_matches, modules, _try_hash_code(modules), function))
    n_jobs = 1 if len(items) < 2 else get_active_backend()[1] or _get_default_n_jobs()
    results = Parallel(n_jobs=n_jobs, return_as="generator", max_nbytes=None)(map(task, items))
    for result, item in zip(track_progress(results, label, len(items)), items, strict=True):
        yield result[0] if result else call_single_threaded(function, item)


def track_progress(steps: Iterable[Item], label: str, total: int) -> Iterable[Item]:
    """Wrap `steps` in a progress bar, which appears after 0.5 s in a terminal or a notebook."""
    options = {"file": sys.stdout} if "ipykernel" in sys.modules else {"disable": None}
    return tqdm(steps, label, total, leave=False, delay=0.5, **options)


def _try_hash_code(modules: frozenset[str]) -> bytes | None:
    """Return the `hash_code` of `modules`, or None if their source or functions were modified."""
    with suppress(UncacheableError):
        return hash_code(modules)
    return None


@cache
def _matches_code(modules: frozenset[str], code_digest: bytes | None) -> bool:
    """Whether `modules` have `code_digest` in this process. In a worker they never change."""
    return code_digest is not None and code_digest == _try_hash_code(modules)


def _call_if_code_matches(
    modules: frozenset[str], code_digest: bytes | None, function: Callable, item: object
) -> list:
    """Return `[function(item)]`, or `[]` if this worker's library differs from the caller's."""
    return [call_single_threaded(function, item)] if _matches_code(modules, code_digest) else []


def call_single_threaded(function: Callable[[Item], Result], item: Item) -> Result:
    """Call `function` with one BLAS thread, since rounding depends on the thread count."""
    with _get_threadpool_controller().limit(limits=1):
        return function(item)
