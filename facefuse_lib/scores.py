"""Score types shared by matchers, fusion rules and evaluation (chapter 1)."""

import hashlib
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from facefuse_lib.errors import InputError

Polarity = Literal["distance", "similarity"]
Truth = Mapping[str, str]
"""Ground truth: the subject id of each probe name. A pandas Series is accepted too."""

GENUINE_LABELS = {"1", "true", "yes", "genuine", "mated", "target", "tgt", "client", "bonafide"}
GENUINE_LABELS |= {"same", "match", "positive"}
IMPOSTOR_LABELS = {"0", "-1", "false", "no", "impostor", "imposter", "imp", "nonmated", "nontarget"}
IMPOSTOR_LABELS |= {"different", "diff", "nonmatch", "mismatch", "negative", "spoof", "attack"}
LABELS_REMEDY = "For labels and scores, use Comparisons.from_labels(labels, scores)."
MIN_AUC_MARGIN = 0.05  # A matcher's AUC differs from 0.5 by more than this,
MIN_AUC_Z_SCORE = 3  # and by more than this many standard errors.
MAX_AUC_SAMPLE_SIZE = 100_000  # Scores per class.


def polarity_sign(polarity: Polarity) -> int:
    """Return the factor, +1 or -1, that converts scores of this polarity to similarities."""
    if polarity not in ("distance", "similarity"):
        raise InputError(f"polarity={polarity!r} must be 'distance' or 'similarity'.")
    return 1 if polarity == "similarity" else -1


