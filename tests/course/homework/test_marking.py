import json
import zipfile

import pytest
from homework_support import (
    STUDENT_IDS,
    build_zip,
    fill_sheet,
    make_week,
    read_sheet,
    read_tree,
    solve_sheet,
)
from nbformat.v4 import new_code_cell

from facefuse_lib.course.homework import submitted_files
from facefuse_lib.course.homework.answers import ReviewReason
from facefuse_lib.course.homework.key import Key

FULL_MARKS = "1 1 1 1 1 1 1 1 8"
ZERO_MARKS = "0 0 0 0 0 0 0 0 0"


def complete_sheet(directory, student_id):
    solutions = Key.load(directory).students[student_id].solutions
    return fill_sheet(read_sheet(directory, student_id), [x.answer for x in solutions])


def test_mark_never_executes_code(week3, mark_batch, tmp_path):
    code = f"open({str(tmp_path / 'executed')!r}, 'w')"
    sheet = fill_sheet(read_sheet(week3, "7"), [code])
    sheet.cells.insert(3, new_code_cell(code))
    assert mark_batch(week3, {"x.ipynb": sheet}).marks["7"] == "review 0 0 0 0 0 0 0"
    assert not (tmp_path / "executed").exists()


def test_mark_distinguishes_blank_from_unreadable(week3, mark_batch):
    unreadable = fill_sheet(read_sheet(week3, "7"), ["...", "x"])
    result = mark_batch(week3, {"a.ipynb": unreadable, "b.ipynb": read_sheet(week3, "Ab")})
    assert result.marks["7"] == "0 review 0 0 0 0 0 0"
    assert result.notes["7"] == f"review q2: {ReviewReason.NO_OUTPUT}"
    assert f"7: {result.notes['7']}" in result.stdout
    assert ReviewReason.NO_OUTPUT in (week3 / "feedback/week3-7.txt").read_text("utf-8")
    assert result.marks["Ab"] == ZERO_MARKS
    assert "Ab: blank" in result.stdout


def test_feedback_names_common_mistake_and_converts_percentage(week3, mark_batch):
    solutions = Key.load(week3).students["7"].solutions
    mistake = solutions[0].common_mistakes["giving equal weights"]
    sheet = fill_sheet(read_sheet(week3, "7"), [mistake, *["..."] * 4, 100 * solutions[5].answer])
    assert mark_batch(week3, {"x.ipynb": sheet}).marks["7"] == "0 0 0 0 0 1 0 0 1"
    feedback = (week3 / "feedback/week3-7.txt").read_text("utf-8")
    for expected in ("1 of 8", "giving equal weights", "no answer", "percentage"):
        assert expected in feedback


def test_mark_reports_invalid_submissions_and_marks_others(week3, mark_batch, tmp_path):
    sheet = complete_sheet(week3, "=1+1")
    other_week = make_week(tmp_path / "last year", student_ids=["aB"], passphrase="other")
    files = {
        "Smith_12/work.IPYNB": sheet,
        "Smith_12/.ipynb_checkpoints/work.ipynb": "{",
        "lms_week3-007 (1).ipynb": json.dumps(sheet)[:900],
        "week3-7.ipynb": sheet,
        "homework.ipynb": json.dumps(sheet).replace("` =1+1 `", "` Ab `"),
        "aB.ipynb": read_sheet(other_week, "aB"),
        "notes.pdf": "%PDF",
    }
    result = mark_batch(week3, files)
    assert {name: marks for name, marks in result.marks.items() if marks} == {"'=1+1": FULL_MARKS}
    assert len(result.marks) == len(STUDENT_IDS)
    for line in (
        "007: damaged: lms_week3-007 (1).ipynb",
        "7: swapped: week3-7.ipynb",
        "Ab: swapped: homework.ipynb",
        "aB: wrong sheet",
        "../a/b: missing",
        "skipped: notes.pdf",
    ):
        assert f"\n{line}" in f"\n{result.stdout}"
    assert "=1+1" not in (week3 / "feedback/week3-7.txt").read_text("utf-8")


def test_mark_reports_conflicting_versions_and_copied_answers(week3, mark_batch):
    files = {
        "a.ipynb": fill_sheet(read_sheet(week3, "7"), [1]),
        "b.ipynb": fill_sheet(read_sheet(week3, "7"), [2]),
        "c.ipynb": fill_sheet(read_sheet(week3, "Ab"), solve_sheet(read_sheet(week3, "007"))),
    }
    result = mark_batch(week3, files)
    assert (result.marks["7"], result.marks["Ab"]) == ("", ZERO_MARKS)
    assert "a.ipynb and b.ipynb" in result.notes["7"]
    assert any(x.startswith("Ab: ") and "'007'" in x for x in result.stdout.splitlines())


def test_mark_survives_malformed_notebooks(week3, mark_batch):
    texts = ["", "[]", "null", '{"cells": 3}', '{"cells": [{}]}', "[" * 100_000, "\0", "PK"]
    texts.append('{"cells": [{"cell_type": "code", "source": [1], "outputs": [2]}]}')
    result = mark_batch(week3, {f"x{index}.ipynb": text for index, text in enumerate(texts)})
    assert result.stdout.count("damaged: ") == len(texts)
    assert not any(result.marks.values())


