"""How a rule identifies its inputs: by name, by index, or not at all."""

import inspect
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facefuse_lib import InputError, Scores, Sum, WeightedSum, fusion
from facefuse_lib.scores import align
from facefuse_lib.studies.rules import SCORE_RULES

TRUTH = {str(index): str(index) for index in range(30)}


def make_matchers(seed):
    noise = np.random.default_rng(seed).normal(size=(3, 30, 30))
    return {
        "strong": Scores.similarities(noise[0] + 3 * np.eye(30)),
        "weak": Scores.distances(900 - 50 * (noise[1] + np.eye(30))),
        "chance": Scores.similarities(noise[2]),
    }


@given(st.sampled_from(list(SCORE_RULES)), st.permutations(["strong", "weak", "chance"]))
def test_fuse_matches_inputs_by_name(rule_name, order):
    rule = SCORE_RULES[rule_name].fit(make_matchers(0), TRUTH)
    matchers = make_matchers(1)
    actual = rule.fuse({name: matchers[name] for name in order})
    np.testing.assert_array_equal(actual.values, rule.fuse(matchers).values)


@pytest.mark.parametrize("rule_name", SCORE_RULES)
def test_rule_fitted_by_name_requires_those_names(rule_name):
    rule = SCORE_RULES[rule_name].fit(make_matchers(0), TRUTH)
    matchers = make_matchers(1)
    for invalid in (list(matchers.values()), {"strong": matchers["strong"]}):
        with pytest.raises(InputError, match="'strong', 'weak', 'chance'"):
            rule.fuse(invalid)


def test_rule_fitted_on_list_takes_inputs_by_index_whatever_their_range():
    low = Scores.similarities([0, 1])
    high = Scores.similarities([10, 20])
    fused = Sum().fit([low, high], {}).fuse([high, low])
    np.testing.assert_allclose(fused.values, [[10 - 1, 20 - 0.9]])


def test_weights_are_set_and_reported_by_name():
    for rule_class in (WeightedSum, fusion.LogisticFusion):
        weights = rule_class().fit(make_matchers(0), TRUTH).weights_
        assert weights["strong"] > weights["weak"] > weights["chance"]
    matchers = make_matchers(1)
    fused = WeightedSum({"chance": 0, "weak": 1, "strong": 0}).fuse(matchers)
    assert fused.decisions() == matchers["weak"].decisions()


@pytest.mark.parametrize("axis_name", ["probes", "identities"])
def test_fuse_rejects_disjoint_labels(axis_name):
    first, second, _ = make_matchers(0).values()
    relabelled = replace(second, **{axis_name: tuple(f"P{index}" for index in range(30))})
    with pytest.raises(InputError, match=axis_name):
        Sum().fuse({"a": first, "b": relabelled})


def test_align_accepts_disjoint_labels_linked_by_third_matcher():
    scores = make_matchers(0)["strong"]
    parts = [scores.select(scores.probes[:9]), scores.select(scores.probes[9:]), scores]
    assert align(parts)[0].probes == scores.probes


@pytest.mark.parametrize(
    "convert", [np.array, pd.DataFrame, list, lambda rows: dict(enumerate(np.transpose(rows)))]
)
def test_rule_rejects_table_of_trials_and_names_classifier(convert):
    table = convert([[0.9, 8], [0.2, 1]])
    with pytest.raises(InputError, match=r"ScoreFusionClassifier\(LogisticFusion\(\)\)"):
        fusion.LogisticFusion().fit(table, np.array([1, 0]))
    with pytest.raises(InputError, match="ScoreFusionClassifier"):
        Sum().fuse(table)


@pytest.mark.parametrize(
    "rule_class", [Sum, WeightedSum, fusion.Product, fusion.LeadWeightedSum, fusion.LogisticFusion]
)
def test_score_rule_rejects_positional_normaliser(rule_class):
    with pytest.raises(InputError, match=r"normaliser=ZScore\(\)"):
        rule_class(fusion.ZScore())
    assert "normaliser" in inspect.signature(rule_class).parameters
