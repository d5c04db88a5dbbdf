"""Run chapter 20 on BSSR1, and replace the figures that it shows as recorded."""

import json
from itertools import takewhile

import nbformat

from facefuse_lib.course.face_and_finger import RECORD
from facefuse_lib.course.source import SOURCES
from facefuse_lib.data.bssr1 import load_bssr1


def measure_chapter() -> dict:
    """Execute the chapter's visible cells, and return its results to five significant digits."""
    load_bssr1()  # Raises if the data is missing; the chapter would fall back to a simulation.
    notebook = nbformat.read(SOURCES / "notebooks/20_face_and_finger.ipynb", as_version=4)
    namespace: dict = {}
    for cell in takewhile(lambda cell: "## Exercises" not in cell.source, notebook.cells):
        if cell.cell_type == "code" and "hide-input" not in cell.metadata.get("tags", ()):
            exec(cell.source, namespace)
    text = json.dumps(namespace["results"], default=lambda array: array.tolist())
    return json.loads(text, parse_float=lambda number: float(f"{float(number):.5g}"))


if __name__ == "__main__":
    results = measure_chapter()
    lines = [f"{json.dumps(name)}: {json.dumps(value)}" for name, value in results.items()]
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    print(f"Wrote {RECORD}")
