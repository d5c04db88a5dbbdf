"""Error rates for presentation attacks (spoofs), under their ISO/IEC 30107-3 names.

In `pairs`, `genuine` holds the bona fide presentations and `impostor` the attacks, as from
`Comparisons.from_labels` with the labels "bonafide" and "spoof". Zero-effort impostor trials do
not belong in it. A failed comparison (NaN) is a rejection.
"""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from facefuse_lib.errors import InputError
from facefuse_lib.evaluation.verification import error_rates
from facefuse_lib.scores import Comparisons, align_columns, polarity_sign


def apcer(pairs: Comparisons, threshold: float, *, species: ArrayLike | None = None) -> float:
    """Return the fraction of attacks that an attack detector classifies as bona fide.

    Args:
        pairs: The detector's scores. With the polarity "similarity", larger is more bona fide.
        threshold: The detector's threshold.
        species: The type of each attack, such as "print" or "mask", shape (attacks,). The result
            is then the highest rate of any species. By default all attacks are pooled.

    >>> apcer(Comparisons([0.9], [0.1, 0.2, 0.3, 0.8]), 0.5, species=["print"] * 2 + ["mask"] * 2)
    0.5
    """
    if species is None:
        return error_rates(pairs, threshold).fmr
    is_accepted = pairs.as_similarities()[1] >= polarity_sign(pairs.polarity) * threshold
    if pairs.trial_ids is not None:
        is_accepted = pd.Series(is_accepted, pairs.trial_ids[pairs.genuine.size :])
    columns, _ = align_columns({"pairs.impostor": is_accepted, "species": species})
    if missing_count := columns["species"].isna().sum():
        raise InputError(f"species is missing for {missing_count} attacks. Give one for each.")
    return float(columns["pairs.impostor"].groupby(np.asarray(columns["species"])).mean().max())


def bpcer(pairs: Comparisons, threshold: float) -> float:
    """Return the fraction of bona fide presentations that an attack detector rejects."""
    return error_rates(pairs, threshold).fnmr


def iapmr(pairs: Comparisons, threshold: float) -> float:
    """Return the fraction of attacks that match the targeted reference.

    `pairs` holds the matcher's scores. `threshold` is its verification threshold, which is chosen
    on genuine and zero-effort impostor trials.
    """
    return error_rates(pairs, threshold).fmr
