"""Detecting one capture in two files. It would match itself, and inflate every accuracy."""

import hashlib
from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.spatial import KDTree

from facefuse_lib.data.cache import cached
from facefuse_lib.data.readers.photographs import PhotographFile
from facefuse_lib.data.readers.scan_file import ScanFile
from facefuse_lib.errors import InputError, raise_if_system_failure
from facefuse_lib.parallel import map_processes, split_chunks

FREQUENCIES = np.random.default_rng(0).normal(0, 2, (3, 15))
# As a fraction of a scan's radius: about 0.02 mm on a head. Rounding moves points less than this,
# and sensor noise more.
MAX_DUPLICATE_DISTANCE = 2.5e-4
CHUNK_SIZE = 32


def _compute_signature(file: ScanFile | PhotographFile) -> np.ndarray:
    """Return shape (16,), invariant to format, point order, origin and unit; NaN if unreadable.

    These are sums of random Fourier features, scaled so that the distance between two signatures
    approximates that between corresponding points. A photograph's is a hash of its pixels.
    """
    try:
        scan = file.read_raw() if isinstance(file, ScanFile) else file.load()
    except InputError as error:  # It is reported when it fails to register.
        raise_if_system_failure(error, file.name)
        return np.full(16, np.nan)
    if scan.photo is not None and not len(scan.points):
        return np.array(list(hashlib.sha256(scan.photo.tobytes()).digest()[:16]))
    points = scan.points - scan.points.mean(axis=0)
    points /= np.sqrt(np.sum(points**2) / len(points)) or 1
    sums = np.array([np.sin(points @ frequency + 1).sum() for frequency in FREQUENCIES.T])
    return np.append(sums / np.sqrt(len(points) * np.sum(FREQUENCIES**2) / 6), len(points))


def _compute_signatures(files: Sequence[ScanFile | PhotographFile]) -> np.ndarray:
    """Return shape (files, 16). This reads every file, so a large dataset is read in parallel."""
    if len(files) <= CHUNK_SIZE:
        return np.array([_compute_signature(file) for file in files])
    task = partial(cached, _compute_signatures)  # A changed file then invalidates only its chunk.
    chunks = split_chunks(files, CHUNK_SIZE)
    return np.vstack(list(map_processes(task, chunks, "Detecting duplicates")))


def find_duplicates(files: Sequence[ScanFile | PhotographFile]) -> dict[str, str]:
    """Map the name of each file that duplicates an earlier one to the name of the earliest."""
    signatures = cached(_compute_signatures, files)
    readable = np.flatnonzero(np.isfinite(signatures).all(axis=1)).tolist()
    tree = KDTree(signatures[readable])
    neighbours = tree.query_ball_point(signatures[readable], MAX_DUPLICATE_DISTANCE)
    pairs = zip(readable, (readable[min(indices)] for indices in neighbours), strict=True)
    return {files[index].name: files[first].name for index, first in pairs if index != first}
