import numpy as np
import pandas as pd
import pytest

from facefuse_lib.errors import InputError
from facefuse_lib.evaluation import apcer, bpcer, iapmr
from facefuse_lib.scores import Comparisons

TRIALS = pd.DataFrame(
    [
        ("spoof", "print", 1),
        ("bonafide", None, 9),
        ("spoof", "print", 2),
        ("spoof", "mask", 5),
        ("bonafide", None, 4),
        ("spoof", "print", np.nan),
        ("bonafide", None, np.nan),
        ("spoof", "mask", 3),
    ],
    columns=["label", "species", "score"],
)


@pytest.mark.parametrize(("polarity", "sign"), [("similarity", 1), ("distance", -1)])
def test_attack_rates_match_worked_example(polarity, sign):
    pairs = Comparisons.from_labels(TRIALS["label"], sign * TRIALS["score"], polarity=polarity)
    species = TRIALS["species"].dropna()
    assert apcer(pairs, sign * 5) == iapmr(pairs, sign * 5) == 1 / 5
    assert bpcer(pairs, sign * 5) == 2 / 3
    for equivalent in (species, species.tolist(), species.sort_values()):
        assert apcer(pairs, sign * 5, species=equivalent) == 1 / 2


@pytest.mark.parametrize("species", [["mask"], ["mask"] * 4 + [None]])
def test_apcer_requires_one_species_per_attack(species):
    with pytest.raises(InputError, match="species"):
        apcer(Comparisons.from_labels(TRIALS["label"], TRIALS["score"]), 5, species=species)
