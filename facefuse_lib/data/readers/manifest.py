"""Reading a dataset of scans from a manifest or a directory (chapter 18)."""

import re
from collections.abc import Mapping
from pathlib import Path

from facefuse_lib.data.dataset import Dataset, Fold
from facefuse_lib.data.readers.duplicates import find_duplicates
from facefuse_lib.data.readers.photographs import (
    PHOTO_SUFFIXES,
    PhotographFile,
    is_photograph,
)
from facefuse_lib.data.readers.range_files import Intrinsics
from facefuse_lib.data.readers.scan_file import ScanFile
from facefuse_lib.data.readers.scan_formats import SCAN_SUFFIXES, get_suffix
from facefuse_lib.data.readers.sidecar_files import build_scan_file
from facefuse_lib.data.readers.tables import (
    Table,
    guard_input_file,
    read_text,
    reject_near_duplicate_ids,
)
from facefuse_lib.errors import InputError

ROLES = ("train", "gallery", "validation", "probe")
COLUMNS = ("path", "subject", "role", "image")
SPLIT_NAMES = {*ROLES, "training", "test", "testing", "val", "probes", "query", "enrol", "enroll"}
DEPTH_NAME = re.compile(r"(?i)depth|(?<![a-z])range")
# The other 16-bit streams that depth cameras save.
AUXILIARY_NAME = re.compile(
    r"(?i)infra|amplitude|confidence|disparity|(?<![a-z])(n?ir|conf)(?![a-z])"
)
MAX_SCANS = 50_000
MAX_LISTED_NAMES = 10

FileSource = ScanFile | PhotographFile


def read_manifest(path: Path, camera: Intrinsics | None = None) -> Dataset:
    """Read a CSV with the columns `path` and `subject`, and optionally `role` and `image`."""
    with guard_input_file(path):
        headers = (
            (t, t.find_header("path", "subject")) for t in Table.iter_candidates(read_text(path))
        )
        table, header = next(((t, header) for t, header in headers if header), (None, None))
        if not table or not header:
            raise InputError("a manifest needs a header row with the columns path and subject.")
        header_line, column_indices = header
        rows = table.parse_body(header_line + 1)
        heading_count = len(table.head[header_line])
        if rows.shape[1] > heading_count and (rows[heading_count] != "").all():
            raise InputError(
                f"it has {rows.shape[1]} columns but {heading_count} headings. Name every column."
            )
        _check_scan_count(len(rows))
        subjects = {}
        roles = {}
        images = {}
        first_lines: dict[Path, int] = {}
        for line, row in zip(rows.index, rows.to_numpy(), strict=True):
            name, subject, role, image = (
                row[column_indices[column]] if column in column_indices else ""
                for column in COLUMNS
            )
            name = name.replace("\\", "/")
            role = role.lower()
            if not name or not subject:
                raise InputError(
                    f"line {line} has path={name!r} and subject={subject!r}. Fill in both."
                )
            if role not in ("", *ROLES):
                raise InputError(f"line {line} has role={role!r}. Use one of {', '.join(ROLES)}.")
            first_line = first_lines.setdefault((path.parent / name).resolve(), line)
            if first_line != line:
                raise InputError(
                    f"lines {first_line} and {line} both list {name}. List a scan once."
                )
            subjects[name] = " ".join(subject.split())
            roles[name] = role
            images[name] = path.parent / image.replace("\\", "/") if image else None
        sources: dict[str, FileSource]
        if 2 * sum(is_photograph(path.parent / name) for name in subjects) > len(subjects):
            sources = {name: _build_photograph_file(path.parent, name) for name in subjects}
        else:
            sources = {
                name: build_scan_file(path.parent / name, name, images[name], camera)
                for name in subjects
            }
        unused_columns = [column for column in column_indices if column and column not in COLUMNS]
        notes = _format_name_list("Columns that were not used", unused_columns)
        title = f"{path.resolve().parent.name}/{path.name}"
        return _build_dataset(title, sources, subjects, _build_folds(roles), notes)


