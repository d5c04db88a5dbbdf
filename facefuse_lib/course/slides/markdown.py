"""Parsing a deck's Markdown file into slides. The instructor's guide describes the format."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from markdown_it import MarkdownIt

from facefuse_lib.data.readers.tables import read_text

CHAPTER_PATTERN = re.compile(r"(?i)<!--\s*chapter:\s*(\S+?)\s*-->\n?")
FIELD_PATTERN = re.compile(r"\{\{\s*(?P<chapter>[\w-]+):\s*(?P<field>.+?)\s*\}\}")
FIGURE_PATTERN = re.compile(r"(?m)^```\s*\{figure\}[ \t]*(\S*)")
NOTES_PATTERN = re.compile(r"(?im)^Notes?:")


def normalise_key(name: str) -> str:
    """Return a chapter's key as a deck gives it, with no leading zero in a number."""
    return str(int(name)) if name.isdecimal() else name


@dataclass(frozen=True)
class Slide:
    """One slide's Markdown, and the key of the chapter that it belongs to, or ""."""

    source: str
    chapter: str

    @property
    def labels(self) -> list[str]:
        """The labels of the figures that it embeds."""
        return FIGURE_PATTERN.findall(self.source)

    @property
    def fields(self) -> list[tuple[str, str]]:
        """The chapter key and f-string field of each computed value."""
        matches = FIELD_PATTERN.findall(self.source)
        return [(normalise_key(chapter), field) for chapter, field in matches]


@dataclass(frozen=True)
class Deck:
    """A deck's file, and its slides."""

    path: Path
    slides: list[Slide]

    def without(self, keys: set[str], labels: set[str]) -> "Deck":
        """Return the deck without the slides that use the chapters `keys` or figures `labels`."""
        slides = [
            slide
            for slide in self.slides
            if keys.isdisjoint([slide.chapter, *dict(slide.fields)])
            and labels.isdisjoint(slide.labels)
        ]
        return replace(self, slides=slides)

    def to_markdown(self) -> str:
        """Return the text from which `parse_deck` gives these slides."""
        return "\n---\n".join(
            f"<!-- chapter: {slide.chapter or 'none'} -->\n{slide.source}\n"
            for slide in self.slides
        )


def _split_slides(text: str) -> Iterator[str]:
    """Yield the text between the lines of `---` that are outside code blocks."""
    fences = [range(*t.map) for t in MarkdownIt().parse(text) if t.type == "fence" and t.map]
    lines: list[str] = []
    for index, line in enumerate(text.split("\n")):
        if re.fullmatch(r"\s*---+\s*", line) and not any(index in fence for fence in fences):
            yield "\n".join(lines)
            lines = []
        else:
            lines.append(line)
    yield "\n".join(lines)


def parse_deck(path: Path) -> Deck:
    """Read a deck. A chapter's comment applies to its slide and to those after it."""
    slides = []
    chapter = ""
    for source in _split_slides("\n".join(read_text(path).splitlines())):
        if comment := CHAPTER_PATTERN.search(source):
            chapter = "" if comment[1].lower() == "none" else normalise_key(comment[1])
        if source := CHAPTER_PATTERN.sub("", source).strip():
            slides.append(Slide(source, chapter))
    return Deck(path, slides)
