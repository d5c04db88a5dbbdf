"""Exceptions for invalid input or a faulty environment. The CLI prints no traceback."""

import errno

# Errors of the operating system that say nothing about the file on which they occurred.
SYSTEM_ERRNOS = frozenset(
    getattr(errno, name)
    for name in (
        *("ENOSPC", "EDQUOT", "EFBIG", "EROFS", "ENOMEM", "EMFILE", "ENFILE", "EAGAIN"),
        *("EIO", "EBUSY", "ESTALE", "ETIMEDOUT", "ENOTCONN", "EHOSTDOWN", "ENETDOWN"),
    )
)


class InputError(ValueError):
    """Invalid input. The message names the cause and the remedy; the exit status is 2."""


class UnsupportedDataError(InputError):
    """The data is valid but insufficient for one method. A study skips it and records why."""


class NoSuchMethodError(InputError):
    """A study was asked for a method that it did not run."""


class SetupError(RuntimeError):
    """A dependency or a system resource is unavailable. This is never a scan's failure."""


def is_system_failure(error: BaseException | None) -> bool:
    """Whether `error`, or one that led to it, is an I/O fault or an exhausted resource."""
    if error is None:
        return False
    if isinstance(error, MemoryError):
        return True
    if isinstance(error, OSError) and error.errno in SYSTEM_ERRNOS:
        return True
    return is_system_failure(error.__cause__ or error.__context__)


def raise_if_system_failure(error: Exception, scan_name: str) -> None:
    """Raise `SetupError` if `error` is a system failure, which says nothing about the scan."""
    if is_system_failure(error):
        raise SetupError(
            f"A system error occurred while reading scan {scan_name!r}: {error} "
            "Check the free memory and disk space (TMPDIR too), then run again."
        ) from error


def counted(count: int, one: str, many: str = "") -> str:
    """Pluralise a noun: format `count` with the singular `one` or the plural `many`.

    >>> counted(1, "scan"), counted(1200, "scan"), counted(2, "person", "people")
    ('1 scan', '1,200 scans', '2 people')
    """
    return f"{count:,} {one if count == 1 else many or one + 's'}"
