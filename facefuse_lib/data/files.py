"""The download directory, and atomic file writes."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from platformdirs import user_data_path


def get_data_directory() -> Path:
    """Return `FACEFUSE_DATA` if it is set, and otherwise the user's data directory."""
    return Path(os.environ.get("FACEFUSE_DATA") or user_data_path("facefuse")).absolute()


@contextmanager
def write_atomically(path: Path | str) -> Iterator[Path]:
    """Yield a temporary path with the same file name. It replaces `path` if the block succeeds.

    An existing file's permissions are preserved, and a symbolic link is followed, not replaced.
    """
    path = Path(path)
    if path.exists() and not path.is_file():  # A pipe or a device, such as /dev/stdout.
        yield path
        return
    target = path.resolve()
    try:
        with TemporaryDirectory(prefix=".facefuse-", dir=target.parent) as directory:
            temporary_path = Path(directory) / path.name
            yield temporary_path
            if target.exists():
                shutil.copymode(target, temporary_path)
            temporary_path.replace(target)
    except OSError as error:  # Report `path`, not the temporary file.
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
