"""A pretrained face network: Davis King's ResNet, which is in the public domain (chapter 21)."""

import bz2
import hashlib
from dataclasses import dataclass, field
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from facefuse_lib.data.files import get_data_directory
from facefuse_lib.errors import InputError

WEIGHTS_FILE_NAME = "dlib_face_recognition_resnet_model_v1.dat.bz2"
WEIGHTS_URL = "https://github.com/davisking/dlib-models"
UNPACKED_SHA256 = "55533b28a95800a551ba546ba62fe69625c7e95a7061c338adffead08719da30"


def _get_default_weights_path() -> Path:
    """Return the default path of the weights: in `networks`, under the data directory."""
    return get_data_directory() / "networks" / WEIGHTS_FILE_NAME


@dataclass(frozen=True)
class DlibNetwork:
    """Maps a crop of 150 x 150 pixels to a 128-dimensional embedding. It downloads nothing.

    Attributes:
        weights: The path of the published weights file, still compressed.
    """

    weights: Path = field(default_factory=_get_default_weights_path)

    def __post_init__(self) -> None:
        object.__setattr__(self, "weights", Path(self.weights))  # The cache hashes a Path's file.

    @property
    def missing(self) -> str | None:
        """The instruction to install a missing requirement, or None if there is none."""
        if not self.weights.is_file():
            return (
                f"Download {WEIGHTS_FILE_NAME} from {WEIGHTS_URL}, and save it as {self.weights}."
            )
        if not find_spec("dlib"):
            return "Install dlib, with `pip install dlib` or from conda-forge."
        return None

    def __call__(self, picture: np.ndarray) -> np.ndarray:
        if picture.shape != (150, 150, 3):
            raise InputError(
                f"picture.shape={picture.shape} must be (150, 150, 3): use crops of size 150."
            )
        if remedy := self.missing:
            raise InputError(f"dlib's network is not available. {remedy}")
        return np.array(_load_network(self.weights).compute_face_descriptor(picture))


@cache
def _load_network(weights: Path) -> Any:
    """Verify the checksum of `weights`, and load the network."""
    try:
        content = bz2.decompress(weights.read_bytes())
    except (OSError, ValueError):
        content = b""
    if hashlib.sha256(content).hexdigest() != UNPACKED_SHA256:
        raise InputError(
            f"weights={weights} does not have the checksum of {WEIGHTS_FILE_NAME}. "
            f"Download it from {WEIGHTS_URL}, and do not unpack it."
        )
    import dlib

    with TemporaryDirectory() as directory:
        unpacked_path = Path(directory, "weights.dat")
        unpacked_path.write_bytes(content)
        return dlib.face_recognition_model_v1(str(unpacked_path))
