"""Functions shared by the homework tests."""

import io
import json
import zipfile

import nbformat
from worked_homework import solve_question

from facefuse_lib.course.homework.key import Key
from facefuse_lib.course.homework.making import make_homework
from facefuse_lib.course.source import SOURCES, load_course

COURSE = load_course(SOURCES)
STUDENT_IDS = ["007", "7", "=1+1", "../a/b", "Ab", "aB", "Zoë <b>`"]
PASSPHRASE = "a long phrase that only the lecturer knows"


def make_week(directory, week=3, student_ids=STUDENT_IDS, passphrase=PASSPHRASE, course=COURSE):
    directory.mkdir(exist_ok=True)
    (directory / "roster.csv").write_text("\n".join(["id", *student_ids]), encoding="utf-8")
    secret_path = directory / "passphrase.txt" if passphrase else None
    if secret_path:
        secret_path.write_text(passphrase)
    make_homework(course, week, directory / "roster.csv", directory / "out", secret_path)
    return directory / "out"


def write_course(root, chapters=range(1, 22), questions=None, title="Biometrics", author="A. N."):
    """Write a minimal course with empty chapters and the given `questions/` files, and load it."""
    files = {f"notebooks/{number:02}_chapter.ipynb": "" for number in chapters}
    toc = {"root": "book/index", "chapters": [{"file": name} for name in files]}
    files |= {"book/index.md": "", "book/_toc.yml": json.dumps(toc)}
    files |= {"book/_config.yml": json.dumps({"title": title, "author": author})}
    files |= {f"questions/{name}": source for name, source in (questions or {}).items()}
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content, "utf-8")
    return load_course(root)


def build_question_source(**fields):
    """Return a question file. `fields` are Python expressions, which may use the integer `n`."""
    defaults = {
        "title": "'Squares'",
        "chapter": "8",
        "text": "f'A side is {n} mm.'",
        "prompt": "'What is the area?'",
        "answer": "n * n",
        "explanation": "f'Private working: square {n}.'",
    }
    arguments = ", ".join(f"{name}={value}" for name, value in (defaults | fields).items())
    return (
        "import numpy as np\nfrom facefuse_lib.course.homework import Question\n"
        f"def generate(rng):\n    n = rng.integers(11, 99)\n    return Question({arguments})\n"
    )


def read_tree(directory):
    paths = (path for path in directory.rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(directory): path.read_bytes() for path in paths}


def read_sheet(directory, student_id):
    stem = Key.load(directory).students[student_id].stem
    return nbformat.read(directory / f"students/{stem}.ipynb", 4)


def solve_sheet(sheet, solvers=None):
    """Run the unanswered sheet, and compute its answers from its text and data alone."""
    namespace = {}
    for cell in sheet.cells[1::2]:
        exec(cell.source, namespace)
    return [
        solve_question(cell.source, namespace["data"].get(number, []), (solvers or {}).get(number))
        for number, cell in enumerate(sheet.cells[2::2], 1)
    ]


def fill_sheet(sheet, expressions):
    for cell, expression in zip(sheet.cells[3::2], expressions, strict=False):
        cell.source = cell.source.replace("...)", f"{expression})")
    return sheet


def encode_file(content):
    """Convert a notebook or a string to bytes."""
    if isinstance(content, bytes):
        return content
    return (content if isinstance(content, str) else json.dumps(content)).encode()


def build_zip(members, compression=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, encode_file(content))
    return buffer.getvalue()
