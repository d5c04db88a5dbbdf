"""Evaluating score files, and fusing several of them (chapter 18)."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from facefuse_lib.data.readers.score_reading import MIN_COVERAGE, ScoreFile, select_listed_pairs
from facefuse_lib.errors import InputError, UnsupportedDataError, counted
from facefuse_lib.evaluation.resampling import SystemComparison, compare_resampled
from facefuse_lib.evaluation.uncertainty import adjust_p_values
from facefuse_lib.evaluation.verification import equal_error_rate
from facefuse_lib.scores import Comparisons, Polarity, Scores, Truth, true_columns
from facefuse_lib.studies.results import P_VALUE, Outcome, Result
from facefuse_lib.studies.score_alignment import (
    AlignedTrials,
    align_attacks,
    align_matrices,
    align_trials,
)

if TYPE_CHECKING:
    from facefuse_lib.fusion.rule import Rule


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ScoreStudy(Result):
    """The `Result` of `score_study`: one row for each file and each rule.

    Attributes:
        baseline: If files were fused, the best single matcher: the file with the lowest EER.
        eer_tests: By rule: the paired test of its EER minus the baseline's, on the baseline's
            trials. These p-values are not adjusted.
    """

    baseline: str | None = None
    eer_tests: Mapping[str, SystemComparison] = field(default_factory=dict)

    @property
    def adjusted_p_values(self) -> dict[str, float]:
        """The p-value of each of `eer_tests`, with Holm's correction for their number."""
        return adjust_p_values({name: test.p_value for name, test in self.eer_tests.items()})

    def table(self) -> pd.DataFrame:
        """Return one row per method. A rule's row ends with its test against `baseline`."""
        table = super().table()
        if self.eer_tests:
            changes = {name: 100 * test.difference for name, test in self.eer_tests.items()}
            table["EER change"] = pd.Series(changes)
            table[P_VALUE] = pd.Series(self.adjusted_p_values)
        return table

    def remarks(self) -> list[str]:
        """Return the lines to print beneath the table."""
        lines = []
        if self.eer_tests:
            unit = next(iter(self.eer_tests.values())).resampling_unit
            lines.append(
                f"EER change is a rule's EER minus that of {self.baseline}, the best single "
                f"matcher, on its trials. p is from a paired bootstrap test by {unit}, with Holm's "
                f"correction for {counted(len(self.eer_tests), 'test')}."
            )
        if any(outcome.attack_match_rates for outcome in self.outcomes.values()):
            lines.append(
                "IAPMR is the percentage of presentation attacks that match, at the EER threshold "
                "or at the FRR threshold (1% FAR). Attacks count in no other rate."
            )
        return [*lines, *super().remarks()]

    def summary(self) -> dict[str, Any]:
        """Return the results as a JSON-serialisable dict. Rates are fractions."""
        outcomes = self.outcomes.items()
        eers = {name: outcome.eer for name, outcome in outcomes if outcome.eer}
        adjusted_p_values = self.adjusted_p_values
        return super().summary() | {
            "eer": {name: eer.estimate for name, eer in eers.items()},
            "thresholds": {
                name: outcome.operating_points
                for name, outcome in outcomes
                if outcome.operating_points
            },
            "cmc": {name: curve.tolist() for name, curve in self.curves().items()},
            "failed": {name: pairs.failed for name, pairs in self.comparisons().items()},
            "eer_intervals": {
                name: {"low": eer.low, "high": eer.high, "resampling_unit": eer.resampling_unit}
                for name, eer in eers.items()
            },
            "eer_tests": {
                name: {
                    "baseline": self.baseline,
                    "difference": test.difference,
                    "low": test.low,
                    "high": test.high,
                    "p_value": test.p_value,
                    "adjusted_p_value": adjusted_p_values[name],
                    "resampling_unit": test.resampling_unit,
                }
                for name, test in self.eer_tests.items()
            },
            "attacks": {
                name: {"count": outcome.attack_scores.size, "iapmr": outcome.attack_match_rates}
                for name, outcome in outcomes
                if outcome.attack_match_rates
            },
        }


