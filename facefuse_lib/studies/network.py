"""A face embedding network, compared and fused with this library's matcher (chapter 21).

The crop and the fusion rule were selected on RAP3DF's first 40 subjects.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from PIL import Image

from facefuse_lib.data.dataset import Dataset
from facefuse_lib.errors import InputError
from facefuse_lib.fusion.arithmetic import Sum
from facefuse_lib.fusion.normalisation import ZScore
from facefuse_lib.matchers.network import Network
from facefuse_lib.parallel import track_progress
from facefuse_lib.registration.crops import face_crop
from facefuse_lib.registration.pipeline import register_dataset
from facefuse_lib.studies.best import PARTS
from facefuse_lib.studies.real_scans import RECORDS
from facefuse_lib.studies.results import FoldScores, Study
from facefuse_lib.studies.running import describe_data, match, run_matchers

RECORD = RECORDS / "rap3df_network.csv"
CROPS: dict[str, dict] = {
    "NETWORK": {},
    "loose crop": {"width": 270},
    "whole crop": {"keep": "all"},
    "surroundings": {"keep": "surroundings"},
}
SUMS = {
    "BEST-2D+3D": ("BEST-3D", "TEXTURE"),
    "NETWORK + BEST-3D": ("NETWORK", "BEST-3D"),
    "NETWORK + TEXTURE": ("NETWORK", "TEXTURE"),
    "all three": ("NETWORK", "BEST-3D", "TEXTURE"),
}


def thumbnail(picture: np.ndarray) -> np.ndarray:
    """Return an untrained baseline embedding: a zero-mean 15 x 15 greyscale image, flattened."""
    pixels = np.array(Image.fromarray(picture).convert("L").resize((15, 15)), float)
    return (pixels - pixels.mean()).ravel()


def network_study(dataset: Dataset, embed: Callable[[np.ndarray], np.ndarray]) -> Study:
    """Evaluate `embed` on each of the `CROPS`, the `PARTS`, and the `SUMS` of their z-scores.

    Args:
        dataset: Scans with photographs, and a protocol with one fold.
        embed: Maps an image of 150 x 150 pixels to an embedding vector.
    """
    if len(dataset.folds) != 1:
        raise InputError(f"len(dataset.folds)={len(dataset.folds)} must be 1: select one fold.")
    faces = register_dataset(dataset)
    (fold,) = dataset.folds
    gallery_ids = dataset.subjects_of(fold.gallery)
    scores = {}
    for label, crop_options in track_progress(CROPS.items(), "Embedding", len(CROPS)):
        gallery, probes = (
            [face_crop(dataset.sources[name], faces[name], **crop_options) for name in names]
            for names in (fold.gallery, fold.probes)
        )
        scores[label] = match(Network(embed), gallery, gallery_ids, probes)
        if not crop_options:
            scores["thumbnail"] = match(Network(thumbnail), gallery, gallery_ids, probes)
    scores |= run_matchers(PARTS, faces, fold, dataset.subjects, {}).probes
    for label, parts in SUMS.items():
        scores[label] = Sum(normaliser=ZScore()).fuse({part: scores[part] for part in parts})
    return Study(
        title=f"A network on {describe_data(dataset)}",
        folds=[FoldScores(scores)],
        truth=dataset.subjects,
        faces=faces,
        controls=[name for name in scores if name not in ("NETWORK", "all three")],
    )


def embed_scans(
    dataset: Dataset, embed: Callable[[np.ndarray], np.ndarray]
) -> dict[str, np.ndarray]:
    """Return the embedding of each scan's face crop. Scans that fail to register are omitted."""
    matcher = Network(embed)
    faces = [face for face in register_dataset(dataset).values() if not face.failure]
    return {
        face.name: matcher.describe(face_crop(dataset.sources[face.name], face))
        for face in track_progress(faces, "Embedding", len(faces))
    }


def recorded_network() -> pd.DataFrame:
    """Load the recorded `probe_table` of `DlibNetwork` on RAP3DF's frontal protocol."""
    return pd.read_csv(RECORD)
