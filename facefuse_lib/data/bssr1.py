"""NIST's BSSR1, set 1: face and fingerprint scores of 517 real subjects (chapter 20)."""

from dataclasses import replace
from pathlib import Path

from facefuse_lib.data.files import get_data_directory
from facefuse_lib.data.readers.score_files import read_scores
from facefuse_lib.errors import InputError
from facefuse_lib.scores import Alias, Scores, Truth, align

REPOSITORY = "https://raw.githubusercontent.com/melissadale/ScoreFusionApp/"
FILES = {  # Each matcher's commit and directory in the repository, and its SHA-256.
    "face-C": (
        "50f6afb9ea1498b810b8c4bf9d756b7f2915046d/ExampleScoreData",
        "324fab742b2b3e848c2f8e1feec7364ddf6eae25482c2a6b91044ed304d38e08",
    ),
    "face-G": (
        "3b69cde8cf21cd3a45655443078c6eb15cfaa6cc/ExampleScoreData",
        "7cf401521978a2a335306c7327acf3af7652427c65d1bdb9fb21ec6d5db21cac",
    ),
    "finger-left": (
        "f2c7bbb0785e1e755c3ab9fef6094ad2f6b7b3f4/App/demo_data",
        "07c97b46d781cbf01a9ae2884864a7e64ed80d667ce6f96107f0de6848bd4eb5",
    ),
    "finger-right": (
        "50f6afb9ea1498b810b8c4bf9d756b7f2915046d/ExampleScoreData",
        "ed8a9718d323b57a42b2a5bb5480cb3501c28b90f2f5845fbdf8218a69670d0f",
    ),
}
FAILURE_CODES = {"face-C": -1.0}
TERMS = """\
BSSR1 is NIST's Biometric Scores Set, release 1. Its set 1 holds comparison scores of 517 real
people from two face matchers and two fingers, and no images. This copy is not NIST's own: it
comes, as matrices, from github.com/melissadale/ScoreFusionApp. We have not confirmed NIST's terms.
Before you publish with it or pass it on, read them, and credit NIST:
https://www.nist.gov/itl/iad/image-group/nist-biometric-scores-set-bssr1"""


def bssr1_folder() -> Path:
    """Return the directory that stores the score files."""
    return get_data_directory() / "scores" / "bssr1"


def has_bssr1() -> bool:
    """Return whether all four files have been downloaded."""
    return all((bssr1_folder() / f"{name}.csv").is_file() for name in FILES)


def fetch_bssr1() -> Path:
    """Download and verify the files that are missing or corrupt, and return their directory."""
    from facefuse_lib.data.download import download_files

    for name, (remote_directory, checksum) in FILES.items():
        download_files({f"{name}.csv": checksum}, REPOSITORY + remote_directory, bssr1_folder())
    return bssr1_folder()


def load_bssr1() -> tuple[dict[str, Scores], Truth]:
    """Load each matcher's aligned similarities by name, and each probe's subject id.

    Each subject has one probe and one template. The failure code of face-C becomes NaN.
    """
    if not has_bssr1():
        raise InputError(
            f"BSSR1 is not in {bssr1_folder()}, or is incomplete. Run `facefuse fetch bssr1`, "
            "or set FACEFUSE_DATA to the directory that holds `scores/bssr1`."
        )
    matrices: list[Scores] = []
    truth: dict[str, str] = {}
    for name in FILES:
        path = bssr1_folder() / f"{name}.csv"
        file = read_scores(path, failure_code=FAILURE_CODES.get(name))
        if file.scores is None or file.truth is None:
            raise InputError(f"{path} is not a matrix. Run `facefuse fetch bssr1` to repair it.")
        matrices.append(replace(file.scores, probes=tuple(map(Alias, file.scores.probes))))
        truth |= {Alias(probe): subject_id for probe, subject_id in file.truth.items()}
    return dict(zip(FILES, align(matrices), strict=True)), truth
