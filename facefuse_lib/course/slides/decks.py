"""Checking the decks against the chapters, and writing them as reveal.js pages."""

import base64
import mimetypes
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from html import escape
from itertools import pairwise
from pathlib import Path

import nbformat
from markdown_it import MarkdownIt
from markdown_it.token import Token
from mdit_py_plugins.dollarmath import dollarmath_plugin

from facefuse_lib.course.contents import (
    SLIDES_PATH,
    list_figure_labels,
    list_images,
)
from facefuse_lib.course.slides.figures import render_figure
from facefuse_lib.course.slides.markdown import (
    FIELD_PATTERN,
    NOTES_PATTERN,
    Slide,
    normalise_key,
    parse_deck,
)
from facefuse_lib.course.source import assign_chapter_keys
from facefuse_lib.errors import InputError
from facefuse_lib.viz.captions import LABEL_KEY

Fields = Mapping[str, Mapping[str, Mapping[str, str]]]  # By chapter key: see `read_fields`.

PAGE = """<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><title>{title}</title>
<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">
<link rel="stylesheet" href="../_static/reveal.css" media="none" id="reveal-style">
<link rel="stylesheet" href="../_static/panels.css">
<link rel="stylesheet" href="../_static/slides.css"></head>
<body><div class="reveal"><div class="slides">
{slides}</div></div>
<script src="../_static/plotly.min.js"></script><script src="../_static/panels.js"></script>
<script src="../_static/reveal.js"></script><script src="../_static/notes.js"></script>
<script src="../_static/slides.js"></script><script src="../_static/tex-svg-full.js"></script>
</body></html>
"""
TITLE_FOOTER = """{credit}<br><span class="keys"><b>S</b> speaker's notes · <b>F</b> full screen ·
<b>Esc</b> overview · <a href="?print-pdf">Print or save as PDF</a></span>"""


def _wrap_equation(source: str, options: dict) -> str:
    """Wrap the LaTeX `source` in MathJax's display or inline delimiters."""
    return (r"\[{}\]" if options["display_mode"] else r"\({}\)").format(escape(source))


MARKDOWN = MarkdownIt().enable("table").use(dollarmath_plugin, renderer=_wrap_equation)


@contextmanager
def _name_slide(path: Path, slide: Slide) -> Iterator[None]:
    """Prefix an `InputError` with the deck's file and the slide's title."""
    try:
        yield
    except InputError as error:
        title = slide.source.partition("\n")[0].lstrip("# ")
        raise InputError(f'{SLIDES_PATH / path.name}, slide "{title}": {error}') from error


def _parse_options(block: str) -> dict[str, str]:
    """Return the `name: value` lines of a figure's block."""
    pairs = [line.strip(" :").partition(":") for line in block.splitlines() if line.strip()]
    return {name.strip(): value.strip().strip("\"'") for name, _, value in pairs}