class _Fusion(NamedTuple):
    """The rules' rows of a `ScoreStudy`, and the input of its paired tests.

    Attributes:
        baseline: The best single matcher, with its trials in the order of the rules' trials.
        paired_outcomes: By rule: its outcome on the trials of `baseline`.
    """

    outcomes: dict[str, Outcome]
    baseline: Outcome | None
    paired_outcomes: dict[str, Outcome]
    skipped: dict[str, str]
    notes: list[str]


def score_study(
    files: Mapping[str, ScoreFile], rules: Mapping[str, "Rule"] | None = None
) -> ScoreStudy:
    """Evaluate each file. If there are several, align them by label and fuse them by every rule.

    Each EER has a bootstrap interval: by subject if the file has subject ids, otherwise by trial.
    Each rule's EER is tested against the best single matcher's.

    Args:
        files: By name, from a reader such as `read_scores`, or from `ScoreFile.from_scores`.
        rules: By default `SCORE_RULES`. To add yours, pass `{**SCORE_RULES, "MINE": Mine()}`.
    """
    outcomes = {}
    notes = []
    for name, file in files.items():
        _check_polarity(name, file.pairs)
        outcomes[name] = _evaluate_file(file, best_template=len(files) > 1)
        notes.append(_describe_file(name, file, outcomes[name]))
    study = ScoreStudy(title=f"Scores from {', '.join(files)}", outcomes=outcomes, notes=notes)
    return _add_fusion(study, files, rules) if len(files) > 1 else study


def _check_polarity(name: str, pairs: Comparisons) -> None:
    """Raise `InputError` if the genuine scores are significantly less similar than the impostor."""
    genuine = pairs.genuine[~np.isnan(pairs.genuine)]
    impostor = pairs.impostor[~np.isnan(pairs.impostor)]
    if not genuine.size or not impostor.size:
        raise InputError(
            f"{name}: every {'impostor' if genuine.size else 'genuine'} comparison failed. "
            "Check the file and --failure-code."
        )
    eer = equal_error_rate(Comparisons(genuine, impostor, pairs.polarity))
    if eer <= 0.55 or (eer <= 0.74 and not _differ_significantly(genuine, impostor)):
        return
    if pairs.polarity == "similarity":
        raise InputError(
            f"{name}: its genuine scores are lower than its impostor scores, so they look like "
            "distances. Add --distance, or --distance-file FILE if other files hold similarities."
        )
    raise InputError(
        f"{name}: its genuine scores are higher than its impostor scores, so they are not "
        "distances. Drop --distance, and name the files of distances with --distance-file."
    )


def _differ_significantly(genuine: np.ndarray, impostor: np.ndarray) -> bool:
    """Run a two-sided Mann-Whitney U test at the 1% level."""
    from scipy.stats import mannwhitneyu  # Slow to import.

    return mannwhitneyu(genuine, impostor, method="asymptotic").pvalue < 0.01


def _is_complete(listed: np.ndarray | None) -> bool:
    """Test whether nearly every probe was compared with every identity."""
    return listed is not None and bool(np.count_nonzero(listed) >= MIN_COVERAGE * listed.size)


def _count_trials(pairs: Comparisons) -> int:
    return pairs.genuine.size + pairs.impostor.size


def _evaluate_matrix(
    scores: Scores, truth: Truth, listed: np.ndarray, attack_scores: np.ndarray
) -> Outcome:
    """Return a matrix's outcome: verification if it is comparable, identification if complete."""
    pairs = select_listed_pairs(scores, truth, listed) if scores.comparable else None
    return Outcome([scores] if _is_complete(listed) else [], truth, pairs, attack_scores)


def _evaluate_file(file: ScoreFile, best_template: bool) -> Outcome:
    """Return one file's outcome, over all its pairs or over each identity's `best_template`.

    Rules fuse each identity's best template, so a file that is compared with them must use it too.
    """
    pairs = file.pairs
    if file.scores is None or file.truth is None or file.listed is None:
        return Outcome([], {}, pairs, file.attack_scores)
    outcome = _evaluate_matrix(file.scores, file.truth, file.listed, file.attack_scores)
    if best_template or not outcome.pairs or _count_trials(outcome.pairs) == _count_trials(pairs):
        return outcome
    return replace(outcome, pairs=pairs)


