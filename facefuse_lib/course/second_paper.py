"""Recorded replications of Li and colleagues' experiment (chapter 15)."""

import pandas as pd

from facefuse_lib.course.first_paper import SEEDS

FRESH_SEEDS = pd.DataFrame(
    {
        "PCA-3D": (68.2, 73.5, 67.0, 73.6, 71.5),
        "PCA-2D": (62.3, 66.2, 70.9, 69.0, 65.7),
        "CBF": (76.6, 78.9, 81.4, 81.3, 78.5),
        "BOOST-3D": (89.6, 90.8, 93.3, 93.5, 93.3),
        "BOOST-2D": (91.0, 92.6, 95.4, 94.0, 94.7),
        "BOOST-SUM": (97.9, 98.1, 99.5, 99.1, 99.5),
        "BOOST-FUSED": (96.0, 98.3, 98.6, 98.7, 98.6),
        "BOOST-3D-BINS": (96.0, 95.1, 95.0, 96.6, 95.0),
        "LBP-3D": (68.5, 72.3, 69.9, 71.1, 70.0),
        "LBP-2D": (88.4, 92.9, 93.9, 93.3, 93.7),
    },
    index=SEEDS,
)
"""Rank-1 in percent, per seed, for `boosted_set(seed)` and `Boosting(stride=4, seed=seed)`."""