def test_mark_reads_zip_archives_in_memory(week3, mark_batch, command, tmp_path):
    members = {
        "../../work/homework.ipynb": complete_sheet(week3, "7"),
        "work/.ipynb_checkpoints/homework.ipynb": fill_sheet(read_sheet(week3, "7"), [1]),
        "__MACOSX/._homework.ipynb": "\0",
        "upload.ZIP": build_zip({"work\\x.ipynb": complete_sheet(week3, "Ab")}),
        "007.zip": build_zip({"report.pdf": "%PDF"}),
        "aB.zip": build_zip({"x.ipynb": complete_sheet(week3, "=1+1")}),
    }
    result = mark_batch(week3, {"all.zip": build_zip(members)})
    assert result.marks["7"] == result.marks["Ab"] == FULL_MARKS
    assert result.notes["007"].startswith("damaged: all.zip/007.zip")
    assert result.notes["aB"].startswith("swapped: all.zip/aB.zip/x.ipynb")
    assert {path.name for path in tmp_path.iterdir()} == {"in", "out", "marks.csv"}

    direct_path = tmp_path / "direct.csv"
    assert command("homework", "mark", week3, tmp_path / "in/all.zip", "--csv", direct_path)[0] == 0
    assert direct_path.read_bytes() == (tmp_path / "marks.csv").read_bytes()


def test_mark_limits_decompressed_size_and_depth(week3, mark_batch, monkeypatch):
    monkeypatch.setattr(submitted_files, "MAX_SUBMISSION_BYTES", 200_000)
    nested = build_zip({"x.ipynb": complete_sheet(week3, "aB")})
    for _ in range(submitted_files.MAX_ARCHIVE_DEPTH):
        nested = build_zip({"inner.zip": nested})
    files = {
        "7.zip": build_zip({"x.ipynb": json.dumps(complete_sheet(week3, "7")) + " " * 200_000}),
        "a.zip": build_zip({"pad.ipynb": " " * 190_000, "007.ipynb": complete_sheet(week3, "007")}),
        "Ab.zip": build_zip({"x.ipynb": complete_sheet(week3, "Ab")}, zipfile.ZIP_BZIP2),
        "aB.zip": nested,
    }
    notes = mark_batch(week3, files).notes
    assert [notes[x].partition(":")[0] for x in ("7", "007", "Ab", "aB")] == ["damaged"] * 4


def test_mark_survives_corrupt_archives(week3, mark_batch):
    archive = build_zip({"x.ipynb": "{}" * 50})
    files = {f"cut{size}.zip": archive[:size] for size in range(2, len(archive), 9)}
    for index, byte in enumerate(archive):
        files[f"flip{index}.zip"] = archive[:index] + bytes([byte ^ 255]) + archive[index + 1 :]
    stdout = mark_batch(week3, files).stdout
    assert [name for name in files if f": {name}" not in stdout] == []


def test_mark_merges_batches(week3, mark_batch):
    first_batch = {f"{n}.ipynb": complete_sheet(week3, x) for n, x in enumerate(STUDENT_IDS[:4])}
    first_batch["x.ipynb"] = fill_sheet(read_sheet(week3, "aB"), ["x"])
    first = mark_batch(week3, first_batch)
    second_batch = {
        "late.ipynb": complete_sheet(week3, "Ab"),
        "week3-007.ipynb": "{",
        "blank.ipynb": read_sheet(week3, "../a/b"),
        "resubmission.ipynb": fill_sheet(read_sheet(week3, "7"), [77]),
    }
    second = mark_batch(week3, second_batch, batch="late")
    assert second.marks == first.marks | {"Ab": FULL_MARKS, "7": ZERO_MARKS}
    assert second.notes["aB"] == first.notes["aB"]
    for expected in ("007: damaged", "../a/b: blank", "aB: review", "q1 from 1 to 0"):
        assert expected in second.stdout
    assert not (week3 / "feedback-2/week3-007.txt").exists()


def test_mark_preserves_edited_outputs_and_inputs(week3, mark_batch, command, tmp_path):
    def run_mark(csv_path, *options):
        return command("homework", "mark", week3, tmp_path / "in", "--csv", csv_path, *options)[0]

    for _ in range(2):
        mark_batch(week3, {"x.ipynb": read_sheet(week3, "7")})
    assert not (week3 / "feedback-2").exists()
    (week3 / "feedback/week3-7.txt").write_text("See me.")
    csv_path = tmp_path / "marks.csv"
    csv_path.write_bytes(csv_path.read_bytes().replace(b"7,0,0,", b"7,1,0,"))
    original_files = read_tree(tmp_path)
    assert run_mark(csv_path) == 2
    for name in ("in/x.ipynb", "out/key/key.json", "out/students/marks.csv", "none/marks.csv"):
        assert run_mark(tmp_path / name, "--force") == 2
    assert read_tree(tmp_path) == original_files
    assert run_mark(csv_path, "--force") == 0
    assert (week3 / "feedback/week3-7.txt").read_text() == "See me."
    assert (week3 / "feedback-2/week3-7.txt").exists()


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [('"version": 2', '"version": 3', "version=3"), ('"stamp"', '"x"', "'stamp'")],
)
def test_mark_rejects_invalid_key(week3, old, new, expected, command, tmp_path):
    path = week3 / "key/key.json"
    path.write_text(path.read_text("utf-8").replace(old, new), "utf-8")
    status, _, stderr = command("homework", "mark", week3, tmp_path, "--csv", tmp_path / "m.csv")
    assert status == 2
    assert expected in stderr