def _describe_file(name: str, file: ScoreFile, outcome: Outcome) -> str:
    """Return a note on how a file was read, and on which of its scores the EER uses."""
    pairs = file.pairs
    notes = [f"read as {file.read_as}"] if file.read_as else []
    notes.append(f"{'larger' if pairs.polarity == 'similarity' else 'smaller'} is more alike")
    impostor_count = counted(pairs.impostor.size, "impostor score")
    notes.append(f"{pairs.genuine.size:,} genuine and {impostor_count}")
    if pairs.failed:
        notes.append(f"{counted(pairs.failed, 'failed comparison')} counted as rejected")
    if file.attacks:
        notes.append(f"{counted(file.attacks, 'presentation attack')} reported apart")
    if file.with_itself:
        notes.append(f"{counted(file.with_itself, 'comparison')} of a sample with itself left out")
    if not _is_complete(file.listed):
        notes.append("verification only, as it is not a full table of named probes and identities")
    if file.scores and file.truth:
        if non_mated_count := int(np.sum(true_columns(file.scores, file.truth) < 0)):
            notes.append(f"no rank for {counted(non_mated_count, 'probe')} of nobody enrolled")
        similarities = file.scores.similarity
        is_worst = similarities == np.nanmin(similarities)
        if min(is_worst.shape) > 9 and (is_worst.all(axis=0).any() or is_worst.all(axis=1).any()):
            code = file.scores.values[is_worst][0]
            notes.append(
                f"a whole row or column is {code:g}; if that means failure, give --failure-code"
            )
    if outcome.pairs:
        is_reduced = file.best_template or _count_trials(outcome.pairs) < _count_trials(pairs)
        notes.append("EER over " + ("each identity's best template" if is_reduced else "all pairs"))
    return f"{name}: {'; '.join(notes)}."


def _add_fusion(
    study: ScoreStudy, files: Mapping[str, ScoreFile], rules: Mapping[str, "Rule"] | None
) -> ScoreStudy:
    """Return `study`, which holds the separate files, with a row for each rule's fusion of them."""
    # Rules need scikit-learn, which takes longer to import than one file takes to evaluate.
    from facefuse_lib.parallel import map_threads
    from facefuse_lib.studies.rules import SCORE_RULES

    rules = SCORE_RULES if rules is None else rules
    if duplicates := set(files) & set(rules):
        raise InputError(
            f"The file name {min(duplicates)!r} is also the name of a rule. Rename the file."
        )
    map_threads(attrgetter("table_row"), list(study.outcomes.values()))  # Fills their caches.
    eers = {name: outcome.eer.estimate for name, outcome in study.outcomes.items() if outcome.eer}
    baseline = min(eers, key=eers.__getitem__, default=None)
    attacks = None
    attack_notes = []
    if any(file.attack_scores.size for file in files.values()):
        try:
            attacks = align_attacks(files)
        except UnsupportedDataError as error:
            attack_notes.append(f"The rules have no IAPMR. Among the attack trials, {error}.")
    fuse = _fuse_lists if any(file.scores is None for file in files.values()) else _fuse_matrices
    try:
        fusion = fuse(rules, files, attacks, baseline)
    except UnsupportedDataError as error:
        return replace(study, skipped={"fusion": str(error)})

    map_threads(attrgetter("table_row"), list(fusion.outcomes.values()))
    eer_tests = {}
    if fusion.baseline:
        baseline_eer, *rule_eers = map_threads(
            attrgetter("resampled_eer"), [fusion.baseline, *fusion.paired_outcomes.values()]
        )
        for name, rule_eer in zip(fusion.paired_outcomes, rule_eers, strict=True):
            eer_tests[name] = compare_resampled(rule_eer, baseline_eer)
    attack_notes += [
        f"{name} has no IAPMR: it needs a probe's whole row of scores."
        for name, outcome in fusion.outcomes.items()
        if attacks and outcome.pairs and not outcome.attack_scores.size
    ]
    return replace(
        study,
        outcomes={**study.outcomes, **fusion.outcomes},
        skipped=fusion.skipped,
        notes=[*study.notes, *fusion.notes, *attack_notes],
        baseline=baseline,
        eer_tests=eer_tests,
    )


