"""A Sphinx extension that numbers tagged equations, and links "Figure 8.3" and "Equation 8.1"."""

import re
from pathlib import Path

import nbformat
from docutils import nodes
from sphinx.application import Sphinx

from facefuse_lib.course.contents import CAPTION_CALL_PATTERN, list_chapters

TAG_PATTERN = re.compile(r"\\tag\{([\w.]+)\}")
CITATION_PATTERN = re.compile(r"\b((?:Figure|Equation)\s\d+\.\d+)")
TARGETS: dict[str, tuple[str, str]] = {}  # From "Figure 8.3" to its page and anchor.


def _collect_targets(app: Sphinx) -> None:
    """Find the numbered figures and equations in every chapter's source."""
    for path in list_chapters(Path(app.srcdir)):
        page = path.with_suffix("").as_posix()
        notebook = nbformat.read(app.srcdir / path, as_version=4)
        source = "\n".join(cell.source for cell in notebook.cells)
        for number, label in CAPTION_CALL_PATTERN.findall(source):
            TARGETS[f"Figure {number}"] = (page, f"figure-{label}")
        for number in TAG_PATTERN.findall(source):
            TARGETS[f"Equation {number}"] = (page, f"equation-{number}")


def _number_equations(tree: nodes.document) -> None:
    """Replace TeX's tags by Sphinx's numbers, which have an anchor and allow several lines."""
    for equation in tree.findall(nodes.math_block):
        if tag := TAG_PATTERN.search(equation.astext()):
            equation.children = [nodes.Text(equation.astext().replace(tag[0], "").strip())]
            equation["number"] = tag[1]
            equation["ids"] = [f"equation-{tag[1]}"]


def _link_citations(app: Sphinx, tree: nodes.document, page: str) -> None:
    """Link each citation in the prose to its figure or equation."""
    _number_equations(tree)
    for text in list(tree.findall(nodes.Text)):
        if not isinstance(text.parent, nodes.paragraph | nodes.emphasis | nodes.strong):
            continue
        parts: list[nodes.Node] = []
        for part in CITATION_PATTERN.split(text):
            if target := TARGETS.get(" ".join(part.split())):
                uri = f"{app.builder.get_relative_uri(page, target[0])}#{target[1]}"
                parts.append(nodes.reference("", part, refuri=uri, internal=True))
            else:
                parts.append(nodes.Text(part))
        text.parent.replace(text, parts)


def setup(app: Sphinx) -> dict[str, bool]:
    """Register the extension."""
    app.connect("builder-inited", _collect_targets)
    app.connect("doctree-resolved", _link_citations)
    return {"parallel_read_safe": True}
