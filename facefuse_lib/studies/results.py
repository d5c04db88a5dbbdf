"""The result of a study: every method's scores, and the metrics computed from them."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from facefuse_lib.errors import NoSuchMethodError, UnsupportedDataError, counted
from facefuse_lib.evaluation.identification import cmc, hits, oracle_hits
from facefuse_lib.evaluation.open_set import fnir_at_fpir
from facefuse_lib.evaluation.presentation_attacks import iapmr
from facefuse_lib.evaluation.resampling import (
    MetricInterval,
    ResampledMetric,
    compute_interval,
    resample_metric,
)
from facefuse_lib.evaluation.uncertainty import Interval, PairedTest, paired_test, rate_interval
from facefuse_lib.evaluation.verification import (
    comparisons,
    d_prime,
    error_curve,
    error_rates,
    fnmr_at_fmr,
)
from facefuse_lib.scores import Comparisons, Scores, Truth, polarity_sign

ORACLE = "oracle"
BEST_SINGLE = "best single"
TABLE_CAPTION = "Rates are percentages. Low and high bound a 95% bootstrap interval."
# Column names. FRR and FAR are ISO/IEC 19795-1's terms for rates that count failures.
FRR = "FRR at 1% FAR"
FNIR = "FNIR at 10% FPIR"
IAPMR_COLUMNS = {"EER": "IAPMR at EER", FRR: "IAPMR at 1% FAR"}
P_VALUE = "p (Holm)"


@dataclass(frozen=True)
class Outcome:
    """One method's scores, with the metrics that several outputs share. A row of a `Result`.

    Attributes:
        folds: For identification: one score matrix per fold. May be empty.
        truth: The subject id of each probe of `folds`.
        pairs: For verification: the genuine and impostor scores.
        attack_scores: Shape (attacks,): presentation attacks, with the polarity of `pairs`.
    """

    folds: Sequence[Scores]
    truth: Truth
    pairs: Comparisons | None = None
    attack_scores: np.ndarray = field(default_factory=lambda: np.empty(0))

    @cached_property
    def resampled_eer(self) -> ResampledMetric | None:
        """The EER's replicates, which its interval and paired tests share. None without `pairs`."""
        return resample_metric(self.pairs, "eer") if self.pairs else None

    @cached_property
    def eer(self) -> MetricInterval | None:
        """The EER with its 95% interval, or None without `pairs`."""
        return compute_interval(self.resampled_eer) if self.resampled_eer else None

    @cached_property
    def fold_cmcs(self) -> list[np.ndarray]:
        """The CMC of each fold."""
        return [cmc(scores, self.truth) for scores in self.folds]

    @cached_property
    def operating_points(self) -> dict[str, dict[str, float]]:
        """The threshold of each reported error rate, with the two rates that it gives."""
        points = {}
        if pairs := self.pairs:
            curve = error_curve(pairs)
            thresholds = {"EER": curve.thresholds[np.abs(curve.fmr - curve.fnmr).argmin()]}
            with suppress(UnsupportedDataError):
                thresholds[FRR] = fnmr_at_fmr(pairs, 0.01).threshold
            all_scores = np.append(pairs.genuine, pairs.impostor)
            sign = polarity_sign(pairs.polarity)
            for name, threshold in thresholds.items():
                point = error_rates(pairs, _round_threshold(threshold, all_scores, sign))
                points[name] = dict(zip(["threshold", "far", "frr"], point, strict=True))
        with suppress(UnsupportedDataError):
            if fold_rates := [fnir_at_fpir(scores, self.truth, 0.1) for scores in self.folds]:
                threshold, fpir, fnir = np.mean(fold_rates, axis=0).tolist()
                points[FNIR] = {"fpir": fpir, "fnir": fnir}
                if len(self.folds) == 1:  # Otherwise the threshold differs between folds.
                    (scores,) = self.folds
                    sign = polarity_sign(scores.polarity)
                    points[FNIR]["threshold"] = _round_threshold(threshold, scores.values, sign)
        return points

    @cached_property
    def table_row(self) -> dict[str, float]:
        """The method's row of `Result.table`."""
        row = _tabulate_verification(self)
        if self.folds:
            fold_hits = np.array([hits(scores, self.truth) for scores in self.folds])
            row |= _tabulate_rank1(fold_hits, [self.truth[probe] for probe in self.folds[0].probes])
        if point := self.operating_points.get(FNIR):
            row[FNIR] = 100 * point["fnir"]
            if "threshold" in point:
                row["FNIR threshold"] = point["threshold"]
        return row

    @cached_property
    def attack_match_rates(self) -> dict[str, float]:
        """The IAPMR at the threshold of each verification operating point."""
        if not self.pairs or not self.attack_scores.size:
            return {}
        attacks = Comparisons(self.pairs.genuine, self.attack_scores, self.pairs.polarity)
        return {
            name: iapmr(attacks, point["threshold"])
            for name, point in self.operating_points.items()
            if name in IAPMR_COLUMNS
        }


