import csv
import io
import json
from types import SimpleNamespace

import pandas as pd
import pytest
from homework_support import build_question_source, fill_sheet, read_sheet, read_tree, write_course
from hypothesis import given
from hypothesis import strategies as st
from platform_exports import CANVAS, EXPORTS, MOODLE, MOODLE_GRADES, MOODLE_WORKSHEET

from facefuse_lib.course.homework.gradebook import fill_gradebook
from facefuse_lib.course.homework.key import Key, SheetRecord

SOURCE = build_question_source(chapter=22, week=3)


@pytest.fixture
def homework(tmp_path, command, monkeypatch):
    """The commands of a three-question homework, in the working directory."""
    monkeypatch.chdir(tmp_path)
    write_course(tmp_path, [22], dict.fromkeys(["a.py", "b.py", "c.py"], SOURCE))
    (tmp_path / "in").mkdir()

    def make(content, *options, name="roster.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        arguments = "--week", 3, "--roster", name, "--out", "out", *options
        assert command("homework", "make", *arguments)[0] == 0

    def submit(student_id, correct_count, *other_answers):
        solutions = Key.load(tmp_path / "out").students[student_id].solutions
        answers = [*(x.answer for x in solutions[:correct_count]), *other_answers]
        sheet = fill_sheet(read_sheet(tmp_path / "out", student_id), answers)
        (tmp_path / f"in/{student_id}.ipynb").write_text(json.dumps(sheet))

    def mark(*options):
        return command("homework", "mark", "out", "in", "--gradebook", *options)

    return SimpleNamespace(make=make, submit=submit, mark=mark)


def read_rows(content, separator=","):
    return list(csv.reader(io.StringIO(content.decode(), newline=""), delimiter=separator))


def test_gradebook_appends_column_to_canvas_export(homework, tmp_path):
    homework.make(CANVAS)
    homework.submit("4101", 2)
    homework.submit("4102", 2, "unreadable")
    assert homework.mark("upload.csv")[0] == 0
    suffixes = ",Homework week 3", ",", ",3", ",2", ","
    expected = [line + suffix for line, suffix in zip(CANVAS.splitlines(), suffixes, strict=True)]
    assert (tmp_path / "upload.csv").read_text().splitlines() == expected
    assert (tmp_path / "roster.csv").read_text() == CANVAS
    assert (tmp_path / "out/marks.csv").exists()


@pytest.mark.parametrize("name", [name for name in EXPORTS if name != "moodle_worksheet"])
def test_gradebook_preserves_every_cell(name, homework, tmp_path):
    text, id_column, student_ids = EXPORTS[name]
    homework.make(text, *(["--id-column", id_column] if id_column else []))
    homework.submit(student_ids[0], 3)
    homework.submit(student_ids[1], 0)
    assert homework.mark("roster.csv")[0] == 0
    assert (tmp_path / "roster.csv").read_bytes() == text.encode()
    separator = {"canvas_translated": ";", "moodle_grades": "\t"}.get(name, ",")
    content = (tmp_path / "roster-week3.csv").read_bytes()
    rows = read_rows(content, separator)
    assert [row[:-1] for row in rows] == read_rows(text.encode(), separator)
    assert content.count(b"\r\n") == text.count("\r\n")
    assert [row[-1] for x in student_ids for row in rows if x in row[:-1]] == ["3", "0"]


def test_gradebook_fills_and_scales_moodle_worksheet(homework, tmp_path):
    homework.make(MOODLE_WORKSHEET)
    homework.submit("Participant 31", 2)
    assert "out of 100 (scaled from 3)" in homework.mark("upload.csv")[1]
    expected = read_rows(MOODLE_WORKSHEET.encode())
    expected[1][3] = "66.67"
    assert read_rows((tmp_path / "upload.csv").read_bytes()) == expected


def test_gradebook_replaces_only_its_own_earlier_marks(homework, tmp_path):
    homework.make("id\n01\n02\n03\n04\n05")
    for student_id in ("01", "02", "03"):
        homework.submit(student_id, 1)
    homework.mark("first.csv")
    for student_id in ("01", "02", "03", "04", "05"):
        homework.submit(student_id, 3)
    export = "Student;ID;Homework week 3 (77);X\n    Points Possible;;6,00;1\nA;01;{};\nB;02;5,00;"
    export += "\nC;03;EX;\nD;04;{};\nTeacher;;;"
    (tmp_path / "export.csv").write_text(export.format("2,00", ""))
    stdout = homework.mark("export.csv")[1]
    assert (tmp_path / "export-week3.csv").read_text() == export.format("6,00", "6,00")
    for expected in ("02: the gradebook's '5,00' is kept", "03: the", "no row in export.csv: 05"):
        assert expected in stdout


def test_gradebook_updates_its_unmodified_output(homework, tmp_path):
    homework.make(MOODLE_GRADES)
    for correct_count in (1, 2):
        homework.submit("0101", correct_count)
        homework.mark("upload.csv")
    rows = read_rows((tmp_path / "upload.csv").read_bytes(), "\t")
    assert [row[5:] for row in rows] == [["Homework week 3"], ["2"], [""]]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_gradebook_preserves_encoding(encoding, homework, tmp_path):
    homework.make("Class list\r\n\r\nName;id;\r\nZoë;007;\r\n".encode(encoding))
    homework.submit("007", 1)
    homework.mark("upload.csv")
    expected = "Class list;;;\r\n\r\nName;id;;Homework week 3\r\nZoë;007;;1\r\n"
    assert (tmp_path / "upload.csv").read_bytes() == expected.encode(encoding)


def test_gradebook_converts_workbook_to_csv(homework, tmp_path):
    buffer = io.BytesIO()
    pd.DataFrame({"ID number": ["007"], "Name": ["A, B"]}).to_excel(buffer, index=False)
    homework.make(buffer.getvalue(), name="roster.xlsx")
    homework.submit("007", 1)
    homework.mark("upload.csv")
    assert read_rows((tmp_path / "upload.csv").read_bytes())[1] == ["007", "A, B", "1"]


def test_gradebook_rejects_paths_and_rosters_before_writing(homework, tmp_path):
    homework.make(MOODLE, "--id-column", "Email address")
    homework.submit("a@example.org", 1)
    (tmp_path / "roster-week3.csv").write_text("The lecturer's own file")
    (tmp_path / "canvas.csv").write_text(CANVAS)
    original_files = read_tree(tmp_path)
    for *options, expected in [
        ("roster.csv", "--force", "roster-week3.csv, which exists"),
        ("canvas.csv", "no column named 'Email address'"),
        ("canvas.csv", "--id-column", "ID", "none of this homework's ids"),
        ("new.csv", "--csv", "new.csv", "--csv and --gradebook"),
        ("out/students/new.csv", "directory of the sheets"),
        ("new.xlsx", "CSV"),
        ("in", "is a directory"),
        ("absent/new.csv", "cannot be written"),
    ]:
        status, _, stderr = homework.mark(*options)
        assert status == 2
        assert expected in stderr
    assert read_tree(tmp_path) == original_files


@given(
    st.lists(st.tuples(*[st.text('aé ,;"\n=0', max_size=5)] * 2), min_size=1, max_size=4),
    st.sampled_from(",;\t"),
)
def test_fill_gradebook_round_trips_arbitrary_cells(tmp_path_factory, cells, separator):
    rows = [["Name", "id", "Notes"], *([a, f"0{n}", b] for n, (a, b) in enumerate(cells))]
    path = tmp_path_factory.getbasetemp() / "arbitrary.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=separator).writerows(rows)
    totals = {row[1]: row[1][1] for row in rows[1:]}
    key = Key(3, "", dict.fromkeys(totals, SheetRecord("", "", [None] * 4)), [])
    content, _ = fill_gradebook(path, None, key, totals, {})
    marks = ["Homework week 3", *totals.values()]
    assert read_rows(content, separator) == [[*x, y] for x, y in zip(rows, marks, strict=True)]
