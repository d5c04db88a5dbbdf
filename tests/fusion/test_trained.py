"""The trained rules' shortcuts, against the direct computations that they replace."""

import numpy as np
import pytest

from facefuse_lib.fusion import LikelihoodRatio, trained
from facefuse_lib.scores import Scores


@pytest.mark.parametrize("decimals", [0, 12])
def test_subsample_impostors_selects_even_quantiles(decimals):
    normalised = np.random.default_rng(0).normal(size=(2, 90_000)).round(decimals)
    normalised[0, ::7] = np.nan
    indices = np.arange(0, 90_000, 2)
    sums = np.nansum(normalised, axis=0)
    ranks = np.linspace(0, len(indices) - 1, trained.MAX_IMPOSTOR_COUNT, dtype=int)
    sample = trained._subsample_impostors(normalised, indices)
    np.testing.assert_array_equal(sums[sample], np.sort(sums[indices])[ranks])
    assert len(np.intersect1d(sample, indices)) == trained.MAX_IMPOSTOR_COUNT


def test_likelihood_ratio_matches_scikit_learn_across_batches():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(3, 200, 200)) + rng.normal(size=(200, 200)) + 4 * np.eye(200)
    truth = {str(index): str(index) for index in range(200)}
    rule = LikelihoodRatio().fit([Scores.similarities(matrix) for matrix in values], truth)
    values[0, 0, 0] = 1e6  # Both densities underflow here.
    matchers = [Scores.similarities(matrix) for matrix in values]
    genuine, impostor, floor = rule.model_
    vectors = np.maximum(rule.normalised(matchers).reshape(3, -1).T, floor)
    assert len(vectors) > trained.BATCH_SIZE
    expected = genuine.score_samples(vectors) - impostor.score_samples(vectors)
    np.testing.assert_allclose(rule.fuse(matchers).values.ravel(), expected, 1e-10, 1e-10)
