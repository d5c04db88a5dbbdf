"""Opening scan files in millimetres and standard axes, and reporting their frame (chapter 18)."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from facefuse_lib.data.cache import cached
from facefuse_lib.data.dataset import Dataset
from facefuse_lib.data.readers.manifest import (
    describe_missing_textures,
    read_directory,
    read_manifest,
)
from facefuse_lib.data.readers.range_files import Intrinsics
from facefuse_lib.data.readers.scan_file import Frame, ScanFile, compute_extent, parse_length_mm
from facefuse_lib.data.readers.sidecar_files import build_scan_file
from facefuse_lib.data.scan import Scan
from facefuse_lib.errors import InputError, raise_if_system_failure
from facefuse_lib.registration.average_face import REFERENCE_FILE
from facefuse_lib.registration.frame_detection import MAX_SIZE_RATIO, DatasetFrame, detect_frame

SAMPLE_SIZE = 5  # The number of scans from which a dataset's frame is detected.


def _read_sample_clouds(files: Sequence[ScanFile]) -> list[np.ndarray]:
    """Read the raw points of the first readable files, and drop those of atypical extent."""
    clouds = []
    last_error = InputError("There are no scans. Add some.")
    for file in files:
        try:
            clouds.append(file.read_raw().points)
        except InputError as error:
            raise_if_system_failure(error, file.name)
            last_error = error
        if len(clouds) == SAMPLE_SIZE:
            break
    if not clouds:
        raise last_error
    extents = np.array([compute_extent(cloud) for cloud in clouds])
    ratios = extents / np.sort(extents)[len(extents) // 2]
    return [
        cloud
        for cloud, ratio in zip(clouds, ratios, strict=True)
        if 1 / MAX_SIZE_RATIO < ratio < MAX_SIZE_RATIO
    ]


def _add_context(error: InputError, source: str, file: ScanFile) -> InputError:
    """Prefix a frame detection error with its source, and add what a depth image may lack."""
    hint = " Check too that the images are depth, and that the intrinsics are theirs."
    return InputError(f"{source}: {error}{hint if file.camera else ''}")


def _detect_dataset_frame(
    source: str,
    files: Sequence[ScanFile],
    axes: str | None,
    units: str | None,
    subject_count: int,
    _reference_file: Path,
) -> Frame:
    """Run `detect_frame` on a sample of `files`. `_reference_file` only enters the cache key."""
    clouds = _read_sample_clouds(files)
    try:
        return detect_frame(clouds, axes, units, subject_count)
    except InputError as error:
        raise _add_context(error, source, files[0]) from error


def _get_declared_unit(files: Sequence[ScanFile], units: str | None) -> str | None:
    """Return the unit of the raw points, if the cameras or `units` declare it. They must agree."""
    depth_scales = {file.depth_scale_mm for file in files}
    for depth_scale in filter(None, depth_scales if units else ()):
        if not np.isclose(parse_length_mm(str(units)), [depth_scale, 1], rtol=0.01).any():
            raise InputError(
                f"The camera's depth_scale is {depth_scale:g}mm, but --units is {units}. "
                "Correct one of them."
            )
    return units if None in depth_scales else "mm"


def _describe_frame(
    frame: Frame, axes: str | None, units: str | None, has_depth_scale: bool
) -> dict[str, Any]:
    """Return the frame's axes and unit, and the source of each, for JSON."""
    return {
        "axes": frame.axes,
        "axes_source": "given" if axes else "worked out",
        "units": frame.units,
        "units_source": "camera file" if has_depth_scale else "given" if units else "worked out",
    }


def _format_frame_note(description: dict[str, Any]) -> str:
    """Format the result of `_describe_frame` as a note."""
    template = "Read with the axes {axes} ({axes_source}) and the unit {units} ({units_source})."
    if description["axes_source"] != "given":
        template += " A face cannot reveal a mirror, so right-handed axes were assumed."
    return template.format(**description)


def open_dataset(
    source: Path | str,
    *,
    axes: str | None = None,
    units: str | None = None,
    camera: Intrinsics | None = None,
) -> Dataset:
    """Open scans from a manifest, or from a directory with one subdirectory per subject.

    The dataset's `frame` and `notes` report how the files are read.

    Args:
        source: The manifest or directory. A directory's `manifest.csv` is used if it exists.
        axes, units: As in `Frame`. They are detected from a sample of the scans or, if not None,
            validated on it. All scans share their axes.
        camera: The intrinsics of depth images. If None, they are read from a camera file.
    """
    path = Path(source)
    if (path / "manifest.csv").is_file():
        path /= "manifest.csv"
    dataset = read_directory(path, camera) if path.is_dir() else read_manifest(path, camera)
    files = {name: file for name, file in dataset.sources.items() if isinstance(file, ScanFile)}
    if not files:  # Photographs have no frame.
        return dataset
    declared_unit = _get_declared_unit(list(files.values()), units)
    unscaled_files = [file for file in files.values() if not file.depth_scale_mm]
    pool = unscaled_files or list(files.values())
    sample = [pool[k] for k in np.random.default_rng(0).permutation(len(pool))[: 4 * SAMPLE_SIZE]]
    subject_count = len({dataset.subjects[file.name] for file in sample[:SAMPLE_SIZE]})
    frame = cached(
        _detect_dataset_frame,
        str(source),
        sample,
        axes,
        declared_unit,
        subject_count,
        REFERENCE_FILE,
    )
    description = _describe_frame(frame, axes, units, has_depth_scale=not unscaled_files)
    note = _format_frame_note(description)
    if isinstance(frame, DatasetFrame):
        note += " A scan of quite another size gets the unit in which it shows a face."
    sources = {name: replace(file, frame=frame) for name, file in files.items()}
    return replace(dataset, sources=sources, frame=description, notes=(*dataset.notes, note))


def open_scan(
    path: Path | str,
    image: Path | str | None = None,
    *,
    axes: str | None = None,
    units: str | None = None,
    camera: Intrinsics | None = None,
) -> Scan:
    """Open one scan file in millimetres and standard axes. The options are `open_dataset`'s.

    With both `axes` and `units`, frame detection is skipped. A warning is logged if the detected
    frame is not millimetres in x,y,z, or if a mesh's texture files are missing. The scan's name is
    the file name, followed by a digest of its absolute path.
    """
    path = Path(path)
    name = f"{path.name}#{sha256(os.fsencode(path.resolve())).hexdigest()[:8]}"
    file = build_scan_file(path, name, Path(image) if image else None, camera)
    scan = file.read_raw()
    declared_unit = _get_declared_unit([file], units)
    try:
        if axes and declared_unit:
            frame = Frame(axes, declared_unit)
        else:
            frame = detect_frame([scan.points], axes, declared_unit)
    except InputError as error:
        raise _add_context(error, str(path), file) from error
    notes = describe_missing_textures([file])
    if (not axes and frame.axes != "x,y,z") or (not declared_unit and frame.units != "mm"):
        notes.append(
            _format_frame_note(_describe_frame(frame, axes, units, bool(file.depth_scale_mm)))
        )
    for note in notes:
        logging.getLogger(__name__).warning("%s: %s", path.name, note)
    if file.image:  # Its EXIF orientation is resolved by the frame.
        return replace(file, frame=frame).load()
    return replace(scan, points=frame.apply(scan.points))
