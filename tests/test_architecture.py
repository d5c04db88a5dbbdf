import subprocess
import sys

import pytest

from facefuse_lib.fingerprint import LIBRARY_DIRECTORY, _list_library_imports

FLOW = [
    "_kernels",
    "errors",
    "estimator",
    "fingerprint",
    "memo",
    "geometry",
    "parallel",
    "scores",
    "data",
    "registration",
    "features",
    "matchers",
    "fusion",
    "evaluation",
    "studies",
    "recogniser",
    "viz",
    "outputs",
    "course",
    "cli",
]
FILES = [
    path for path in LIBRARY_DIRECTORY.rglob("*.py") if path != LIBRARY_DIRECTORY / "__init__.py"
]


def test_imports_follow_layer_order():
    for path in FILES:
        layer = FLOW.index(path.relative_to(LIBRARY_DIRECTORY).parts[0].removesuffix(".py"))
        for module in _list_library_imports(path):
            assert FLOW.index(module.split(".")[1]) <= layer, f"{path} imports {module}"


@pytest.mark.parametrize(
    ("module", "forbidden"),
    [
        ("cli", {"numpy"}),
        ("studies.decision", {"plotly", "open3d"}),
        ("viz.captions", {"nbformat"}),  # It would add seconds to every chapter.
        ("studies.score_study", {"numba", "sklearn"}),
    ],
)
def test_heavy_dependencies_are_imported_lazily(module, forbidden):
    program = f"import sys, facefuse_lib.{module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert not forbidden & set(loaded.split())