def _build_folds(roles: Mapping[str, str]) -> tuple[Fold, ...]:
    """Build one fold from each scan's role, or none if no scan has a role."""
    if not any(roles.values()):
        return ()
    names = {role: tuple(name for name in roles if roles[name] == role) for role in ("", *ROLES)}
    if names[""]:
        raise InputError(f"{names[''][0]} has no role. Give every scan a role, or none of them.")
    return (Fold(names["gallery"], names["probe"], names["validation"], names["train"]),)


def read_directory(directory: Path, camera: Intrinsics | None = None) -> Dataset:
    """Read a directory with one subdirectory per subject, in natural sort order."""
    files = [path.relative_to(directory) for path in directory.glob("*/**/*") if path.is_file()]
    files = [file for file in files if not any(part.startswith((".", "__")) for part in file.parts)]
    files.sort(key=lambda file: (re.sub(r"\d+", lambda n: n[0].zfill(20), file.as_posix()), file))
    photos = {file for file in files if is_photograph(directory / file)}
    selected = [file for file in files if file not in photos and _has_scan_name(file)]
    scanned_subjects = {file.parts[0] for file in selected}
    only_photos = len({file.parts[0] for file in photos} - scanned_subjects) > len(scanned_subjects)
    auxiliary = set() if only_photos else _find_auxiliary_images(selected)
    if only_photos:
        selected = [file for file in files if get_suffix(file) in PHOTO_SUFFIXES]
    selected = [file for file in selected if file not in auxiliary]
    _check_layout(directory, selected)
    subjects = {file.as_posix(): file.parts[0] for file in selected}
    sources: dict[str, FileSource]
    if only_photos:
        sources = {name: _build_photograph_file(directory, name) for name in subjects}
    else:
        sources = {
            name: build_scan_file(directory / name, name, camera=camera) for name in subjects
        }

    used_images = {file.image for file in sources.values() if isinstance(file, ScanFile)}
    unused = [
        file
        for file in files
        if file.as_posix() not in subjects
        and file not in photos
        and get_suffix(file) not in (".json", ".mtl")
        and (directory / file).absolute() not in used_images
    ]
    empty_subjects = sorted({file.parts[0] for file in files} - set(subjects.values()))
    notes = [
        *_format_name_list(
            "Left out, as no scan", [f.as_posix() for f in unused if f not in auxiliary]
        ),
        *_format_name_list(
            "Left out, as infrared or another image that is not named as depth",
            [file.as_posix() for file in unused if file in auxiliary],
        ),
        *_format_name_list("Left out, having no scan", empty_subjects),
    ]
    return _build_dataset(directory.resolve().name, sources, subjects, (), notes)


def _has_scan_name(path: Path) -> bool:
    """Return whether a file's name is that of a scan, and not of documentation or metadata."""
    is_metadata = get_suffix(path) in (".txt", ".csv") and re.search(
        r"readme|notes|licen[cs]e|landmark|fiducial|metadata", path.stem.lower()
    )
    return get_suffix(path) in SCAN_SUFFIXES and not is_metadata


def _find_auxiliary_images(files: list[Path]) -> set[Path]:
    """Return the 16-bit PNG files that are not depth, judging by their path within a subject.

    These are named as another stream, or are not named as depth although the subject's others are.
    """
    names = {file: "/".join(file.parts[1:]) for file in files if get_suffix(file) == ".png"}
    auxiliary = {file for file, name in names.items() if AUXILIARY_NAME.search(name)}
    depth = {file for file, name in names.items() if DEPTH_NAME.search(name)} - auxiliary
    subjects_with_depth = {file.parts[0] for file in depth}
    return auxiliary | {
        file for file in names.keys() - depth if file.parts[0] in subjects_with_depth
    }


