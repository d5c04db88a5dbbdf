"""Downloading a small dataset with pinned checksums, from a host that may rate-limit requests."""

import hashlib
import math
import sys
import tarfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter
from tqdm import tqdm
from urllib3 import Retry
from urllib3.exceptions import HTTPError, MaxRetryError

from facefuse_lib.data.files import write_atomically
from facefuse_lib.errors import InputError, SetupError
from facefuse_lib.parallel import track_progress

MAX_RETRY_AFTER_SECONDS = 120  # A longer delay is reported instead.
TIMEOUT_SECONDS = 60
MIN_ARCHIVE_FILES = 21  # Fewer files are quicker to request individually.
RESUME_HINT = "run the command again; it keeps the files that it has."


class _BoundedRetry(Retry):
    """A retry policy that reports each retry, and stops if Retry-After is too long."""

    RETRY_AFTER_STATUS_CODES = frozenset({403, 429, 503})  # GitHub's rate limit may be a 403.

    def increment(self, *args: Any, **kwargs: Any) -> Self:
        retry = super().increment(*args, **kwargs)
        if (response := kwargs.get("response")) is not None:
            delay = self.get_retry_after(response) or retry.get_backoff_time()
            if delay > MAX_RETRY_AFTER_SECONDS:
                raise MaxRetryError(kwargs["_pool"], response.url)
            tqdm.write(f"HTTP {response.status}. Retrying in {delay:.0f} s.", sys.stderr)
        return retry


RETRY_POLICY = _BoundedRetry(
    total=4,
    connect=0,
    read=0,
    other=0,
    backoff_factor=2,
    status_forcelist={429, *range(500, 600)},
    raise_on_status=False,
)


def download_files(
    checksums: Mapping[str, str], base_url: str, directory: Path, archive_url: str | None = None
) -> None:
    """Download the files that are missing or corrupt. Each is verified, then written atomically.

    Args:
        checksums: Each file's path within `directory`, and its SHA-256. The last file is written
            last, so that its presence marks a complete download.
        base_url: The URL to which a file's path is appended.
        archive_url: A `.tar.gz` with the same files in one top-level directory.
    """
    try:
        directory.mkdir(parents=True, exist_ok=True)
        missing = {
            name: checksum
            for name, checksum in checksums.items()
            if not (path := directory / name).is_file()
            or _compute_sha256(path.read_bytes()) != checksum
        }
        with requests.Session() as session:
            for scheme in ("http://", "https://"):
                session.mount(scheme, HTTPAdapter(max_retries=RETRY_POLICY))
            files = _fetch_verified(session, missing, base_url, archive_url)
            for name, content in track_progress(files, "Downloading", len(missing)):
                (directory / name).parent.mkdir(parents=True, exist_ok=True)
                with write_atomically(directory / name) as temporary_path:
                    temporary_path.write_bytes(content)
    except (requests.RequestException, HTTPError, tarfile.TarError) as error:
        raise InputError(
            f"The download failed ({error}). Check your connection, and {RESUME_HINT}"
        ) from error
    except OSError as error:
        raise SetupError(
            f"Cannot write to {directory}: {error.strerror}. Free disk space, or set FACEFUSE_DATA."
        ) from error


def _compute_sha256(content: bytes) -> str:
    """Return the SHA-256 of `content`, in hexadecimal."""
    return hashlib.sha256(content).hexdigest()


def _fetch_verified(
    session: requests.Session, checksums: Mapping[str, str], base_url: str, archive_url: str | None
) -> Iterator[tuple[str, bytes]]:
    """Yield each file's name and content. Any that the archive lacks is requested by URL."""
    pending = dict(checksums)
    deferred = {}  # The last file, if the archive holds it earlier.
    if archive_url and len(pending) >= MIN_ARCHIVE_FILES:
        with (
            _request(session, archive_url) as response,
            tarfile.open(None, "r|gz", response.raw) as archive,
        ):
            for member in archive:
                name = member.name.partition("/")[2]
                file = archive.extractfile(member) if member.isfile() and name in pending else None
                if file and _compute_sha256(content := file.read()) == pending[name]:
                    if name == next(reversed(pending)):
                        deferred[name] = content
                    else:
                        del pending[name]
                        yield name, content
                if pending.keys() == deferred.keys():
                    break
    for name, checksum in pending.items():
        content = deferred.get(name) or _request(session, f"{base_url.rstrip('/')}/{name}").content
        if _compute_sha256(content) != checksum:
            raise InputError(
                f"{name} from {base_url} does not match its checksum, and was not saved. "
                f"If your network has a captive portal, sign in, and {RESUME_HINT}"
            )
        yield name, content


def _request(session: requests.Session, url: str) -> requests.Response:
    """Send a GET request, and return the streamed response if it is successful."""
    response = session.get(url, stream=True, timeout=TIMEOUT_SECONDS)
    if response.ok:
        return response
    response.close()
    status = response.status_code
    retry_after = RETRY_POLICY.get_retry_after(response.raw)
    if status == 429 or (status == 403 and retry_after is not None):
        delay = f"{math.ceil(retry_after / 60)} min" if retry_after else "an hour"
        raise InputError(
            f"{urlsplit(url).netloc} has reached its rate limit for your IP address, which a class "
            f"may share (HTTP {status}). Copy the data directory from someone who has it, or wait "
            f"{delay} and {RESUME_HINT}"
        )
    raise InputError(f"{url} returned HTTP {status}. Later, {RESUME_HINT}")
