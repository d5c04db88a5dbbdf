"""Size limits and error translation that all scan readers share."""

from collections.abc import Iterator
from contextlib import contextmanager

from facefuse_lib.errors import InputError, SetupError, is_system_failure

MAX_POINTS = 10_000_000
CORRUPT_FILE = "The file is truncated or corrupt; export or copy it again."


def check_point_count(point_count: int) -> int:
    """Validate a declared number of points before memory is allocated for them, and return it."""
    if not 0 < point_count <= MAX_POINTS:
        raise InputError(
            f"it declares {point_count:,} points; a scan may have 1 to {MAX_POINTS:,}. "
            "Check the file, or downsample it."
        )
    return point_count


@contextmanager
def translate_parser_errors(subject: str) -> Iterator[None]:
    """Raise `InputError` for any exception that malformed data causes in a parser.

    A system failure (disk, memory, file descriptors) raises `SetupError` instead, so that it is
    never recorded as the failure of a scan.

    Args:
        subject: What is parsed, as the message names it: "the image a.png".
    """
    try:
        yield
    except (SetupError, ImportError):
        raise
    except Exception as error:
        if is_system_failure(error):
            raise SetupError(
                f"A system error interrupted the reading of {subject}: {error!r}. "
                "Check the free memory, the disk and the limit on open files, then run again."
            ) from error
        if isinstance(error, InputError):
            raise
        raise InputError(f"{subject} cannot be read ({error!r}). {CORRUPT_FILE}") from error
