import csv
import shutil
from types import SimpleNamespace

import pytest
from homework_support import encode_file, make_week


@pytest.fixture(scope="session")
def week3_template(tmp_path_factory):
    return make_week(tmp_path_factory.mktemp("week3"))


@pytest.fixture
def week3(week3_template, tmp_path):
    """A writable homework directory for week 3."""
    return shutil.copytree(week3_template, tmp_path / "out")


@pytest.fixture
def mark_batch(command, tmp_path):
    """Mark files, given by name, into marks.csv. Returns the marks and notes by id, and stdout."""

    def run(directory, files, batch="in"):
        for name, content in files.items():
            path = tmp_path / batch / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(encode_file(content))
        csv_path = tmp_path / "marks.csv"
        arguments = directory, tmp_path / batch, "--csv", csv_path
        status, stdout, stderr = command("homework", "mark", *arguments)
        assert (status, stderr) == (0, "")
        header, *rows = csv.reader(csv_path.read_text("utf-8-sig").splitlines())
        assert header == ["id", *(f"q{n}" for n in range(1, len(header) - 2)), "total", "note"]
        return SimpleNamespace(
            marks={row[0]: " ".join(row[1:-1]).strip() for row in rows},
            notes={row[0]: row[-1] for row in rows},
            stdout=stdout,
        )

    return run
