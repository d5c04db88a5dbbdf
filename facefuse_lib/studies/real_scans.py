"""Per-probe results of every study on RAP3DF, with a recorded copy that needs no scans.

`data_scripts/record_rap3df.py` regenerates the copy, and a regression test compares the two.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from facefuse_lib.data.dataset import Dataset
from facefuse_lib.data.rap3df import DEVELOPMENT_PEOPLE, Protocol, load_rap3df
from facefuse_lib.errors import InputError
from facefuse_lib.registration.correspondence import RegisteredFace
from facefuse_lib.studies.ablation import ablation_study
from facefuse_lib.studies.boosted import boosted_study
from facefuse_lib.studies.decision import decision_study
from facefuse_lib.studies.label_audit import audit_labels, relabel_study
from facefuse_lib.studies.results import Study

Labels = Literal["published", "audited"]
RECORDS = Path(__file__).with_name("recorded")
RECORD_PATHS: dict[tuple[Protocol, Labels], Path] = {
    ("rotating", "published"): RECORDS / "rap3df_rotating.csv",
    ("rotating", "audited"): RECORDS / "rap3df_rotating_audited.csv",
    ("frontal", "published"): RECORDS / "rap3df_frontal.csv",
    ("frontal", "audited"): RECORDS / "rap3df_frontal_audited.csv",
    ("halves", "published"): RECORDS / "rap3df_halves.csv",
}
AUDIT_RECORD = RECORDS / "rap3df_series_pairs.csv"
STUDIES: dict[Protocol, Callable[[Dataset], Study]] = {
    "rotating": decision_study,
    "halves": boosted_study,
    "frontal": ablation_study,
}


def probe_table(study: Study, dataset: Dataset) -> pd.DataFrame:
    """Tabulate rank-1 hits (the mean over folds): one row per probe, one column per method.

    The first columns are `person` (the subject's index), `held_out`, `pose` and `failed`.
    `held_out` marks RAP3DF's last 40 published ids, which have been evaluated so often that they
    are a second development set. Shape studies add the registration's `quality`, the visible
    fraction of the face (`seen`), and the head's rotation from the scanner's axis in degrees
    (`turn`).
    """
    subject_indices = {subject_id: index for index, subject_id in enumerate(dataset.by_subject())}
    rows = []
    for name in study.probes:
        face = study.faces[name]
        row: dict = {
            "person": subject_indices[study.truth[name]],
            "held_out": subject_indices[dataset.subjects[name]] >= DEVELOPMENT_PEOPLE,
            "pose": dataset.poses.get(name),
            "failed": bool(face.failure),
        }
        if isinstance(face, RegisteredFace) and not face.failure:
            rotation_angle = np.degrees(np.arccos(min(face.motion[2, 2], 1)))
            row |= {"quality": face.fit.quality, "seen": face.seen.mean(), "turn": rotation_angle}
        rows.append(row)
    hits = {method: study.hits(method).mean(axis=0) for method in study.folds[0].probes}
    return pd.DataFrame(rows).assign(**hits)


def _check_labels(protocol: Protocol, labels: Labels) -> None:
    """Raise `InputError` unless `protocol` can be scored against `labels`."""
    if (protocol, labels) not in RECORD_PATHS:
        raise InputError(
            f"(protocol, labels)={(protocol, labels)} must be one of {list(RECORD_PATHS)}."
        )


def measured(protocol: Protocol, labels: Labels = "published") -> pd.DataFrame:
    """Compute the `probe_table` of one of RAP3DF's three protocols from the scans.

    With `labels="audited"`, the same scores are judged against the result of `audit_labels`,
    which is model-labelled. "halves" has no such table: the audit links ids of its training set
    with ids of its test set.
    """
    _check_labels(protocol, labels)
    dataset = load_rap3df(protocol)
    study = STUDIES[protocol](dataset)
    if labels == "audited":
        study = relabel_study(study, dataset, audit_labels(dataset, load_recorded_audit()))
    return probe_table(study, dataset)


def recorded(protocol: Protocol, labels: Labels = "published") -> pd.DataFrame:
    """Load the recorded copy of `measured(protocol, labels)`. It needs no scans."""
    _check_labels(protocol, labels)
    return pd.read_csv(RECORD_PATHS[protocol, labels])


def load_recorded_audit() -> pd.DataFrame:
    """Load the recorded `compare_series` table of RAP3DF, from dlib's network."""
    return pd.read_csv(AUDIT_RECORD)
