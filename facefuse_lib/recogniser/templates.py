"""Templates, which are all that a `Recogniser` keeps of a sample, and their comparison."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from facefuse_lib.errors import InputError, UnsupportedDataError
from facefuse_lib.estimator import copy_estimator
from facefuse_lib.matchers.matcher import Matcher
from facefuse_lib.scores import polarity_sign

Matchers = Mapping[str, Matcher]


@dataclass(frozen=True, eq=False, repr=False)
class Template:
    """The features of one sample.

    Attributes:
        features: By matcher. A matcher that cannot describe the sample has no entry.
        sensor: "photograph", or the name of the simulated scanner whose noise is most similar.
        digest: A hash of the sample, by which a repeated enrolment is detected.
    """

    features: Mapping[str, np.ndarray]
    sensor: str
    digest: str


class TemplateSet:
    """Copies of the matchers, fitted on the templates of several subjects.

    Args:
        matchers: By name.
        subjects: The templates of each subject. A subject with none gets NaN scores.

    Attributes:
        skip_reasons: Why a matcher could not be fitted, by its name.
    """

    def __init__(self, matchers: Matchers, subjects: Sequence[Sequence[Template]]) -> None:
        self.matcher_names = list(matchers)
        self.subject_count = len(subjects)
        self.skip_reasons: dict[str, str] = {}
        self._fitted: dict[str, tuple[Matcher, np.ndarray, np.ndarray]] = {}
        for name, matcher in matchers.items():
            entries = [
                (subject_index, template.features[name])
                for subject_index, templates in enumerate(subjects)
                for template in templates
                if name in template.features
            ]
            if not entries:
                continue
            subject_indices, features = map(np.array, zip(*entries, strict=True))
            fitted = copy_estimator(matcher, Matcher)
            try:
                fitted.learn(features, list(map(str, subject_indices)))
            except UnsupportedDataError as reason:
                self.skip_reasons[name] = str(reason)
                continue
            self._fitted[name] = (fitted, features, subject_indices)

    def score(self, probes: Sequence[Template]) -> np.ndarray:
        """Return each subject's best similarity, or NaN: shape (matchers, probes, subjects)."""
        scores = np.full((len(self.matcher_names), len(probes), self.subject_count), np.nan)
        for name, (matcher, features, subject_indices) in self._fitted.items():
            rows = [row for row, probe in enumerate(probes) if name in probe.features]
            if not rows:
                continue
            probe_features = np.stack([probes[row].features[name] for row in rows])
            values = polarity_sign(matcher.polarity) * matcher.compared(probe_features, features)
            cells = np.ix_(np.array(rows), subject_indices)
            np.fmax.at(scores[self.matcher_names.index(name)], cells, values)
        return scores


def check_template_interface(matchers: Matchers) -> None:
    """Reject a matcher that overrides `fit` or `score`, since those take faces, not templates."""
    for name, matcher in matchers.items():
        if type(matcher).fit is not Matcher.fit or type(matcher).score is not Matcher.score:
            raise InputError(
                f"matchers[{name!r}], a {type(matcher).__name__}, overrides `fit` or `score`. "
                "A Recogniser calls only `describe`, `learn` and `compare`: override those."
            )
