"""Registration of whole datasets: build the average face, then register every scan to it."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from facefuse_lib.data.cache import cached, map_scans
from facefuse_lib.data.dataset import Dataset
from facefuse_lib.data.scan import ScanSource
from facefuse_lib.errors import InputError, UnsupportedDataError, raise_if_system_failure
from facefuse_lib.geometry import move
from facefuse_lib.parallel import map_processes
from facefuse_lib.registration.average_face import (
    GRID,
    AverageFace,
    compute_median_face,
    sketch_face,
)
from facefuse_lib.registration.cloud import thin
from facefuse_lib.registration.correspondence import BLUR, RegisteredFace, is_on_face, register
from facefuse_lib.registration.raster import rasterise
from facefuse_lib.registration.search import locate_face

MAX_AVERAGED_SCANS = 48  # More scans hardly change the average.


def refine_average(model: AverageFace, clouds: Sequence[np.ndarray]) -> AverageFace:
    """Register `clouds` to `model`, and return the average of the best two thirds."""
    locate = partial(locate_face, model=model.prepared(), starts=12)
    placements = map_processes(locate, clouds, "Averaging")
    best_first = sorted(zip(placements, clouds, strict=True), key=lambda pair: -pair[0].fit.quality)
    images = []
    for (motion, fit), cloud in best_first[: len(clouds) - len(clouds) // 3]:
        if not fit.failure:
            aligned = move(cloud, motion)
            aligned = aligned[is_on_face(aligned, model)]
            images.append(rasterise(aligned, aligned[:, 2], GRID, BLUR))
    if not images:
        raise InputError(
            f"No face was found in any training scan ({len(clouds)} tried). "
            "Check that they are in millimetres, "
            "with the axes x right, y up and z towards the scanner."
        )
    return compute_median_face(images)


def build_average_face(training: Sequence[ScanSource]) -> AverageFace:
    """Average a sample of the `training` scans, through the cache. Never pass probes."""
    indices = np.random.default_rng(0).permutation(len(training))[:MAX_AVERAGED_SCANS]
    return cached(_compute_average_face, [training[index] for index in indices])


def _compute_average_face(training: Sequence[ScanSource]) -> AverageFace:
    """Run two rounds of `refine_average`, starting from `sketch_face`."""
    loaded = list(map_processes(_load_downsampled, training, "Reading"))
    # An unreadable scan is reported later, when it is registered.
    clouds = [cloud for cloud in loaded if not isinstance(cloud, InputError)]
    if loaded and not clouds:
        raise InputError(str(loaded[-1]))
    if clouds and not any(map(len, clouds)):
        raise UnsupportedDataError("This needs 3D scans. Photographs suit only `study boosted`.")
    return refine_average(refine_average(sketch_face(), clouds), clouds)


def _load_downsampled(source: ScanSource) -> np.ndarray | InputError:
    """Return a scan's points at the model's resolution, or the error from reading it."""
    try:
        return thin(source.load().points, GRID.spacing)
    except InputError as error:
        raise_if_system_failure(error, source.name)
        return error


def register_all(sources: Sequence[ScanSource], model: AverageFace) -> dict[str, RegisteredFace]:
    """Register many scans, on all cores and through the cache. The keys are the scans' names."""
    return map_scans(register, sources, model, "Registering")


def register_dataset(dataset: Dataset) -> dict[str, RegisteredFace]:
    """Register every scan of a dataset to one average face, made from its galleries.

    A dataset with no protocol has no probes yet, so then each subject's first scan is used.
    """
    probes = {name for fold in dataset.folds for name in fold.probes}
    enrolled = {name for fold in dataset.folds for name in fold.gallery} - probes
    enrolled = enrolled or {names[0] for names in dataset.by_subject().values()}
    training = dataset.sources_of(name for name in dataset.sources if name in enrolled)
    return register_all(list(dataset.sources.values()), build_average_face(training))
