import doctest
import errno
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import nbformat
import pytest
from myst_parser.mdit_to_docutils.base import default_slugify
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from facefuse_lib.course import wheel
from facefuse_lib.course.contents import list_chapters, list_documents
from facefuse_lib.course.publishing import _execute_chapter, _make_download_copy
from facefuse_lib.course.source import SOURCES
from facefuse_lib.errors import InputError

NOTEBOOKS = [SOURCES / path for path in list_chapters(SOURCES)]
SITE_URL = "https://example.org/bio/"
CLAIMS = """
from facefuse_lib.course import claim
claim(3 > 2, "Three is the larger")
claim(2 > 3, "Two is the larger")
print(42**2)
"""
SECRET = "The exam answer is 42"
UNLISTED_FILES = [
    "notebooks/03_exam_answers.ipynb",
    "notebooks/marks.csv",
    "book/exam.md",
    "book/primers/exam.md",
    "book/reference/exam.md",
    "book/_static/exam.html",
    "facefuse_lib/exam.ipynb",
    "exam.ipynb",
]


def write_chapter(path, code):
    nbformat.write(new_notebook(cells=[new_markdown_cell("# Title"), new_code_cell(code)]), path)


def run_python(*arguments, cwd):
    return subprocess.check_output([sys.executable, *arguments], cwd=cwd, text=True)


def read_wheel(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist() if not name.endswith("/")}


def find_secret(directory):
    paths = [path for path in directory.rglob("*") if path.is_file()]
    return [path for path in paths if SECRET.encode() in path.read_bytes()]


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """A copy of the project with a lecturer's unlisted files, and with outputs in a chapter."""
    root = tmp_path / "checkout"
    for name in ("book", "notebooks", "facefuse_lib"):
        ignore = shutil.ignore_patterns("_build", "__pycache__")
        shutil.copytree(SOURCES / name, root / name, ignore=ignore)
    for name in ("pyproject.toml", "hatch_build.py", "README.md", "LICENSE"):
        shutil.copy(SOURCES / name, root)
    for name in UNLISTED_FILES:
        write_chapter(root / name, f"# {SECRET}")
    chapter = root / list_chapters(root)[0]
    notebook = nbformat.read(chapter, as_version=4)
    notebook.cells.append(new_code_cell("run()", outputs=[new_output("stream", text=SECRET)]))
    nbformat.write(notebook, chapter)
    monkeypatch.chdir(root)
    monkeypatch.setattr(wheel, "PACKAGE", root / "facefuse_lib")
    return root


@pytest.mark.parametrize("path", sorted(SOURCES.glob("book/primers/*.md")), ids=lambda p: p.stem)
def test_primer_examples_pass(path):
    code = "\n".join(re.findall(r"(?s)```python\n(.*?)```", path.read_text("utf-8")))
    if code.startswith(">>>"):
        examples = doctest.DocTestParser().get_doctest(code, {}, path.stem, None, 0)
        assert doctest.DocTestRunner().run(examples).failed == 0
    else:
        assert "assert" in code
        exec(code, {})


def test_course_omits_solutions_and_keeps_existing_files(command, tmp_path):
    assert command("course", tmp_path / "class")[0] == 0
    assert command("course", tmp_path / "staff", "--solutions")[0] == 0
    for source in NOTEBOOKS:
        assert ".verify(" not in (tmp_path / "class" / source.name).read_text("utf-8")
        assert "--solutions" in (tmp_path / "class" / source.name).read_text("utf-8")
        assert ".verify(" in (tmp_path / "staff" / source.name).read_text("utf-8")
    pages = {path.name for path in (tmp_path / "class/book").rglob("*.md")}
    assert pages >= {"glossary.md", "curvature.md", "formats.md"}
    assert not pages & {"docstrings.md", "instructors.md"}
    for path in (tmp_path / "class").rglob("*.*"):
        text = path.read_text("utf-8")
        assert not re.search(r"(```|:::)\{|\{(ref|doc|term|cite|download)\}`", text), path.name
        for link in re.findall(r"\]\(([\w./-]+\.[a-z]+)[#)]", text):
            assert (path.parent / link).exists(), (path.name, link)
    edited, deleted = (tmp_path / "class" / source.name for source in NOTEBOOKS[:2])
    edited.write_text("My work")
    deleted.unlink()
    assert str(edited) in command("course", tmp_path / "class", "--solutions")[1]
    assert edited.read_text() == "My work"
    assert deleted.exists()


