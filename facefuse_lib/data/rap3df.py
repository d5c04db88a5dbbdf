"""RAP3DF V2: Kinect scans of 80 real subjects in six poses, with aligned colour (chapter 16)."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

import numpy as np
from PIL import Image

from facefuse_lib.data.dataset import Dataset, Fold
from facefuse_lib.data.files import get_data_directory
from facefuse_lib.data.protocols import folds_from_turns, single_gallery_fold
from facefuse_lib.data.scan import Scan
from facefuse_lib.errors import InputError, raise_if_system_failure

COMMIT = "460b8873ab9a13e67ae82e0264d6dfbf10461e07"
PUBLISHER = f"https://raw.githubusercontent.com/Piemontez/rap3df-database/{COMMIT}/"
ARCHIVES = {PUBLISHER: f"https://github.com/Piemontez/rap3df-database/archive/{COMMIT}.tar.gz"}
CHECKSUMS = Path(__file__).with_name("rap3df_checksums.txt")
TERMS = """\
RAP3DF V2 holds scans of real people's faces (doi:10.17632/kpdkpcs8zb.4).
Its author's repository allows academic use only: papers and coursework in pattern recognition
or computer vision. Other projects record its Mendeley release as CC BY 4.0; we have not
confirmed that at its source. If you use it, cite doi:10.1016/j.dib.2020.106281."""

Protocol = Literal["rotating", "frontal", "halves"]
POSES = ("front", "left", "right", "up", "down", "burned")  # "burned" is a free pose.
ROWS, COLUMNS = 149, 119
FOCAL_LENGTH = 365.0  # Pixels. It is the Kinect's nominal value: no calibration is published.
DEVELOPMENT_PEOPLE = 40  # FaceFuse's constants were chosen on the first 40, in sorted order.


def rap3df_folder() -> Path:
    """Return the directory that stores the scans."""
    return get_data_directory() / "rap3df"


def rap3df_index() -> Path:
    """Return the path of the index file, which exists once a download is complete."""
    return rap3df_folder() / "rap3df_data_02" / "database.json"


def fetch_rap3df(source: str = PUBLISHER, checksums: Path = CHECKSUMS) -> Path:
    """Download and verify the files that are missing or corrupt, and return their directory."""
    from facefuse_lib.data.download import download_files

    pinned = [line.split() for line in Path(checksums).read_text().splitlines() if line.strip()]
    pinned.sort(key=lambda entry: entry[0].endswith(".json"))  # The index comes last.
    download_files(dict(pinned), source, rap3df_folder(), ARCHIVES.get(source))
    return rap3df_folder()


@dataclass(frozen=True)
class KinectShot:
    """A `ScanSource` for one depth file and its aligned colour image."""

    name: str
    depth_file: Path
    colour_file: Path

    def load(self) -> Scan:
        """Decode the depth values, and back-project them to points."""
        try:
            codes = np.fromfile(self.depth_file, "<u2").reshape(ROWS, COLUMNS)
            with Image.open(self.colour_file) as image:
                photo = np.asarray(image.convert("RGB"))
        except (OSError, ValueError) as error:
            raise_if_system_failure(error, self.name)
            raise InputError(
                f"{self.depth_file} or its colour image is corrupt ({error}). "
                "Run `facefuse fetch rap3df` to repair it."
            ) from error
        rows, columns = np.nonzero(codes)
        # A code is the third byte of a 32-bit float, so the step doubles beyond 1,024 mm.
        code = codes[rows, columns] + 0.5
        depth = np.where(code < 128, 512 + 4 * code, 1024 + 8 * (code - 128))
        x = (columns - (COLUMNS - 1) / 2) * depth / FOCAL_LENGTH
        y = ((ROWS - 1) / 2 - rows) * depth / FOCAL_LENGTH
        points = np.column_stack([x, y, -depth])
        return Scan(points, self.name, photo, np.column_stack([rows, columns]))


def _read_index() -> dict:
    """Return the parsed index file."""
    try:
        return json.loads(rap3df_index().read_bytes())
    except (OSError, ValueError) as error:
        raise_if_system_failure(error, rap3df_index().name)
        raise InputError(
            f"RAP3DF is not in {rap3df_folder()}, or is incomplete. Run `facefuse fetch rap3df`, "
            "or set FACEFUSE_DATA to the directory that holds `rap3df`."
        ) from error


def read_enrolment_order() -> list[str]:
    """Return the subject ids in the order in which the capture program appended them."""
    return _read_index()["_faces"]


def load_rap3df(protocol: Protocol = "rotating", people: slice = slice(None)) -> Dataset:
    """Load the dataset under one of three protocols.

    Args:
        protocol: "rotating": each fold holds out one of a subject's first front, left, right and
            up shots for validation, and enrols the others; the down and free poses are probes.
            "frontal": the first front shot is enrolled, and all others are probes.
            "halves": the first half of the subjects train; the rest follow "frontal".
        people: Which subjects, in sorted order. `slice(DEVELOPMENT_PEOPLE)` is for tuning.
    """
    if protocol not in get_args(Protocol):
        raise InputError(f"protocol={protocol!r} must be one of {get_args(Protocol)}.")
    directory = rap3df_folder()
    index = _read_index()
    sources = {}
    subjects = {}
    poses = {}
    first_shots: dict[str, list[str]] = {pose: [] for pose in POSES}
    for subject_id in sorted(set(index) - {"_faces"})[people]:
        for pose in POSES:
            for shot_index, shot in enumerate(index[subject_id].get(pose) or []):
                depth_file = directory / shot["depth_data_with_bg"]
                colour_file = directory / shot["rgb_with_bg"]
                name = "shot-" + depth_file.stem.removeprefix("depth_bgRm_")
                while name in sources:  # Shot codes are short, and a few repeat.
                    name += "'"
                sources[name] = KinectShot(name, depth_file, colour_file)
                subjects[name] = subject_id
                poses[name] = pose
                if shot_index == 0:
                    first_shots[pose].append(name)

    scans = Dataset("RAP3DF", sources, subjects).by_subject()
    folds: tuple[Fold, ...]
    if protocol == "rotating":
        validations = [first_shots[pose] for pose in POSES[:4]]
        probes = [name for name in sources if poses[name] in POSES[4:]]
        pool = [name for names in validations for name in names]
        folds = folds_from_turns(pool, validations, probes)
    else:
        folds = (single_gallery_fold(scans, len(scans) // 2 if protocol == "halves" else 0),)
    return Dataset("RAP3DF", sources, subjects, folds, poses=poses)
