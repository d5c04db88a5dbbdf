"""Lazy import of Open3D."""

import os
from typing import Any

from facefuse_lib.errors import SetupError


def import_open3d() -> Any:
    """Import and return Open3D, which takes seconds and needs some system libraries on Linux."""
    os.environ.setdefault("OPEN3D_DISABLE_WEB_VISUALIZER", "true")  # No server in notebooks.
    try:
        import open3d
    except (ImportError, OSError) as error:
        raise SetupError(
            f"Open3D could not be loaded ({error}). On Debian or Ubuntu, run: sudo apt install "
            "libgl1 libegl1 libgomp1 libx11-6 libudev1 libusb-1.0-0"
        ) from error
    return open3d
