"""Packaging this copy of FaceFuse as a wheel, whether it is a checkout or an installation."""

import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import distribution
from pathlib import Path

from facefuse_lib.course.contents import DOCUMENT_SUFFIXES, copy_book, copy_machinery
from facefuse_lib.course.source import PACKAGE
from facefuse_lib.errors import SetupError

# Documents are published only through the table of contents. pyproject.toml has the same rule.
EXCLUDED_FROM_PACKAGE = (".*", "__pycache__", "sources", *(f"*{s}" for s in DOCUMENT_SUFFIXES))
INSTALLER_FILES = ("RECORD", "INSTALLER", "REQUESTED", "*.json")  # These hold local paths.


def write_wheel(book_root: Path, output_directory: Path) -> str:
    """Write a wheel of the library and of the book under `book_root`, and return its file name."""
    installed = distribution("facefuse")
    metadata = next(
        Path(file.locate()) for file in installed.files or () if file.name == "METADATA"
    )
    with tempfile.TemporaryDirectory() as staging:
        package = Path(staging, PACKAGE.name)
        shutil.copytree(PACKAGE, package, ignore=shutil.ignore_patterns(*EXCLUDED_FROM_PACKAGE))
        copy_book(book_root, package / "sources")
        copy_machinery(book_root, package / "sources")
        dist_info = Path(staging, metadata.parent.name)
        shutil.copytree(metadata.parent, dist_info, ignore=shutil.ignore_patterns(*INSTALLER_FILES))
        command = [sys.executable, "-m", "wheel", "pack", staging, "-d", str(output_directory)]
        process = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
    if process.returncode:
        raise SetupError(f"Cannot write the wheel to {output_directory}:\n{process.stderr}")
    return f"facefuse-{installed.version}-py3-none-any.whl"
