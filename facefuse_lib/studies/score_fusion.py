"""Cross-fitted score fusion: no rule is evaluated on the data that it was fitted on.

`cross_fit` is the one routine. Score matrices are split for it by subject, and lists of trials
by trial.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np

from facefuse_lib.errors import UnsupportedDataError
from facefuse_lib.fusion.rule import Rule
from facefuse_lib.parallel import map_threads
from facefuse_lib.scores import Scores, Truth, align, genuine_mask
from facefuse_lib.studies.rules import anonymise_truth, fit_rule, skip_if_unsupported, under_aliases
from facefuse_lib.studies.score_alignment import AlignedTrials

SPLIT_COUNT = 5
MIN_ENROLLED_SUBJECTS = 4  # With fewer, none can be held out, and the rules are not fitted.
MAX_TRAINING_GENUINE = 10_000
MAX_TRAINING_IMPOSTORS = 500_000
MAX_CALIBRATION_TRIALS = 10_000
DUPLICATE_TRIAL_COUNT = 100
NO_GLOBAL_THRESHOLD = "has a different scale for each probe, which needs a full table"


class _Batch(NamedTuple):
    """Input for `Rule.fuse`, whose result is read as a flat array of `size` cells.

    Attributes:
        duplicate_indices: The cells that are repeated, in this order, after the first `size`.
    """

    matchers: dict[str, Scores]
    size: int
    duplicate_indices: np.ndarray


class Split(NamedTuple):
    """One train/test split.

    Attributes:
        training: The matchers' scores to fit on. If it is empty, the rules are not fitted.
        truth: The labels of `training`.
        batch: The test cells, followed by a sample of training cells for calibration.
        test_cell_count: The number of test cells in `batch`.
        test_indices: The rows of the output that the test cells fill.
        impostor_indices: The cells of `batch` that are training impostor scores.
        attack_indices: The attack trials that this split's rules score.
    """

    training: dict[str, Scores]
    truth: Truth
    batch: _Batch
    test_cell_count: int
    test_indices: np.ndarray
    impostor_indices: np.ndarray
    attack_indices: np.ndarray


class FusedScores(NamedTuple):
    """One rule's out-of-sample similarities. `ranks_all` and `comparable` are as in `Scores`.

    Attributes:
        values: One row per probe or trial.
        attack_scores: Shape (attacks,), or empty if the rule cannot score single trials.
    """

    values: np.ndarray
    attack_scores: np.ndarray
    ranks_all: bool
    comparable: bool

    def with_labels(self, template: Scores) -> Scores:
        """Return the values as a matrix with the probes and identities of `template`."""
        flags = {"ranks_all": self.ranks_all, "comparable": self.comparable}
        return Scores(self.values, template.probes, template.identities, "similarity", **flags)


def cross_fitted(
    rules: Mapping[str, Rule], matchers: Mapping[str, Scores], truth: Truth, skipped: dict[str, str]
) -> dict[str, Scores]:
    """Fuse score matrices by five-fold cross-fitting, grouped by subject.

    Each fold's probes are fused by rules that were fitted on the other folds' subjects. With
    fewer than four enrolled subjects, the rules are not fitted. `skipped` is updated in place
    with the reason for each rule that the data cannot support.
    """
    matchers = dict(zip(matchers, align(matchers), strict=True))
    first = next(iter(matchers.values()))
    fused = cross_fit(rules, split_by_subject(matchers, truth), first.values.shape, skipped)
    return {name: scores.with_labels(first) for name, scores in fused.items()}


def cross_fit(
    rules: Mapping[str, Rule],
    splits: Sequence[Split],
    shape: tuple[int, ...],
    skipped: dict[str, str],
    attacks: AlignedTrials | None = None,
) -> dict[str, FusedScores]:
    """Fit each rule on each split's training scores, and fuse its test scores and `attacks`.

    Args:
        rules: By name.
        splits: From `split_by_subject` or `split_by_trial`.
        shape: Of the output: (probes, identities) or (trials,).
        skipped: Updated in place with the reason for each rule that the data cannot support.
        attacks: Presentation attack trials. No rule is fitted on them.
    """
    fused = {}
    reasons: dict[str, str] = {}

    def cross_fit_rule(name: str) -> None:
        with skip_if_unsupported(name, reasons):
            parts = map_threads(partial(_fuse_split, rules[name], attacks), splits)
            fused[name] = _merge_splits(parts, splits, shape)

    map_threads(cross_fit_rule, list(rules))  # They finish in any order.
    skipped.update({name: reasons[name] for name in rules if name in reasons})
    return {name: fused[name] for name in rules if name in fused}


def _merge_splits(
    parts: Sequence[FusedScores], splits: Sequence[Split], shape: tuple[int, ...]
) -> FusedScores:
    """Merge one rule's scores on each split, in the order of the input."""
    values = np.empty(shape)
    for split, part in zip(splits, parts, strict=True):
        values[split.test_indices] = part.values.reshape(-1, *shape[1:])
    attack_scores = np.concatenate([part.attack_scores for part in parts])
    attack_indices = np.concatenate([split.attack_indices for split in splits])
    is_complete = len(attack_scores) == len(attack_indices)
    attack_scores = attack_scores[attack_indices.argsort()] if is_complete else np.empty(0)
    return parts[0]._replace(values=values, attack_scores=attack_scores)


