"""An audit of subject labels: finding one person under two ids (chapter 16).

A series is one round of a dataset's poses under one id. Two series are one person's if their
mean embeddings are as similar as the two halves of a typical series, and their ids are equal or
were enrolled consecutively. The embeddings must not come from a matcher that will be scored
against the result, which is model-labelled.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations_with_replacement
from statistics import median_low

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import DisjointSet

from facefuse_lib.data.dataset import Dataset
from facefuse_lib.geometry import unit
from facefuse_lib.scores import Scores, Truth
from facefuse_lib.studies.results import FoldScores, Study

SeriesKey = tuple[int, int]
"""The subject's index in sorted order, and the series' index under that id."""

FIRST_KEY = ["person", "series"]
SECOND_KEY = ["other_person", "other_series"]


def assign_series(dataset: Dataset) -> dict[str, SeriesKey]:
    """Return each scan's series, from the number of scans per pose under its id.

    The k-th scan of a pose is in series k. An id has as many series as its median pose has
    scans; any further scan is a retake, and joins the last series.
    """
    series = {}
    for subject_index, names in enumerate(dataset.by_subject().values()):
        poses = [dataset.poses[name] for name in names]
        series_count = median_low(Counter(poses).values())
        for index, name in enumerate(names):
            repetition = poses[:index].count(poses[index])
            series[name] = (subject_index, min(repetition, series_count - 1))
    return series


def compare_series(
    dataset: Dataset, embeddings: Mapping[str, np.ndarray], enrolment_order: Sequence[str]
) -> pd.DataFrame:
    """Tabulate the cosine `similarity` of the mean embeddings of every two series.

    A series' row against itself compares its even scans with its odd ones. `consecutive` says
    whether the two ids are neighbours in `enrolment_order`.

    Args:
        dataset: Scans with pose labels.
        embeddings: A vector by scan name. Omit the scans that failed to acquire. A series with
            fewer than two vectors is left out.
        enrolment_order: Every subject id.
    """
    centre = np.mean(list(embeddings.values()), axis=0)  # What all faces share is no evidence.
    vectors = defaultdict(list)
    for name, key in assign_series(dataset).items():
        if name in embeddings:
            vectors[key].append(embeddings[name] - centre)
    keys = sorted(key for key in vectors if len(vectors[key]) > 1)
    positions = [enrolment_order.index(subject_id) for subject_id in dataset.by_subject()]
    rows = []
    for first, second in combinations_with_replacement(keys, 2):
        if first == second:
            groups = vectors[first][::2], vectors[first][1::2]
        else:
            groups = vectors[first], vectors[second]
        template, other_template = (unit(np.mean(group, axis=0)) for group in groups)
        is_consecutive = abs(positions[first[0]] - positions[second[0]]) == 1
        rows.append([*first, *second, template @ other_template, is_consecutive])
    return pd.DataFrame(rows, columns=[*FIRST_KEY, *SECOND_KEY, "similarity", "consecutive"])


def find_candidates(pairs: pd.DataFrame) -> tuple[pd.DataFrame, float]:
    """Return the rows of `compare_series` that reach the threshold, and the threshold.

    The threshold is the median similarity of a series' two halves. The rows gain a column,
    `confirmed`: whether the metadata agrees, with ids that are equal or consecutive.
    """
    is_same_id = pairs.person == pairs.other_person
    is_halves = is_same_id & (pairs.series == pairs.other_series)
    threshold = float(pairs.similarity[is_halves].median())
    pairs = pairs.assign(confirmed=is_same_id | pairs.consecutive)
    return pairs[~is_halves & (pairs.similarity >= threshold)], threshold


def audit_labels(dataset: Dataset, pairs: pd.DataFrame) -> dict[str, str]:
    """Return each scan's subject id, after linking the series of each confirmed candidate.

    Linked series take the lowest id whose first series is among them. If there is none, or a
    series has no link, the published id stays. No scan is dropped.
    """
    series = assign_series(dataset)
    groups = DisjointSet(series.values())
    candidates, _ = find_candidates(pairs)
    for row in candidates[candidates.confirmed].itertuples():
        groups.merge((row.person, row.series), (row.other_person, row.other_series))
    subject_ids = list(dataset.by_subject())
    labels = {}
    for name, key in series.items():
        enrolled = [person for person, series_index in groups.subset(key) if series_index == 0]
        labels[name] = subject_ids[min(enrolled, default=key[0])]
    return labels


def relabel_study(study: Study, dataset: Dataset, labels: Truth) -> Study:
    """Judge a study's scores against other `labels`. Nothing is matched or fitted again.

    Each enrolled id takes the label of its first scan. Ids that then share a label become one
    identity, with the better of their scores.
    """
    new_ids = {subject_id: labels[names[0]] for subject_id, names in dataset.by_subject().items()}

    def merge_identities(scores: Scores) -> Scores:
        gallery_ids = [new_ids[identity] for identity in scores.identities]
        merged = Scores.from_templates(scores.values, scores.probes, gallery_ids, scores.polarity)
        return replace(scores, values=merged.values, identities=merged.identities)

    folds = [
        FoldScores({method: merge_identities(scores) for method, scores in fold.probes.items()})
        for fold in study.folds
    ]
    return replace(study, folds=folds, truth=labels)