def _fuse_matrices(
    rules: Mapping[str, "Rule"],
    files: Mapping[str, ScoreFile],
    attacks: AlignedTrials | None,
    baseline: str | None,
) -> _Fusion:
    """Cross-fit the rules by subject on the files' matrices, and pair each with `baseline`."""
    from facefuse_lib.studies import score_fusion

    matchers, truth, listed_by_file = align_matrices(files)
    listed = np.any(list(listed_by_file.values()), axis=0)
    first = next(iter(matchers.values()))
    skipped: dict[str, str] = {}
    splits = score_fusion.split_by_subject(matchers, truth, attacks)
    fused = score_fusion.cross_fit(rules, splits, listed.shape, skipped, attacks)

    outcomes = {}
    for name, scores in fused.items():
        outcome = _evaluate_matrix(scores.with_labels(first), truth, listed, scores.attack_scores)
        if outcome.pairs or outcome.folds:
            outcomes[name] = outcome
    baseline_outcome = None
    paired_outcomes = {name: outcome for name, outcome in outcomes.items() if outcome.pairs}
    if baseline:
        baseline_listed = listed_by_file[baseline]
        baseline_outcome = Outcome(
            [], {}, select_listed_pairs(matchers[baseline], truth, baseline_listed)
        )
        if not np.array_equal(baseline_listed, listed):
            for name in paired_outcomes:
                pairs = select_listed_pairs(fused[name].with_labels(first), truth, baseline_listed)
                paired_outcomes[name] = Outcome([], {}, pairs)

    notes = []
    if score_fusion.count_splits(first, truth) > 1:
        notes.append("Each rule was fitted on other people than it is scored on.")
    else:
        reason = f"needs {score_fusion.MIN_ENROLLED_SUBJECTS} people to learn from"
        skipped = dict.fromkeys(skipped, reason)
    if any(file.scores and file.scores.values.size < listed.size for file in files.values()):
        notes.append("The files' labels differ. Where one has no score, the others decide.")
    return _Fusion(outcomes, baseline_outcome, paired_outcomes, skipped, notes)


def _fuse_lists(
    rules: Mapping[str, "Rule"],
    files: Mapping[str, ScoreFile],
    attacks: AlignedTrials | None,
    baseline: str | None,
) -> _Fusion:
    """Cross-fit the rules by trial on the files' lists, and pair each with `baseline`."""
    from facefuse_lib.studies import score_fusion

    trials = align_trials(files)
    is_genuine = trials.labels["genuine"].to_numpy(bool)
    subject_ids = None
    has_subjects = any(file.pairs.subject_ids is not None for file in files.values())
    if has_subjects and "probe" in trials.labels:  # Without subject ids, it may name samples.
        order = np.argsort(~is_genuine, kind="stable")
        subject_ids = trials.labels["probe"].array[order]

    def split_by_label(values: np.ndarray, polarity: Polarity = "similarity") -> Comparisons:
        return Comparisons(
            values[is_genuine], values[~is_genuine], polarity, subject_ids=subject_ids
        )

    skipped: dict[str, str] = {}
    splits = score_fusion.split_by_trial(trials, attacks)
    fused = score_fusion.cross_fit(rules, splits, is_genuine.shape, skipped, attacks)
    outcomes = {
        name: Outcome([], {}, split_by_label(scores.values), scores.attack_scores)
        for name, scores in fused.items()
    }
    baseline_outcome = None
    if baseline:
        baseline_pairs = split_by_label(trials.scores[baseline], trials.polarities[baseline])
        baseline_outcome = Outcome([], {}, baseline_pairs)
    skipped = {  # The note covers these rules.
        name: reason
        for name, reason in skipped.items()
        if reason != score_fusion.NO_GLOBAL_THRESHOLD
    }
    note = (
        "Each rule was fitted on other trials than it is scored on, though they may be of "
        "the same people. Votes and ranks need a full table, and were left out."
    )
    return _Fusion(outcomes, baseline_outcome, outcomes, skipped, [note])
