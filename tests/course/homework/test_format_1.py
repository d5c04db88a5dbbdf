"""Keys and sheets of the first format. The submissions' embedded data has been removed."""

import hashlib
import json
import shutil
from pathlib import Path

import nbformat
import pytest
import worked_homework
from homework_support import PASSPHRASE, build_zip, fill_sheet, make_week, read_sheet, solve_sheet

from facefuse_lib.course.homework.answers import ReviewReason
from facefuse_lib.course.homework.key import VERSION_1_LABELS, Key
from facefuse_lib.course.homework.signatures import compute_hmac

FIXTURES = Path(__file__).parents[2] / "released/homework"
EXPECTED_SHEETS = json.loads((FIXTURES / "ann.json").read_text())


@pytest.fixture
def released_week(tmp_path):
    (tmp_path / "week/key").mkdir(parents=True)
    shutil.copy(FIXTURES / "key.json", tmp_path / "week/key")
    return tmp_path / "week"


def test_mark_reads_format_1_submissions(released_week, mark_batch):
    files = {f"{path.stem}.ipynb": path.read_bytes() for path in FIXTURES.glob("submissions/*")}
    files["upload_5512.zip"] = build_zip({"week3-106.ipynb": files.pop("week3-106.ipynb")})
    result = mark_batch(released_week, files)
    assert result.marks.pop("105").split() == ["review"] * 6
    assert result.marks == dict.fromkeys(["100", "101", "102", "103", "104", "106"], "1 " * 6 + "6")
    assert f"105: review q1, q2, q3, q4, q5, q6: {ReviewReason.NO_OUTPUT}" in result.stdout


def test_mark_merges_into_csv_without_note_column(released_week, mark_batch, tmp_path):
    content = b"\xef\xbb\xbfid,q1,q2,q3,q4,q5,q6,total\n100,,,,,,,\n101,1,0,1,1,1,1,5\n"
    (tmp_path / "marks.csv").write_bytes(content)
    (released_week / "key/marks.sha256").write_text(hashlib.sha256(content).hexdigest() + "\n")
    files = {"x.ipynb": (FIXTURES / "submissions/week3-100.json").read_bytes()}
    marks = mark_batch(released_week, files).marks
    assert (marks["100"], marks["101"]) == ("1 1 1 1 1 1 6", "1 0 1 1 1 1 5")


def test_key_of_format_1_is_saved_as_format_2_without_loss(released_week):
    key = Key.load(released_week)
    key.save(released_week)
    saved = json.loads((released_week / "key/key.json").read_bytes())
    additions = {"version": 2, "labels": VERSION_1_LABELS[3].split(), "id_column": None}
    assert saved == json.loads((FIXTURES / "key.json").read_bytes()) | additions
    assert Key.load(released_week) == key


@pytest.mark.parametrize("statement", (FIXTURES / "imports.txt").read_text().splitlines())
def test_format_1_sheet_imports_resolve(statement):
    namespace = {}
    exec(statement, namespace)
    assert set(statement.partition(" import ")[2].split(", ")) <= namespace.keys()


def test_format_1_sheet_runs():
    sheet = nbformat.read(FIXTURES / "sheet.json", 4)
    (expected,) = (x for x in EXPECTED_SHEETS.values() if x["signature"] == sheet.metadata.facefuse)
    names = "shortlist_length wilson_interval sign_test cascade subject_bootstrap trimmed_sum"
    solvers = {n: getattr(worked_homework, f"solve_{x}") for n, x in enumerate(names.split(), 1)}
    assert solve_sheet(sheet, solvers) == pytest.approx(expected["answers"], rel=0.01)


@pytest.mark.parametrize("week", VERSION_1_LABELS)
def test_make_extends_format_1_key_with_its_own_questions(week, tmp_path, mark_batch):
    expected = EXPECTED_SHEETS[str(week)]
    solution = {"title": "", "chapter": 1, "is_rate": False, "working": "", "slips": {}}
    solutions = [solution | {"answer": x, "tolerance": abs(x) / 100} for x in expected["answers"]]
    record = {"stem": f"week{week}-ann", "stamp": expected["signature"], "solutions": solutions}
    secret = hashlib.pbkdf2_hmac("sha256", PASSPHRASE.encode(), b"facefuse homework", 100_000)
    content = json.loads((FIXTURES / "key.json").read_bytes())
    content |= {"week": week, "check": compute_hmac(secret, "check").hex()}
    (tmp_path / "out/key").mkdir(parents=True)
    (tmp_path / "out/key/key.json").write_text(json.dumps(content | {"students": {"ann": record}}))

    directory = make_week(tmp_path, week, ["ann", "late"])
    sheets = {f"{x}.ipynb": read_sheet(directory, x) for x in ("ann", "late")}
    assert sheets["ann.ipynb"].metadata.facefuse == expected["signature"]
    for sheet in sheets.values():
        fill_sheet(sheet, solve_sheet(sheet))
    full_marks = "1 " * len(solutions) + str(len(solutions))
    assert mark_batch(directory, sheets).marks == {"ann": full_marks, "late": full_marks}
