"""Building the book as HTML, and writing its notebooks for a class."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from pathlib import Path
from urllib.parse import urljoin

import nbformat
from joblib import cpu_count
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell

from facefuse_lib.course.claims import find_failed_claims
from facefuse_lib.course.contents import get_chapter_key, list_chapters, list_documents, list_images
from facefuse_lib.course.slides.decks import DeckWriter
from facefuse_lib.course.slides.fields import make_fields_code, read_fields
from facefuse_lib.course.source import (
    LOCAL_LINK_PATTERN,
    SOURCES,
    Course,
    apply_title,
    load_course,
    stage_course,
    write_if_absent,
)
from facefuse_lib.course.wheel import write_wheel
from facefuse_lib.errors import InputError
from facefuse_lib.parallel import track_progress

MAX_CONCURRENT_CHAPTERS = 2
SLOWEST_CHAPTER = "15"  # It takes as long as ten others, so it starts first.
# One BLAS thread per kernel, or concurrent chapters would oversubscribe the cores.
KERNEL_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "TQDM_DISABLE": "1"}
# The pages that students get beside the notebooks. Sphinx fills in docstrings.md.
STUDENT_PAGE_PATTERN = re.compile(r"book/(glossary|primers/.+|reference/(?!docstrings\.md$).+)\.md")
FALSE_CLAIM_WARNING = (
    "> **Warning.** A claim in this chapter's text was false when this copy was built. "
    "A note marks the place. Where the text and a figure disagree, trust the figure."
)
SOLUTIONS_NOTE = (
    "This copy holds no solutions. They are folded under each exercise on this chapter's page of "
    "the book, and `facefuse course DIR --solutions` writes notebooks that have them."
)
INSTALLATION_NOTE = (
    "This notebook needs FaceFuse. {} Then open the notebook with `jupyter lab`. "
    "`facefuse course my-notebooks` writes all the chapters at once."
)
BUILD_COMMAND = [
    *(sys.executable, "-c", "from jupyter_book.cli.main import main; main()", "build", "."),
    *("--config", "book/_config.yml", "--toc", "book/_toc.yml", "-q", "-W", "--keep-going"),
]


def _execute_notebook(
    notebook: NotebookNode,
    name: str,
    mode: str = "static",
    cwd: Path | None = None,
    core_count: int | None = None,
) -> None:
    """Execute `notebook` in place, with this interpreter, in `cwd` or else an empty directory.

    `name` identifies it in an error message, and `mode` is the value of `FACEFUSE_EXPLORE`.
    The library uses `core_count` cores, by default all of them.
    """
    kernel_manager = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    client = NotebookClient(notebook, kernel_manager, timeout=None, coalesce_streams=True)
    environment = os.environ | KERNEL_ENVIRONMENT | {"FACEFUSE_EXPLORE": mode}
    environment["LOKY_MAX_CPU_COUNT"] = str(core_count or cpu_count())
    # Windows cannot delete the working directory of a worker process that is still running.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as empty_directory:
        try:
            client.execute(
                cwd=cwd or empty_directory,
                env=environment,
                cleanup_kc=True,
                stderr=subprocess.DEVNULL,
            )
        except CellExecutionError as error:
            raise InputError(f"{name} failed. Fix this cell and run it again.\n{error}") from error


def _execute_chapter(
    path: Path, fields: Iterable[str] = (), cwd: Path | None = None, core_count: int | None = None
) -> tuple[list[str], dict]:
    """Execute a chapter and save its outputs.

    Returns:
        One message per false claim, and the results of the slides' `fields`.
    """
    notebook = nbformat.read(path, as_version=4)
    notebook.cells.append(new_code_cell(make_fields_code(fields)))
    _execute_notebook(notebook, path.name, cwd=cwd, core_count=core_count)
    values = read_fields(notebook.cells.pop())
    if false_claims := find_failed_claims(notebook.cells):
        notebook.cells.insert(1, new_markdown_cell(FALSE_CLAIM_WARNING))
    nbformat.write(notebook, path)
    return [f"{path.name} makes a false claim: {sentence}" for sentence in false_claims], values


def _execute_chapters(
    course: Course, decks: DeckWriter, only: Sequence[str]
) -> tuple[list[str], dict]:
    """Execute the staged chapters that `only` names, or all.

    Returns:
        One message per false claim, and each chapter's results for the slides, by its key.
    """
    numbers = {key: get_chapter_key(path) for key, path in decks.chapters.items()}
    selection = {get_chapter_key(Path(name)) for name in only}
    for name in selection.difference(numbers.values()):
        raise InputError(f"--only {name} is no chapter. Choose from: {', '.join(numbers)}.")
    keys = [key for key, number in numbers.items() if number in selection or not only]
    concurrency = min(MAX_CONCURRENT_CHAPTERS, cpu_count(), len(keys)) or 1

    def execute(key: str) -> tuple[list[str], dict]:
        path = decks.chapters[key]
        # A lecturer's own chapter may read the files beside it, as it does in JupyterLab.
        cwd = None if (SOURCES / path).exists() else course.root / path.parent
        return _execute_chapter(
            decks.root / path, decks.fields[key], cwd, cpu_count() // concurrency
        )

    keys.sort(key=lambda key: key != SLOWEST_CHAPTER)
    with ThreadPoolExecutor(concurrency) as pool:
        results = list(track_progress(pool.map(execute, keys), "Running chapters", len(keys)))
    false_claims = sorted(message for messages, _ in results for message in messages)
    return false_claims, {key: values for key, (_, values) in zip(keys, results, strict=True)}


def _write_downloads(staging: Path, site: Path, site_url: str) -> None:
    """Write the wheel and the students' notebooks, and put the wheel's name on the front page."""
    site.mkdir(parents=True)
    wheel_name = write_wheel(staging, site)
    front_page = staging / list_documents(staging)[0]
    text = front_page.read_text("utf-8").replace("WHEEL_ADDRESS", site_url + wheel_name)
    front_page.write_text(text.replace("WHEEL_NAME", wheel_name), "utf-8")
    for path in list_chapters(staging):
        destination = staging / "downloads" / path
        destination.parent.mkdir(parents=True, exist_ok=True)
        notebook = nbformat.read(staging / path, as_version=4)
        nbformat.write(_make_download_copy(notebook, site_url, wheel_name), destination)


def _write_pages(staging: Path, site: Path) -> None:
    """Build the pages of an executed book, with the students' notebooks as their sources."""
    process = subprocess.run(
        BUILD_COMMAND, cwd=staging, capture_output=True, encoding="utf-8", errors="replace"
    )
    if process.returncode:
        messages = process.stderr.partition("Traceback (most recent")[0] or process.stderr
        messages = messages.replace(f"{staging}{os.sep}", "")
        raise InputError(f"Jupyter Book could not build the pages:\n{messages}")
    if (staging / "downloads").exists():
        shutil.copytree(staging / "downloads", site / "_sources", dirs_exist_ok=True)