def _fuse_split(rule: Rule, attacks: AlignedTrials | None, split: Split) -> FusedScores:
    """Fit a copy of `rule` on one split, and return its calibrated test and attack scores."""
    rule = fit_rule(rule, split.training, split.truth)
    if split.batch.duplicate_indices.size and not rule.comparable:  # The batch is packed trials.
        raise UnsupportedDataError(NO_GLOBAL_THRESHOLD)
    scores, cells = _fuse_batch(rule, split.batch)
    values = cells[: split.test_cell_count]
    attack_scores = np.empty(0)
    if scores.comparable:
        location, scale = _fit_calibration(cells[split.impostor_indices])
        values = (values - location) / scale
        if attacks and split.attack_indices.size:
            with suppress(UnsupportedDataError):  # The rule's other results remain valid.
                _, attack_cells = _fuse_batch(rule, _pack_batch(attacks, split.attack_indices))
                attack_scores = (attack_cells - location) / scale
    return FusedScores(values, attack_scores, scores.ranks_all, scores.comparable)


def _fuse_batch(rule: Rule, batch: _Batch) -> tuple[Scores, np.ndarray]:
    """Return the fused matrix and its `batch.size` cells. Duplicate trials must score equally."""
    scores = rule.fuse(batch.matchers)
    cells = scores.similarity.ravel()
    duplicates = cells[batch.size : batch.size + len(batch.duplicate_indices)]
    if not np.allclose(duplicates, cells[batch.duplicate_indices], equal_nan=True):
        raise UnsupportedDataError("looks at a probe's other scores, which needs a full table")
    return scores, cells[: batch.size]


def _fit_calibration(impostor_scores: np.ndarray) -> tuple[float, float]:
    """Return the location and scale that map the impostors' median to 0 and 99th percentile to 1.

    Each split's rule has different normalisers, so one threshold suits all splits only after this.
    """
    finite = impostor_scores[np.isfinite(impostor_scores)]
    median, upper = np.quantile(finite, [0.5, 0.99]) if finite.size else (0, 1)
    return median, (upper - median) or 1


def count_splits(scores: Scores, truth: Truth) -> int:
    """Return the number of splits by subject: 1 if too few are enrolled to hold any out."""
    enrolled_count = len({truth[probe] for probe in scores.probes} & set(scores.identities))
    return min(SPLIT_COUNT, enrolled_count) if enrolled_count >= MIN_ENROLLED_SUBJECTS else 1


