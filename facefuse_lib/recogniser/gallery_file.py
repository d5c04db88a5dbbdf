"""The stored gallery: a NumPy `.npz` archive with a JSON header. It is never a pickle."""

import json
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from facefuse_lib.data.files import write_atomically
from facefuse_lib.errors import InputError
from facefuse_lib.recogniser.samples import PHOTOGRAPH, SCANNER_ROUGHNESS
from facefuse_lib.recogniser.templates import Template
from facefuse_lib.recogniser.threshold_calibration import ReferenceScores

HEADER = "facefuse_gallery"  # The name of the archive's member that holds the JSON.
FORMAT_VERSION = 1
MAX_FILE_BYTES = 4_000_000_000  # Uncompressed: about 16,000 scans, with the default matchers.
OWNER_ONLY = 0o600
SETTING_TYPES = {"fpir": float, "fmr": float, "matchers": dict, "rule": dict, "features": dict}
READ_ERRORS = (
    *(OSError, EOFError, zipfile.BadZipFile, zlib.error, RuntimeError, MemoryError),
    *(ValueError, LookupError, TypeError),
)


class StoredGallery(NamedTuple):
    """The content of a gallery file.

    Attributes:
        templates: By identity.
        settings: The target rates, and a signature of the matchers and the rule. It is JSON.
        reference: The calibration, if it is slow to compute again.
    """

    templates: Mapping[str, Sequence[Template]]
    settings: dict[str, Any]
    reference: ReferenceScores | None


def write_gallery(gallery: StoredGallery, path: Path) -> None:
    """Write `gallery` atomically, readable by its owner alone. It replaces only a gallery."""
    entries = [(name, t) for name, templates in gallery.templates.items() for t in templates]
    matcher_names = sorted({name for _, template in entries for name in template.features})
    header = {
        "version": FORMAT_VERSION,
        "settings": gallery.settings,
        "matchers": matcher_names,
        "templates": [[name, t.sensor, t.digest, sorted(t.features)] for name, t in entries],
    }
    arrays: dict[str, Any] = {HEADER: np.frombuffer(json.dumps(header).encode(), np.uint8)}
    for index, name in enumerate(matcher_names):
        arrays[f"features_{index}"] = [t.features[name] for _, t in entries if name in t.features]
    if gallery.reference is not None:
        arrays |= vars(gallery.reference)

    if path.is_file() and path.stat().st_size:
        if not _is_gallery(path):
            raise InputError(f"path={str(path)!r} exists and is no gallery. Choose another name.")
        path.chmod(OWNER_ONLY)  # The new file inherits this one's permissions.
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        temporary_path.chmod(OWNER_ONLY)
        np.savez(file, allow_pickle=False, **arrays)


def _is_gallery(path: Path) -> bool:
    with path.open("rb") as file:
        return HEADER.encode() in file.read(100)  # A zip file starts with its first member's name.


def read_gallery(path: Path) -> StoredGallery:
    """Read what `write_gallery` wrote. Nothing in the file is executed."""
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        if size > MAX_FILE_BYTES:
            raise ValueError(f"it holds {size:,} bytes, over the limit of {MAX_FILE_BYTES:,}")
        with np.load(path, allow_pickle=False) as arrays:
            return _parse_gallery(arrays)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except READ_ERRORS as error:
        raise InputError(
            f"{path} is not a usable gallery: {error}. Give a file that `Recogniser.save` wrote."
        ) from error


def _parse_gallery(arrays: Mapping[str, np.ndarray]) -> StoredGallery:
    header = json.loads(arrays[HEADER].tobytes())
    if header["version"] != FORMAT_VERSION:
        raise InputError(
            f"its format version is {header['version']!r}, and this FaceFuse reads version "
            f"{FORMAT_VERSION}. Upgrade FaceFuse."
        )
    rows = {}
    for index, name in enumerate(header["matchers"]):
        features = arrays[f"features_{index}"]
        expected_count = sum(name in entry[3] for entry in header["templates"])
        if len(features) != expected_count:
            raise ValueError(f"it has {len(features)} {name} templates, not {expected_count}")
        rows[name] = iter(features)

    templates: dict[str, list[Template]] = {}
    for identity, sensor, digest, matcher_names in header["templates"]:
        if sensor not in (PHOTOGRAPH, *SCANNER_ROUGHNESS):
            raise ValueError(f"its sensor {sensor!r} is unknown")
        # A view would keep every subject's features in memory after `remove`.
        copies = {name: next(rows[name]).copy() for name in matcher_names}
        templates.setdefault(str(identity), []).append(Template(copies, sensor, digest))

    reference = None
    if "enrolled" in arrays:
        reference = ReferenceScores(arrays["enrolled"], arrays["simulated"])
        if reference.enrolled.shape[2] != len(templates):
            raise ValueError(f"its calibration is not for its {len(templates)} subjects")
    settings = {key: convert(header["settings"][key]) for key, convert in SETTING_TYPES.items()}
    return StoredGallery(templates, settings, reference)
