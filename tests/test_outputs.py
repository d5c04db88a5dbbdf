import errno
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from matplotlib.figure import Figure

from facefuse_lib import outputs
from facefuse_lib.data.export import export_dataset
from facefuse_lib.data.files import write_atomically
from facefuse_lib.data.simulation import decision_set

CASES = Path(__file__).parent / "cases" / "scores"
ALL_FILE_OPTIONS = ["--json", "t.json", "--csv", "t.csv", "--latex", "t.tex", "--html", "t.html"]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "abc":
        shutil.copy(CASES / "bare.csv", f"{name}.csv")


def snapshot_files():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def test_check_outputs_protects_inputs_and_requires_force_for_user_files(command):
    os.link("b.csv", "hard.csv")
    Path("soft.csv").symlink_to("b.csv")
    before = snapshot_files()
    status, stdout, error = command("scores", "--csv", "a.csv", "b.csv", "c.csv")
    assert (status, stdout) == (2, "")
    assert "--force" in error
    for name in ("b.csv", "hard.csv", "soft.csv"):
        assert command("scores", "b.csv", "--csv", name, "--force")[0] == 2
    assert command("scores", "b.csv", "--matrices", ".", "--force")[0] == 2
    assert snapshot_files() == before
    assert command("scores", "b.csv", "--csv", "a.csv", "--force")[0] == 0
    assert Path("a.csv").read_text("utf-8-sig").startswith("method,EER")


def test_check_outputs_overwrites_only_output_of_same_option(command):
    for name in "ab":
        assert command("scores", f"{name}.csv", *ALL_FILE_OPTIONS)[0] == 0
    assert "Scores from b" in Path("t.html").read_text("utf-8")
    assert command("scores", "a.csv", "--json", "t.html")[0] == 2
    assert command("scores", "a.csv", "--json", "new", "--csv", "new")[0] == 2


@pytest.mark.parametrize(
    ("source", "option", "target"),
    [
        ("set", "--csv", "set/P000/1.csv"),
        ("set", "--csv", "set/P000/new.csv"),
        ("set", "--json", "set/intrinsics.json"),
        ("set", "--html", "set/P000/skin.mtl"),
        ("set", "--matrices", "set/results"),
        ("set/manifest.csv", "--csv", "set/manifest.csv"),
        ("set/manifest.csv", "--csv", "set/P000/1.csv"),
        ("set/manifest.csv", "--html", "set/P000/skin.mtl"),
    ],
)
def test_check_outputs_rejects_path_inside_dataset(command, source, option, target):
    export_dataset(decision_set(seed=7, people=2), "set", "csv")
    Path("set/P000/skin.mtl").write_text("newmtl skin")
    before = snapshot_files()
    frame = ["--axes", "x,y,z", "--units", "mm"]
    status, _, error = command("study", "best", "--data", source, *frame, option, target, "--force")
    assert status == 2
    assert target in error
    assert snapshot_files() == before


def test_write_matrices_disambiguates_file_names(command):
    names = [shutil.copy("a.csv", name) for name in ("f 1.csv", "f_1.csv")]
    assert command("scores", *names, "--matrices", "matrices")[0] == 0
    assert len(list(Path("matrices").glob("f_1*.csv"))) == 2


def test_report_survives_full_disk(command, monkeypatch):
    assert command("scores", "a.csv", "--html", "t.html")[0] == 0
    before = snapshot_files()

    def fail_midway(path, text, **_):
        path.write_bytes(text[:99].encode())
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_text", fail_midway)
    status, _, error = command("scores", "b.csv", "--html", "t.html")
    assert status == 2
    assert "No space left on device: 't.html'" in error
    assert snapshot_files() == before


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems reject such names.")
def test_outputs_escape_non_utf8_file_name(command):
    name = shutil.copy("a.csv", os.fsdecode(b"caf\xe9.csv"))
    assert command("scores", name, *ALL_FILE_OPTIONS)[0] == 0
    assert r"Scores from caf\xe9" in Path("t.html").read_text("utf-8")


