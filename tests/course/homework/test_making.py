import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest
from homework_support import (
    COURSE,
    PASSPHRASE,
    STUDENT_IDS,
    make_week,
    read_sheet,
    read_tree,
    solve_sheet,
)
from hypothesis import given
from hypothesis import strategies as st

from facefuse_lib import InputError
from facefuse_lib.course.homework import making
from facefuse_lib.course.homework.key import Key
from facefuse_lib.course.homework.making import _assign_stems, make_homework
from facefuse_lib.course.homework.sheet import generate_questions


def test_make_is_determined_by_secret_and_id(week3_template, tmp_path):
    repeated = make_week(tmp_path / "repeated", passphrase=PASSPHRASE + "\r\n")
    assert read_tree(repeated) == read_tree(week3_template)
    sheet = read_sheet(week3_template, "7")
    assert read_sheet(make_week(tmp_path / "single", student_ids=["7"]), "7") == sheet
    other = make_week(tmp_path / "other", student_ids=["7"], passphrase=None)
    assert np.isclose(solve_sheet(read_sheet(other, "7")), solve_sheet(sheet)).sum() <= 1


def test_make_keeps_secret_and_solutions_private(tmp_path):
    directory = make_week(tmp_path, passphrase=None)
    key = Key.load(directory)
    sheets = read_tree(directory / "students")
    assert [path.suffix for path in sheets] == [".ipynb"] * len(STUDENT_IDS)
    private_texts = [(directory / "key/secret.txt").read_text().strip(), key.secret_digest]
    for record in key.students.values():
        for solution in record.solutions:
            private_texts += [solution.explanation[:40], *solution.common_mistakes]
    assert not [text for text in private_texts if text.encode() in b"".join(sheets.values())]
    if os.name == "posix":
        paths = directory / "key", *directory.glob("key/*")
        assert not any(path.stat().st_mode & 0o077 for path in paths)


@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
def test_git_ignores_key_and_feedback(tmp_path, mark_batch):
    def list_addable_directories():
        arguments = ["git", "ls-files", "--others", "--exclude-standard"]
        paths = subprocess.check_output(arguments, cwd=directory, text=True).split()
        return {path.partition("/")[0] for path in paths}

    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    directory = make_week(tmp_path, student_ids=["7"], passphrase=None)
    assert list_addable_directories() == {"students"}
    (directory / "key/.gitignore").unlink()  # As an earlier release left it.
    mark_batch(directory, {"x.ipynb": read_sheet(directory, "7")})
    assert list_addable_directories() == {"students"}


def test_concurrent_makes_share_one_secret_and_key(tmp_path):
    student_ids = ["ann", "bo"]
    barrier = Barrier(len(student_ids))

    def run_make(student_id):
        roster_path = tmp_path / f"{student_id}.csv"
        roster_path.write_text(f"id\n{student_id}")
        barrier.wait()
        make_homework(COURSE, 3, roster_path, tmp_path / "out", None)

    with ThreadPoolExecutor(len(student_ids)) as pool:
        list(pool.map(run_make, student_ids))
    assert sorted(Key.load(tmp_path / "out").students) == student_ids
    passphrase = (tmp_path / "out/key/secret.txt").read_text()
    regenerated = make_week(tmp_path / "regenerated", 3, student_ids, passphrase)
    assert read_tree(regenerated / "students") == read_tree(tmp_path / "out/students")


def test_make_again_only_adds(tmp_path):
    directory = make_week(tmp_path, student_ids=["ab", "removed", "deleted"], passphrase=None)
    (directory / "students/week3-ab.ipynb").write_text("My work")
    original_sheets = read_tree(directory / "students")
    original_key = Key.load(directory)
    (directory / "students/week3-deleted.ipynb").unlink()
    make_week(tmp_path, student_ids=["AB", "ab", "deleted"], passphrase=None)
    assert original_sheets.items() < read_tree(directory / "students").items()
    assert original_key.students.items() <= Key.load(directory).students.items()


def test_make_rejects_mismatch_with_existing_homework(week3, tmp_path, monkeypatch):
    (week3 / "students/week3-7.ipynb").unlink()
    original_files = read_tree(week3)
    with pytest.raises(InputError, match=r"week 3.*--week is 4"):
        make_week(tmp_path, week=4)
    for passphrase in (None, "another"):
        with pytest.raises(InputError, match="--secret"):
            make_week(tmp_path, passphrase=passphrase)
    secret_path = week3 / "students/secret.txt"
    with pytest.raises(InputError, match=re.escape(f"--secret {secret_path}")):
        make_homework(COURSE, 3, tmp_path / "roster.csv", week3, secret_path)
    monkeypatch.setattr(
        making,
        "generate_questions",
        lambda *args, **kwargs: generate_questions(*args, **kwargs)[::-1],
    )
    with pytest.raises(InputError, match="id '7'"):
        make_week(tmp_path)
    assert read_tree(week3) == original_files

    monkeypatch.undo()
    shutil.rmtree(week3 / "key")
    with pytest.raises(InputError, match=r"week3-007\.ipynb"):
        make_week(tmp_path, passphrase=None)
    make_week(tmp_path)
    assert original_files.items() < read_tree(week3).items()


@given(st.lists(st.text("aA_/.é ", min_size=1, max_size=3), unique=True))
def test_assign_stems_returns_safe_unique_names(student_ids):
    stems = _assign_stems(1, student_ids, Key(1, "", {}, [])).values()
    assert len({stem.lower() for stem in stems}) == len(student_ids)
    assert not set("".join(stems)) & set("/.é ")
