"""A Sphinx extension that turns each code exercise into an editor that runs in the browser.

`Exercise.check` leaves a record in its cell's output while the book is built. This extension puts
that record and the stub in the page, for `exercises.js`. A cell tagged `notebook-only` is left out.
"""

import ast
import builtins
import html
import inspect
import json
import shutil
import symtable
import sys
from collections import Counter
from collections.abc import Iterator
from importlib.metadata import distribution
from pathlib import Path
from urllib.parse import urlsplit

from sphinx.application import Sphinx
from sphinx.errors import ConfigError
from sphinx.util.logging import getLogger

from facefuse_lib.course.pyodide import DEFAULT_URL
from facefuse_lib.viz import checker, plain_data, submission
from facefuse_lib.viz.lesson import METADATA_KEY

ACE_FILES = {
    "ace.js": "ace.js",
    "mode-python.js": "ace-python.js",
    "LICENCE": "ace-licence.txt",
}
RUNTIME_SCRIPT = "exercise_runtime.js"
SCRIPTS = ["ace.js", "ace-python.js", RUNTIME_SCRIPT, "exercise_runner.js", "exercises.js"]
AVAILABLE_MODULES = sys.stdlib_module_names | {"numpy"}


def _write_assets(app: Sphinx) -> None:
    """Copy the editor, and write the worker's sources as a script, which file: can load too."""
    url = app.config.pyodide_url or DEFAULT_URL
    if not isinstance(url, str) or urlsplit(url).scheme not in ("", "http", "https"):
        raise ConfigError(
            f"pyodide_url={url!r} in _config.yml must be an http(s) URL, or a path within the site."
        )
    static = Path(app.outdir) / "_static"
    static.mkdir(parents=True, exist_ok=True)
    for file in distribution("django-ace").files or ():
        if file.name in ACE_FILES:
            shutil.copyfile(file.locate(), static / ACE_FILES[file.name])
    runtime = {
        "url": url.rstrip("/") + "/",
        "worker": (Path(__file__).parents[1] / "_static/exercise_worker.js").read_text("utf-8"),
        "modules": {
            module.__name__: inspect.getsource(module)
            for module in (checker, plain_data, submission)
        },
    }
    script = f"const EXERCISE_RUNTIME = {json.dumps(runtime)};\n"
    (static / RUNTIME_SCRIPT).write_text(script, "utf-8")


def _insert_editors(app: Sphinx, page: str, source: list[str]) -> None:
    """Replace the outputs of a notebook's exercises with their editors. `-W` fails on a warning."""
    if METADATA_KEY not in source[0] or not str(app.env.doc2path(page)).endswith(".ipynb"):
        return
    notebook = json.loads(source[0])
    name_counts: Counter[str] = Counter()
    for cell in notebook["cells"]:
        if cell["cell_type"] == "code":
            try:
                _convert_cell(cell, name_counts)
            except ValueError as error:
                last_line = "".join(cell["source"]).strip().splitlines()[-1]
                getLogger(__name__).warning(
                    f"The cell that ends in `{last_line}` cannot run in the page: {error}. Or tag "
                    "the exercise's cell `notebook-only`, and the page will have no editor for it.",
                    location=page,
                )
    source[0] = json.dumps(notebook)


def _convert_cell(cell: dict, name_counts: Counter[str]) -> None:
    """Convert a stub, or validate its solution. `name_counts` counts the page's editors so far."""
    metadata = [output.get("metadata", {}) for output in cell["outputs"]]
    records = [item[METADATA_KEY] for item in metadata if METADATA_KEY in item]
    source = "".join(cell["source"])
    call = submission.CHECK_CALL_PATTERN.search(source)
    code = submission.CHECK_CALL_PATTERN.sub("", source).rstrip()
    if call and call["method"] == "verify" and call["name"] in name_counts:
        _validate_code(code, call["name"])
    if not records:
        return
    if "notebook-only" in cell["metadata"].get("tags", ()):
        cell["outputs"] = [
            output for output in cell["outputs"] if output["output_type"] == "stream"
        ]
        return
    if not call or len(records) > 1:
        raise ValueError("it must call `check` once, on its last line: `exercise.check(function);`")
    if "error" in records[0]:
        raise ValueError(records[0]["error"])
    name = call["name"]
    _validate_code(code, name)
    name_counts[name] += 1
    identifier = name if name_counts[name] == 1 else f"{name}-{name_counts[name]}"
    content = {"functionName": name, "stub": code, "record": records[0]["checker"]}
    content_json = json.dumps(content).replace("<", "\\u003c")
    editor = (
        f'<div class="code-exercise" data-exercise="{html.escape(identifier)}">'
        f'<script type="application/json">{content_json}</script></div>'
    )
    cell["source"] = code  # Shown until the editor replaces it, and without JavaScript.
    cell["outputs"] = [
        {"output_type": "display_data", "data": {"text/html": editor}, "metadata": {}}
    ]


def _validate_code(code: str, function_name: str) -> None:
    """Raise `ValueError` unless `code` defines `function_name` with only NumPy and Python."""
    try:
        tree = ast.parse(code)
    except SyntaxError as error:
        raise ValueError(f"line {error.lineno} is not plain Python. Remove it") from error
    if modules := sorted(set(_list_imports(tree)) - AVAILABLE_MODULES):
        raise ValueError(f"it imports {', '.join(modules)}. Use NumPy and the standard library")
    module_table = symtable.symtable(code, "cell", "exec")
    defined = {
        symbol.get_name()
        for symbol in module_table.get_symbols()
        if symbol.is_assigned() or symbol.is_imported()
    }
    used = {function_name, *_list_global_names(module_table)}
    if names := sorted(used - defined - set(dir(builtins))):
        raise ValueError(f"it uses {', '.join(names)}. Define or import each name in that cell")


def _list_imports(tree: ast.AST) -> Iterator[str]:
    """Yield the top-level package of each import."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield (node.module or "").partition(".")[0]


def _list_global_names(table: symtable.SymbolTable) -> Iterator[str]:
    """Yield the global names that a scope, or any scope inside it, reads."""
    for symbol in table.get_symbols():
        if symbol.is_global() and symbol.is_referenced() and not symbol.get_name().startswith("__"):
            yield symbol.get_name()
    for child in table.get_children():
        yield from _list_global_names(child)


def _link_assets(app: Sphinx, page: str, template: str, context: dict, tree: object) -> None:
    """Load the editor only on pages that have an exercise."""
    if 'class="code-exercise"' in context.get("body", ""):
        app.add_css_file("exercises.css")
        for script in SCRIPTS:
            app.add_js_file(script, loading_method="defer")


def setup(app: Sphinx) -> dict[str, bool]:
    """Register the extension, and its setting `pyodide_url`."""
    app.add_config_value("pyodide_url", "", "html")
    app.connect("builder-inited", _write_assets)
    app.connect("source-read", _insert_editors)
    app.connect("html-page-context", _link_assets)
    return {"parallel_read_safe": True}
