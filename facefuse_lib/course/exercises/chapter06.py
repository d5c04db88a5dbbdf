"""Test cases, reference solutions and common mistakes for chapter 6's exercises."""

import numpy as np
from scipy.spatial.distance import cdist

from facefuse_lib.viz.lesson import Exercise

compute_aligned_distance = Exercise(
    reference=lambda probe, template: min(
        abs(probe - template - offset).sum() for offset in probe - template
    ),
    cases=[
        (np.array([1.0, 2, 3, 4, 15]), np.array([0.0, 1, 1, 2, 3])),
        (np.array([0.0, 5, 9]), np.array([-1.0, 8, 7])),
        (np.array([-14.0, -2, -12, -22, -26, -24]), np.array([-12.0, -1, -10, -23, -26, -20])),
    ],
    hint="Take the differences, subtract one number from them all, and add the absolute values.",
    mistakes={
        "The mean is best for squared differences, not absolute ones.": (
            lambda probe, template: abs(probe - template - np.mean(probe - template)).sum()
        ),
        "Average the differences, not each face on its own.": (
            lambda probe, template: abs(
                probe - np.median(probe) - template + np.median(template)
            ).sum()
        ),
        "That is the plain distance: no offset has been subtracted.": (
            lambda probe, template: abs(probe - template).sum()
        ),
    },
)

compute_clipped_matrix = Exercise(
    reference=lambda probes, gallery, limit: cdist(
        probes, gallery, lambda a, b: abs(a - b).clip(max=limit).sum()
    ),
    cases=[
        (np.array([[0.0, 9, 0]]), np.array([[0.0, 1, 0], [2, 7, -2]]), 3.0),
        (np.array([[1.0, -6], [4, 0]]), np.array([[0.0, 0], [4, 1], [-3, -5]]), 2.0),
    ],
    hint="`probes[:, None] - gallery` has every pair's differences, with the points last.",
    mistakes={
        "Clip each point's difference, not the total.": (
            lambda probes, gallery, limit: cdist(probes, gallery, "cityblock").clip(max=limit)
        ),
        "Take absolute values before you clip.": (
            lambda probes, gallery, limit: abs((probes[:, None] - gallery).clip(max=limit)).sum(
                axis=2
            )
        ),
        "That is the plain distance: nothing has been clipped.": (
            lambda probes, gallery, limit: cdist(probes, gallery, "cityblock")
        ),
    },
)
