"""The files that are published: those in the table of contents, the decks, and their images.

A lecturer may keep exam answers beside the chapters, so no notebook or page is found by a glob.
`hatch_build.py` runs this module too, before the library's dependencies are installed.
"""

import json
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from facefuse_lib.errors import InputError

TOC_PATH = Path("book/_toc.yml")
CONFIG_PATH = Path("book/_config.yml")
SLIDES_PATH = Path("book/slides")
DOCUMENT_SUFFIXES = (".ipynb", ".md")
MACHINERY_PATTERNS = ("book/_ext/*.py", "book/_static/*.css", "book/_static/*.js")
# A relative path in Markdown's, HTML's or MyST's syntax for an image.
IMAGE_PATTERN = re.compile(
    rb"""(?i)(?:\]\(|src=\\?["']|\{(?:image|figure)\} +)([^\s"'():]+\.(?:png|jpe?g|gif|svg|webp))"""
)
# The number and label in a call of `caption`.
CAPTION_CALL_PATTERN = re.compile(r"""\bcaption\(\s*["']([\w.]+)["'],\s*["']([\w-]+)["']""")


def read_yaml(path: Path) -> dict[str, Any]:
    """Return the mapping in a YAML file."""
    try:
        content = yaml.safe_load(path.read_bytes()) or {}
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML. Correct it: {error}") from error
    if not isinstance(content, dict):
        raise InputError(f"{path} must have lines of the form `name: value`. Correct it.")
    return content


def list_documents(root: Path) -> list[Path]:
    """Return the notebooks and pages in the table of contents, in order and relative to `root`."""
    return [_resolve_entry(root, name) for name in _iterate_entries(read_yaml(root / TOC_PATH))]


def get_chapter_key(path: Path) -> str:
    """Return the number with which a notebook's file name begins, or else its stem.

    >>> get_chapter_key(Path("notebooks/08_normalisation.ipynb")), get_chapter_key(Path("iris"))
    ('8', 'iris')
    """
    number = re.fullmatch(r"(\d+)([_ -].*)?", path.stem)
    return str(int(number[1])) if number else path.stem


def list_chapters(root: Path) -> list[Path]:
    """Return the notebooks in the table of contents, in order and relative to `root`."""
    return [path for path in list_documents(root) if path.suffix == ".ipynb"]


def _iterate_entries(node: Any) -> Iterator[str]:
    """Yield the file names in a parsed table of contents, at any depth, the root first."""
    if isinstance(node, list):
        for child in node:
            yield from _iterate_entries(child)
    elif isinstance(node, dict):
        for key, value in sorted(node.items(), key=lambda item: item[0] != "root"):
            if key in ("root", "file", "glob"):
                yield str(value)
            else:
                yield from _iterate_entries(value)


def _resolve_entry(root: Path, name: str) -> Path:
    """Return the path that an entry names, with or without its suffix."""
    for path in (Path(name + suffix) for suffix in ("", *DOCUMENT_SUFFIXES)):
        if path.suffix in DOCUMENT_SUFFIXES and _is_file_under(root, path):
            return path
    raise InputError(
        f"{root / TOC_PATH} lists {name!r}, which is not a notebook or Markdown file under {root}. "
        "Give each file its own `file:` entry, or delete the entry."
    )


def read_without_outputs(path: Path) -> str:
    """Return a notebook's JSON without outputs, execution counts and widget state."""
    try:
        notebook = json.loads(path.read_bytes())
        notebook["metadata"].pop("widgets", None)
        for cell in notebook["cells"]:
            if cell["cell_type"] == "code":
                cell.update(outputs=[], execution_count=None)
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not a valid notebook ({error}). Restore it.") from error
    return json.dumps(notebook, indent=1, ensure_ascii=False) + "\n"


def list_figure_labels(path: Path) -> dict[str, str]:
    """Return the number of each figure in the notebook at `path`, by label, without running it."""
    cells = json.loads(read_without_outputs(path))["cells"]
    source = "\n".join("".join(cell["source"]) for cell in cells)
    return {label: number for number, label in CAPTION_CALL_PATTERN.findall(source)}


def list_images(root: Path, document: Path) -> list[Path]:
    """Return the image files under `root` that `document` shows, relative to `root`."""
    names = IMAGE_PATTERN.findall((root / document).read_bytes())
    paths = [Path(os.path.normpath(document.parent / os.fsdecode(name))) for name in names]
    return [path for path in paths if _is_file_under(root, path)]


def _is_file_under(root: Path, path: Path) -> bool:
    return not path.is_absolute() and ".." not in path.parts and (root / path).is_file()


def _copy_files(root: Path, paths: list[Path], output_directory: Path) -> None:
    """Copy `paths`, which are relative to `root`. Notebooks lose their outputs."""
    for path in paths:
        destination = output_directory / path
        destination.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".ipynb":
            destination.write_text(read_without_outputs(root / path), "utf-8")
        else:
            shutil.copyfile(root / path, destination)


def copy_machinery(root: Path, output_directory: Path) -> None:
    """Copy the Sphinx extensions, scripts and styles into `output_directory`."""
    paths = [path.relative_to(root) for name in MACHINERY_PATTERNS for path in root.glob(name)]
    _copy_files(root, paths, output_directory)


def copy_book(root: Path, output_directory: Path) -> None:
    """Copy the settings, pages, chapters and decks, with their images, into `output_directory`."""
    decks = [path.relative_to(root) for path in (root / SLIDES_PATH).glob("[!.]*.md")]
    documents = list_documents(root) + decks
    images = [path for document in documents for path in list_images(root, document)]
    _copy_files(root, [CONFIG_PATH, TOC_PATH, *documents, *images], output_directory)
