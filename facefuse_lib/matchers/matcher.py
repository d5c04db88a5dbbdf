"""The base class of all matchers (chapter 4)."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Generic, Protocol, Self

import numpy as np
from typing_extensions import TypeVar

from facefuse_lib.errors import InputError
from facefuse_lib.estimator import Estimator
from facefuse_lib.matchers.distances import euclidean
from facefuse_lib.parallel import map_threads, split_chunks
from facefuse_lib.registration.correspondence import RegisteredFace
from facefuse_lib.scores import Polarity, Scores, polarity_sign, score_matrix

MAX_BATCH_PAIRS = 2_000_000  # Bounds the memory that `compare` needs.


class Sample(Protocol):
    """The input of a matcher: a `RegisteredFace`, unless the matcher declares another type."""

    @property
    def name(self) -> str:
        """The name of its scan."""

    @property
    def failure(self) -> str | None:
        """Why it cannot be used, or None."""


Face = TypeVar("Face", bound=Sample, default=RegisteredFace)
Faces = Sequence[RegisteredFace]


class Matcher(Estimator, ABC, Generic[Face]):
    """Enrols a gallery, then scores probes against it.

    To add a matcher, subclass and write `describe`. Write `compare` as well if Euclidean distance
    is not suitable, and `learn` if there is something to learn from the gallery.
    A face that failed to register never reaches these three; its scores are NaN.

    Attributes:
        polarity: What `compare` returns: a "distance", where smaller is more similar, or a
            "similarity", such as a cosine. For that, write `polarity = "similarity"` in the class.
    """

    polarity: ClassVar[Polarity] = "distance"

    @abstractmethod
    def describe(self, face: Face) -> np.ndarray:
        """Extract the features of one face. Every face must give the same shape."""

    def learn(self, features: np.ndarray, identities: Sequence[str]) -> None:
        """Train on the gallery's features, stacked along the first axis."""

    def compare(self, probes: np.ndarray, gallery: np.ndarray) -> np.ndarray:
        """Score every probe against every template: shapes (p, ...) and (g, ...) give (p, g)."""
        return euclidean(probes.reshape(len(probes), -1), gallery.reshape(len(gallery), -1))

    def free_settings(self, identities: Sequence[str]) -> dict[str, Sequence]:
        """Return the hyperparameter grid for a study to search, given the gallery's identities."""
        return {}

    def features(self, faces: Sequence[Face]) -> np.ndarray:
        """Return `describe` of each face, stacked along the first axis."""
        chunks = map_threads(lambda chunk: list(map(self.describe, chunk)), split_chunks(faces, 32))
        rows = [row for chunk in chunks for row in chunk]
        if any(row is None for row in rows):
            raise InputError(f"{self.describe.__qualname__} returned None: is `return` missing?")
        if len(shapes := sorted({np.shape(row) for row in rows})) > 1:
            raise InputError(
                f"{self.describe.__qualname__} must return one shape, not {shapes[:2]}."
            )
        return np.stack(rows)

    def compared(self, probes: np.ndarray, gallery: np.ndarray) -> np.ndarray:
        """Call `compare`. If it fails or returns the wrong shape, raise with its contract."""
        shape = (len(probes), len(gallery))
        contract = (
            f"`compare` receives stacks of features (probes.shape={probes.shape}, "
            f"gallery.shape={gallery.shape}), not one pair, and returns a matrix of all their "
            "scores. With a function of one pair, return "
            "np.array([[score_pair(a, b) for b in gallery] for a in probes])."
        )
        try:
            values = self.compare(probes, gallery)
        except InputError:
            raise
        except (ValueError, TypeError, IndexError) as error:  # What a wrong shape raises.
            cause = f"{type(error).__name__}: {str(error).strip().rstrip('.')}"
            raise InputError(f"{self.compare.__qualname__} raised {cause}. {contract}") from error
        try:
            return score_matrix(values, shape, self.compare)
        except InputError as error:
            raise InputError(f"{error} {contract}") from None

    def fit(self, gallery: Sequence[Face], identities: Sequence[str]) -> Self:
        """Enrol these faces under these identities. An identity may have several faces."""
        identities = list(map(str, identities))
        if len(gallery) != len(identities):
            raise InputError(
                f"len(identities)={len(identities)} must equal len(gallery)={len(gallery)}: "
                "give one identity per face."
            )
        pairs = zip(gallery, identities, strict=True)
        usable = [(face, identity) for face, identity in pairs if not face.failure]
        if not usable:
            raise InputError(
                f"No gallery scan was registered (len(gallery)={len(gallery)}), "
                "so no subject can be enrolled. Check each face's `failure`."
            )
        self.identities_ = sorted(set(identities))
        self.gallery_ids_ = [identity for _, identity in usable]
        self.templates_ = self.features([face for face, _ in usable])
        self.learn(self.templates_, self.gallery_ids_)
        _check_self_comparisons(self)
        return self

    def score(self, probes: Sequence[Face]) -> Scores:
        """Score each probe against each identity, taking the best score of its templates."""
        usable = [row for row, face in enumerate(probes) if not face.failure]
        values = np.full((len(probes), len(self.gallery_ids_)), np.nan)
        for rows in split_chunks(usable, 1 + MAX_BATCH_PAIRS // len(self.gallery_ids_)):
            features = self.features([probes[row] for row in rows])
            values[rows] = self.compared(features, self.templates_)
        names = [face.name for face in probes]
        scores = Scores.from_templates(values, names, self.gallery_ids_, self.polarity)
        return scores.select(identities=self.identities_)


def _check_self_comparisons(matcher: Matcher) -> None:
    """Raise `InputError` unless a sample of templates match themselves with the right polarity."""
    name = type(matcher).__name__
    templates = matcher.templates_
    indices = np.arange(len(templates))[:: 1 + len(templates) // 8]
    similarities = polarity_sign(matcher.polarity) * matcher.compared(templates[indices], templates)
    self_similarities = similarities[np.arange(len(indices)), indices]
    scored = ~np.isnan(self_similarities)
    if scored.mean() < 0.5:
        cause = "its features have NaN" if (templates != templates).any() else "`compare` gives NaN"
        raise InputError(
            f"{name} cannot score most gallery faces against themselves: {cause}. "
            "Drop or impute the missing values, for instance with np.nan_to_num."
        )
    ranks = np.sum(similarities > self_similarities[:, None], axis=1)[scored]
    if np.median(ranks) > 0.8 * (np.isfinite(similarities).sum(axis=1).max() - 1):
        raise make_polarity_error(
            name, matcher.polarity, "Against the gallery, a face's own template"
        )


def make_polarity_error(name: str, polarity: Polarity, evidence: str) -> InputError:
    """Build the error for a matcher whose mated comparisons rank last."""
    opposite = "similarity" if polarity == "distance" else "distance"
    return InputError(
        f"{evidence} comes last with {name}, so its score is not a {polarity}. "
        f'Write `polarity = "{opposite}"` in its class.'
    )


def stack_all_pairs(probes: np.ndarray, gallery: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the concatenated features, and both row indices of every probe-gallery pair."""
    first, second = np.divmod(np.arange(len(probes) * len(gallery)), len(gallery))
    return np.concatenate([probes, gallery]), first, second + len(probes)
