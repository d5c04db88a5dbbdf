"""Listing and reading submitted files. Zip archives are read in memory, and never extracted."""

import io
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from facefuse_lib.errors import InputError

MAX_SUBMISSION_BYTES = 50_000_000  # Per file, and per archive in total after decompression.
MAX_ARCHIVE_DEPTH = 3
SIZE_ERROR = f"exceeds the size limit of {MAX_SUBMISSION_BYTES // 10**6} MB"
# zipfile decompresses the other methods without a bound on the output.
SUPPORTED_COMPRESSION = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
ENCRYPTED_FLAG = 0x1
ARCHIVE_ERRORS = (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, ValueError, OSError)


@dataclass(frozen=True)
class SubmittedFile:
    """A file or an archive member, with either its content or the reason why it is unreadable."""

    path: PurePosixPath
    content: bytes = b""
    error: str = ""


def _is_hidden(path: Path | PurePosixPath) -> bool:
    return any(part != ".." and part.startswith((".", "__MACOSX")) for part in path.parts)


def list_files(submissions_path: Path) -> list[Path]:
    """List a directory recursively, without hidden files such as checkpoints; or one zip file."""
    if submissions_path.is_file() and zipfile.is_zipfile(submissions_path):
        return [submissions_path]
    if not submissions_path.is_dir():
        raise InputError(
            f"SUBMISSIONS={submissions_path} is neither a directory nor a zip archive. Put the "
            "notebooks in a directory, and give its path."
        )
    return [
        path
        for path in sorted(submissions_path.rglob("*"))
        if not path.is_dir() and not _is_hidden(path.relative_to(submissions_path))
    ]


class _ArchiveReader:
    """Expands one file. All its members, nested archives included, share one size limit."""

    def __init__(self) -> None:
        self.remaining_bytes = MAX_SUBMISSION_BYTES

    def expand(self, file: SubmittedFile, depth: int = 0) -> Iterator[SubmittedFile]:
        """Yield the notebooks in `file` if it is a zip archive, and otherwise `file` itself."""
        if not file.content.startswith(b"PK"):
            yield file
            return
        if depth == MAX_ARCHIVE_DEPTH:
            yield SubmittedFile(file.path, error=f"is nested in {depth} other archives")
            return
        try:
            archive = zipfile.ZipFile(io.BytesIO(file.content))
        except ARCHIVE_ERRORS as error:
            yield SubmittedFile(file.path, error=f"is not a valid zip archive ({error})")
            return
        has_notebook = False
        for member in archive.infolist():
            name = PurePosixPath(member.filename.replace("\\", "/").lstrip("/"))
            is_candidate = {".ipynb", ".zip"} & {suffix.lower() for suffix in name.suffixes}
            if is_candidate and not member.is_dir() and not _is_hidden(name):
                has_notebook = True
                yield from self.expand(self._read(archive, member, file.path / name), depth + 1)
        if not has_notebook:
            yield SubmittedFile(file.path, error="contains no .ipynb file")

    def _read(
        self, archive: zipfile.ZipFile, member: zipfile.ZipInfo, path: PurePosixPath
    ) -> SubmittedFile:
        if member.flag_bits & ENCRYPTED_FLAG:
            return SubmittedFile(path, error="is encrypted")
        if member.compress_type not in SUPPORTED_COMPRESSION:
            return SubmittedFile(path, error="uses a compression method other than Deflate")
        if member.file_size > self.remaining_bytes:
            return SubmittedFile(path, error=f"{SIZE_ERROR} for one decompressed archive")
        self.remaining_bytes -= member.file_size
        try:
            with archive.open(member) as stream:
                return SubmittedFile(path, stream.read(member.file_size))
        except ARCHIVE_ERRORS as error:
            return SubmittedFile(path, error=f"cannot be decompressed ({error})")


def read_files(paths: list[Path], submissions_path: Path) -> Iterator[SubmittedFile]:
    """Yield each file or archived notebook, with its path relative to `submissions_path`."""
    root = submissions_path if submissions_path.is_dir() else submissions_path.parent
    for path in paths:
        relative_path = PurePosixPath(path.relative_to(root).as_posix())
        try:
            if not path.is_file():
                file = SubmittedFile(relative_path, error="is not a regular file")
            elif path.stat().st_size > MAX_SUBMISSION_BYTES:
                file = SubmittedFile(relative_path, error=SIZE_ERROR)
            else:
                file = SubmittedFile(relative_path, path.read_bytes())
        except OSError as error:
            file = SubmittedFile(relative_path, error=f"cannot be read ({error.strerror})")
        yield from _ArchiveReader().expand(file)
