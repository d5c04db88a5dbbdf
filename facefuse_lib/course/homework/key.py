"""The lecturer's private directory: the secret, and the answer key of every sheet."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from filelock import FileLock

from facefuse_lib.data.files import write_atomically
from facefuse_lib.data.readers.tables import guard_input_file
from facefuse_lib.errors import InputError

FORMAT_NAME = "facefuse homework key"
FORMAT_VERSION = 2
# Version 1 stores no labels, since each week had these questions.
VERSION_1_LABELS = {
    1: "cost_of_a_threshold baseline icp_on_a_line honest_threshold watch_list "
    "nearest_is_not_the_nose",
    2: "point_cloud_with_a_hole fisher_ratio profile_out_of_depth shape_of_a_patch expression "
    "lda_against_pca curvature_under_noise",
    3: "weighted_sum votes_against_ranks reliable_minority sum_beats_its_members wild_score "
    "breaking_ties",
    4: "best_shortlist wilson paired_signs cascade people_not_probes own_rule",
    5: "lbp_code nearest_histogram second_round moving_lamp noisy_depth joint_boosting",
    6: "terraces cohort false_alarms failures_count errors_by_group printed_photograph",
}
# The attributes that the file format stores under another name.
JSON_NAMES = {
    "explanation": "working",
    "common_mistakes": "slips",
    "signature": "stamp",
    "secret_digest": "check",
}

# Paths relative to the homework directory.
SHEET_DIRECTORY = Path("students")
KEY_DIRECTORY = Path("key")
KEY_PATH = KEY_DIRECTORY / "key.json"
SECRET_PATH = KEY_DIRECTORY / "secret.txt"
INDEX_PATH = KEY_DIRECTORY / "sheets.csv"
ROSTER_PATHS = (KEY_DIRECTORY / "roster.csv", KEY_DIRECTORY / "roster.xlsx")  # One of them exists.
CSV_DIGESTS_PATH = KEY_DIRECTORY / "marks.sha256"  # One line per CSV of marks that was written.
GRADEBOOK_DIGESTS_PATH = KEY_DIRECTORY / "gradebooks.sha256"


@dataclass(frozen=True)
class Solution:
    """The fields of a `Question` that marking needs."""

    title: str
    chapter: int
    answer: float
    tolerance: float
    is_rate: bool
    explanation: str
    common_mistakes: dict[str, float]

    def convert_percentage(self, value: float) -> float:
        """Return `value` as a fraction if a rate is expected and it lies in (1, 100]."""
        return value / 100 if self.is_rate and 1 < value <= 100 else value

    def accepts(self, value: float | None) -> bool:
        """Whether `value` is within `tolerance` of the answer."""
        if value is None:
            return False
        return abs(self.convert_percentage(value) - self.answer) <= self.tolerance


@dataclass(frozen=True)
class SheetRecord:
    """One student's sheet: its file name's stem, its signature and its solutions."""

    stem: str
    signature: str
    solutions: list[Solution]


def _to_json_names(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    return {JSON_NAMES.get(name, name): value for name, value in fields}


def _parse_record(content: dict[str, Any]) -> SheetRecord:
    attribute_names = {json_name: name for name, json_name in JSON_NAMES.items()}
    solutions = [
        Solution(**{attribute_names.get(name, name): value for name, value in fields.items()})
        for fields in content["solutions"]
    ]
    if not re.fullmatch(r"[\w-]+", content["stem"]):
        raise ValueError(f"stem={content['stem']!r} is not a safe file name")
    return SheetRecord(content["stem"], content["stamp"], solutions)


@dataclass(frozen=True)
class Key:
    """One week's answer key.

    Attributes:
        secret_digest: Identifies the secret that generated it.
        labels: Those of the questions' generators, in the sheets' order.
        id_column: The heading of the roster's ids, if the lecturer named it.
    """

    week: int
    secret_digest: str
    students: dict[str, SheetRecord]
    labels: list[str]
    id_column: str | None = None

    @property
    def question_count(self) -> int:
        """The number of questions on each sheet."""
        return len(next(iter(self.students.values())).solutions)

    def save(self, directory: Path) -> None:
        """Write the key into a homework directory."""
        content = {"format": FORMAT_NAME, "version": FORMAT_VERSION}
        content |= asdict(self, dict_factory=_to_json_names)
        text = json.dumps(content, indent=1, ensure_ascii=False)
        write_private_file(text + "\n", directory / KEY_PATH)

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Read the key of a homework directory."""
        path = directory / KEY_PATH
        if not path.exists():
            raise InputError(
                f"{directory} has no {KEY_PATH}. Give the --out of `facefuse homework make`."
            )
        with guard_input_file(path):
            try:
                content = json.loads(path.read_bytes())
                if content["format"] != FORMAT_NAME or content["version"] not in (
                    1,
                    FORMAT_VERSION,
                ):
                    raise InputError(
                        f"it has version={content['version']}, and this FaceFuse reads versions "
                        f"1 to {FORMAT_VERSION}. Use the release that generated it."
                    )
                students = {name: _parse_record(x) for name, x in content["students"].items()}
                if not students:
                    raise ValueError("students is empty")
                week = content["week"]
                if content["version"] == 1:
                    return cls(week, content["check"], students, VERSION_1_LABELS[week].split())
                return cls(
                    week, content["check"], students, content["labels"], content["id_column"]
                )
            except InputError:
                raise
            except (ValueError, LookupError, TypeError, AttributeError) as error:
                raise InputError(
                    f"it is malformed ({type(error).__name__}: {error}). Move it away, and run "
                    "`facefuse homework make` as before: the same secret generates the same key."
                ) from error


def write_private_file(content: str | bytes, path: Path) -> None:
    """Write a file atomically, with mode 0600."""
    with write_atomically(path) as temporary_path:
        temporary_path.touch(0o600)
        temporary_path.write_bytes(content.encode() if isinstance(content, str) else content)


def create_private_directory(directory: Path) -> None:
    """Create a directory of mode 0700 whose contents git ignores, unless it is there already."""
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not (directory / ".gitignore").exists():
        write_private_file("*\n", directory / ".gitignore")


@contextmanager
def lock_homework(directory: Path) -> Iterator[None]:
    """Serialise commands on one homework directory, so that none overwrites another's output."""
    create_private_directory(directory / KEY_DIRECTORY)
    with FileLock(directory / KEY_DIRECTORY / ".lock", mode=0o600):
        yield
