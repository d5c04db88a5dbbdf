import runpy
from pathlib import Path

import nbformat
import pandas as pd
import pytest

from facefuse_lib.course.claims import find_failed_claims
from facefuse_lib.course.face_and_finger import load_recorded_results
from facefuse_lib.course.publishing import SOURCES, _execute_notebook

SCRIPT = Path(__file__).parents[2] / "data_scripts" / "record_bssr1.py"


def test_record_matches_run_on_bssr1(reference_data):
    measured = runpy.run_path(str(SCRIPT))["measure_chapter"]()
    actual, expected = (
        pd.json_normalize(results).iloc[0] for results in (measured, load_recorded_results())
    )
    assert list(actual.index) == list(expected.index)
    for name in actual.index:
        # Another optimiser version may change two subjects' outcomes, and so every adjusted p.
        tolerance = 0.004 if "LLR" in name or "LOGISTIC" in name else 1e-6
        if name.endswith(".p"):
            assert (actual[name] < 0.05) == (expected[name] < 0.05), name
        elif isinstance(expected[name], str):
            assert actual[name] == expected[name], name
        else:
            assert actual[name] == pytest.approx(expected[name], 1e-3, tolerance), name


def test_record_matches_quoted_eers():
    real = load_recorded_results()
    assert f"{real['best']['EER']:.2%} {real['rules']['SUM']['EER']:.2%}" == "4.45% 0.29%"


def test_claims_hold_without_bssr1(tmp_path, monkeypatch):
    monkeypatch.setenv("FACEFUSE_DATA", str(tmp_path))
    notebook = nbformat.read(SOURCES / "notebooks/20_face_and_finger.ipynb", as_version=4)
    _execute_notebook(notebook, "20_face_and_finger")
    assert not find_failed_claims(notebook.cells)
    outputs = str([cell.get("outputs") for cell in notebook.cells])
    assert f"all four has {load_recorded_results()['rules']['SUM']['EER']:.2%}" in outputs
    assert outputs.index("real, recorded") < outputs.index("simulated, this run")
