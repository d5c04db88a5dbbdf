"""Per-subject error counts: Doddington's zoo (chapter 20)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from facefuse_lib.evaluation.verification import require_comparable
from facefuse_lib.scores import Scores, Truth, genuine_mask, get_subject_ids, polarity_sign


class Zoo(NamedTuple):
    """Error counts per subject at one threshold. Each array has the shape (subjects,).

    Attributes:
        people: The subject ids: the enrolled identities in order, then any that are not enrolled.
        goat: False non-matches of the subject's probes.
        lamb: False matches of other subjects' probes with the subject's template.
        wolf: False matches of the subject's probes with other subjects' templates.
    """

    people: tuple[str, ...]
    goat: np.ndarray
    lamb: np.ndarray
    wolf: np.ndarray


def errors_by_person(scores: Scores, truth: Truth, threshold: float) -> Zoo:
    """Count the errors that involve each subject. A failed comparison never matches."""
    require_comparable(scores)
    is_genuine = genuine_mask(scores, truth)
    is_match = scores.similarity >= polarity_sign(scores.polarity) * threshold
    false_non_matches = is_genuine & ~is_match
    false_matches = ~is_genuine & is_match

    probe_ids = get_subject_ids(scores, truth)
    subject_ids = tuple(dict.fromkeys([*scores.identities, *probe_ids]))
    membership = np.array(subject_ids)[:, None] == np.array(probe_ids)  # Shape (subjects, probes).
    return Zoo(
        subject_ids,
        goat=membership @ false_non_matches.sum(axis=1),
        lamb=np.pad(false_matches.sum(axis=0), (0, len(subject_ids) - len(scores.identities))),
        wolf=membership @ false_matches.sum(axis=1),
    )


def concentration(errors: ArrayLike) -> np.ndarray:
    """Return the fraction of all errors due to the worst 0, 1, 2, ... subjects: (subjects + 1,).

    >>> concentration([1, 0, 3]).tolist()
    [0.0, 0.75, 1.0, 1.0]
    """
    cumulative_errors = np.append(0, np.cumsum(np.sort(errors)[::-1]))
    return cumulative_errors / max(cumulative_errors[-1], 1)
