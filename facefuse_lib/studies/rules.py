"""Registries of fusion rules, and fitting and applying rules on one fold (chapter 12)."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from facefuse_lib.errors import UnsupportedDataError
from facefuse_lib.estimator import EstimatorRegistry, NotFittedError, copy_estimator
from facefuse_lib.fusion.arithmetic import Maximum, Minimum, Product, Sum, WeightedSum
from facefuse_lib.fusion.rank import BordaCount
from facefuse_lib.fusion.rule import Rule
from facefuse_lib.fusion.trained import LikelihoodRatio, LogisticFusion
from facefuse_lib.fusion.voting import (
    AverageReliabilityVote,
    ConsensusVote,
    HighestConfidence,
    TotalReliabilityVote,
    WeightedVote,
)
from facefuse_lib.scores import Alias, Scores, Truth
from facefuse_lib.studies.results import FoldScores

RULES = EstimatorRegistry[Rule](
    {
        "SUM": Sum(),
        "WS": WeightedSum(),
        "CV": ConsensusVote(),
        "CV-M": TotalReliabilityVote(),
        "CV-W": WeightedVote(),
        "CV-A": AverageReliabilityVote(),
        "BC": BordaCount(),
        "HC": HighestConfidence(),
        "PRODUCT": Product(),
    }
)
"""Gökberk and Akarun's nine parallel rules. Their tenth is `SerialFusion`."""

SCORE_RULES = EstimatorRegistry[Rule](
    {
        **RULES,
        "MIN": Minimum(),
        "MAX": Maximum(),
        "LOGISTIC": LogisticFusion(),
        "LLR": LikelihoodRatio(),
    }
)
"""The rules of `facefuse scores`: `RULES`, and four that are standard in verification."""


def run_rules(
    rules: Mapping[str, Rule], scores: FoldScores, subjects: Truth, skipped: dict[str, str]
) -> dict[str, Scores]:
    """Fit a copy of each rule on `scores.validation`, and fuse `scores.probes` with it.

    Args:
        rules: By name.
        scores: The matchers' scores on one fold.
        subjects: Ground truth. A rule receives the labels of the validation scans only.
        skipped: Updated in place with the reason for each rule that the data cannot support.
    """
    probe_scores = under_aliases(scores.probes)
    validation_scores = under_aliases(scores.validation)
    validation_truth = anonymise_truth(scores.validation, subjects)
    original_names: dict[str, str] = {
        Alias(probe): probe for matrix in scores.probes.values() for probe in matrix.probes
    }
    fused = {}
    for name, rule in rules.items():
        with skip_if_unsupported(name, skipped):
            result = fit_rule(rule, validation_scores, validation_truth).fuse(probe_scores)
            probes = tuple(original_names[alias] for alias in result.probes)
            fused[name] = replace(result, probes=probes)
    return fused


def fit_rule(rule: Rule, validation: Mapping[str, Scores], truth: Truth) -> Rule:
    """Return a copy of `rule`, fitted on `validation` unless that is empty."""
    rule = copy_estimator(rule, Rule)
    if validation:
        rule.fit(validation, truth)
    return rule


@contextmanager
def skip_if_unsupported(name: str, skipped: dict[str, str]) -> Iterator[None]:
    """Suppress `UnsupportedDataError`, and record its reason in `skipped[name]`."""
    try:
        yield
    except NotFittedError:
        skipped[name] = "needs validation scans to learn from"
    except UnsupportedDataError as error:
        skipped[name] = str(error)


def under_aliases(matchers: Mapping[str, Scores]) -> dict[str, Scores]:
    """Anonymise scores: replace each probe name, which may leak its label, with its `Alias`."""
    return {
        name: replace(scores, probes=tuple(map(Alias, scores.probes)))
        for name, scores in matchers.items()
    }


def anonymise_truth(matchers: Mapping[str, Scores], truth: Truth) -> Truth:
    """Return the labels of the probes in `matchers` only, keyed by `Alias`."""
    return {Alias(probe): truth[probe] for scores in matchers.values() for probe in scores.probes}