def _round_threshold(threshold: float, scores: np.ndarray, sign: int) -> float:
    """Round `threshold` to the fewest digits that accept the same `scores`, of polarity `sign`."""
    similarities = scores if sign > 0 else -scores
    similarity_threshold = sign * threshold
    low = similarities.max(initial=-np.inf, where=similarities < similarity_threshold)
    high = similarities.min(initial=np.inf, where=similarities >= similarity_threshold)
    if np.isinf([low, high]).all():
        return 0.0
    midpoint = float(np.mean(np.nan_to_num([low, high], neginf=high - 2, posinf=low + 2)))
    candidates = (round(midpoint, digits) for digits in range(18))
    rounded = next((value for value in candidates if low < value < high), similarity_threshold)
    return sign * float(rounded) + 0.0  # Adding zero turns -0.0 into 0.0.


def _tabulate_verification(outcome: Outcome) -> dict[str, float]:
    """Return the verification columns of a method's row. Rates are percentages."""
    if not outcome.pairs or not outcome.eer:
        return {}
    row = {
        "EER": 100 * outcome.eer.estimate,
        "EER low": 100 * outcome.eer.low,
        "EER high": 100 * outcome.eer.high,
        "EER threshold": outcome.operating_points["EER"]["threshold"],
    }
    if point := outcome.operating_points.get(FRR):
        row |= {FRR: 100 * point["frr"], "FRR threshold": point["threshold"]}
    row["d'"] = d_prime(outcome.pairs)
    for name, rate in outcome.attack_match_rates.items():
        row[IAPMR_COLUMNS[name]] = 100 * rate
    return row


def _tabulate_rank1(fold_hits: np.ndarray, subject_ids: Sequence[str]) -> dict[str, float]:
    """Return rank-1 in percent, by fold and with its interval, from hits (folds, probes)."""
    fold_rates = np.nanmean(fold_hits, axis=1) if len(fold_hits) > 1 else []
    row = {f"E{number}": rate for number, rate in enumerate(fold_rates, 1)}
    interval = rate_interval(fold_hits.mean(axis=0), subject_ids)
    row |= zip(["rank-1", "low", "high"], interval, strict=True)
    return {column: 100 * rate for column, rate in row.items()}


