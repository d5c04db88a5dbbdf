import pandas as pd
import pytest
from platform_exports import CANVAS, EXPORTS, MOODLE

from facefuse_lib.course.homework.roster import read_roster


def read_ids(path, id_column=None):
    return list(read_roster(path, id_column).student_ids.values())


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("id\n007\nZoë Lee\n=1+1\nNA", "utf-8"),
        (
            "Class, week 3\r\n\r\nName;ID \r\nA, B;007\r\n;\r\nC;Zoë Lee\r\nD;'=1+1\r\nE;NA",
            "cp1252",
        ),
        ("ID\tgroup\n007\t1\nZoë Lee\t\n=1+1\t2\nNA\t2\n", "utf-16"),
        ('name,id,\n"A, B", 007,\nC,"Zoë Lee",\nD,=1+1,\nE,NA,\n,,\n', "utf-8-sig"),
    ],
)
def test_read_roster_accepts_spreadsheet_exports(text, encoding, tmp_path):
    (tmp_path / "roster.csv").write_bytes(text.encode(encoding))
    assert read_ids(tmp_path / "roster.csv") == ["007", "Zoë Lee", "=1+1", "NA"]


@pytest.mark.parametrize("name", EXPORTS)
def test_read_roster_accepts_platform_exports(name, tmp_path):
    text, id_column, expected = EXPORTS[name]
    (tmp_path / "roster.csv").write_bytes(text.encode())
    assert read_ids(tmp_path / "roster.csv", id_column) == expected


def test_read_roster_accepts_workbook(tmp_path):
    pd.DataFrame({"ID": ["007", 12], "name": ["A", "B"]}).to_excel(tmp_path / "roster.xlsx")
    assert read_ids(tmp_path / "roster.xlsx") == ["007", "12"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Name,Student ID\nA,1", "--id-column. Its headings appear to be 'Name', 'Student ID'"),
        (MOODLE.replace("r0102", ""), "line 3 has no student id: its 'ID number'"),
        (CANVAS.replace("4101", ""), "line 4"),
        (CANVAS.partition('"')[0], "0 students"),
        ("id,ID\n1,2", "2 columns"),
        ("id\n", "rows"),
        ("id\n1\n2\n1", "lines 2 and 4"),
        ("name,id\nA,1\nB,", "line 3"),
        ("id,group\n1,2\nTotal,2", "line 3"),
        ("name,id\nLee, Ann,1", "line 2"),
        ("name,id\nA,4101.0\nB,4102.0", "decimal numbers, such as 4101.0"),
        ("id\n2.02701E+11", "2.02701E+11"),
    ],
)
def test_make_rejects_invalid_roster_before_writing(text, expected, tmp_path, command):
    roster_path = tmp_path / "roster.csv"
    roster_path.write_text(text)
    options = "--week", 1, "--roster", roster_path, "--out", tmp_path / "out"
    status, _, stderr = command("homework", "make", *options)
    assert status == 2
    assert expected in stderr.partition("roster.csv")[2]
    assert not (tmp_path / "out").exists()
