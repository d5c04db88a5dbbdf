import re
from copy import deepcopy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from facefuse_lib import fusion
from facefuse_lib.errors import InputError, UnsupportedDataError
from facefuse_lib.evaluation import comparisons, equal_error_rate, rank_accuracy
from facefuse_lib.scores import Scores
from facefuse_lib.studies.rules import SCORE_RULES


def make_voter(identity, reliability):
    """Distances to A..F with `identity` at rank 1, and exactly this reliability (K = 5)."""
    other_distances = iter([reliability, 0.97, 0.99, 1, 9])
    distances = [0 if label == identity else next(other_distances) for label in "ABCDEF"]
    return Scores.distances(distances, "p", "ABCDEF")


def get_top_identities(rule, matchers):
    fused = rule.fuse(matchers)
    return "".join(np.array(fused.identities)[fused.leaders()[0]])


def test_sum_mixes_polarities():
    fused = fusion.Sum().fuse([Scores.similarities([10, 5, 0]), Scores.distances([0.1, 0.5, 0.9])])
    assert fused.values[0] == pytest.approx([2, 1, 0])
    assert not fused.comparable


def test_rules_ignore_constant_matcher():
    constant = Scores.distances([3, 3, 3])
    informative = Scores.distances([0.2, 0.1, 0.9])
    assert fusion.reliability(constant) == 0
    for name in ("SUM", "PRODUCT", "CV", "CV-M", "CV-A", "BC", "HC"):
        fused = SCORE_RULES[name].fuse([constant, informative])
        assert np.isfinite(fused.values).all()
        assert fused.leaders().tolist() == [[False, True, False]], name


def test_weighted_rules_learn_validation_accuracies():
    truth = dict.fromkeys("pqrs", "A")
    correct, incorrect = [1, 0], [0, 1]
    validation = [
        Scores.similarities([correct] * n + [incorrect] * (4 - n), "pqrs", "AB") for n in (3, 1, 1)
    ]
    probe = [Scores.similarities(row, "x", "AB") for row in (correct, incorrect, incorrect)]
    assert fusion.WeightedSum().fit(validation, truth).fuse(probe).values[0] == pytest.approx(
        [0.6, 0.4]
    )
    assert get_top_identities(fusion.WeightedVote().fit(validation, truth), probe) == "A"
    assert (
        get_top_identities(fusion.ConsensusVote(), probe)
        == get_top_identities(fusion.Sum(), probe)
        == "B"
    )
    assert fusion.WeightedVote([0, 0]).weights_for(2).tolist() == [0.5, 0.5]
    with pytest.raises(UnsupportedDataError, match="WeightedSum"):
        fusion.WeightedSum().fuse(probe)


@pytest.mark.parametrize("weights", [[1, 2, 3], [1, -2], [1, np.inf], {"a": 1, "c": 2}])
def test_weighted_sum_rejects_invalid_weights(weights):
    matchers = dict.fromkeys("ab", Scores.similarities([1, 0]))
    with pytest.raises(InputError, match=re.escape(f"weights={weights}")):
        fusion.WeightedSum(weights).fit(matchers, {"0": "0"}).fuse(matchers)


def test_product_differs_from_vote_and_sum():
    rows = [[1, 0.7, 0], [1, 0.7, 0], [0.3, 1, 0]]
    matchers = [Scores.similarities(row, "p", "ABC") for row in rows]
    assert np.exp(fusion.Product().fuse(matchers).values[0]) == pytest.approx([0.3, 0.49, 1e-9])
    assert get_top_identities(fusion.ConsensusVote(), matchers) == "A"
    rows = [[1, 0.2, 0], [1, 0.2, 0], [0, 1, 1]]
    matchers = [Scores.similarities(row, "p", "ABC") for row in rows]
    assert get_top_identities(fusion.Product(), matchers) == "B"
    assert get_top_identities(fusion.Sum(), matchers) == "A"


def test_minimum_and_maximum_match_hand_values():
    matchers = [Scores.similarities([1, 0.6, 0]), Scores.distances([10, 5, 0])]
    assert fusion.Minimum().fuse(matchers).values.tolist() == [[0, 0.5, 0]]
    assert fusion.Maximum().fuse(matchers).values.tolist() == [[1, 0.6, 1]]


def test_consensus_vote_counts_tie_at_expected_value():
    rows = [np.tile(row, (1000, 1)) for row in ([1, 0], [1, 0], [0, 1], [0, 1])]
    fused = fusion.ConsensusVote().fuse([Scores.similarities(r, identities="AB") for r in rows])
    assert rank_accuracy(fused, dict.fromkeys(fused.probes, "A")) == 0.5
    assert 450 < fused.decisions().count("A") < 550
    assert not fused.ranks_all


