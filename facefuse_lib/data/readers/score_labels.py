"""Ground-truth labels of trials: genuine, impostor or presentation attack."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from facefuse_lib.errors import InputError

UNKNOWN, IMPOSTOR, GENUINE, ATTACK = -1, 0, 1, 2
MAX_LABEL_COUNT = 100  # A column with more distinct values holds names.

CLASS_LABELS = (
    dict.fromkeys(["target", "genuine", "bonafide", "mated", "same", "client"], GENUINE)
    | dict.fromkeys(["nontarget", "impostor", "nonmated", "different", "zeroeffort"], IMPOSTOR)
    | dict.fromkeys(["spoof", "attack", "presentationattack", "fake", "replay", "morph"], ATTACK)
)
# These may be any flag, so under a heading they are labels only if the heading says so.
BOOLEAN_LABELS = dict.fromkeys(["1", "yes", "true", "match", "positive"], GENUINE)
BOOLEAN_LABELS |= dict.fromkeys(["0", "-1", "no", "false", "nonmatch", "negative"], IMPOSTOR)
LABELS = CLASS_LABELS | BOOLEAN_LABELS
SPELLINGS = {
    "tgt": "target",
    "imp": "impostor",
    "imposter": "impostor",
    "diff": "different",
    "spoofed": "spoof",
    "y": "yes",
    "n": "no",
    "nomatch": "nonmatch",
    "mismatch": "nonmatch",
}
# What a column of attack types holds for a trial that is no attack.
LIVE_LABELS = {"real", "live", "alive", "authentic"}
NO_ATTACK = {"", "-", "none", "nan", "na", "n/a", "null", "0", "no", "false", *LIVE_LABELS}
NO_ATTACK |= {no + word for no in ("no", "non", "not") for word in ("attack", "spoof")}
NO_ATTACK |= {label for label, kind in CLASS_LABELS.items() if kind != ATTACK}
ATTACK_TYPE = r"(\dd_?)?[a-z]*(attack|spoof|replay)[a-z]*|(deep)?fake|morph(ed)?|no[nt]live"


def _normalise_label(cell: str) -> str:
    """Return a label's canonical spelling.

    >>> [_normalise_label(cell) for cell in ("Non-Target", "+1.0", "tgt")]
    ['nontarget', '1', 'target']
    """
    label = re.sub(r"[.,]0*(e\+0+)?$|^\+|(?<=[a-z])[-_ ]", "", cell.lower())
    return SPELLINGS.get(label, label)


def is_label(cell: str) -> bool:
    """Return whether a cell is one of `LABELS`, in any spelling."""
    return _normalise_label(cell) in LABELS


def list_labels(column: pd.Series) -> list[str]:
    """Return a categorical column's normalised categories; none if it holds names."""
    categories = column.cat.categories
    return list(map(_normalise_label, categories)) if len(categories) <= MAX_LABEL_COUNT else []


def classify_rows(column: pd.Series, vocabulary: Mapping[str, int]) -> np.ndarray:
    """Return each row's class, or `UNKNOWN` where `vocabulary` lacks its label."""
    labels = map(_normalise_label, column.cat.categories)
    classes = np.array([vocabulary.get(label, UNKNOWN) for label in labels], dtype=np.int8)
    return classes[column.cat.codes]


def is_label_column(column: pd.Series, vocabulary: Mapping[str, int]) -> bool:
    """Return whether over 90% of a column is in `vocabulary`, with at least two classes."""
    if not list_labels(column):
        return False
    class_counts = np.bincount(classify_rows(column, vocabulary) - UNKNOWN)[1:]
    return bool(class_counts.sum() > 0.9 * len(column) and np.count_nonzero(class_counts) > 1)


def parse_labels(column: pd.Series) -> np.ndarray:
    """Return each row's class: `GENUINE`, `IMPOSTOR` or `ATTACK`.

    An unknown label is rejected. So is a second label for genuine or for impostor trials, such
    as -1 beside 0, since it may stand for a further class.
    """
    classes = classify_rows(column, LABELS)
    if (classes == UNKNOWN).any():
        line = column.index[np.argmax(classes == UNKNOWN)]
        raise InputError(
            f"line {line} has the label {column[line]!r}. Write 1 or genuine, 0 or impostor, and "
            "spoof for a presentation attack; or, if that column is no label, give --columns."
        )
    first_rows = column.drop_duplicates()
    first_labels: dict[int, str] = {}
    for line, cell in first_rows.items():
        label = _normalise_label(cell)
        if LABELS[label] != ATTACK and first_labels.setdefault(LABELS[label], label) != label:
            raise InputError(
                f"line {line} has the label {cell!r}, and earlier lines have "
                f"{first_labels[LABELS[label]]!r}. If they are one class, use one label; write "
                "spoof for a presentation attack, and remove trials of any other class."
            )
    return classes


def parse_attack_types(column: pd.Series) -> np.ndarray:
    """Return a mask of the presentation attacks, from a column of attack types or flags."""
    is_attack = [_normalise_label(cell) not in NO_ATTACK for cell in column.cat.categories]
    return np.array(is_attack)[column.cat.codes]


def parse_bona_fide_flags(column: pd.Series) -> np.ndarray:
    """Return a mask of the bona fide presentations, from a column such as `is_live`."""
    vocabulary = BOOLEAN_LABELS | dict.fromkeys([*LIVE_LABELS, "bonafide"], GENUINE)
    vocabulary |= {label: ATTACK for label in list_labels(column) if _is_attack_type(label)}
    classes = classify_rows(column, vocabulary)
    if (classes == UNKNOWN).any():
        line = column.index[np.argmax(classes == UNKNOWN)]
        raise InputError(
            f"line {line} has the bona fide flag {column[line]!r}. Write 1 for bona fide and 0 for "
            "a presentation attack, or give that column another role with --columns."
        )
    return classes == GENUINE


def _is_attack_type(label: str) -> bool:
    return label not in NO_ATTACK and bool(re.fullmatch(ATTACK_TYPE, label))


def is_attack_column(column: pd.Series) -> bool:
    """Return whether a column's values distinguish presentation attacks from bona fide trials."""
    labels = set(list_labels(column))
    unknown_labels = labels - NO_ATTACK
    if "bonafide" in labels:
        return bool(unknown_labels)
    attack_labels = set(filter(_is_attack_type, labels))
    # In other contexts, "print" may be a modality and "mask" an occlusion.
    if labels & NO_ATTACK:
        attack_labels |= {label for label in labels if re.fullmatch("print(ed.*|photo)?", label)}
    if labels & LIVE_LABELS:
        attack_labels |= {label for label in labels if label.endswith("mask")}
    unknown_labels -= attack_labels
    if unknown_labels and (known_labels := attack_labels or labels & LIVE_LABELS):
        raise InputError(
            f"a column has {min(known_labels)!r} beside {min(unknown_labels)!r}, which may or "
            "may not be a presentation attack. Write bonafide for the trials that are not, or "
            "give that column the role attack or skip with --columns."
        )
    return bool(attack_labels)
