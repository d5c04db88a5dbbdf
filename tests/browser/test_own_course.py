"""The instructor's guide, followed with only the installed wheel."""

import io
import os
import re
import shlex
import subprocess
import sys
import zipfile

import nbformat
import pytest
from bs4 import BeautifulSoup
from homework_support import fill_sheet, read_sheet, solve_sheet
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
from platform_exports import CANVAS
from pypdf import PdfReader
from worked_homework import parse_numbers

from facefuse_lib.course.source import SOURCES
from facefuse_lib.course.wheel import write_wheel

GUIDE = (SOURCES / "book/instructors.md").read_text("utf-8")
TITLE = "R&D <i>Biometría</i>"
AUTHOR = "The <b>Vision</b> Group"
REMOVED = ["06_profiles", "10_reliability"]
OWN_CHAPTER = "notebooks/22_iris"
QUESTION_TITLE = "FRR with failures to acquire"


def find_command(subcommand):
    """Return the arguments of the guide's first command that begins with `subcommand`."""
    return shlex.split(re.search(rf"(?m)^facefuse ({subcommand} .*)", GUIDE)[1], comments=True)


@pytest.fixture
def facefuse(tmp_path):
    """Install the wheel, and return a function that runs its command in a directory."""
    library = tmp_path / "library"
    wheel = tmp_path / write_wheel(SOURCES, tmp_path)
    install = ["pip", "install", "-q", "--no-index", "--no-deps", "--no-compile", "-t", library]
    subprocess.run([sys.executable, "-m", *install, wheel], check=True)
    environment = os.environ | {"PYTHONPATH": str(library), "PYTHONUTF8": "1"}
    program = f"import facefuse_lib.cli as c; assert c.__file__.startswith({str(library)!r}); exit(c.main())"

    def run(arguments, cwd):
        command = [sys.executable, "-c", program, *arguments]
        process = subprocess.run(
            command, cwd=cwd, env=environment, capture_output=True, encoding="utf-8"
        )
        assert process.returncode == 0, process.stderr
        return process.stdout + process.stderr

    return run


def edit_course(root):
    """Steps 2 to 5 of the guide, a chapter of one's own, and an edit to a released chapter."""
    config = root / "book/_config.yml"
    text = re.sub("(?m)^title: .*", f"title: {TITLE}", config.read_text("utf-8"))
    config.write_text(re.sub("(?m)^author: .*", f"author: {AUTHOR}", text), "utf-8")
    toc = root / "book/_toc.yml"
    text = re.sub(rf".*({'|'.join(REMOVED)})\n", "", toc.read_text())
    toc.write_text(re.sub(r"(.*)notebooks/21.*\n", rf"\g<0>\1{OWN_CHAPTER}\n", text))
    (root / "notebooks/iris.txt").write_text("2048")
    cells = [new_markdown_cell("# 22. Iris"), new_code_cell("int(open('iris.txt').read()) // 8")]
    nbformat.write(new_notebook(cells=cells), root / f"{OWN_CHAPTER}.ipynb")
    chapter = root / "notebooks/08_normalisation.ipynb"
    notebook = nbformat.read(chapter, as_version=4)
    notebook.cells.append(new_markdown_cell("The lab is on Tuesday."))
    nbformat.write(notebook, chapter)
    with (root / "book/slides/week-3.md").open("a", encoding="utf-8") as deck:
        deck.write("\n" + re.search(r"(?s)````markdown\n(.*?)````", GUIDE)[1])
    example = (root / "questions/_example.py").read_text("utf-8")
    (root / "questions/mine.py").write_text(example.replace("chapter=1,", "chapter=8,"), "utf-8")


def read_text(path):
    return BeautifulSoup(path.read_text("utf-8"), "html.parser").get_text(" ")


def check_site(site, page):
    for name in ("book/index.html", "notebooks/08_normalisation.html", "slides/week-3.html"):
        soup = BeautifulSoup((site / name).read_text("utf-8"), "html.parser")
        assert TITLE in soup.title.text
        assert TITLE in soup.body.text
        assert AUTHOR in soup.body.text
    assert "The lab is on Tuesday." in read_text(site / "notebooks/08_normalisation.html")
    assert "256" in read_text(site / f"{OWN_CHAPTER}.html")
    page.goto((site / "slides/week-3.html").as_uri() + "#/99")
    slide = page.locator("section.present[data-ready]")
    assert re.search(r"set has \d+ people", slide.inner_text())
    assert slide.locator(".js-plotly-plot").count()

    files = {path: path.read_bytes() for path in site.rglob("*") if path.is_file()}
    with zipfile.ZipFile(next(site.glob("*.whl"))) as wheel:
        files |= {name: wheel.read(name) for name in wheel.namelist() if "/sources/" in name}
    assert f"facefuse_lib/sources/{OWN_CHAPTER}.ipynb" in files
    for trace in (*REMOVED, "failure_count = rng"):
        assert not [name for name, content in files.items() if trace.encode() in content], trace


def solve_own_question(text, _):
    attempt_count, failure_count, non_match_count = parse_numbers(text)
    return (failure_count + non_match_count) / attempt_count


def test_guide_leads_from_wheel_to_site_marks_and_exam(facefuse, tmp_path, page):
    facefuse(find_command("init"), tmp_path)
    root = tmp_path / "biometrics"
    edit_course(root)

    output = facefuse([*find_command("book"), "--only", "8", "22"], root)
    assert "week-2.md" in output
    assert "week-3.md" in output
    check_site(root / "site", page)

    (root / "class.csv").write_text(CANVAS)
    assert "chapter 10" in facefuse(find_command("homework make"), root)
    sheet = read_sheet(root / "week3", "4101")
    questions = [cell.source for cell in sheet.cells[2::2]]
    [number] = [n for n, text in enumerate(questions, 1) if QUESTION_TITLE in text]
    assert "Biometría" in sheet.cells[0].source
    (root / "submissions").mkdir()
    answers = solve_sheet(sheet, {number: solve_own_question})
    nbformat.write(fill_sheet(sheet, answers), root / "submissions/a.ipynb")
    facefuse(find_command("homework mark"), root)
    rows = (root / "upload.csv").read_text("utf-8").splitlines()
    assert rows[3] == f'"Student, A",4101,u01,a1,A,4.00,80,{len(questions)}'

    facefuse(find_command("exam"), root)
    printed = {}
    for path in (root / "midterm").rglob("*.html"):
        page.goto(path.as_uri())
        page.evaluate("window.MathJax?.startup?.promise")
        pages = PdfReader(io.BytesIO(page.pdf())).pages
        printed[path] = " ".join(" ".join(p.extract_text() for p in pages).split())
    assert len(set(printed.values())) == 3
    for text in printed.values():
        assert TITLE in text
        assert "failures to acquire" in text
