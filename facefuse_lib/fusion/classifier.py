"""A fusion rule as a scikit-learn classifier of trials, for arrays and DataFrames."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import isqrt
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import balanced_accuracy_score, roc_curve
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from facefuse_lib.errors import InputError, UnsupportedDataError
from facefuse_lib.estimator import copy_estimator
from facefuse_lib.fusion.cohort_norms import CohortNorm
from facefuse_lib.fusion.rule import Inputs, Rule, WeightedRule
from facefuse_lib.fusion.trained import LogisticFusion, TrainedRule
from facefuse_lib.scores import (
    GENUINE_LABELS,
    IMPOSTOR_LABELS,
    Polarity,
    Scores,
    normalise_class_label,
    polarity_sign,
)

# A column is reversed if its AUC is below MAX_REVERSED_AUC, and MIN_REVERSED_Z standard errors
# below 0.5.
MAX_REVERSED_AUC = 0.45
MIN_REVERSED_Z = 3.0
ARRAY_OPTIONS: dict[str, Any] = {"dtype": np.float64, "ensure_all_finite": False}

ColumnPolarity = Polarity | Literal["auto"]
Polarities = ColumnPolarity | Sequence[ColumnPolarity] | Mapping[Any, ColumnPolarity]


class ScoreFusionClassifier(ClassifierMixin, BaseEstimator):
    """Classifies trials as mated or non-mated by fusing their scores with `rule`.

    `X` has one row per trial and one column per matcher; NaN is a failed comparison. `y` is binary,
    and its larger label (1 or True) means mated. `fit` rejects text labels that sort the other way,
    such as "genuine" and "impostor": pass `y == "genuine"`.

    The rule sees each trial as a probe with a single comparison. `WeightedSum` learns the rank-1
    accuracies that are expected of a gallery with `y`'s ratio of non-mated to mated trials.

    scikit-learn's `check_estimator` needs `polarity="auto"`, because its data has reversed columns.

    Args:
        rule: A rule that fuses each comparison independently of the probe's other scores, which
            excludes votes, ranks, per-probe weights and cohort normalisation.
            The default is `LogisticFusion()`.
        polarity: "similarity" or "distance": one for all columns, a list with one per column, or
            a mapping by column name, in which omitted columns are similarities. `fit` rejects a
            column whose scores clearly have the opposite polarity. "auto" learns it from `y`.

    Attributes:
        rule_: The fitted copy of `rule`.
        polarities_: Each column's polarity.
        threshold_: The fused score above which a trial is mated. It is 0 for a rule that returns a
            log-likelihood ratio, and otherwise the training trials' equal error threshold.

    >>> from facefuse_lib.fusion.arithmetic import Sum
    >>> X = [[0.9, 10], [0.7, 30], [0.3, 70], [0.1, 90]]
    >>> classifier = ScoreFusionClassifier(Sum(), polarity=["similarity", "distance"])
    >>> classifier.fit(X, [1, 1, 0, 0]).predict([[0.8, 40], [np.nan, 80]])
    array([1, 0])
    """

    def __init__(self, rule: Rule | None = None, *, polarity: Polarities = "similarity") -> None:
        self.rule = rule
        self.polarity = polarity

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit the rule and the threshold on the trials `X` with labels `y`."""
        rule = LogisticFusion() if self.rule is None else copy_estimator(self.rule, Rule)
        if isinstance(getattr(rule, "normaliser", None), CohortNorm):
            raise _make_row_dependence_error(rule)
        scores, labels = validate_data(self, X, y, **ARRAY_OPTIONS)
        is_mated = self._encode_labels(labels)
        self.polarities_ = self._resolve_polarities(scores, is_mated)
        similarities = self._to_similarities(scores)
        if isinstance(rule, WeightedRule) and rule.weights is None:
            rule.weights = [_estimate_rank1_accuracy(column, is_mated) for column in similarities]
        truth = {str(index): "0" if mated else "non-mated" for index, mated in enumerate(is_mated)}
        rule.fit(self._to_matchers(similarities[..., None]), truth)  # One column, labelled "0".
        self._check_row_independence(rule, similarities)
        self.threshold_ = 0.0
        if not isinstance(rule, TrainedRule):
            self.threshold_ = _find_threshold(self._fuse_trials(rule, similarities), is_mated)
        self.rule_ = rule
        return self

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Return each trial's fused similarity minus `threshold_`; NaN if all matchers failed."""
        check_is_fitted(self, "rule_")
        scores = validate_data(self, X, reset=False, **ARRAY_OPTIONS)
        return self._fuse_trials(self.rule_, self._to_similarities(scores)) - self.threshold_

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return each trial's label. A trial for which all matchers failed is non-mated."""
        is_mated = self.decision_function(X) > 0
        return self.classes_[is_mated.astype(int)]

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the balanced accuracy, 1 - HTER. Plain accuracy rewards rejecting every trial."""
        return balanced_accuracy_score(y, self.predict(X), sample_weight=sample_weight)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = True
        return tags

    def _encode_labels(self, labels: np.ndarray) -> np.ndarray:
        """Set `classes_`, and return the boolean mask of the mated trials."""
        check_classification_targets(labels)
        self.classes_, class_indices = np.unique(labels, return_inverse=True)
        if len(self.classes_) != 2:
            raise InputError(
                f"Only binary classification is supported. y has {len(self.classes_)} class(es), "
                f"{self.classes_[:5].tolist()}: pass mated and non-mated trials, and no others."
            )
        first, second = self.classes_.tolist()
        # scikit-learn's scorers take the larger label for the positive class of decision_function.
        if isinstance(first, str) and (
            normalise_class_label(first) in GENUINE_LABELS | {"accept", "live", "real"}
            or normalise_class_label(second) in IMPOSTOR_LABELS
        ):
            raise InputError(
                f"y has the labels {first!r} and {second!r}, and the one that sorts last would "
                f"mean mated. Pass y == {first!r} instead."
            )
        return class_indices == 1

    def _get_column_names(self) -> list[Any]:
        """Return the DataFrame's column names, or else the column indices."""
        return list(getattr(self, "feature_names_in_", range(self.n_features_in_)))

    def _expand_polarity(self) -> list[Any]:
        """Return the `polarity` parameter, as one value per column."""
        names = self._get_column_names()
        if isinstance(self.polarity, Mapping):
            is_valid = set(self.polarity) <= set(names)
            polarities: list[Any] = [self.polarity.get(name, "similarity") for name in names]
        else:
            is_list = np.ndim(self.polarity) > 0
            polarities = list(self.polarity) if is_list else [self.polarity] * len(names)
            is_valid = len(polarities) == len(names)
        if not is_valid or not set(polarities) <= {"similarity", "distance", "auto"}:
            raise InputError(
                f"polarity={self.polarity!r} must give 'similarity', 'distance' or 'auto' "
                f"for the columns {names} of X."
            )
        return polarities

    def _resolve_polarities(self, scores: np.ndarray, is_mated: np.ndarray) -> list[Polarity]:
        """Return each column's polarity, after checking it against the labels."""
        polarities = self._expand_polarity()
        for index, name in enumerate(self._get_column_names()):
            mated, non_mated = _split_by_label(scores[:, index], is_mated)
            if not mated.size or not non_mated.size:
                raise UnsupportedDataError(
                    f"Column {name!r} of X is NaN for all mated or all non-mated trials. Remove it."
                )
            auc = _compute_percentiles(mated, non_mated).mean()
            if polarities[index] == "auto":
                polarities[index] = "similarity" if auc >= 0.5 else "distance"
                continue
            opposite = "distance"
            if polarities[index] == "distance":
                auc = 1 - auc
                opposite = "similarity"
            if _is_reversed(auc, len(mated), len(non_mated)):
                raise InputError(
                    f"Column {name!r} of X has AUC={auc:.3f} with polarity={polarities[index]!r}, "
                    f"so its direction is reversed. Pass polarity={{{name!r}: {opposite!r}}}, or, "
                    f"if the label {self.classes_.tolist()[1]!r} of y does not mean mated, "
                    "pass a boolean y that is True for mated trials."
                )
        return polarities

    def _to_similarities(self, scores: np.ndarray) -> np.ndarray:
        """Return the similarities of shape (matchers, trials), from `scores` (trials, matchers)."""
        return (scores * [polarity_sign(polarity) for polarity in self.polarities_]).T

    def _to_matchers(self, similarities: np.ndarray) -> Inputs:
        """Return the rule's input, from `similarities` of shape (matchers, probes, identities)."""
        template = Scores.similarities(similarities[0])
        matchers = [replace(template, values=matrix) for matrix in similarities]
        if hasattr(self, "feature_names_in_"):
            return dict(zip(self.feature_names_in_, matchers, strict=True))
        return matchers

    def _fuse_trials(self, rule: Rule, similarities: np.ndarray) -> np.ndarray:
        """Return the fused scores of shape (trials,), from `similarities` (matchers, trials)."""
        # Square matrices need far fewer labels than single columns, so they are much faster.
        trial_count = similarities.shape[1]
        side = isqrt(trial_count) + 1
        matrices = np.stack([np.resize(column, (side, side)) for column in similarities])
        return rule.fuse(self._to_matchers(matrices)).values.ravel()[:trial_count]

    def _check_row_independence(self, rule: Rule, similarities: np.ndarray) -> None:
        """Raise `InputError` if a trial's fused score depends on the other trials in its matrix."""
        rng = np.random.default_rng(0)
        sample = np.stack([rng.choice(column[~np.isnan(column)], 256) for column in similarities])
        expected = rule.fuse(self._to_matchers(sample.reshape(-1, 32, 8))).values.ravel()
        for shape in [(8, 16), (128, 1)]:
            actual = rule.fuse(self._to_matchers(sample[:, :128].reshape(-1, *shape))).values
            if not np.allclose(actual.ravel(), expected[:128], equal_nan=True):
                raise _make_row_dependence_error(rule)