def test_course_leaves_no_truncated_file_on_full_disk(command, tmp_path, monkeypatch):
    write_bytes = Path.write_bytes

    def write_until_full(path, content):
        if path.name != NOTEBOOKS[2].name:
            return write_bytes(path, content)
        write_bytes(path, content[:1000])
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", write_until_full)
        status, _, error = command("course", tmp_path)
    assert status == 2
    assert str(tmp_path / NOTEBOOKS[2].name) in error
    assert sorted(path.name for path in tmp_path.iterdir()) == [p.name for p in NOTEBOOKS[:2]]
    assert command("course", tmp_path)[0] == 0
    for source in NOTEBOOKS:
        assert nbformat.read(tmp_path / source.name, as_version=4).cells


def test_course_omits_unlisted_files(checkout, command, tmp_path):
    assert command("course", tmp_path / "class", "--solutions")[0] == 0
    assert len(list(tmp_path.glob("class/*.ipynb"))) == len(NOTEBOOKS)
    assert not find_secret(tmp_path / "class")


def test_distributions_omit_unlisted_files_and_wheels_agree(checkout, tmp_path):
    name = wheel.write_wheel(checkout, tmp_path)
    run_python("-m", "hatchling", "build", "-d", tmp_path / "dist", cwd=checkout)
    site_files = read_wheel(tmp_path / name)
    hatch_files = read_wheel(tmp_path / "dist" / name)
    assert site_files.keys() == hatch_files.keys()
    assert sum(path.endswith(".ipynb") for path in site_files) == len(NOTEBOOKS)
    with tarfile.open(next(tmp_path.glob("dist/*.tar.gz"))) as sdist:
        sdist_files = {member.name: sdist.extractfile(member).read() for member in sdist}
    assert sum(path.endswith(".ipynb") for path in sdist_files) == len(NOTEBOOKS)
    for files in (site_files, hatch_files, sdist_files):
        assert not [path for path, content in files.items() if SECRET.encode() in content]


def test_installed_wheel_rebuilds_itself(tmp_path):
    name = wheel.write_wheel(SOURCES, tmp_path)
    options = ["--no-index", "--no-deps", "--no-compile", "-t", "lib"]
    run_python("-m", "pip", "install", *options, name, cwd=tmp_path)
    program = "from facefuse_lib.course.publishing import *\n"
    program += "print(SOURCES.name, len(write_course(Path('c'))), write_wheel(SOURCES, Path()))"
    output = run_python("-c", program, cwd=tmp_path / "lib")
    assert output.split() == ["sources", str(len(NOTEBOOKS)), name]
    assert read_wheel(tmp_path / "lib" / name).keys() == read_wheel(tmp_path / name).keys()


def test_list_documents_reads_nested_entries_in_order(tmp_path):
    (tmp_path / "book").mkdir()
    for name in ("b.md", "a.v2.ipynb", "c.md", "unlisted.md"):
        (tmp_path / name).touch()
    toc = "root: b\nchapters:\n- file: a.v2\n  sections:\n  - file: c.md\n  - url: https://a.org"
    (tmp_path / "book/_toc.yml").write_text(toc)
    assert list_documents(tmp_path) == [Path("b.md"), Path("a.v2.ipynb"), Path("c.md")]


@pytest.mark.parametrize(
    ("entry", "named"),
    [("file: missing", "missing"), ("glob: notebooks/*", "notebooks/*"), ("[", "_toc.yml")],
)
def test_list_documents_rejects_invalid_entry(tmp_path, entry, named):
    (tmp_path / "book").mkdir()
    (tmp_path / "book/_toc.yml").write_text(f"chapters:\n- {entry}")
    with pytest.raises(InputError, match=re.escape(named)):
        list_documents(tmp_path)


