"""A course's source directory: finding it, creating one, and staging it for publication."""

import html
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import nbformat
import yaml

from facefuse_lib.course.contents import (
    CONFIG_PATH,
    SLIDES_PATH,
    TOC_PATH,
    copy_book,
    copy_machinery,
    get_chapter_key,
    list_chapters,
    list_documents,
    list_figure_labels,
    read_yaml,
)
from facefuse_lib.course.homework.custom_questions import EXAMPLE_NAME, EXAMPLE_PATH
from facefuse_lib.course.slides.markdown import parse_deck
from facefuse_lib.data.files import write_atomically
from facefuse_lib.data.readers.tables import read_text
from facefuse_lib.errors import InputError

PACKAGE = Path(__file__).parents[1]
# A wheel has the book's sources inside the package; a checkout has them beside it.
SOURCES = PACKAGE / "sources" if (PACKAGE / "sources").is_dir() else PACKAGE.parent
QUESTIONS_PATH = Path("questions")
RELEASE = version("facefuse")
LOCAL_LINK_PATTERN = re.compile(
    r"\[(?P<text>[^][]+)\]\((?P<path>[\w./-]+\.(?:md|ipynb|html))(?P<anchor>[^)]*)\)"
)
DECK_LINK_PATTERN = re.compile(
    r'<a href="(?:\.\./)*slides/(?P<name>[^"]+)\.html">(?P<text>.*?)</a>'
)
CONFIG_TEMPLATE = """\
# These reach the site, the slides, the homework sheets and the exams.
{names}
# To host the Python that runs the exercises in the page, see the instructor's guide, and set:
# sphinx:
#   config:
#     pyodide_url: pyodide/
# Any other setting of Jupyter Book 1 can be added too. It overrides FaceFuse's own.

# The release that wrote these chapters. The instructor's guide says how to take a later one.
facefuse_version: "{version}"
"""


@dataclass(frozen=True)
class Course:
    """The directory that holds `notebooks/` and `book/`, and the names in its `_config.yml`."""

    root: Path
    title: str
    author: str

    @property
    def chapter_numbers(self) -> set[int]:
        """The numbers of the chapters in the table of contents."""
        keys = map(get_chapter_key, list_chapters(self.root))
        return {int(key) for key in keys if key.isdecimal()}

    @property
    def questions_directory(self) -> Path:
        """The directory of the lecturer's own questions. It need not exist."""
        return self.root / QUESTIONS_PATH


def load_course(source: Path | None = None) -> Course:
    """Return the course in `source`, or the one around the working directory, or the released one.

    Unless `source` is given, a line on stderr says which it is.
    """
    if source is None:
        candidates = [Path.cwd(), *Path.cwd().parents]
        source = next((path for path in candidates if (path / TOC_PATH).is_file()), None)
        released = "Using the released course. `facefuse init DIR` writes one that you can edit."
        print(f"Using the course in {source}." if source else released, file=sys.stderr)
    root = (source or SOURCES).resolve()
    if not (root / TOC_PATH).is_file():
        raise InputError(
            f"--source {source} is not a course: it has no {TOC_PATH}. "
            "Give the directory that `facefuse init` wrote."
        )
    config = _read_config(root)
    if (release := str(config.get("facefuse_version", RELEASE))) != RELEASE:
        print(
            f"{root / CONFIG_PATH} is from FaceFuse {release}, and this is {RELEASE}. "
            "If a chapter fails, see 'Taking a later release' in the instructor's guide.",
            file=sys.stderr,
        )
    for key in ("title", "author"):
        if not isinstance(config[key], str | int):
            raise InputError(
                f"{root / CONFIG_PATH} has {key}={config[key]!r}. Give one line of text, in quotes."
            )
    return Course(root, str(config["title"]), str(config["author"]))


def _merge_settings(defaults: Any, overrides: Any) -> Any:
    """Return `overrides`, with whatever its mappings omit taken from `defaults`."""
    if not (isinstance(defaults, dict) and isinstance(overrides, dict)):
        return overrides
    return defaults | {key: _merge_settings(defaults.get(key), overrides[key]) for key in overrides}


def _read_config(root: Path) -> dict[str, Any]:
    """Return the course's settings, on top of the released ones."""
    return _merge_settings(read_yaml(SOURCES / CONFIG_PATH), read_yaml(root / CONFIG_PATH))


def write_if_absent(path: Path, content: bytes) -> bool:
    """Write `content` atomically unless `path` exists. Return whether it was written."""
    if os.path.lexists(path):
        return False
    path.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)
    return True


def initialise_course(directory: Path) -> dict[Path, bool]:
    """Write the editable sources of the released course into `directory`.

    Returns:
        Each file's path, and whether it was written. An existing file is never overwritten.
    """
    config = read_yaml(SOURCES / CONFIG_PATH)
    names = {key: config[key] for key in ("title", "author")}
    config_text = CONFIG_TEMPLATE.format(
        names=yaml.safe_dump(names, sort_keys=False, allow_unicode=True), version=RELEASE
    )
    with TemporaryDirectory() as staging:
        copy_book(SOURCES, Path(staging))
        paths = sorted(path for path in Path(staging).rglob("*") if path.is_file())
        files = {path.relative_to(staging): path.read_bytes() for path in paths}
    files[CONFIG_PATH] = config_text.encode()
    files[QUESTIONS_PATH / EXAMPLE_NAME] = EXAMPLE_PATH.read_bytes()
    return {
        directory / path: write_if_absent(directory / path, content)
        for path, content in files.items()
    }


