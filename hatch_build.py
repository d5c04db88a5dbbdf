"""A build hook that adds the book to a wheel or sdist, as its table of contents lists it."""

import runpy
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class BookHook(BuildHookInterface):
    """Stages the book in a temporary directory for the duration of the build."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.staging = TemporaryDirectory()
        if version == "editable":  # The library then reads the book from the checkout.
            return
        sys.path.insert(0, self.root)
        # Run by path: importing the package `course` would need NumPy and IPython.
        contents = runpy.run_path(f"{self.root}/facefuse_lib/course/contents.py")
        for function in ("copy_book", "copy_machinery"):
            contents[function](Path(self.root), Path(self.staging.name))
        prefix = "facefuse_lib/sources/" if self.target_name == "wheel" else ""
        for path in Path(self.staging.name).iterdir():
            build_data["force_include"][str(path)] = prefix + path.name

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.staging.cleanup()
