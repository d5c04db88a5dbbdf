import ast
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import nbformat

import facefuse_lib

ROOT = Path(__file__).parents[1]
LIBRARY_MODULE = r"facefuse_lib(?!\.course\.)"  # A chapter's own helpers are not part of the API.


def test_top_level_names_are_few_and_lazy():
    assert len(facefuse_lib.__all__) <= 45
    assert all(getattr(facefuse_lib, name).__name__ == name for name in facefuse_lib.__all__)
    program = "import sys, facefuse_lib; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "False"


def read_examples(page):
    return re.findall(r"(?s)```python\n(.*?)```", (ROOT / page).read_text("utf-8"))


def assert_prints_its_comments(program):
    printed = []
    exec(program, {"print": printed.append})
    expected = re.findall(r"print\(.*# ([^:\n]+)", program)
    assert expected
    assert list(map(str, printed)) == expected


def test_readme_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scans, photographs, setup = read_examples("README.md")
    assert_prints_its_comments(setup + scans + photographs)


def test_api_page_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scans, setup, storage, _, study = read_examples("book/reference/api.md")
    assert_prints_its_comments(setup + scans + storage)
    namespace = {}
    exec(study, namespace)
    assert namespace["study"].methods == ["PC", "SLOPES", "SUM"]


def test_api_index_lists_every_name_that_chapters_import():
    index = (ROOT / "book/reference/api.md").read_text("utf-8").partition("## Index of names")[2]
    indexed = [
        pkgutil.resolve_name(f"{module}.{name}")
        for module, names in re.findall(r"(?m)^\| `(\S+)` \| (.+) \|$", index)
        for name in re.findall(r"\w+", names)
    ]
    imported = {f"facefuse_lib.{name}" for name in facefuse_lib.__all__}
    for path in (ROOT / "notebooks").glob("*.ipynb"):
        cells = nbformat.read(path, as_version=4).cells
        source = "\n".join(cell.source for cell in cells if cell.cell_type == "code")
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.ImportFrom) and re.match(LIBRARY_MODULE, node.module):
                imported |= {f"{node.module}.{alias.name}" for alias in node.names}
    indexed_ids = set(map(id, indexed))
    assert [name for name in imported if id(pkgutil.resolve_name(name)) not in indexed_ids] == []
