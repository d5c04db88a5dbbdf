"""The API page's example for a DataFrame of trials, run on BSSR1."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from facefuse_lib.data.bssr1 import load_bssr1
from facefuse_lib.scores import genuine_mask

API_PAGE = Path(__file__).parents[2] / "book/reference/api.md"


def test_trials_example_on_bssr1(reference_data, tmp_path, monkeypatch):
    matchers, truth = load_bssr1()
    face = matchers["face-C"]
    _, subject_ids = np.unique([truth[probe] for probe in face.probes], return_inverse=True)
    columns = {
        "subject": subject_ids.repeat(len(face.identities)),
        "label": genuine_mask(face, truth).ravel().astype(int),
        "face": face.values.ravel(),
        "finger": matchers["finger-right"].values.ravel(),
    }
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(columns).to_csv("trials.csv", index=False)

    section = API_PAGE.read_text("utf-8").split("## Evaluate and fuse scores")[1]
    example = re.search(r"(?s)```python\n(.*?)```", section)[1]
    results = []
    exec(example, {"print": results.append})
    plt.close("all")

    interval, comparison = results
    assert interval.low < interval.estimate < interval.high < 0.02
    assert (interval.resampling_unit, interval.unit_count) == ("subject", 517)
    assert interval.estimate + comparison.difference == pytest.approx(0.0445, abs=1e-4)  # face-C
    assert comparison.p_value < 0.001
    assert (tmp_path / "det.pdf").read_bytes().startswith(b"%PDF")
