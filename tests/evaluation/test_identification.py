from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import top_k_accuracy_score

from facefuse_lib.errors import UnsupportedDataError
from facefuse_lib.evaluation import (
    agreement,
    cmc,
    fnir_at_fpir,
    hits,
    open_set_rates,
    oracle_hits,
    rank_accuracy,
)
from facefuse_lib.scores import Scores


@pytest.mark.parametrize("subject_id", "ACE")
def test_cmc_counts_ties_at_expected_value(subject_id):
    scores = Scores.similarities(np.ones(5), "p", "ABCDE")
    assert cmc(scores, {"p": subject_id}).tolist() == [0.2, 0.4, 0.6, 0.8, 1]


@given(st.lists(st.integers(0, 2), min_size=2, max_size=5))
def test_cmc_equals_mean_over_tie_breaking_orders(row):
    orders = [sorted(order, key=row.__getitem__) for order in permutations(range(len(row)))]
    expected = [np.mean([0 in order[:k] for order in orders]) for k in range(1, len(row) + 1)]
    scores = Scores.distances(row)
    truth = {"0": "0"}
    assert cmc(scores, truth) == pytest.approx(expected)
    assert rank_accuracy(scores, truth, 2) == pytest.approx(expected[1])


def test_cmc_matches_scikit_learn():
    rng = np.random.default_rng(0)
    values = rng.random((80, 12))
    subject_ids = rng.integers(12, size=80)
    curve = cmc(Scores.similarities(values), dict(enumerate(subject_ids)))
    expected = [
        top_k_accuracy_score(subject_ids, values, k=k, labels=range(12)) for k in range(1, 12)
    ]
    assert curve[:11] == pytest.approx(expected)


def test_cmc_counts_failed_comparisons_as_errors():
    scores = Scores.similarities([[np.nan, 0], [1, np.nan], [np.nan, np.nan]], "pqr", "AB")
    assert cmc(scores, dict.fromkeys("pqr", "A")) == pytest.approx([1 / 3, 1 / 3])


def test_open_set_rates_match_worked_example():
    # Mate at rank 1, mate at rank 1 with a low score, mate at rank 2, and two non-mated probes.
    values = [[9, 1], [4, 2], [6, 7], [5, 1], [2, 3]]
    truth = dict(zip("pqrst", "AAAXY", strict=True))
    for create, sign in ((Scores.similarities, 1), (Scores.distances, -1)):
        matrix = create(sign * np.array(values), "pqrst", "AB")
        rates = open_set_rates(matrix, truth, [sign * 3, sign * 4.5, sign * 8])
        assert rates.fpir.tolist() == [1, 0.5, 0]
        assert rates.fnir == pytest.approx([1 / 3, 2 / 3, 2 / 3])
        assert fnir_at_fpir(matrix, truth, 0.5)[1:] == pytest.approx((0.5, 1 / 3))
        assert np.isnan(hits(matrix, truth)).tolist() == [False] * 3 + [True] * 2
    with pytest.raises(UnsupportedDataError, match="not enrolled"):
        open_set_rates(matrix.select("pq"), truth, 0)


def test_oracle_hits_and_agreement_match_worked_example():
    first = Scores.similarities([[2, 1], [3, 1], [1, 2], [1, 5]], "pqrs", "AB")
    second = Scores.distances([[1, 2], [5, 3], [1, 4], [9, 2]], "pqrs", "AB")
    truth = dict.fromkeys("pqrs", "A")
    assert oracle_hits([first, second], truth).tolist() == [1, 1, 1, 0]
    result = agreement(first, second, truth)
    assert result[:4] == (0.25, 0.25, 0.25, 0.25)
    assert result.correlation == pytest.approx(-np.corrcoef([1, 1, 2, 5], [2, 3, 4, 2])[0, 1])