def test_book_publishes_listed_pages_and_fails_on_false_claim(checkout, command, tmp_path):
    (checkout / "book/_toc.yml").write_text("format: jb-book\nroot: notebooks/01")
    write_chapter(checkout / "notebooks/01.ipynb", CLAIMS)
    site = tmp_path / "site"
    earlier_build = ["_static/panels.js", "notebooks/old.html", "_sources/notebooks/old.ipynb"]
    for name in earlier_build:
        (site / name).parent.mkdir(parents=True)
        (site / name).write_text(SECRET)
    (site / "notebooks/syllabus.html").write_text("Added by the lecturer")

    status, _, error = command("book", "--out", site, "--site-url", SITE_URL[:-1])
    assert status == 2
    assert "Two is the larger" in error
    assert "Three is" not in error
    page = (site / "notebooks/01.html").read_text("utf-8")
    for expected in ("when this copy was built", "no longer holds", "1764"):
        assert expected in page
    download = nbformat.read(site / "_sources/notebooks/01.ipynb", as_version=4)
    assert download.cells[0].source.endswith(SITE_URL + next(site.glob("*.whl")).name)
    assert not find_secret(site)
    assert (site / "notebooks/syllabus.html").exists()


def test_nbmake_fails_on_false_claim(run_nbmake):
    process = run_nbmake(CLAIMS)
    assert process.returncode == 1
    assert "This claim is false: Two is the larger" in process.stdout


def test_execute_chapter_raises_on_cell_error(tmp_path):
    write_chapter(tmp_path / "a.ipynb", "1 / 0")
    with pytest.raises(InputError, match="ZeroDivisionError"):
        _execute_chapter(tmp_path / "a.ipynb")


def test_book_rejects_non_empty_output_directory(command, tmp_path):
    (tmp_path / "index.html").write_text("Mine")
    assert command("book", "--out", tmp_path)[0] == 2
    assert (tmp_path / "index.html").read_text() == "Mine"


@pytest.mark.parametrize("url", ["example.org", "https://a.org/x y", "https://a.org/index.html"])
def test_book_rejects_invalid_site_url(command, tmp_path, url):
    status, _, error = command("book", "--out", tmp_path, "--site-url", url)
    assert status == 2
    assert url in error


def test_download_copy_has_installation_steps_and_no_relative_links():
    text = "See [one](01_a.ipynb#b) and [two](../book/glossary.md)."
    notebook = new_notebook(cells=[new_markdown_cell(text)])
    prose, steps = (cell.source for cell in _make_download_copy(notebook, "", "f.whl").cells)
    assert prose == "See one and two."
    assert "pip install f.whl" in steps
    download = _make_download_copy(notebook, SITE_URL, "f.whl")
    code, prose, steps = (cell.source for cell in download.cells)
    assert f"[one]({SITE_URL}notebooks/01_a.html#b)" in prose
    assert f"[two]({SITE_URL}book/glossary.html)" in prose
    assert f"%pip install -q {SITE_URL}f.whl" in code
    assert f"pip install {SITE_URL}f.whl" in steps


@pytest.mark.parametrize("page", ["glossary.md", "reference/papers.md", "instructors.md"])
def test_references_resolve_to_sections(page):
    text = (SOURCES / "book" / page).read_text("utf-8")
    links = re.findall(r"notebooks/(\w+\.ipynb)#?([^)]*)\)", text)
    anchors = {}
    for path in NOTEBOOKS:
        prose = "\n".join(cell.source for cell in nbformat.read(path, as_version=4).cells)
        anchors[path.name] = set(map(default_slugify, re.findall(r"(?m)^###? (.*)", prose)))
        anchors[path.name] |= {""} if page == "instructors.md" else set()
    assert len(links) > 20
    assert not [(name, anchor) for name, anchor in links if anchor not in anchors[name]]
