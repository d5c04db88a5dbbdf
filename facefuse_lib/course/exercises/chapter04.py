"""Test cases, reference solutions and common mistakes for chapter 4's exercises."""

import numpy as np

from facefuse_lib.matchers.distances import summed_distances
from facefuse_lib.viz.lesson import Exercise

PROBE = np.array([[3.0, 4, 0], [10, 0, 12], [1, 2, 2], [5, 5, 5]])
TEMPLATES = np.array(
    [
        [[0.0, 0, 0], [10, 0, 0], [0, 0, 0], [5, 5, 4]],
        [[3, 4, 1], [10, 1, 12], [1, 2, 0], [5, 5, 5]],
    ]
)


def _sum_masked_distances(probe: np.ndarray, template: np.ndarray, mask: np.ndarray) -> float:
    """Return the library's distance, with the points outside `mask` treated as missing."""
    return summed_distances(np.where(mask[:, None], probe, np.nan)[None], template[None]).item()


compute_masked_distance = Exercise(
    reference=lambda probe, template, probe_mask, template_mask: _sum_masked_distances(
        probe, template, probe_mask & template_mask
    ),
    cases=[
        (PROBE, TEMPLATES[0], np.array([True, False, True, True]), np.array([True] * 4)),
        (PROBE, TEMPLATES[1], np.array([True, True, True, False]), np.array([False] + [True] * 3)),
    ],
    hint="Take one norm per point, keep those where both masks are True, and rescale to m points.",
    mistakes={
        "Rescale the sum to m points, or a scan with holes will get smaller distances.": (
            lambda probe, template, probe_mask, template_mask: (
                _sum_masked_distances(probe, template, probe_mask & template_mask)
                * np.mean(probe_mask & template_mask)
            )
        ),
        "That is the mean distance. Multiply it by m.": (
            lambda probe, template, probe_mask, template_mask: (
                _sum_masked_distances(probe, template, probe_mask & template_mask) / len(probe)
            )
        ),
        "A point counts only if both masks are True there.": (
            lambda probe, template, probe_mask, template_mask: _sum_masked_distances(
                probe, template, probe_mask | template_mask
            )
        ),
    },
    tolerance=1e-4,
)

compute_clipped_distances = Exercise(
    reference=lambda probe, templates, limit: np.minimum(
        np.linalg.norm(templates - probe, axis=2), limit
    ).sum(axis=1),
    cases=[(PROBE, TEMPLATES, 4), (PROBE, TEMPLATES, 1.5)],
    hint="Take one norm per point, along the last axis. Clip them, and sum for each template.",
    mistakes={
        "Clip each point distance, not its x, y and z.": (
            lambda probe, templates, limit: np.linalg.norm(
                (templates - probe).clip(-limit, limit), axis=2
            ).sum(axis=1)
        ),
        "A large distance still counts, as `limit`. Dropping it would favour a poor match.": (
            lambda probe, templates, limit: np.sum(
                (distances := np.linalg.norm(templates - probe, axis=2)) * (distances <= limit),
                axis=1,
            )
        ),
    },
)