def _prune_toc(node: Any) -> Any:
    """Return a table of contents without the parts and lists that have no entry left."""
    if isinstance(node, list):
        children = map(_prune_toc, node)
        return [child for child in children if {"file", "url", "chapters"} & set(child)]
    if isinstance(node, dict):
        children_by_key = {key: _prune_toc(child) for key, child in node.items()}
        return {key: child for key, child in children_by_key.items() if child not in (None, [])}
    return node


def assign_chapter_keys(root: Path) -> dict[str, Path]:
    """Return the listed chapters, by the key that slides use: the number, or else the file's stem.

    A lecturer's chapter does not take a released chapter's number, and with it the slides.
    """
    released = {get_chapter_key(path): SOURCES / path for path in list_chapters(SOURCES)}
    chapters: dict[str, Path] = {}
    for path in list_chapters(root):
        key = get_chapter_key(path)
        original = released.get(key, root / path)
        is_original = original.name == path.name or any(  # It may have been renamed.
            list_figure_labels(original).keys() & list_figure_labels(root / path)
        )
        candidates = [key] if is_original else []
        candidates += [path.stem, path.as_posix()]
        chapters[next(name for name in candidates if name not in chapters)] = path
    return chapters


def _find_removed_chapters(staging: Path, roots: list[Path]) -> tuple[set[str], set[str]]:
    """Return the chapter keys and figure labels that are in `roots` but not in `staging`."""
    chapters = [staging / path for path in list_chapters(staging)]
    notebooks = [path for root in roots for path in root.glob("notebooks/*.ipynb")]
    keys = set(map(get_chapter_key, notebooks)) - set(assign_chapter_keys(staging))
    labels: set[str] = set()
    for path in (path for path in notebooks if get_chapter_key(path) in keys):
        with suppress(InputError):  # A file that is not published need not be valid.
            labels.update(list_figure_labels(path))
    return keys, labels.difference(*map(list_figure_labels, chapters))


def _stage_decks(course: Course, staging: Path, keys: set[str], labels: set[str]) -> None:
    """Leave out the slides of removed chapters, and any deck that then has no chapter."""
    for path in sorted((staging / SLIDES_PATH).glob("*.md")):
        deck = parse_deck(course.root / path.relative_to(staging))
        remainder = deck.without(keys, labels)
        if not (omitted_count := len(deck.slides) - len(remainder.slides)):
            continue
        is_empty = not any(slide.chapter for slide in remainder.slides)
        omitted = "the deck" if is_empty else f"{omitted_count} of {len(deck.slides)} slides"
        reason = f"their chapters are not in {TOC_PATH.name}"
        print(f"{path.name}: left out {omitted}, as {reason}.", file=sys.stderr)
        if is_empty:
            path.unlink()
        else:
            path.write_text(remainder.to_markdown(), "utf-8")


def _unlink_removed(text: str, document: Path, staging: Path, roots: list[Path]) -> str:
    """Reduce to plain text each link to a deck or page that is in `roots` but not in `staging`."""

    def rewrite(link: re.Match, target: Path) -> str:
        is_known = any((root / target).is_file() for root in roots)
        return link["text"] if is_known and not (staging / target).exists() else link[0]

    text = DECK_LINK_PATTERN.sub(lambda link: rewrite(link, SLIDES_PATH / f"{link[1]}.md"), text)
    return LOCAL_LINK_PATTERN.sub(
        lambda link: rewrite(link, Path(os.path.normpath(document.parent / link["path"]))), text
    )


def _write_yaml(path: Path, content: dict) -> None:
    path.write_text(yaml.safe_dump(content, sort_keys=False, allow_unicode=True), "utf-8")


@contextmanager
def stage_course(course: Course) -> Iterator[Path]:
    """Yield a temporary copy of exactly what `course` publishes, with the scripts that build it."""
    roots = [SOURCES, course.root]
    with TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        staging = Path(directory)
        for root in roots:
            copy_machinery(root, staging)
        copy_book(course.root, staging)
        _write_yaml(staging / TOC_PATH, _prune_toc(read_yaml(course.root / TOC_PATH)))
        _write_yaml(staging / CONFIG_PATH, _read_config(course.root))
        _stage_decks(course, staging, *_find_removed_chapters(staging, roots))
        for document in list_documents(staging):
            path = staging / document
            if path.suffix == ".md":
                path.write_text(_unlink_removed(read_text(path), document, staging, roots), "utf-8")
                continue
            notebook = nbformat.read(path, as_version=4)
            for cell in notebook.cells:
                cell.source = _unlink_removed(cell.source, document, staging, roots)
            nbformat.write(notebook, path)
        yield staging


def apply_title(course: Course, staging: Path) -> None:
    """Put the course's title and author, as text, into the theme and the front page's heading."""
    names = {"title": html.escape(course.title), "author": html.escape(course.author)}
    logo = {"sphinx": {"config": {"html_theme_options": {"logo": {"text": names["title"]}}}}}
    config = _merge_settings(logo, read_yaml(staging / CONFIG_PATH))
    _write_yaml(staging / CONFIG_PATH, config | names | {"title": course.title})
    front_page = staging / list_documents(staging)[0]
    heading, _, text = front_page.read_text("utf-8").partition("\n")
    if heading == "# FaceFuse":
        title = re.sub(r"[^\w\s]", lambda mark: f"&#{ord(mark[0])};", course.title)
        front_page.write_text(f"# {title}\n{text}", "utf-8")