def split_by_subject(
    matchers: Mapping[str, Scores], truth: Truth, attacks: AlignedTrials | None = None
) -> list[Split]:
    """Split aligned matrices so that a test subject is in no training row or column.

    An attack is scored in the split that tests the identity which it claims.
    """
    truth = anonymise_truth(matchers, truth)
    matchers = under_aliases(matchers)
    first = next(iter(matchers.values()))
    split_count = count_splits(first, truth)
    subject_ids = set(truth.values())
    enrolled_ids = subject_ids & set(first.identities)
    ordered_ids = [*sorted(enrolled_ids), *sorted(subject_ids - enrolled_ids)]
    subject_splits = {subject: index % split_count for index, subject in enumerate(ordered_ids)}
    probe_splits = np.array([subject_splits[truth[probe]] for probe in first.probes])
    attack_splits = np.arange(len(attacks.labels) if attacks else 0) % split_count
    if attacks and "gallery" in attacks.labels:
        claimed_splits = attacks.labels["gallery"].map(subject_splits).astype(float).to_numpy()
        attack_splits = np.where(np.isnan(claimed_splits), attack_splits, claimed_splits)

    splits = []
    for index in range(split_count):
        is_test = probe_splits == index
        test_probes = list(compress(first.probes, is_test))
        training_probes = list(compress(first.probes, ~is_test))
        is_training_id = np.array([subject_splits.get(name) != index for name in first.identities])
        training_ids = list(compress(first.identities, is_training_id))
        calibration_probes = training_probes[:: 1 + len(training_probes) // 100]
        training = {
            name: scores.select(training_probes, training_ids)
            for name, scores in matchers.items()
            if training_probes
        }
        inputs = {
            name: scores.select(test_probes + calibration_probes)
            for name, scores in matchers.items()
        }
        is_impostor = ~genuine_mask(next(iter(inputs.values())), truth) & is_training_id
        is_impostor[: len(test_probes)] = False
        split = Split(
            training=training,
            truth={probe: truth[probe] for probe in training_probes},
            batch=_Batch(inputs, is_impostor.size, np.empty(0, dtype=int)),
            test_cell_count=len(test_probes) * len(first.identities),
            test_indices=np.flatnonzero(is_test),
            impostor_indices=np.flatnonzero(is_impostor),
            attack_indices=np.flatnonzero(attack_splits == index),
        )
        splits.append(split)
    return splits


def split_by_trial(trials: AlignedTrials, attacks: AlignedTrials | None = None) -> list[Split]:
    """Split a list of trials at random, stratified by label."""
    is_genuine = trials.labels["genuine"].to_numpy(bool)
    if (minority_count := min(is_genuine.sum(), (~is_genuine).sum())) < SPLIT_COUNT:
        raise UnsupportedDataError(
            f"it needs {SPLIT_COUNT} trials of each class to learn from, and has {minority_count}"
        )
    rng = np.random.default_rng(0)
    trial_splits = np.empty(len(is_genuine), dtype=int)
    for in_class in (is_genuine, ~is_genuine):
        trial_splits[in_class] = rng.permutation(np.count_nonzero(in_class)) % SPLIT_COUNT
    attack_count = len(attacks.labels) if attacks else 0

    splits = []
    for index in range(SPLIT_COUNT):
        is_test = trial_splits == index
        test_indices = np.flatnonzero(is_test)
        genuine = rng.permutation(np.flatnonzero(is_genuine & ~is_test))[:MAX_TRAINING_GENUINE]
        impostor = rng.permutation(np.flatnonzero(~is_genuine & ~is_test))[:MAX_TRAINING_IMPOSTORS]
        calibration = impostor[:MAX_CALIBRATION_TRIALS]
        # A training row holds one genuine trial, in column "0", and then impostor trials.
        impostor_columns = np.resize(
            impostor, (len(genuine), max(1, len(impostor) // len(genuine)))
        )
        split = Split(
            training=_pack_trials(trials, np.column_stack([genuine, impostor_columns])),
            truth={str(row): "0" for row in range(len(genuine))},
            batch=_pack_batch(trials, np.append(test_indices, calibration)),
            test_cell_count=len(test_indices),
            test_indices=test_indices,
            impostor_indices=len(test_indices) + np.arange(len(calibration)),
            attack_indices=np.arange(index, attack_count, SPLIT_COUNT),
        )
        splits.append(split)
    return splits


def _pack_trials(trials: AlignedTrials, indices: np.ndarray) -> dict[str, Scores]:
    """Arrange the trials at `indices`, a 2D array, as each matcher's score matrix."""
    return {
        name: replace(Scores.distances(scores[indices]), polarity=trials.polarities[name])
        for name, scores in trials.scores.items()
    }


def _pack_batch(trials: AlignedTrials, indices: np.ndarray) -> _Batch:
    """Pack the trials at `indices` into a square matrix, since rules take matrices.

    Its rows are arbitrary. Duplicates of some trials detect a rule that depends on the row.
    """
    duplicate_indices = np.random.default_rng(0).integers(len(indices), size=DUPLICATE_TRIAL_COUNT)
    cells = np.append(indices, indices[duplicate_indices])
    side = int(np.sqrt(len(cells))) + 1
    return _Batch(
        _pack_trials(trials, np.resize(cells, (side, side))), len(indices), duplicate_indices
    )