@pytest.mark.parametrize(
    ("votes", "expected"),  # The rank-1 identities under CV, CV-M, CV-A and HC.
    [
        ([("A", 0.9), ("A", 0.1), ("B", 0.6), ("B", 0.6)], ["AB", "B", "B", "A"]),
        ([("A", 0.5), ("A", 0.5), ("A", 0.5), ("B", 0.8)], ["A", "A", "B", "B"]),
        ([("A", 0.1), ("A", 0.1), ("B", 0.9), ("C", 0.2)], ["A", "A", "B", "B"]),
    ],
)
def test_reliability_rules_select_expected_identity(votes, expected):
    matchers = [make_voter(*vote) for vote in votes]
    assert [
        get_top_identities(SCORE_RULES[name], matchers) for name in ("CV", "CV-M", "CV-A", "HC")
    ] == expected


def test_borda_count_matches_hand_values():
    rows = [[1, 2, 3, 4], [1, 2, 3, 4], [9, 1, 2, 3], [9, 2, 2, 3]]
    fused = fusion.BordaCount().fuse([Scores.distances(row) for row in rows])
    assert fused.values.tolist() == [[-10, -6.5, -9.5, -14]]


def test_ranks_match_scipy():
    values = np.random.default_rng(0).integers(5, size=(9, 12))
    np.testing.assert_array_equal(
        fusion.ranks(Scores.distances(values)), stats.rankdata(values, axis=1)
    )


def test_confidence_weighted_sum_matches_hand_values():
    matchers = [Scores.distances([0, 3, 4]), Scores.distances([1, 0, 4])]  # Weights 3/4 and 1/4.
    fused = fusion.ConfidenceWeightedSum().fuse(matchers)
    assert fused.values[0] == pytest.approx([0.75 + 0.25 * 0.75, 0.75 * 0.25 + 0.25, 0])


def test_dynamic_cutoff_ignores_first_step_and_outliers():
    scores = Scores.distances([0, 50, 52, 54, 56, 58, 60, 80])
    assert fusion.cutoff_ranks(fusion.sorted_distances(scores)) == 7
    assert fusion.reliability(scores) == pytest.approx(50 / 60)
    assert fusion.reliability(scores, "median") == pytest.approx(50 / 54)
    assert fusion.reliability(Scores.similarities(7 - 3 * scores.values)) == pytest.approx(50 / 60)
    for row in ([1], [1, 2], [1, 2, np.nan], [np.nan] * 4):
        assert fusion.reliability(Scores.distances(row)) == 0


def test_normalisers_match_hand_values():
    validation = Scores.similarities([1, 2, 3, 4, 10])
    probes = Scores.similarities([3, 19])
    expected = {
        fusion.MinMax: [2 / 9, 2],
        fusion.ZScore: [-(10**-0.5), 15 * 10**-0.5],
        fusion.MedianMAD: [0, 16],
        fusion.Tanh: [0.5, (np.tanh(1.6) + 1) / 2],
    }
    for normaliser_class, values in expected.items():
        result = normaliser_class().fit(validation).transform(probes)
        assert result.values[0] == pytest.approx(values)
        assert result.comparable


def make_gaussian_matchers(seed, d_primes, size=150):
    rng = np.random.default_rng(seed)
    matchers = [
        Scores.similarities(rng.normal(size=(size, size)) + d * np.eye(size)) for d in d_primes
    ]
    return matchers, {name: name for name in matchers[0].probes}


@pytest.mark.parametrize("rule", [fusion.LogisticFusion, fusion.LikelihoodRatio])
def test_trained_rules_approach_optimal_eer_with_and_without_missing_matcher(rule):
    fitted = rule().fit(*make_gaussian_matchers(0, [3, 1, 0]))
    matchers, truth = make_gaussian_matchers(1, [3, 1, 0], size=300)
    eer = equal_error_rate(comparisons(fitted.fuse(matchers), truth))
    assert eer == pytest.approx(stats.norm.sf(np.hypot(3, 1) / 2), abs=0.02)
    matchers[0].values[:] = np.nan
    eer = equal_error_rate(comparisons(fitted.fuse(matchers), truth))
    assert eer == pytest.approx(stats.norm.sf(0.5), abs=0.05)


@given(st.sampled_from([name for name in SCORE_RULES if name != "LLR"]), st.integers(0, 99))
def test_rules_are_invariant_to_polarity_scale_and_label_order(name, seed):
    validation, truth = make_gaussian_matchers(seed, [2, 1, 1], size=8)
    probes, _ = make_gaussian_matchers(seed + 100, [2, 1, 1], size=8)

    def transform(matchers):
        first, second, third = matchers
        reordered = third.select(third.probes[::-1], third.identities[::-1])
        return [first, Scores.distances(5 - 30 * second.values), reordered]

    expected = deepcopy(SCORE_RULES[name]).fit(validation, truth).fuse(probes)
    actual = deepcopy(SCORE_RULES[name]).fit(transform(validation), truth).fuse(transform(probes))
    np.testing.assert_allclose(actual.values, expected.values, atol=1e-6)