@pytest.mark.parametrize("option", ["--html", "--matrices"])
def test_check_outputs_rejects_read_only_directory_before_study(command, monkeypatch, option):
    def deny_access(**_):  # Permissions would not stop an administrator who runs the tests.
        raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.setattr(outputs, "TemporaryDirectory", deny_access)
    monkeypatch.setattr("facefuse_lib.studies.best.best_study", pytest.fail)
    status, _, error = command("study", "best", option, "results")
    assert status == 2
    assert "results" in error
    assert "Permission denied" in error


def test_present_result_writes_files_after_broken_pipe():
    program = "import sys, facefuse_lib.cli as cli; sys.exit(cli.main())"
    reader, writer = os.pipe()
    os.close(reader)
    arguments = [sys.executable, "-c", program, "scores", "a.csv", "--json", "t.json"]
    process = subprocess.run(arguments, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (process.returncode, process.stderr) == (0, b"")
    assert Path("t.json").exists()


def test_write_atomically_preserves_permissions():
    Path("a.csv").chmod(0o600)
    with write_atomically("a.csv") as temporary_path:
        temporary_path.write_text("new")
    assert (Path("a.csv").read_text(), Path("a.csv").stat().st_mode & 0o777) == ("new", 0o600)


def count_pdf_pages(path):
    return len(re.findall(rb"/Type /Page\b", Path(path).read_bytes()))


def test_plots_writes_pdfs_and_replaces_earlier_ones(command):
    status, _, error = command("scores", "a.csv", "b.csv", "--plots", "paper/plots")
    assert status == 0, error
    page_counts = {path.name: count_pdf_pages(path) for path in Path("paper/plots").iterdir()}
    # Two files and the seven rules that have a global threshold.
    assert page_counts == {"det.pdf": 1, "roc.pdf": 1, "cmc.pdf": 1, "distributions.pdf": 9}
    for path in Path("paper/plots").iterdir():
        assert b"/FontFile2" in path.read_bytes()  # TrueType.
        assert b"/Type3" not in path.read_bytes()

    assert command("scores", CASES / "label_score.csv", "--plots", "paper/plots")[0] == 0
    page_counts = {path.name: count_pdf_pages(path) for path in Path("paper/plots").iterdir()}
    assert page_counts == {"det.pdf": 1, "roc.pdf": 1, "distributions.pdf": 1}


@pytest.mark.parametrize(
    "content",
    [b"%PDF-1.4 thesis %%EOF", b"/Creator (facefuse scores --plots) %%EOF annotation %%EOF"],
)
def test_plots_requires_force_for_user_file(command, content):
    Path("roc.pdf").write_bytes(content)
    before = snapshot_files()
    status, stdout, error = command("scores", "a.csv", "--plots", ".")
    assert (status, stdout) == (2, "")
    assert "roc.pdf" in error
    assert snapshot_files() == before
    assert command("scores", "a.csv", "--plots", ".", "--force")[0] == 0
    assert count_pdf_pages("roc.pdf") == 1


@pytest.mark.parametrize(
    ("arguments", "named_path"),
    [
        (["--plots", "linked"], "det.pdf"),
        (["--plots", "b.csv"], "b.csv"),
        (["--plots", "new", "--json", "new"], "new"),
        (["--plots", "new/plots", "--json", "new"], "new"),
        (["--plots", ".", "--html", "cmc.pdf"], "cmc.pdf"),
    ],
)
def test_plots_rejects_conflicting_path_even_with_force(command, arguments, named_path):
    Path("linked").mkdir()
    Path("linked/det.pdf").symlink_to("../a.csv")
    before = snapshot_files()
    status, stdout, error = command("scores", "a.csv", *arguments, "--force")
    assert (status, stdout) == (2, "")
    assert named_path in error
    assert snapshot_files() == before


def test_plots_survive_full_disk(command, monkeypatch):
    assert command("scores", "a.csv", "--plots", "plots")[0] == 0
    before = snapshot_files()
    savefig = Figure.savefig

    def fail_midway(*arguments, **keywords):
        savefig(*arguments, **keywords)
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Figure, "savefig", fail_midway)
    status, _, error = command("scores", "b.csv", "--plots", "plots")
    assert status == 2
    assert "det.pdf" in error
    assert snapshot_files() == before