class DeckWriter:
    """The decks of the staged course in `root`. Creating it checks their chapters and labels."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.chapters = assign_chapter_keys(root)
        self.decks = [parse_deck(path) for path in sorted((root / SLIDES_PATH).glob("*.md"))]
        self.figure_numbers: dict[str, tuple[str, str]] = {}  # By label: chapter key, number.
        for key, path in self.chapters.items():
            for label, number in list_figure_labels(root / path).items():
                if other := self.figure_numbers.get(label):
                    raise InputError(
                        f"Figures {other[1]} and {number} have the label {label!r}. Rename one."
                    )
                self.figure_numbers[label] = (key, number)
        self.fields: dict[str, set[str]] = defaultdict(set)  # To evaluate, by chapter key.
        for deck in self.decks:
            for slide in deck.slides:
                with _name_slide(deck.path, slide):
                    self._check_references(slide)
                for key, field in slide.fields:
                    self.fields[key].add(field)

    def _check_references(self, slide: Slide) -> None:
        for key in {slide.chapter, *dict(slide.fields)} - {"", *self.chapters}:
            raise InputError(
                f"there is no chapter {key}. Choose one of: {', '.join(self.chapters)}."
            )
        if len(slide.labels) > 1:
            raise InputError(f"it has the figures {slide.labels}. Give each its own slide.")
        for label in set(slide.labels) - set(self.figure_numbers):
            labels = [
                name for name, (key, _) in self.figure_numbers.items() if key == slide.chapter
            ]
            raise InputError(
                f"no figure has the label {label!r}. Give the second argument of a chapter's "
                f"`caption`, such as: {', '.join(labels or list(self.figure_numbers)[:3])}."
            )

    def write(self, output_directory: Path, credit: str, values: Fields) -> None:
        """Write every deck, after the chapters have run.

        Args:
            output_directory: The site's directory of slides.
            credit: The course's title and author, for the title slides.
            values: The computed values of each chapter that ran. Others get placeholders.
        """
        output_directory.mkdir(parents=True, exist_ok=True)
        figures = self._read_figures(values)
        for deck in self.decks:
            sections = []
            for slide in deck.slides:
                with _name_slide(deck.path, slide):
                    sections.append(self._render_slide(slide, credit, values, figures))
            heading = re.search(r"<h[12]>(.*?)</h[12]>", "".join(sections))
            title = re.sub("<.*?>", "", heading[1]) if heading else escape(deck.path.stem)
            page = PAGE.format(title=f"{title} · {escape(credit)}", slides="\n".join(sections))
            for image in list_images(self.root, SLIDES_PATH / deck.path.name):
                name = Path(os.path.relpath(image, SLIDES_PATH)).as_posix()
                page = re.sub(
                    rf'src="(\./)?{re.escape(name)}"', _make_image_source(self.root / image), page
                )
            (output_directory / f"{deck.path.stem}.html").write_text(page, "utf-8")

    def _read_figures(self, values: Fields) -> dict[str, str]:
        """Return the HTML of the output before each caption, by label."""
        figures = {}
        for key in values:
            for cell in nbformat.read(self.root / self.chapters[key], as_version=4).cells:
                for output, caption in pairwise(cell.get("outputs", ())):
                    if label := caption.get("metadata", {}).get(LABEL_KEY):
                        figures[label] = output.get("data", {}).get("text/html", "")
        return figures

    def _render_slide(
        self, slide: Slide, credit: str, values: Fields, figures: Mapping[str, str]
    ) -> str:
        """Return a slide's `section` element."""
        source = FIELD_PATTERN.sub(lambda match: _format_field(match, values), slide.source)
        text, notes = [*NOTES_PATTERN.split(source, maxsplit=1), ""][:2]
        tokens = MARKDOWN.parse(text)
        title_length = 3 if tokens and tokens[0].type == "heading_open" else 0
        title = _render_tokens(tokens[:title_length])
        classes = ["title"] if title.startswith("<h1") else []
        classes += ["vote"] if title.startswith("<h2>Vote") else []
        footer = escape(credit) + self._link_chapter(slide.chapter, f"Chapter {slide.chapter}")
        for token in tokens[title_length:]:
            if token.type == "fence" and token.info.strip().startswith("{figure}"):
                key, number = self.figure_numbers[label := slide.labels[0]]
                options = _parse_options(token.content)
                if key not in values:
                    figure = f'<p class="placeholder">Figure {number}: its chapter did not run.</p>'
                elif figures.get(label, "").startswith("<facefuse-static"):
                    figure = f"<template>{render_figure(figures[label], options)}</template>"
                else:
                    raise InputError(f"the caption {label!r} must follow `show` or `explore`.")
                token.type = "html_block"
                token.content = f'</div><div class="figure">{figure}</div><div class="text">'
                classes += ["side"] if options.get("side") == "right" else []
                footer = escape(credit) + self._link_chapter(key, f"Figure {number}", label)
        body = f'<div class="text">{_render_tokens(tokens[title_length:])}</div>'
        footer = TITLE_FOOTER.format(credit=escape(credit)) if "title" in classes else footer
        return (
            f'<section class="{" ".join(classes)}">{title}<div class="body">{body}</div>'
            f'<footer>{footer}</footer><aside class="notes">{MARKDOWN.render(notes)}</aside>'
            "</section>"
        )

    def _link_chapter(self, key: str, text: str, label: str = "") -> str:
        """Return the footer's link to a chapter's page, or to its figure `label`."""
        if not key:
            return ""
        page = self.chapters[key].with_suffix(".html").as_posix()
        return f' · <a href="../{escape(page)}{label and f"#figure-{label}"}">{escape(text)}</a>'


def _make_image_source(image: Path) -> str:
    """Return a `src` attribute that holds the file `image`."""
    data = base64.b64encode(image.read_bytes()).decode()
    return f'src="data:{mimetypes.guess_type(image)[0]};base64,{data}"'


def _render_tokens(tokens: list[Token]) -> str:
    return MARKDOWN.renderer.render(tokens, MARKDOWN.options, {})


def _format_field(match: re.Match, values: Fields) -> str:
    """Return a field's computed text, or a placeholder if its chapter did not run."""
    key = normalise_key(match["chapter"])
    result = values[key][match["field"]] if key in values else {"text": "…"}
    if "error" in result:
        raise InputError(f"{match[0]} fails at the end of chapter {key}. {result['error']}")
    return result["text"]
