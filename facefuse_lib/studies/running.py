"""Running matchers on one fold: the steps that every study shares."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace

import numpy as np

from facefuse_lib.data.cache import cached
from facefuse_lib.data.dataset import Dataset, Fold
from facefuse_lib.errors import InputError, UnsupportedDataError
from facefuse_lib.estimator import copy_estimator
from facefuse_lib.evaluation.identification import rivals
from facefuse_lib.matchers.matcher import Face, Matcher, make_polarity_error
from facefuse_lib.scores import Alias, Scores, Truth
from facefuse_lib.studies.results import BEST_SINGLE, ORACLE, FoldScores


def match(
    matcher: Matcher[Face],
    gallery: Sequence[Face],
    identities: Sequence[str],
    probes: Sequence[Face],
) -> Scores:
    """Fit a copy of `matcher` and score the probes. The library's matchers use the cache."""
    return cached(_match_anonymised, matcher, gallery, list(identities), probes)


def _match_anonymised(
    matcher: Matcher[Face],
    gallery: Sequence[Face],
    identities: Sequence[str],
    probes: Sequence[Face],
) -> Scores:
    """Fit and score with each face renamed to its `Alias`: `ann/3.ply` would leak the label."""
    matcher = copy_estimator(matcher, Matcher)
    original_names: dict[str, str] = {}

    def anonymise_face(face: Face) -> Face:
        anonymised = copy(face)
        vars(anonymised)["name"] = Alias(face.name)
        original_names[anonymised.name] = face.name
        return anonymised

    try:
        matcher.fit(list(map(anonymise_face, gallery)), identities)
        scores = matcher.score(list(map(anonymise_face, probes)))
    except InputError as error:
        error.args = (re.sub(Alias.PATTERN, lambda alias: original_names[alias[0]], str(error)),)
        raise
    if not isinstance(scores, Scores):
        raise InputError(
            f"{type(matcher).__name__}.score returned {scores!r:.40}. It must return `Scores`."
        )
    return replace(scores, probes=tuple(original_names.get(name, name) for name in scores.probes))


def run_matchers(
    matchers: Mapping[str, Matcher[Face]],
    faces: Mapping[str, Face],
    fold: Fold,
    subjects: Truth,
    skipped: dict[str, str],
) -> FoldScores:
    """Fit each matcher on the fold's gallery, and score its probes and validation scans.

    `skipped` is updated in place with the reason for each matcher that the data cannot support.
    """
    gallery = [faces[name] for name in fold.gallery]
    gallery_ids = [subjects[name] for name in fold.gallery]
    queries = [faces[name] for name in fold.probes + fold.validation]
    result = FoldScores({}, {})
    for name, matcher in matchers.items():
        try:
            scores = match(matcher, gallery, gallery_ids, queries)
        except UnsupportedDataError as error:
            skipped[name] = str(error)
            continue
        result.probes[name] = scores.select(fold.probes)
        if fold.validation:
            result.validation[name] = scores.select(fold.validation)
            if _has_inverted_ranks(result.validation[name], subjects):
                raise make_polarity_error(
                    name, scores.polarity, "On validation scans, the right person"
                )
    return result


def _has_inverted_ranks(scores: Scores, truth: Truth) -> bool:
    """Test whether the mates' mean normalised rank is four standard errors worse than chance."""
    if {truth[probe] for probe in scores.probes}.isdisjoint(scores.identities):
        return False
    better_count, tied_count = rivals(scores, truth)
    ranks = ((better_count + tied_count / 2) / len(scores.identities))[np.isfinite(better_count)]
    return ranks.size > 0 and ranks.mean() > 0.5 + 4 / np.sqrt(12 * ranks.size)


def check_unique_names(*groups: Iterable[str]) -> None:
    """Raise `InputError` if two methods share a name, since names index the result table."""
    counts = Counter(name for group in (*groups, [BEST_SINGLE, ORACLE]) for name in group)
    if duplicates := [name for name, count in counts.items() if count > 1]:
        raise InputError(
            f"The method name {duplicates[0]!r} already names a row of this study's table. "
            "Give your matcher or rule another key."
        )


def describe_unscored(
    folds: Sequence[Mapping[str, Scores]], faces: Mapping[str, Face]
) -> list[str]:
    """Return a note for each matcher that gave a registered probe only NaN in any fold."""
    notes = []
    for name, matrix in folds[0].items():
        unscored_by_fold = [np.isnan(scores[name].values).all(axis=1) for scores in folds]
        rows = zip(matrix.probes, np.any(unscored_by_fold, axis=0), strict=True)
        if count := sum(is_unscored and not faces[probe].failure for probe, is_unscored in rows):
            notes.append(f"{name} gave only NaN to {count:,} registered probes, which are errors.")
    return notes


def describe_data(dataset: Dataset) -> str:
    """Return the scan count, source and subject count, for a study's title."""
    source = "simulated scans" if dataset.simulated else f"scans from {dataset.name}"
    return f"{len(dataset.sources):,} {source}, {len(dataset.by_subject()):,} people"
