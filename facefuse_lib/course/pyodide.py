"""Pyodide, which runs the exercises in the browser: its pinned version, and a copy to host.

`python -m facefuse_lib.course.pyodide DIR` writes the copy. It needs `npm` and `pip`.
"""

import argparse
import hashlib
import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from facefuse_lib.errors import SetupError

VERSION = "314.0.8"
DEFAULT_URL = f"https://cdn.jsdelivr.net/pyodide/v{VERSION}/full/"
RUNTIME_FILES = ("pyodide.mjs", "pyodide.asm.mjs", "pyodide.asm.wasm", "python_stdlib.zip")
LOCK_FILE = "pyodide-lock.json"
# npm's package has no NumPy, so the copy takes the WebAssembly wheel from PyPI.
NUMPY_VERSION = "2.6.0"
NPM_COMMAND = ["npm", "pack", "--ignore-scripts", f"pyodide@{VERSION}"]
PIP_COMMAND = [
    *(sys.executable, "-m", "pip", "download", f"numpy=={NUMPY_VERSION}", "--no-deps"),
    *("--only-binary=:all:", "--platform=pyemscripten_2026_0_wasm32", "--python-version=3.14"),
]
ARCHIVE_SHA256 = "9a52704e0ae5b07aaacb8e4fed9f1658e8024694a078695ea45ac79dee4cefcb"
WHEEL_SHA256 = "25d2d483a1f15de63ea4a840f2ba0995bcf6e752a51394d67d3460632022a7fc"


def copy_runtime(output_directory: Path) -> None:
    """Download Pyodide and NumPy, verify them, and write what a page loads."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        archive_path = _download(NPM_COMMAND, Path(temporary_directory, "npm"), ARCHIVE_SHA256)
        wheel_path = _download(PIP_COMMAND, Path(temporary_directory, "pip"), WHEEL_SHA256)
        with tarfile.open(archive_path) as archive:
            files = {
                Path(member.name).name: file.read()
                for member in archive
                if (file := archive.extractfile(member))
            }
        output_directory.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(wheel_path, output_directory / wheel_path.name)
    for name in RUNTIME_FILES:
        (output_directory / name).write_bytes(files[name])
    lock = json.loads(files[LOCK_FILE])
    numpy_entry = {"file_name": wheel_path.name, "version": NUMPY_VERSION, "sha256": WHEEL_SHA256}
    lock["packages"] = {"numpy": lock["packages"]["numpy"] | numpy_entry}
    (output_directory / LOCK_FILE).write_text(json.dumps(lock))  # Last: it marks a complete copy.


def _download(command: list[str], directory: Path, sha256: str) -> Path:
    """Run a `command` that saves one file in the new `directory`, and return that file's path."""
    executable = shutil.which(command[0])
    if executable is None:
        raise SetupError(f"{command[0]} is not on PATH. Install it, and run this command again.")
    directory.mkdir()
    process = subprocess.run(
        [executable, *command[1:]], cwd=directory, capture_output=True, text=True, errors="replace"
    )
    if process.returncode:
        raise SetupError(f"`{' '.join(command)}` failed:\n{process.stderr}")
    [path] = directory.iterdir()
    if hashlib.sha256(path.read_bytes()).hexdigest() != sha256:
        raise SetupError(f"{path.name} does not match its checksum. Check your package mirror.")
    return path


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Write a copy of Pyodide and NumPy to host.")
    parser.add_argument("output_directory", type=Path)
    try:
        copy_runtime(parser.parse_args().output_directory)
    except (SetupError, OSError) as error:
        parser.exit(2, f"{error}\n")
