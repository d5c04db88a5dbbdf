from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.preprocessing import scale

from facefuse_lib.fusion.serial import GlobalLDA
from facefuse_lib.matchers import ImagePCA
from facefuse_lib.registration.images import FaceImages


def test_image_pca_matches_scikit_learn():
    rng = np.random.default_rng(0)
    images = (rng.normal(size=(40, 30)) * 0.8 ** np.arange(30)) @ rng.normal(size=(30, 120)) + 50
    faces = [FaceImages(str(k), image.reshape(12, 10)) for k, image in enumerate(images)]
    actual = ImagePCA("3D", faces[:25]).fit(faces[25:33], "ABCDEFGH").score(faces[33:])
    standardised = scale(images, axis=1)
    projected = PCA(0.99, svd_solver="full").fit(standardised[:25]).transform(standardised)
    assert 3 < projected.shape[1] < 24
    assert actual.values == pytest.approx(cdist(projected[33:], projected[25:33]), rel=1e-4)


def test_unregularised_global_lda_matches_scikit_learn():
    rng = np.random.default_rng(0)
    gallery_ids = np.repeat(np.arange(5), 12)
    rows = (
        rng.normal(size=(60, 12)) @ rng.normal(size=(12, 12))
        + rng.normal(size=(5, 12))[gallery_ids]
    )
    probes = rng.normal(size=(7, 12))
    faces = [
        SimpleNamespace(name=str(k), failure=None, points=row.reshape(4, 3))
        for k, row in enumerate(np.vstack([rows, probes]))
    ]
    actual = GlobalLDA(regularisation=0).fit(faces[:60], gallery_ids).score(faces[60:]).values
    reference_lda = LinearDiscriminantAnalysis().fit(rows, gallery_ids)
    expected = (
        cdist(reference_lda.transform(probes), reference_lda.transform(rows))
        .reshape(7, 5, 12)
        .min(axis=2)
    )
    assert actual / actual.mean() == pytest.approx(expected / expected.mean(), rel=1e-3)
