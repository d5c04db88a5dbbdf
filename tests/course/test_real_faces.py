"""The published site is built with RAP3DF present, so it must not draw real faces by default."""

import nbformat

from facefuse_lib.course.publishing import SOURCES


def test_show_real_faces_defaults_to_false():
    notebook = nbformat.read(SOURCES / "notebooks/16_real_scans.ipynb", as_version=4)
    lines = [line for cell in notebook.cells for line in cell.source.splitlines()]
    settings = [line.split("#")[0].strip() for line in lines if line.startswith("show_real_faces")]
    assert settings == ["show_real_faces = False"]
