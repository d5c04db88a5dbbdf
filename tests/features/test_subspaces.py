import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from facefuse_lib.errors import UnsupportedDataError
from facefuse_lib.features.subspaces import class_membership, fisher_axes, lda, pca


@pytest.mark.parametrize("shape", [(12, 40), (40, 12)])
def test_pca_matches_scikit_learn(shape):
    samples = np.random.default_rng(0).normal(size=shape) * np.arange(1, shape[1] + 1)
    actual = pca(samples, energy=0.9)
    expected = PCA(0.9).fit(samples)
    assert actual.strengths == pytest.approx(expected.explained_variance_)
    assert np.abs(actual.project(samples)) == pytest.approx(np.abs(expected.transform(samples)))


def test_unregularised_lda_matches_scikit_learn():
    rng = np.random.default_rng(0)
    labels = np.repeat(np.arange(4), [10, 20, 15, 30])
    samples = (rng.normal(size=(75, 6)) + rng.normal(size=(4, 6))[labels]) @ rng.normal(size=(6, 6))
    actual = np.abs(lda(samples, labels, regularisation=0).project(samples))
    expected = np.abs(LinearDiscriminantAnalysis().fit_transform(samples, labels))
    assert actual / actual.max() == pytest.approx(expected / expected.max(), abs=1e-4)


@pytest.mark.parametrize("regularisation", [1e-3, 1, 100])
@pytest.mark.parametrize("repeated", [0, 4])
def test_lda_in_sample_span_matches_full_lda(regularisation, repeated):
    rng = np.random.default_rng(0)
    labels = np.arange(18) % 6
    samples = 1000 + rng.normal(size=(18, 80)) + rng.normal(size=(6, 80))[labels]
    samples[6 : 6 + repeated] = samples[:repeated]  # The same scan, enrolled twice.
    axes, ratios = fisher_axes(samples, class_membership(labels), regularisation)
    actual = lda(samples, labels, regularisation=regularisation)
    assert actual.strengths == pytest.approx(ratios, rel=1e-6)
    assert np.abs(actual.axes) == pytest.approx(np.abs(axes), abs=1e-6 * np.abs(axes).max())


def test_unregularised_lda_collapses_classes_of_few_samples():
    samples = np.random.default_rng(0).normal(size=(18, 80))
    labels = np.arange(18) // 3
    projected = lda(samples, labels, regularisation=0).project(samples).reshape(6, 3, 5)
    assert np.ptp(projected, axis=1).max() < 1e-6 * np.ptp(projected[:, 0], axis=0).min()


@pytest.mark.parametrize("features", [2, 50])
def test_subspaces_reject_identical_samples(features):
    samples = np.full((6, features), 0.1)  # Their mean is not exactly 0.1.
    with pytest.raises(UnsupportedDataError):
        pca(samples)
    with pytest.raises(UnsupportedDataError):
        lda(samples, np.arange(6) // 3)


def test_lda_handles_zero_within_class_scatter():
    samples = np.array([[0.0], [1], [1]])
    labels = np.array([0, 1, 1])
    projected = lda(samples, labels).project(samples)
    assert labels[np.abs(projected - projected.T).argmin(axis=1)].tolist() == [0, 1, 1]


def test_lda_limits_dimensions_and_rejects_unique_labels():
    samples = np.random.default_rng(0).normal(size=(15, 100))
    assert lda(samples, np.arange(15) // 3, dimensions=19).axes.shape == (100, 4)
    with pytest.raises(UnsupportedDataError):
        lda(samples, np.arange(15))