def _delete_withdrawn_pages(output_directory: Path, documents: Sequence[Path]) -> None:
    """Delete an earlier build's decks, and its pages and downloads that are not in `documents`."""
    sources = output_directory / "_sources"  # Sphinx copies the source of every page here.
    for source in [path for path in sources.rglob("*") if path.is_file()]:
        if (document := source.relative_to(sources)) not in documents:
            (output_directory / document).with_suffix(".html").unlink(missing_ok=True)
            source.unlink()
    for deck in output_directory.glob("slides/*.html"):
        if b"../_static/slides.js" in deck.read_bytes():
            deck.unlink()


def build_book(
    out: Path, only: Sequence[str] = (), site_url: str = "", source: Path | None = None
) -> Path:
    """Execute the chapters, write the site into `out`, and return the path of its front page.

    Args:
        out: The output directory. An earlier build is replaced; other files are not modified.
        only: Execute only the chapters with these numbers, for a preview while writing.
        site_url: The URL at which `out` will be served. Downloaded notebooks install from there.
        source: The course's directory. See `load_course` for the default.
    """
    if site_url and not re.fullmatch(r"https?://[\w.:-]+(/[\w./~%@+-]*)?(?<!\.html)", site_url):
        raise InputError(
            f"--site-url {site_url} is not the URL of a directory. Give one such as "
            "https://example.org/biometrics, with %20 for any space."
        )
    if out.is_dir() and any(out.iterdir()) and not (out / "_static" / "panels.js").exists():
        raise InputError(
            f"--out {out} contains other files, which the book could overwrite. "
            "Choose an empty directory."
        )
    course = load_course(source)
    out.mkdir(parents=True, exist_ok=True)
    with stage_course(course) as staging:
        site = staging / "_build/html"
        decks = DeckWriter(staging)
        _write_downloads(staging, site, site_url and site_url.rstrip("/") + "/")
        apply_title(course, staging)
        messages, values = _execute_chapters(course, decks, only)
        decks.write(site / "slides", f"{course.title}, by {course.author}", values)
        _write_pages(staging, site)
        _delete_withdrawn_pages(out, list_documents(staging))
        shutil.copytree(site, out, dirs_exist_ok=True)
    if false_claims := "\n".join(messages):
        raise InputError(
            f"{false_claims}\nThe book was written to {out}, with a warning on those chapters."
        )
    return out / "index.html"