def _make_row_dependence_error(rule: Rule) -> InputError:
    return InputError(
        f"rule={rule!r} needs a probe's whole row of scores, or a cohort, but X holds independent "
        "trials. Use a rule such as Sum() or LogisticFusion(), or call this rule's fuse on Scores."
    )


def _split_by_label(scores: np.ndarray, is_mated: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mated and the non-mated scores, without failed comparisons."""
    has_score = ~np.isnan(scores)
    return scores[has_score & is_mated], scores[has_score & ~is_mated]


def _compute_percentiles(mated: np.ndarray, non_mated: np.ndarray) -> np.ndarray:
    """Return the fraction of non-mated scores below each mated score. A tie counts as half."""
    ordered = np.sort(non_mated)
    lower_count = np.searchsorted(ordered, mated, side="left")
    lower_or_equal_count = np.searchsorted(ordered, mated, side="right")
    return (lower_count + lower_or_equal_count) / (2 * len(ordered))


def _is_reversed(auc: float, mated_count: int, non_mated_count: int) -> bool:
    """Return whether `auc` is 0, or clearly below 0.5 by the Mann-Whitney test."""
    variance = (mated_count + non_mated_count + 1) / (12 * mated_count * non_mated_count)
    return auc == 0 or auc < min(MAX_REVERSED_AUC, 0.5 - MIN_REVERSED_Z * np.sqrt(variance))


def _estimate_rank1_accuracy(similarities: np.ndarray, is_mated: np.ndarray) -> float:
    """Return the probability that a mated score exceeds `non_mated_per_probe` non-mated scores."""
    non_mated_per_probe = max(1, np.sum(~is_mated) / np.sum(is_mated))
    percentiles = _compute_percentiles(*_split_by_label(similarities, is_mated))
    return float(np.sum(percentiles**non_mated_per_probe) / np.sum(is_mated))


def _find_threshold(similarities: np.ndarray, is_mated: np.ndarray) -> float:
    """Return the threshold, midway between two scores, at which FMR and FNMR are closest."""
    is_finite = np.isfinite(similarities)
    fmr, true_match_rate, thresholds = roc_curve(
        is_mated[is_finite], similarities[is_finite], drop_intermediate=False
    )
    fnmr = 1 - true_match_rate
    index = 1 + np.argmin(np.abs(fmr - fnmr)[1:])  # The threshold of point 0 is infinite.
    return float(thresholds[index : index + 2].mean())
