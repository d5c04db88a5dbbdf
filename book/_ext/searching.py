"""A Sphinx extension that ranks first, in search results, the section that teaches a term."""

import re

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx
from sphinx.builders.html import StandaloneHTMLBuilder

GLOSSARY_ROW_PATTERN = re.compile(r"(?m)^\| \[([^]]+)\]\(\.\./(notebooks/\w+)\.ipynb#?([^)]*)\)")


class _ProseIndexBuilder(StandaloneHTMLBuilder):
    """The HTML builder, with a search index of the pages' prose and of the glossary's terms."""

    def index_page(self, pagename: str, doctree: nodes.document, title: str) -> None:
        """Index a copy of the page without its code cells, and with its glossary terms."""
        prose = doctree.deepcopy()
        for container in list(prose.findall(nodes.container)):
            if "cell_input" in container["classes"]:
                container.clear()
        glossary_path = self.srcdir / "book/glossary.md"
        glossary = glossary_path.read_text("utf-8") if glossary_path.exists() else ""
        sections = self.env.metadata[pagename].get("myst_slugs", {})
        for terms, page, slug in GLOSSARY_ROW_PATTERN.findall(glossary):
            if page == pagename and slug in sections:
                section_id = sections[slug][1]
                # Sphinx ranks a "main" entry above all others.
                entries = [("single", term, section_id, "main", None) for term in terms.split(", ")]
                prose += addnodes.index(entries=entries)
        super().index_page(pagename, prose, title)


def setup(app: Sphinx) -> dict[str, bool]:
    """Register the extension."""
    app.add_builder(_ProseIndexBuilder, override=True)
    return {"parallel_read_safe": True}
