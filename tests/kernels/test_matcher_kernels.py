import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facefuse_lib._kernels.distances import sum_point_distances
from facefuse_lib._kernels.projective_pairs import pair_by_projection
from facefuse_lib.geometry import move, rigid_motion

generators = st.integers(0, 2**32 - 1).map(np.random.default_rng)


@given(generators, st.sampled_from([1, 3]))
def test_sum_point_distances_matches_numpy(rng, coordinate_count):
    values = rng.standard_normal((5, coordinate_count, 50), np.float32)
    values[rng.random(values.shape) < 0.05] = np.nan
    probes = values[:2]
    gallery = values[2:]
    expected = 50 * np.nanmean(np.linalg.norm(probes[:, None] - gallery, axis=2), axis=2)
    assert sum_point_distances(probes, gallery) == pytest.approx(expected, rel=1e-5)


@given(generators)
def test_pair_by_projection_matches_numpy(rng):
    samples = 5 * rng.standard_normal((8, 30), np.float32)
    gallery = rng.random((2, 6, 7, 8), np.float32)
    transforms = np.array([rigid_motion(*rng.normal(0, 9, 3), shift=(1, 2, 3)) for _ in gallery])
    actual = pair_by_projection(samples, transforms, gallery, (-6.0, 5.0, 0.5), 3.0)
    for pairs, surface, transform in zip(actual, gallery, transforms, strict=True):
        moved = move(samples[:3].T, transform)
        rows = np.rint((5 - moved[:, 1]) / 2).astype(int).clip(0, 5)
        columns = np.rint((moved[:, 0] + 6) / 2).astype(int).clip(0, 6)
        pixels = surface[rows, columns]
        residuals = np.sum((pixels[:, :3] - moved) * pixels[:, 3:6], axis=1)
        expected = np.column_stack(
            [moved, pixels[:, :6], pixels[:, 6] / (1 + (residuals / 3) ** 2)]
        )
        np.testing.assert_allclose(pairs.T, expected, atol=1e-5)
