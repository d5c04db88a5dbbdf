"""Small books with code exercises, built as a lecturer's course is."""

import nbformat
import yaml
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from facefuse_lib.course.publishing import build_book

SETUP = """\
import numpy as np
from facefuse_lib.viz import Exercise

counting = Exercise(
    np.bincount,
    [(np.array([0, 2, 2]),), (np.array([1]),)],
    "Count each label. </script><b>",
    {"Absent labels count too.": lambda labels: np.unique(labels, return_counts=True)[1]},
)
doubling = Exercise(lambda x: 2 * x, [(3,)], "Add x to x.")"""
COUNT_STUB = '''\
import numpy as np


def count_labels(labels):
    """Return how often each label from 0 to `labels.max()` occurs."""
    ...'''
DOUBLE_STUB = "def double(x):\n    ..."


def make_chapter():
    return [
        new_markdown_cell("# Counting"),
        new_code_cell(SETUP),
        new_markdown_cell("## Exercises\n\n### Exercise 1 (in code)"),
        new_code_cell(f"{COUNT_STUB}\n\n\ncounting.check(count_labels);"),
        new_markdown_cell("### Exercise 2 (in code)"),
        new_code_cell(f"{DOUBLE_STUB}\n\n\ndoubling.check(double);"),
    ]


def build_small_book(directory, chapters, only=(), pyodide_url=""):
    """Build `chapters`, a dict of names and lists of cells, and return the site's directory."""
    root = directory / "course"
    for name in ("book", "notebooks"):
        (root / name).mkdir(parents=True)
    (root / "book/index.md").write_text("# Course")
    for name, cells in chapters.items():
        notebook = new_notebook(cells=cells, metadata={"language_info": {"name": "python"}})
        nbformat.write(notebook, root / f"notebooks/{name}.ipynb")
    entries = [{"file": f"notebooks/{name}"} for name in chapters]
    toc = {"format": "jb-book", "root": "book/index", "chapters": entries}
    (root / "book/_toc.yml").write_text(yaml.safe_dump(toc))
    config = {"sphinx": {"config": {"pyodide_url": pyodide_url}}}
    (root / "book/_config.yml").write_text(yaml.safe_dump(config))
    return build_book(directory / "site", only=only, source=root).parent