def format_p_values(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with its p-values as text: the two decimals of other columns are too few."""
    if P_VALUE not in table:
        return table
    text = table[P_VALUE].map(lambda p: "<0.001" if p < 0.001 else f"{p:.3f}", na_action="ignore")
    return table.assign(**{P_VALUE: text})


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result:
    """The result of any study, of scans or of score files: metrics, tables, curves and JSON.

    `Study` and `ScoreStudy` are subclasses that add what only their kind of input has.

    Attributes:
        title: The experiment and its data. It states whether the data is simulated.
        outcomes: Each method's scores, by name.
        controls: The methods that are baselines for comparison only.
        skipped: The reason for each method that the data cannot support.
        notes: Further information for a reader of the table.
        frame: As `Dataset.frame`.
    """

    title: str
    outcomes: Mapping[str, Outcome]
    controls: Sequence[str] = ()
    skipped: Mapping[str, str] = field(default_factory=dict)
    notes: Sequence[str] = ()
    frame: Mapping[str, Any] = field(default_factory=dict)

    @property
    def methods(self) -> list[str]:
        """The names of the methods that ran, excluding controls."""
        return [name for name in self.outcomes if name not in self.controls]

    def _get_matrix_outcome(self, method: str) -> Outcome:
        """Return the outcome of a method that has score matrices, or raise `NoSuchMethodError`."""
        choices = [name for name, outcome in self.outcomes.items() if outcome.folds]
        if method in choices:
            return self.outcomes[method]
        if method in self.skipped:
            raise NoSuchMethodError(f"method={method!r} was skipped: it {self.skipped[method]}.")
        raise NoSuchMethodError(
            f"This study has no score matrix for method={method!r}. Choose from {choices}."
        )

    def scores(self, method: str, fold: int = 0) -> Scores:
        """Return one method's score matrix on the probes."""
        return self._get_matrix_outcome(method).folds[fold]

    def hits(self, method: str, rank: int = 1) -> np.ndarray:
        """Return `evaluation.hits` for each fold. Shape (folds, probes)."""
        outcome = self._get_matrix_outcome(method)
        return np.array([hits(scores, outcome.truth, rank) for scores in outcome.folds])

    def _get_subject_ids(self, method: str) -> list[str]:
        """Return the subject id of each probe, in the order of `hits(method)`."""
        outcome = self._get_matrix_outcome(method)
        return [outcome.truth[probe] for probe in outcome.folds[0].probes]

    def rank1(self, method: str) -> float:
        """Return the rank-1 accuracy, as a fraction: the mean over folds."""
        return float(np.nanmean(self.hits(method)))

    def interval(self, method: str) -> Interval:
        """Return rank-1 with its 95% interval. Each probe counts once, at its mean over folds."""
        return rate_interval(self.hits(method).mean(axis=0), self._get_subject_ids(method))

    def cmc(self, method: str) -> np.ndarray:
        """Return the CMC, averaged over folds. For voting rules, identities with no vote tie."""
        return np.mean(self._get_matrix_outcome(method).fold_cmcs, axis=0)

    def curves(self) -> dict[str, np.ndarray]:
        """Return the CMC of each method that has a score matrix."""
        return {name: self.cmc(name) for name in self.methods if self.outcomes[name].folds}

    def comparisons(self) -> dict[str, Comparisons]:
        """Return the genuine and impostor scores of each method that has a global threshold."""
        return {name: outcome.pairs for name, outcome in self.outcomes.items() if outcome.pairs}

    def matrices(self) -> dict[str, tuple[Scores, Truth]]:
        """Return each score matrix with its ground truth. Folds are named "PC-E1" and so on."""
        matrices = {}
        for name in self.methods:
            outcome = self.outcomes[name]
            for number, scores in enumerate(outcome.folds, 1):
                suffix = f"-E{number}" if len(outcome.folds) > 1 else ""
                matrices[name + suffix] = scores, outcome.truth
        return matrices

    def table(self) -> pd.DataFrame:
        """Return one row per method. Rates are percentages, with 95% bootstrap intervals."""
        names = [*self.methods, *self.controls]
        rows = [self.outcomes[name].table_row for name in names]
        return pd.DataFrame(rows, names).rename_axis("method")

    def _describe_resampling(self) -> list[str]:
        """Return the lines that state the resampling unit of the table's intervals."""
        by_trial = [
            name
            for name, outcome in self.outcomes.items()
            if outcome.eer and outcome.eer.resampling_unit == "trial"
        ]
        by_subject = "resample the probes' subjects."
        if not by_trial:
            return [f"Intervals {by_subject}"]
        has_others = any(
            name not in by_trial or outcome.folds for name, outcome in self.outcomes.items()
        )
        scope = f" of {', '.join(by_trial)}" if has_others else ""
        line = (
            f"EER intervals{scope} resample trials, as there are no subject ids. They are too "
            "narrow if errors cluster by subject."
        )
        return [line, f"Other intervals {by_subject}"] if has_others else [line]

    def remarks(self) -> list[str]:
        """Return the lines to print beneath the table."""
        skip_lines = [f"Skipped {name}: {reason}." for name, reason in self.skipped.items()]
        return [*self._describe_resampling(), *self.notes, *skip_lines]

    def summary(self) -> dict[str, Any]:
        """Return the results as a JSON-serialisable dict. Rates are fractions."""
        summary = {
            "version": 1,
            "title": self.title,
            "skipped": dict(self.skipped),
            "notes": list(self.notes),
        }
        if self.frame:
            summary["frame"] = dict(self.frame)
        return summary

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.title!r}, {len(self.methods)} methods)"


