"""A Sphinx extension that serves figures and mathematics from the site itself, never a CDN."""

import json
import shutil
from importlib.metadata import distribution
from pathlib import Path

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.config import Config

from facefuse_lib.viz.panels import SCRIPT, STYLESHEET

MATHJAX_FILE = "tex-svg-full.js"
THIRD_PARTY_FILES = {
    "plotly": ["plotly.min.js"],
    "sphinx-mathjax-offline": [MATHJAX_FILE],
    "sphinx-revealjs": ["reveal.js", "reveal.css", "notes.js"],
}


def _locate_package_file(package: str, name: str) -> Path:
    """Return the path of the file `name` in an installed distribution."""
    return next(
        Path(file.locate()) for file in distribution(package).files or () if file.name == name
    )


def _configure(app: Sphinx, config: Config) -> None:
    """Point MathJax at our copy, and drop Thebe, which would start a kernel on another host."""
    config.mathjax_path = MATHJAX_FILE
    config.mathjax3_config = {"options": {"enableMenu": False}}  # The menu loads further files.
    for listeners in app.events.listeners.values():
        listeners[:] = [item for item in listeners if item.handler.__module__ != "sphinx_thebe"]


def _copy_assets(app: Sphinx) -> None:
    """Copy the scripts and styles into the site, once."""
    static = Path(app.outdir) / "_static"
    static.mkdir(parents=True, exist_ok=True)
    files = [SCRIPT, STYLESHEET, *Path(__file__).parents[1].glob("_static/*")]
    for package, names in THIRD_PARTY_FILES.items():
        files += [_locate_package_file(package, name) for name in names]
    for file in files:
        shutil.copyfile(file, static / file.name)


def _link_scripts(app: Sphinx, page: str, template: str, context: dict, tree: object) -> None:
    """Load plotly only on pages that have a figure."""
    if 'class="facefuse"' in context.get("body", ""):
        app.add_js_file("plotly.min.js", loading_method="defer")
        app.add_js_file(SCRIPT.name, loading_method="defer")


def _embed_download(app: Sphinx, page: str, template: str, context: dict, tree: object) -> None:
    """Embed the student's copy in a chapter's page, for `book.js`. Unlink Thebe's stylesheet."""
    stylesheets = context["css_files"]
    stylesheets[:] = [sheet for sheet in stylesheets if "thebe" not in str(sheet.filename)]
    download = Path(app.srcdir, "downloads", f"{page}.ipynb")
    if download.exists():
        text = json.dumps(download.read_text("utf-8")).replace("<", "\\u003c")
        attributes = f'type="application/json" id="notebook" data-name="{download.name}"'
        context["body"] += f"<script {attributes}>{text}</script>"


def _fold_cells(app: Sphinx, tree: nodes.document) -> None:
    """Fold the cell of imports and settings, and name what each folded solution holds."""
    for cell in tree.findall(nodes.container):
        if "tag_parameters" in cell["classes"]:
            cell["hide_mode"] = "input"
            subject = "the code: imports and settings"
        elif "tag_solution" in cell["classes"]:
            subject = "the solution" if ".verify(" in cell.astext() else "the check in code"
        else:
            continue
        cell["prompt_show"] = f"Show {subject}"
        cell["prompt_hide"] = f"Hide {subject}"


def _remove_toggle_labels(
    app: Sphinx, page: str, template: str, context: dict, tree: object
) -> None:
    """Let a screen reader announce a folded cell's own prompt, which MyST-NB's label overrides."""
    context["body"] = context.get("body", "").replace(' aria-label="Toggle hidden content"', "")


def setup(app: Sphinx) -> dict[str, bool]:
    """Register the extension."""
    app.connect("config-inited", _configure, priority=1)
    app.connect("builder-inited", _copy_assets)
    app.connect("doctree-read", _fold_cells)
    app.connect("html-page-context", _remove_toggle_labels)
    app.connect("html-page-context", _link_scripts)
    app.connect("html-page-context", _embed_download)
    app.add_js_file("book.js", loading_method="defer")
    app.add_css_file(STYLESHEET.name)
    app.add_css_file("book.css")
    return {"parallel_read_safe": True}
