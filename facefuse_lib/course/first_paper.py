"""Gökberk and Akarun's results, and recorded replications of them (chapters 11, 12)."""

import pandas as pd

PROBES = 193

COUNTS = pd.DataFrame(
    {
        "PC": (166, 179, 179, 180),
        "SI": (152, 170, 167, 172),
        "PRO": (161, 178, 180, 182),
        "LDA-DI": (170, 177, 173, 178),
        "SUM": (178, 186, 187, 186),
        "WS": (177, 187, 186, 183),
        "CV": (171, 184, 185, 187),
        "CV-M": (173, 186, 186, 187),
        "CV-W": (168, 183, 185, 185),
        "CV-A": (176, 185, 183, 184),
        "BC": (167, 183, 183, 183),
        "HC": (176, 186, 186, 186),
        "PRODUCT": (178, 187, 186, 185),
        "SF": (182, 191, 192, 191),
    },
    index=["E1", "E2", "E3", "E4"],
)
"""The paper's Tables 1 and 2, as the number of probes identified in each fold."""

PUBLISHED = COUNTS.mean() / PROBES
"""The paper's mean rank-1 accuracies, as fractions."""

SEEDS = (21, 22, 23, 24, 25)
"""For both papers: fixed in advance, never used to calibrate. `tests/seeds` checks the tables."""

FRESH_SEEDS = pd.DataFrame(
    {
        "PC": (92.49, 89.51, 90.67, 90.54, 89.38),
        "SI": (87.82, 83.42, 86.27, 87.82, 83.03),
        "PRO": (89.51, 87.69, 89.25, 87.31, 87.05),
        "LDA-DI": (92.10, 92.23, 91.71, 90.54, 87.95),
        "SUM": (95.47, 95.21, 95.98, 96.37, 95.98),
        "WS": (95.60, 95.47, 95.98, 96.37, 95.855),
        "CV": (94.20, 92.07, 93.10, 93.81, 92.13),
        "CV-M": (95.47, 93.39, 93.91, 95.08, 94.17),
        "CV-W": (94.69, 92.62, 93.20, 93.78, 91.97),
        "CV-A": (94.56, 93.01, 93.78, 93.26, 93.13),
        "BC": (94.49, 93.46, 95.08, 95.21, 94.47),
        "HC": (95.21, 95.08, 94.82, 94.56, 93.91),
        "PRODUCT": (95.60, 95.47, 96.24, 96.24, 95.60),
        "SF": (90.67, 91.06, 91.84, 90.41, 87.69),
        "SF-ROBUST": (96.63, 97.02, 98.45, 98.06, 96.11),
        "RLDA-DI": (93.39, 93.01, 93.39, 93.52, 90.80),
        "LDA-PC": (92.88, 92.62, 92.88, 93.52, 89.25),
        "oracle": (98.06, 98.06, 98.58, 97.93, 97.80),
    },
    index=SEEDS,
)
"""Rank-1 accuracy in percent of `decision_study(decision_set(seed))`, per seed. Simulated."""

FRESH_ROBUST = pd.DataFrame(
    {
        "PC-ROBUST": (94.04, 92.88, 93.78, 94.43, 92.62),
        "LDA-DI-ROBUST": (97.80, 98.32, 98.58, 98.70, 96.89),
        "SUM-ROBUST": (98.19, 98.58, 98.45, 99.48, 98.32),
        "LDA-PC-ROBUST": (98.70, 99.35, 99.61, 99.35, 97.80),
    },
    index=SEEDS,
)
"""The same for SF-ROBUST's controls: each matcher in `Clipped(limit=2)`, and SI at radius 16."""

FRESH_FIRST_FOLD = pd.DataFrame(
    {
        "SUM": (94.30, 96.37, 94.30, 96.89, 96.37),
        "SurfaceFit": (98.96, 99.48, 98.45, 100.00, 100.00),
    },
    index=SEEDS,
)
"""Rank-1 accuracy in percent of SUM and of `SurfaceFit()`, in fold E1 of the same sets."""

FRESH_WARPED = pd.DataFrame(
    {
        "PC": (94.82, 92.88, 91.71, 92.49, 92.62),
        "LDA-DI": (98.96, 98.58, 97.15, 99.09, 98.45),
        "SUM": (98.45, 97.67, 96.11, 98.19, 98.19),
        "SF": (98.32, 97.15, 95.21, 98.83, 97.28),
    },
    index=SEEDS,
)
"""As `FRESH_SEEDS`, with the scanner `WARPED_STRIPE`, and with LDA-DI regularised."""