@dataclass(frozen=True, eq=False)
class FoldScores:
    """One fold's scores by method: on the probes and, for matchers, on the validation scans."""

    probes: dict[str, Scores]
    validation: dict[str, Scores] = field(default_factory=dict)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Study(Result):
    """The `Result` of a study of scans, in which every method and fold has the same probes.

    Attributes:
        folds: The scores of each fold.
        truth: The subject id of each scan.
        matchers: The single matchers, from which the oracle and the best single are computed.
        faces: Every scan as the matchers received it, by name.
    """

    folds: Sequence[FoldScores]
    truth: Truth
    matchers: Sequence[str] = ()
    faces: Mapping[str, Any] = field(default_factory=dict)
    outcomes: Mapping[str, Outcome] = field(init=False)

    def __post_init__(self) -> None:
        outcomes = {
            name: Outcome([fold.probes[name] for fold in self.folds], self.truth)
            for name in self.folds[0].probes
        }
        object.__setattr__(self, "outcomes", outcomes)

    @cached_property
    def failures(self) -> dict[str, str]:
        """The reason for each failure to read or register a scan. A failed probe is an error."""
        return {name: face.failure for name, face in self.faces.items() if face.failure}

    @property
    def probes(self) -> tuple[str, ...]:
        """The probes' names, in the order of every score matrix and of `hits`."""
        return next(iter(self.folds[0].probes.values())).probes

    @property
    def identities(self) -> tuple[str, ...]:
        """The ids of the enrolled subjects."""
        return next(iter(self.folds[0].probes.values())).identities

    @property
    def subjects(self) -> list[str]:
        """The subject id of each probe."""
        return [self.truth[probe] for probe in self.probes]

    def _get_subject_ids(self, method: str) -> list[str]:
        return self.subjects

    def hits(self, method: str, rank: int = 1) -> np.ndarray:
        """Return `evaluation.hits` for each fold. Shape (folds, probes).

        `method` may also be "oracle" or "best single". Both are selected with the probes' labels,
        so they are reference points and not methods.
        """
        if method == BEST_SINGLE and self.matchers:
            method = max(self.matchers, key=lambda name: np.nanmean(self.hits(name, rank)))
        if method == ORACLE and self.matchers:
            by_fold = [[fold.probes[name] for name in self.matchers] for fold in self.folds]
            return np.array([oracle_hits(matrices, self.truth, rank) for matrices in by_fold])
        return super().hits(method, rank)

    def compare(self, first: str, second: str) -> PairedTest:
        """Run a paired permutation test on two methods' rank-1 accuracies."""
        first_hits = self.hits(first).mean(axis=0)
        second_hits = self.hits(second).mean(axis=0)
        return paired_test(first_hits, second_hits, self.subjects)

    def curves(self) -> dict[str, np.ndarray]:
        """Return the CMC of each method that ranks every identity."""
        return {name: self.cmc(name) for name in self.methods if self.scores(name).ranks_all}

    def comparisons(self) -> dict[str, Comparisons]:
        """Return the first fold's genuine and impostor scores, where a global threshold applies."""
        if len({*self.subjects, *self.identities}) < 2:  # There are no impostor scores.
            return {}
        return {
            name: comparisons(self.scores(name), self.truth)
            for name in self.methods
            if self.scores(name).comparable
        }

    def table(self) -> pd.DataFrame:
        """Return rank-1 in percent: one row per method, with each fold and the 95% interval."""
        table = super().table()
        if len(self.matchers) > 1:
            for name in (BEST_SINGLE, ORACLE):
                table.loc[name] = pd.Series(_tabulate_rank1(self.hits(name), self.subjects))
        return table

    def remarks(self) -> list[str]:
        """Return the lines to print beneath the table: counts, notes, skips and failures."""
        failed = f"{len(self.failures):,} of all the scans failed; a failed probe is an error"
        lines = [f"{counted(len(self.probes), 'probe')}; {failed}."]
        if non_mated_count := np.isin(self.subjects, self.identities, invert=True).sum():
            lines.append(f"No rank for {counted(non_mated_count, 'probe')} of nobody enrolled.")
        lines += super().remarks()
        for name, reason in self.failures.items():  # A reader's message starts with the full path.
            lines.append(f"Failed: {name}: {reason.split(f'{name}: ', 1)[-1]}")
        return lines

    def summary(self) -> dict[str, Any]:
        """Return the results as a JSON-serialisable dict. Rates are fractions."""
        table = self.table() / 100
        return super().summary() | {
            "probes": len(self.probes),
            "failed": len(self.failures),
            "failed_probes": sum(probe in self.failures for probe in self.probes),
            "rank1": {name: self.rank1(name) for name in self.methods},
            "controls": table["rank-1"].drop(self.methods).to_dict(),
            "intervals": {name: [row["low"], row["high"]] for name, row in table.iterrows()},
            "folds": {name: np.nanmean(self.hits(name), axis=1).tolist() for name in self.methods},
            "failures": dict(self.failures),
        }