def _make_student_copy(notebook: NotebookNode) -> NotebookNode:
    """Return a copy of a chapter without its solution cells, with a note on where they are."""
    copy = deepcopy(notebook)
    copy.cells = [cell for cell in copy.cells if "solution" not in cell.metadata.get("tags", ())]
    for cell in copy.cells:
        cell.source = re.sub("(?m)^## Exercises$", rf"\g<0>\n\n{SOLUTIONS_NOTE}", cell.source)
    return copy


def _make_download_copy(notebook: NotebookNode, site_url: str, wheel_name: str) -> NotebookNode:
    """Return a self-contained student's copy, with installation steps and absolute links."""

    def make_absolute(link: re.Match) -> str:
        page_url = urljoin(f"{site_url}notebooks/", link["path"].rpartition(".")[0])
        return f"[{link['text']}]({page_url}.html{link['anchor']})" if site_url else link["text"]

    copy = _make_student_copy(notebook)
    for cell in copy.cells:
        cell.source = LOCAL_LINK_PATTERN.sub(make_absolute, cell.source)
    wheel_url = site_url + wheel_name
    step = f"Install it with `python -m pip install {wheel_url}`"
    step += "." if site_url else ", after downloading that file from the book's front page."
    copy.cells.insert(1, new_markdown_cell(INSTALLATION_NOTE.format(step), id="how-to-install"))
    if site_url:
        code = f"# On a hosted notebook service, run this first.\n%pip install -q {wheel_url}"
        copy.cells.insert(0, new_code_cell(code, id="install"))
    return copy


def _rewrite_links(text: str, source: Path, destinations: Mapping[Path, Path]) -> str:
    """Point each link in `source`'s `text` at its target's copy, or reduce it to its text."""

    def rewrite(link: re.Match) -> str:
        target = destinations.get(Path(os.path.normpath(source.parent / link["path"])))
        if target is None:
            return link["text"]
        relative_path = Path(os.path.relpath(target, destinations[source].parent)).as_posix()
        return f"[{link['text']}]({relative_path}{link['anchor']})"

    return LOCAL_LINK_PATTERN.sub(rewrite, text)


def write_course(
    output_directory: Path, solutions: bool = False, source: Path | None = None
) -> dict[Path, bool]:
    """Write the notebooks into `output_directory`, and the pages that they link to into book/.

    Returns:
        Each notebook's path, and whether it was written. An existing file is never overwritten.
    """
    with stage_course(load_course(source)) as staging:
        chapters = list_chapters(staging)
        pages = [p for p in list_documents(staging) if STUDENT_PAGE_PATTERN.fullmatch(p.as_posix())]
        destinations = {path: output_directory / path.name for path in chapters}
        destinations |= {path: output_directory / path for path in pages}
        was_written = {}
        for path, destination in destinations.items():
            if path in chapters:
                notebook = nbformat.read(staging / path, as_version=4)
                notebook = notebook if solutions else _make_student_copy(notebook)
                for cell in notebook.cells:
                    cell.source = _rewrite_links(cell.source, path, destinations)
                text = nbformat.writes(notebook) + "\n"
            else:
                text = _rewrite_links((staging / path).read_text("utf-8"), path, destinations)
            was_written[destination] = write_if_absent(destination, text.encode())
            for image in list_images(staging, path):
                if image.is_relative_to(path.parent):
                    image_path = destination.parent / image.relative_to(path.parent)
                    write_if_absent(image_path, (staging / image).read_bytes())
    return {destinations[path]: was_written[destinations[path]] for path in chapters}