def detect_polarity(values: np.ndarray, is_genuine: np.ndarray) -> Polarity | None:
    """Return the polarity that the Mann-Whitney test shows, or None for chance-level scores."""
    genuine, impostor = (values[mask & ~np.isnan(values)] for mask in (is_genuine, ~is_genuine))
    genuine = genuine[:: 1 + len(genuine) // MAX_AUC_SAMPLE_SIZE]
    impostor = np.sort(impostor[:: 1 + len(impostor) // MAX_AUC_SAMPLE_SIZE])
    n, m = len(genuine), len(impostor)
    if not n or not m:
        return None
    ranks = impostor.searchsorted(genuine, "left") + impostor.searchsorted(genuine, "right")
    auc = ranks.mean() / (2 * m)
    standard_error = np.sqrt((n + m + 1) / (12 * n * m))
    if abs(auc - 0.5) <= max(MIN_AUC_MARGIN, MIN_AUC_Z_SCORE * standard_error):
        return None
    return "similarity" if auc > 0.5 else "distance"


class Alias(str):
    """A pseudonym for a scan's name, which could reveal the subject to a matcher or rule."""

    PATTERN = r"scan#[0-9a-f]{16}"
    original: str

    def __new__(cls, name: str) -> Self:
        alias = super().__new__(cls, f"scan#{hashlib.sha256(ascii(name).encode()).hexdigest():.16}")
        alias.original = name
        return alias

    def __getnewargs__(self) -> tuple[str]:
        return (self.original,)


@dataclass(frozen=True, eq=False, repr=False)
class Scores:
    """A score matrix: one row per probe and one column per enrolled identity.

    Attributes:
        values: Shape (probes, identities). NaN is a failed comparison.
        probes: The name of each row. It carries no ground truth.
        identities: The label of each column.
        polarity: "distance" if smaller is more similar, "similarity" if larger is.
        ranks_all: False for votes, which do not rank the identities that received none.
        comparable: False if the scale differs between rows, so that no global threshold applies.

    >>> scores = Scores.distances([[0.2, 0.9], [0.7, 0.4]], identities=["Ann", "Bo"])
    >>> scores.decisions()
    ['Ann', 'Bo']
    """

    values: np.ndarray
    probes: tuple[str, ...]
    identities: tuple[str, ...]
    polarity: Polarity
    ranks_all: bool = True
    comparable: bool = True

    def __post_init__(self) -> None:
        polarity_sign(self.polarity)
        if isinstance(self.values, pd.DataFrame):
            _get_axis_labels(self.values.index, self.probes, "probes")
            _get_axis_labels(self.values.columns, self.identities, "identities")
            object.__setattr__(self, "values", _to_floats(self.values, "values"))
        if self.values.shape != (len(self.probes), len(self.identities)):
            raise InputError(
                f"values.shape={self.values.shape} does not match len(probes)={len(self.probes)} "
                f"and len(identities)={len(self.identities)}. Give one row per probe and one "
                "column per identity."
            )
        if len(set(self.probes)) < len(self.probes):
            raise InputError(
                f"probes has the duplicate name {_find_duplicate(self.probes)!r}. "
                "Give each row a unique name."
            )
        if len(set(self.identities)) < len(self.identities):
            raise InputError(
                f"identities has the duplicate label {_find_duplicate(self.identities)!r}. "
                "Use Scores.from_templates for several templates per identity."
            )

    @classmethod
    def distances(
        cls,
        values: ArrayLike,
        probes: Sequence[str] | None = None,
        identities: Sequence[str] | None = None,
    ) -> Self:
        """Create scores where smaller is more similar.

        `probes` and `identities` default to a DataFrame's index and columns, and otherwise to
        "0", "1", and so on. A Series is one probe's row. Labels are stored as strings.
        """
        if isinstance(values, pd.Series):
            values = values.to_frame().T
        matrix = np.atleast_2d(_to_floats(values, "values"))
        if isinstance(values, pd.DataFrame):
            rows, columns = values.axes
        else:
            rows, columns = map(pd.RangeIndex, matrix.shape[:2])
        return cls(
            matrix,
            _get_axis_labels(rows, probes, "probes"),
            _get_axis_labels(columns, identities, "identities"),
            "distance",
        )

    @classmethod
    def similarities(
        cls,
        values: ArrayLike,
        probes: Sequence[str] | None = None,
        identities: Sequence[str] | None = None,
    ) -> Self:
        """Create scores where larger is more similar. Labels are as for `distances`."""
        return replace(cls.distances(values, probes, identities), polarity="similarity")

    @classmethod
    def from_templates(
        cls, values: ArrayLike, probes: Sequence[str], owners: Sequence[str], polarity: Polarity
    ) -> Self:
        """Reduce scores against templates to the best score of each identity.

        Args:
            values: Shape (probes, templates).
            probes: The name of each row.
            owners: The subject id of each template. A Series that is indexed by a DataFrame's
                column labels is aligned with them. The result's columns are sorted.
            polarity: The polarity of `values` and of the result.
        """
        if isinstance(values, pd.DataFrame):
            probes = _get_axis_labels(values.index, probes, "probes")
            if isinstance(owners, pd.Series) and values.columns.isin(owners.index).all():
                owners = owners.loc[values.columns]
        template_ids = np.asarray(owners)
        order = np.argsort(template_ids, kind="stable")
        identities, starts = np.unique(template_ids[order], return_index=True)
        best = np.fmax if polarity_sign(polarity) > 0 else np.fmin  # Both ignore NaN.
        reduced = best.reduceat(_to_floats(values, "values")[:, order], starts, axis=1)
        return cls(reduced, _to_strings(probes), tuple(map(str, identities)), polarity)

    def to_frame(self) -> pd.DataFrame:
        """Return a copy of `values`, with `probes` as its index and `identities` as its columns."""
        return pd.DataFrame(self.values, list(self.probes), list(self.identities), copy=True)

    @property
    def similarity(self) -> np.ndarray:
        """The values as similarities: distances are negated."""
        return self.values if self.polarity == "similarity" else -self.values

    def select(
        self, probes: Sequence[str] | None = None, identities: Sequence[str] | None = None
    ) -> Self:
        """Reindex the rows and columns by label. An unknown label gets NaN scores."""
        probes = self.probes if probes is None else _to_strings(probes)
        identities = self.identities if identities is None else _to_strings(identities)
        if (probes, identities) == (self.probes, self.identities):
            return self
        rows = positions(probes, self.probes)
        columns = positions(identities, self.identities)
        values = self.values
        if -1 in rows or -1 in columns:
            values = np.pad(values, (0, 1), constant_values=np.nan)  # Index -1 is now NaN.
        values = values.take(rows, axis=0).take(columns, axis=1)
        return replace(self, values=values, probes=probes, identities=identities)

    def leaders(self) -> np.ndarray:
        """Return the rank-1 mask, shape (probes, identities): True at each row's best scores."""
        similarity = self.similarity
        return similarity == np.fmax.reduce(similarity, axis=1, keepdims=True)

    def decisions(self, seed: int = 0) -> list[str | None]:
        """Return each probe's rank-1 identity, or None if all of its comparisons failed.

        Ties are broken at random.
        """
        labels = sorted(self.identities)  # Makes tie-breaking independent of the column order.
        is_best = self.select(identities=labels).leaders()
        priorities = is_best * (1 + np.random.default_rng(seed).random(is_best.shape))
        return [labels[row.argmax()] if row.any() else None for row in priorities]

    def __repr__(self) -> str:
        return f"Scores({len(self.probes)} probes x {len(self.identities)} ids, {self.polarity})"


@dataclass(frozen=True, eq=False)
class Comparisons:
    """The scores of genuine (mated) and impostor (non-mated) verification trials.

    For one array of labels and one of scores, use `from_labels`.

    Attributes:
        genuine: Shape (n,). NaN is a failed comparison, which never matches.
        impostor: Shape (m,), likewise.
        polarity: "distance" or "similarity".
        subject_ids: Optional, shape (n + m,): the subject of each trial's probe, genuine trials
            first. Stored as a `pandas.Categorical`.
        trial_ids: Set by `from_labels`, in the same order: the index of its Series.
        input_rows: Set by `from_labels`, in the same order: each trial's row in its input.
    """

    genuine: np.ndarray
    impostor: np.ndarray
    polarity: Polarity = "similarity"
    _: KW_ONLY
    subject_ids: pd.Categorical | None = field(default=None, repr=False)
    trial_ids: pd.Index | None = field(default=None, repr=False)
    input_rows: np.ndarray | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        polarity_sign(self.polarity)
        for name in ("genuine", "impostor"):
            scores = _to_floats(getattr(self, name), name, LABELS_REMEDY).ravel()
            if not scores.size:
                raise InputError(f"There are no {name} scores. Error rates need both classes.")
            object.__setattr__(self, name, scores)
        if self.subject_ids is not None:
            trial_count = self.genuine.size + self.impostor.size
            object.__setattr__(self, "subject_ids", _encode_subjects(self.subject_ids, trial_count))
        elif self.input_rows is None:
            self._reject_labels()

    def _reject_labels(self) -> None:
        """Raise if one array holds 0/1 or -1/1 labels for the scores in the other."""
        if self.genuine.size != self.impostor.size or self.genuine.size < 3:
            return
        for name, labels, scores in (
            ("genuine", self.genuine, self.impostor),
            ("impostor", self.impostor, self.genuine),
        ):
            if not _is_binary(labels):
                continue
            is_scored = np.isfinite(scores)
            labels, scores = labels[is_scored], scores[is_scored]
            if len(np.unique(labels)) < 2 or np.isin(scores, labels).all():
                continue  # Two arrays of binary decisions are valid scores.
            # Integer scores, such as edit distances, can be 0 or 1 throughout one class. Then the
            # genuine class is the more similar one, and the two arrays are uncorrelated.
            if (scores == scores.round()).all():
                genuine, impostor = self.as_similarities()
                covariance = np.mean((labels - labels.mean()) * (scores - scores.mean()))
                standard_error = labels.std() * scores.std() / np.sqrt(len(scores))
                is_correlated = abs(covariance) > 4 * standard_error
                if np.nanmean(genuine) > np.nanmean(impostor) and not is_correlated:
                    continue
            raise InputError(
                f"{name} holds only the values {np.unique(labels).tolist()}, so it looks like "
                f"labels and not scores. {LABELS_REMEDY}"
            )

    @classmethod
    def from_labels(
        cls,
        labels: ArrayLike,
        scores: ArrayLike,
        *,
        subject_ids: ArrayLike | None = None,
        polarity: Polarity | None = None,
        genuine_label: object = None,
    ) -> Self:
        """Create comparisons from arrays, lists or Series with one entry per trial.

        Series are aligned by their index.

        Args:
            labels: Two classes: True/False, 1/0, 1/-1, or words such as "genuine"/"impostor",
                "target"/"nontarget" and "bonafide"/"spoof".
            scores: NaN is a failed comparison.
            subject_ids: The subject of each trial's probe, for resampling by subject.
            polarity: "distance" or "similarity". By default the scores are similarities, and
                are rejected if the genuine ones are significantly lower than the impostor ones.
            genuine_label: The label of the genuine class, for any other pair of labels.

        >>> Comparisons.from_labels(["target", "nontarget", "target"], [0.9, 0.2, 0.7]).genuine
        array([0.9, 0.7])
        """
        inputs = {"labels": labels, "scores": scores}
        if subject_ids is not None:
            inputs["subject_ids"] = subject_ids
        columns, index = align_columns(inputs)
        is_genuine = _parse_labels(columns["labels"], genuine_label)
        values = _to_floats(columns["scores"], "scores")
        if polarity is None and detect_polarity(values, is_genuine) == "distance":
            raise InputError(
                "The genuine scores are lower than the impostor scores, and polarity=None. Pass "
                "polarity='distance' for distances. Otherwise check labels and genuine_label, or "
                "confirm with polarity='similarity'."
            )
        rows = np.argsort(~is_genuine, kind="stable")
        return cls(
            values[is_genuine],
            values[~is_genuine],
            "similarity" if polarity is None else polarity,
            subject_ids=None if subject_ids is None else columns["subject_ids"].array[rows],
            trial_ids=None if index is None else index[rows],
            input_rows=rows,
        )

    @property
    def failed(self) -> int:
        """The number of failed comparisons."""
        return sum(int(np.count_nonzero(np.isnan(part))) for part in (self.genuine, self.impostor))

    def as_similarities(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the genuine and impostor scores as similarities: distances are negated."""
        if self.polarity == "similarity":
            return self.genuine, self.impostor
        return -self.genuine, -self.impostor


def _to_floats(values: Any, parameter: str, remedy: str = "Use NaN for a failure.") -> np.ndarray:
    """Convert to a float array, in which pandas' missing values are NaN."""
    try:
        if isinstance(values, pd.Series | pd.DataFrame):
            return values.to_numpy(dtype=float, na_value=np.nan)
        return np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{parameter} must hold numeric scores ({error}). {remedy}") from None


def _to_strings(labels: Iterable[Any]) -> tuple[str, ...]:
    """Convert labels to strings. An `Alias` keeps its type."""
    return tuple(label if isinstance(label, str) else str(label) for label in labels)


def _find_duplicate(labels: Sequence[str]) -> str:
    index = pd.Index(labels)
    return index[index.duplicated()][0]


def _get_axis_labels(axis: pd.Index, labels: Iterable[Any] | None, name: str) -> tuple[str, ...]:
    """Return explicit `labels`, or by default those of a DataFrame's `axis`, as strings."""
    if labels is None:
        return tuple(map(str, axis))
    strings = tuple(map(str, labels))
    if not isinstance(axis, pd.RangeIndex):
        axis_strings = tuple(map(str, axis))
        if strings != axis_strings and sorted(strings) == sorted(axis_strings):
            raise InputError(
                f"{name}={strings[:3]} reorders the DataFrame's labels {axis_strings[:3]}, but "
                "would rename them. Reorder the DataFrame with .loc, or pass .to_numpy()."
            )
    return strings


def _is_binary(values: np.ndarray) -> bool:
    """Return whether all values are in {0, 1}, or all in {-1, 1}."""
    if values[0] not in (-1, 0, 1):  # Avoids a pass over ordinary scores.
        return False
    return any(np.isin(values, (negative, 1)).all() for negative in (0, -1))


def normalise_class_label(label: object) -> str:
    """Return a label's canonical spelling: "nontarget" for "Non-Target", "1" for "+1" or 1.0."""
    return re.sub(r"(?<=[a-z])-|[\s_+]|\.0+$", "", str(label).lower())


def _parse_labels(labels: pd.Series, genuine_label: object) -> np.ndarray:
    """Return the mask of genuine trials. Refuse missing, unknown or more than two classes."""
    codes, uniques = pd.factorize(labels)
    if (codes < 0).any():
        raise InputError(f"labels is missing at row {codes.argmin()}. Label or remove that trial.")
    classes = uniques.tolist()
    names = [normalise_class_label(label) for label in classes]
    if len(set(names)) != 2:
        raise InputError(
            f"labels must have two classes, but has {len(set(names))}: {classes[:5]}. Pass labels "
            "first and scores second, and select the trials of two classes."
        )
    if genuine_label is None:
        is_genuine = [name in GENUINE_LABELS for name in names]
        is_resolved = any(is_genuine) and not IMPOSTOR_LABELS.isdisjoint(names)
    else:
        is_genuine = [label == genuine_label for label in classes]
        is_resolved = any(is_genuine)
        if is_resolved:
            is_genuine = [name == names[is_genuine.index(True)] for name in names]
    if not is_resolved:
        raise InputError(
            f"labels has the classes {classes}, and genuine_label={genuine_label!r} does not "
            "identify the genuine one. Set genuine_label to one of them."
        )
    return np.array(is_genuine)[codes]


def _encode_subjects(subject_ids: Any, trial_count: int) -> pd.Categorical:
    """Validate one subject id per trial, and return them as a Categorical."""
    encoded = pd.Categorical(subject_ids)
    if len(encoded) != trial_count:
        raise InputError(
            f"len(subject_ids)={len(encoded)} must equal the number of trials, {trial_count}."
        )
    if missing_count := np.count_nonzero(encoded.codes < 0):
        raise InputError(f"subject_ids is missing for {missing_count} trials. Give an id for each.")
    return encoded


def align_columns(inputs: Mapping[str, Any]) -> tuple[dict[str, pd.Series], pd.Index | None]:
    """Bring one-dimensional inputs, keyed by parameter name, into one row order.

    Returns:
        The inputs as Series, and the index that they share, or None if no input was a Series.
    """
    columns = {}
    indexes = {}
    for name, values in inputs.items():
        if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
            values = values.iloc[:, 0]
        if isinstance(values, pd.Series):
            indexes[name] = values.index
        elif not isinstance(values, list | pd.Categorical):
            shape = np.shape(values)
            if len(shape) == 0 or shape[1:] not in ((), (1,)):
                raise InputError(f"{name} has shape {shape}. Give one entry per row.")
            values = np.ravel(values)
        columns[name] = pd.Series(values, copy=False)
    lengths = {name: len(column) for name, column in columns.items()}
    if len(set(lengths.values())) > 1:
        raise InputError(f"The lengths {lengths} must be equal. Give one entry per row in each.")

    index = next(iter(indexes.values()), None)
    if index is None or all(index.equals(other) for other in indexes.values()):
        return columns, index
    # An array, or a Series with a default index, could be in the row order of either Series.
    is_labelled = len(indexes) == len(columns) and not any(
        other.equals(pd.RangeIndex(len(index))) for other in indexes.values()
    )
    if not (is_labelled and index.is_unique and all(index.isin(i).all() for i in indexes.values())):
        first_labels = {name: other[:3].tolist() for name, other in indexes.items()}
        raise InputError(
            f"The Series have different indexes, starting {first_labels}. Take them from one "
            "DataFrame, align them with .loc, or pass .to_numpy() to pair them by position."
        )
    return {name: column.reindex(index) for name, column in columns.items()}, index


def positions(wanted: Sequence[str], labels: Sequence[str]) -> np.ndarray:
    """Return the index in `labels` of each label in `wanted`, or -1 if it is absent."""
    index_by_label = {label: index for index, label in enumerate(labels)}
    return np.array([index_by_label.get(label, -1) for label in wanted], dtype=np.intp)


def get_subject_ids(scores: Scores, truth: Truth) -> list[str]:
    """Return the subject id of each probe. Keys and values of `truth` are compared as strings."""
    if isinstance(truth, pd.Series) or not all(probe in truth for probe in scores.probes):
        entries = {(str(probe), subject_id) for probe, subject_id in truth.items()}
        truth = dict(entries)
        if len(truth) < len(entries):
            probe = _find_duplicate(sorted(probe for probe, _ in entries))
            raise InputError(f"truth has several subject ids for probe {probe!r}. Keep one.")
    subject_ids = [truth.get(probe, np.nan) for probe in scores.probes]
    for probe, subject_id in zip(scores.probes, subject_ids, strict=True):
        if not isinstance(subject_id, str | None) and pd.isna(subject_id):
            raise InputError(f"truth has no subject id for probe {probe!r}. Add it.")
    return list(map(str, subject_ids))


def true_columns(scores: Scores, truth: Truth) -> np.ndarray:
    """Return the column of each probe's mate, shape (probes,), or -1 for a non-mated probe."""
    return positions(get_subject_ids(scores, truth), scores.identities)


def genuine_mask(scores: Scores, truth: Truth) -> np.ndarray:
    """Return the mask of genuine comparisons, shape (probes, identities)."""
    return true_columns(scores, truth)[:, None] == np.arange(len(scores.identities))


def align(matchers: Mapping[str, Scores] | Sequence[Scores]) -> list[Scores]:
    """Reindex several matchers' scores to the union of their labels. Missing scores are NaN."""
    if isinstance(matchers, Scores | pd.DataFrame) or not matchers:
        raise InputError('matchers must hold one or more `Scores`, as in {"PC": pc, "SI": si}.')
    named = dict(matchers.items() if isinstance(matchers, Mapping) else enumerate(matchers, 1))
    for name, scores in named.items():
        if not isinstance(scores, Scores):
            raise InputError(
                f"Matcher {name} is a {type(scores).__name__}, not `Scores`. Convert it with "
                "Scores.similarities or Scores.distances."
            )
    probes = united_labels(named, "probes")
    identities = united_labels(named, "identities")
    return [scores.select(probes, identities) for scores in named.values()]


def united_labels(matchers: Mapping[Any, Scores], kind: str) -> list[str]:
    """Return the union of the matchers' "probes" or "identities". Refuse disjoint label sets."""
    labels = {name: getattr(scores, kind) for name, scores in matchers.items()}
    first, *disjoint = labels
    connected_labels = set(labels[first])
    while overlapping := [name for name in disjoint if connected_labels & set(labels[name])]:
        connected_labels.update(*(labels[name] for name in overlapping))
        disjoint = [name for name in disjoint if name not in overlapping]
    if disjoint and connected_labels:
        raise InputError(
            f"Matchers {first} and {disjoint[0]} have no {kind} in common: one has "
            f"{labels[first][:2]} and the other {labels[disjoint[0]][:2]}. Use the same labels."
        )
    return list(dict.fromkeys(label for axis in labels.values() for label in axis))


def score_matrix(values: Any, shape: tuple[int, ...], method: Callable) -> np.ndarray:
    """Validate the shape of `values`, which a user's `method` returned, and return an array."""
    if np.shape(values) != shape:
        actual = "None: is `return` missing?" if values is None else f"shape {np.shape(values)}."
        raise InputError(f"{method.__qualname__} must return shape {shape}, but returned {actual}")
    return np.asarray(values)
