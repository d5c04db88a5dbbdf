"""A boosted model as a JSON file with a format version (chapter 15)."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from facefuse_lib.data.files import write_atomically
from facefuse_lib.errors import InputError
from facefuse_lib.features.lbp import BINS, WINDOW
from facefuse_lib.matchers.boosted import MAX_SMOOTHING, RADII, BoostedModel, WindowVote
from facefuse_lib.registration.average_face import GRID, AverageFace
from facefuse_lib.registration.images import IMAGE, DepthFilter

FORMAT = "facefuse boosted model"
FORMAT_VERSION = 2
MAX_FILE_BYTES = 20_000_000  # About 100,000 rounds.


def save_model(model: BoostedModel, path: Path | str) -> None:
    """Write `model` as JSON, with the average face that new scans must be registered to."""
    fields = {
        "format": FORMAT,
        "version": FORMAT_VERSION,
        "votes": [vote._asdict() for vote in model.votes],
        "rounds": model.rounds,
        "radius": model.radius,
        "validation_eer": model.validation_eer,
        "average_face": model.average_face and model.average_face.depth,
        "depth_filter": asdict(model.depth_filter),
    }
    text = json.dumps(fields, default=lambda value: value.tolist())  # NumPy arrays and scalars.
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")


def load_model(path: Path | str) -> BoostedModel:
    """Read a model that `save_model` wrote. Nothing in the file is executed."""
    try:
        if Path(path).stat().st_size > MAX_FILE_BYTES:
            raise ValueError(f"it is over {MAX_FILE_BYTES // 10**6} MB")
        return _parse_model(json.loads(Path(path).read_bytes()))
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(
            f"{path} is not a usable boosted model: {error}. Give one that save_model wrote."
        ) from error


def _parse_model(fields: dict[str, Any]) -> BoostedModel:
    """Build a model from a file's fields. Invalid ones raise ValueError, KeyError or TypeError."""
    if fields["format"] != FORMAT:
        raise ValueError(f"format={fields['format']!r}, not {FORMAT!r}")
    if fields["version"] not in (1, FORMAT_VERSION):
        raise ValueError(f"its format version is {fields['version']}, so upgrade FaceFuse")
    votes = tuple(_parse_vote(vote) for vote in fields["votes"])
    _check_in_range("rounds", fields["rounds"], range(1, len(votes) + 1))
    _check_in_range("radius", fields["radius"], RADII)
    depth = fields["average_face"]
    face = None if depth is None else AverageFace(np.array(depth, float).reshape(GRID.shape))
    depth_filter = _parse_depth_filter(**(fields["depth_filter"] if fields["version"] > 1 else {}))
    validation_eer = tuple(fields["validation_eer"])
    return BoostedModel(
        votes, fields["rounds"], fields["radius"], validation_eer, face, depth_filter
    )


def _parse_vote(fields: dict[str, Any]) -> WindowVote:
    vote = WindowVote(**fields)
    if vote.modality not in ("3D", "2D"):
        raise ValueError(f"modality={vote.modality!r} must be '3D' or '2D'")
    _check_in_range("row", vote.row, range(IMAGE.shape[0] - WINDOW[0] + 1))
    _check_in_range("column", vote.column, range(IMAGE.shape[1] - WINDOW[1] + 1))
    if vote.bin is not None:
        _check_in_range("bin", vote.bin, range(BINS))
    if not np.isfinite(vote.weight + vote.threshold):
        raise ValueError(f"weight={vote.weight} and threshold={vote.threshold} must be finite")
    return vote


def _check_in_range(name: str, value: Any, allowed: range) -> None:
    if type(value) is not int or value not in allowed:  # 3.0 is in a range, but cannot index.
        raise ValueError(
            f"{name}={value!r} must be an integer from {allowed.start} to {allowed.stop - 1}"
        )


def _parse_depth_filter(smoothing: float = 0.0, mean: list | None = None) -> DepthFilter:
    """Build a depth filter from a file's fields. Version 1 had none."""
    image = None if mean is None else np.array(mean, np.float32).reshape(IMAGE.shape)
    if not 0 <= smoothing <= MAX_SMOOTHING:
        raise ValueError(f"smoothing={smoothing} must be from 0 to {MAX_SMOOTHING} mm")
    if image is not None and not np.isfinite(image).all():
        raise ValueError("depth_filter.mean must be finite")
    return DepthFilter(smoothing, image)