def _check_layout(directory: Path, files: list[Path]) -> None:
    """Reject a directory with no scans, with two exports of one scan, or that is split by role."""
    if not files:
        raise InputError(
            f"{directory} has no scans in subdirectories. Give each subject a subdirectory of "
            f"photographs, or of files that end in one of {' '.join(SCAN_SUFFIXES)}, "
            "or give a manifest."
        )
    _check_scan_count(len(files))
    files_by_stem: dict[str, Path] = {}
    for file in files:
        first = files_by_stem.setdefault(str(file)[: -len(get_suffix(file))], file)
        if first != file:
            raise InputError(
                f"{directory}: {first} and {file} seem to be one scan, which would then match "
                "itself. Remove one, or list your scans in a manifest."
            )
    if {file.parts[0].lower() for file in files} <= SPLIT_NAMES:
        raise InputError(
            f"{directory}: its subdirectories, such as {files[0].parts[0]}, are splits and not "
            "subjects. List the scans in a manifest, with the columns path, subject and role."
        )


def _check_scan_count(scan_count: int) -> None:
    """Reject a dataset so large that it is more likely the wrong directory."""
    if scan_count > MAX_SCANS:
        raise InputError(f"{scan_count:,} scans are over the limit of {MAX_SCANS:,}. Use a subset.")


def _build_photograph_file(directory: Path, name: str) -> PhotographFile:
    """Build the source for one file in a dataset of photographs."""
    path = (directory / name).absolute()
    if get_suffix(path) not in PHOTO_SUFFIXES or re.search(r"(?i)(\b|_)(depth|range)", path.stem):
        raise InputError(
            f"{name} seems to be a scan, but most files here are photographs. Remove it; or, for "
            "depth images, export the raw depth as 16-bit PNG."
        )
    return PhotographFile(path, name)


def _build_dataset(
    title: str,
    sources: Mapping[str, FileSource],
    subjects: Mapping[str, str],
    folds: tuple[Fold, ...],
    notes: list[str],
) -> Dataset:
    """Build the dataset without duplicate captures, with notes on what was inferred."""
    spellings = {subject.casefold(): subject for subject in subjects.values()}
    reject_near_duplicate_ids(subjects.values(), spellings.values())
    cropped = {name: re.sub(r"_RAW(?=\.\w+$)", "_F3D", name) for name in sources}  # BU-3DFE.
    originals = {raw: name for raw, name in cropped.items() if name != raw and name in sources}
    originals |= find_duplicates([file for name, file in sources.items() if name not in originals])
    for duplicate, original in originals.items():
        if folds or subjects[duplicate] != subjects[original]:  # Only the user can choose.
            raise InputError(
                f"{duplicate} and {original} are one capture, which would match itself. Remove one."
            )
    sources = {name: file for name, file in sources.items() if name not in originals}
    scans = [file for file in sources.values() if isinstance(file, ScanFile)]
    depth_scales = sorted({file.camera.step for file in scans if file.camera and file.camera.step})
    all_notes = (
        *notes,
        *_format_name_list("Left out, as a copy", [f"{a} (of {b})" for a, b in originals.items()]),
        *_format_name_list(
            "A level of depth, from depth_scale", [f"{s:g} mm" for s in depth_scales]
        ),
        *describe_missing_textures(scans),
        *([] if scans else ["These are photographs, with no 3D shape."]),
    )
    return Dataset(
        title, sources, {name: subjects[name] for name in sources}, folds, notes=all_notes
    )


def describe_missing_textures(scans: list[ScanFile]) -> list[str]:
    """Return a note that lists missing material libraries and texture maps, or no note."""
    paths = {path for file in scans for path in file.materials}
    missing = sorted({path.name for path in paths if not path.is_file()})
    return _format_name_list("Texture files that meshes name, but that were not found", missing)


def _format_name_list(label: str, names: list[str]) -> list[str]:
    """Return a note that lists the first few `names`, or no note if there are none."""
    omitted_count = len(names) - MAX_LISTED_NAMES
    suffix = f", and {omitted_count:,} more" if omitted_count > 0 else ""
    return [f"{label}: {', '.join(names[:MAX_LISTED_NAMES])}{suffix}."] if names else []
