from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facefuse_lib.errors import InputError
from facefuse_lib.features.adaboost import adaboost
from facefuse_lib.features.pair_features import build_window_pool
from facefuse_lib.features.stump_search import LEVELS, Pool

SINGLE_FEATURE = Pool.from_levels(np.arange(1, 6)[:, None])


def compute_min_error(features, labels, weights):
    is_misclassified = (features[..., None] <= np.arange(LEVELS)) != (labels > 0)[:, None, None]
    errors = np.tensordot(weights, is_misclassified, 1)
    return min(errors.min(), 1 - errors.max())


def check_against_brute_force(pools, features, labels, rounds):
    weights = 0.5 / np.where(labels > 0, (labels > 0).sum(), (labels < 0).sum())
    stumps = []
    for stump, updated_weights in islice(adaboost(pools, labels), rounds):
        assert stump.error == pytest.approx(compute_min_error(features, labels, weights), abs=1e-9)
        stumps.append(stump)
        weights = updated_weights
    return stumps


def test_adaboost_round_matches_hand_calculation():
    stump, weights = next(adaboost([SINGLE_FEATURE], np.array([1, 1, -1, 1, -1]), np.ones(5)))
    assert (stump.error, stump.alpha) == pytest.approx((0.2, 0.6931), abs=1e-4)
    assert weights == pytest.approx([0.125, 0.125, 0.125, 0.5, 0.125])


def test_adaboost_stops_at_zero_or_chance_error():
    ((stump, weights),) = adaboost([SINGLE_FEATURE], np.array([-1, -1, 1, 1, 1]))
    assert (stump.error, stump.sign, stump.threshold) == (0, -1, 2)
    assert np.isfinite([stump.alpha, *weights]).all()
    assert not list(adaboost([Pool.from_levels(np.ones((4, 2), int))], np.array([1, 1, -1, -1])))


@given(st.integers(0, 999))
def test_adaboost_matches_brute_force(seed):
    rng = np.random.default_rng(seed)
    labels = np.repeat([1, -1], [10, 30])
    features = rng.integers(LEVELS, size=(40, 37))
    pools = [Pool.from_levels(features[:, :3]), Pool.from_levels(features[:, 3:])]
    assert len(check_against_brute_force(pools, features, labels, 60)) == 60


def test_adaboost_uses_small_weights_to_break_near_ties():
    # Both features classify the first two examples correctly; only the second, the third too.
    pools = [Pool.from_levels(np.c_[levels]) for levels in ([0, 9, 0], [0, 9, 9])]
    for small_weight in (1e-3, 1e-7):
        stump, _ = next(adaboost(pools, np.array([1, -1, -1]), np.array([1, 1, small_weight])))
        assert (stump.pool, stump.error) == (1, 0)


@pytest.mark.parametrize("deferred_weight", [0.005, 0.3])
def test_adaboost_is_independent_of_deferred_weight(deferred_weight, monkeypatch):
    monkeypatch.setattr("facefuse_lib._kernels.stumps.MAX_DEFERRED_WEIGHT", deferred_weight)
    labels = np.repeat([1, -1], 100)
    features = np.random.default_rng(0).integers(40, size=(200, 320)) + 4 * (labels < 0)[:, None]
    assert len(check_against_brute_force([Pool.from_levels(features)], features, labels, 30)) == 30


@pytest.mark.parametrize("learner", ["chi2", "bins"])
def test_window_pool_matches_numpy(learner):
    rng = np.random.default_rng(0)
    bins = rng.choice(59, (12, 26, 21), p=rng.dirichlet(np.full(59, 0.2))).astype(np.uint8)
    first, second = np.triu_indices(12, 1)
    pool, corners = build_window_pool(
        bins, first, second, learner, stride=2 if learner == "chi2" else 1
    )
    counts = np.array(
        [
            [np.bincount(b[r : r + 20, c : c + 15].ravel(), minlength=64) for r, c in corners]
            for b in bins
        ]
    )
    a, b = counts[first], counts[second]
    if learner == "bins":
        features = np.abs(a - b).reshape(len(a), -1).clip(0, 63)
    else:
        features = (3 * np.sqrt(((a - b) ** 2 / np.maximum(a + b, 1)).sum(axis=2))).astype(int)
    np.testing.assert_array_equal(
        np.transpose([pool.values(f) for f in range(features.shape[1])]), features
    )
    labels = np.where(first // 3 == second // 3, 1, -1)
    assert len(check_against_brute_force([pool], features, labels, 10)) == 10


def test_window_pool_rejects_oversized_table():
    bins = np.broadcast_to(np.uint8(0), (6000, 138, 118))
    with pytest.raises(InputError, match="stride=1"):
        build_window_pool(bins, np.array([0]), np.array([1]), "bins")


def test_adaboost_stays_exact_over_many_rounds():
    rng = np.random.default_rng(0)
    labels = np.repeat([1, -1], [20, 180])
    features = rng.integers(LEVELS, size=(200, 5))
    pools = [Pool.from_levels(features)]
    assert len(check_against_brute_force(pools, features, labels, 1500)) == 1500


@pytest.mark.parametrize(("labels", "value"), [([1, 0, 1, 0, 1], "0, 1"), ([1, -1], r"\)=2")])
def test_adaboost_rejects_invalid_labels(labels, value):
    with pytest.raises(InputError, match=value):
        next(adaboost([SINGLE_FEATURE], np.array(labels)))
