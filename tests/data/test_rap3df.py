import hashlib
import json
import shutil
import threading
import time
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from facefuse_lib.data import download, rap3df
from facefuse_lib.errors import InputError


class FlakyHandler(SimpleHTTPRequestHandler):
    """Serves files once it has sent the server's `error_responses`: (status, Retry-After)."""

    def do_GET(self):
        self.server.requests.append(self.path)
        if not self.server.error_responses:
            return super().do_GET()
        status, retry_after = self.server.error_responses.pop(0)
        self.send_response(status)
        if retry_after:
            self.send_header("Retry-After", retry_after)
        self.end_headers()


@pytest.fixture
def publisher(tmp_path, monkeypatch):
    """Serve one synthetic shot from a local server, and record retry delays."""
    served = tmp_path / "served"
    (served / "rap3df_data_02/P").mkdir(parents=True)
    codes = np.zeros((149, 119), "<u2")
    codes[74, 59] = 100
    codes[1, 59] = 130
    shot = {
        "depth_data_with_bg": "rap3df_data_02/P/a.data",
        "rgb_with_bg": "rap3df_data_02/P/a.bmp",
    }
    codes.tofile(served / shot["depth_data_with_bg"])
    Image.new("RGB", (119, 149), (9, 8, 7)).save(served / shot["rgb_with_bg"])
    index = {"_faces": [], "P": {"front": [shot], "down": [shot], "left": None}}
    (served / "rap3df_data_02/database.json").write_text(json.dumps(index))
    files = sorted((path for path in served.rglob("*") if path.is_file()), reverse=True)
    lines = [
        f"{p.relative_to(served).as_posix()} {hashlib.sha256(p.read_bytes()).hexdigest()}"
        for p in files
    ]
    (tmp_path / "checksums").write_text("\n".join(lines))

    monkeypatch.setenv("FACEFUSE_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(FlakyHandler, directory=served)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        server.directory = served
        server.requests = []
        server.error_responses = []
        server.delays = []
        server.url = f"http://127.0.0.1:{server.server_port}/"
        fetch = partial(rap3df.fetch_rap3df, server.url, tmp_path / "checksums")
        monkeypatch.setattr(rap3df, "fetch_rap3df", fetch)
        clock = SimpleNamespace(sleep=server.delays.append, time=time.time)
        monkeypatch.setattr("urllib3.util.retry.time", clock)
        yield server
        server.shutdown()


def test_fetch_rap3df_prints_terms_and_repairs_files(publisher, command):
    assert "facefuse fetch rap3df" in command("study", "decision", "--data", "rap3df")[2]
    status, out, _ = command("fetch", "rap3df")
    assert status == 0
    assert "academic use only" in out
    assert "CC BY 4.0" in out
    data = rap3df.load_rap3df("frontal")
    scan = data.scan(data.folds[0].gallery[0])
    assert scan.points == pytest.approx(np.array([[0, 73 * 1044 / 365, -1044], [0, 0, -914]]))
    assert scan.colours.tolist() == [[9, 8, 7]] * 2

    (rap3df.rap3df_folder() / "rap3df_data_02/P/a.data").write_bytes(b"truncated")
    with pytest.raises(InputError, match=r"a\.data"):
        data.scan(scan.name)
    command("fetch", "rap3df")
    assert len(data.scan(scan.name).points) == 2
    assert publisher.requests[3:] == ["/rap3df_data_02/P/a.data"]


def test_fetch_rap3df_retries_until_delay_is_too_long(publisher, command):
    publisher.error_responses += [(429, "7"), (503, None), (429, "1800")]
    status, _, error = command("fetch", "rap3df")
    assert (status, publisher.delays, len(publisher.requests)) == (2, [7, 4], 3)
    assert "rate limit" in error
    assert "30 min" in error
    assert "connection" not in error


@pytest.mark.parametrize(
    ("responses", "status", "request_count"),
    [([(403, "1"), (500, None)], 0, 5), ([(503, None)] * 9, 2, 5), ([(403, None)], 2, 1)],
)
def test_fetch_rap3df_retries_only_transient_errors(
    publisher, command, responses, status, request_count
):
    publisher.error_responses += responses
    assert (command("fetch", "rap3df")[0], len(publisher.requests)) == (status, request_count)


def test_fetch_rap3df_resumes_truncated_archive(publisher, monkeypatch, tmp_path):
    monkeypatch.setattr(download, "MIN_ARCHIVE_FILES", 0)
    monkeypatch.setitem(rap3df.ARCHIVES, publisher.url, publisher.url + "all.tar.gz")
    (publisher.directory / "unlisted").write_text("Not in the list.")
    shutil.make_archive(tmp_path / "all", "gztar", tmp_path, "served")
    archive = (tmp_path / "all.tar.gz").read_bytes()
    (publisher.directory / "all.tar.gz").write_bytes(archive[: len(archive) // 2])
    with pytest.raises(InputError, match="again"):
        rap3df.fetch_rap3df()
    assert not rap3df.rap3df_index().exists()
    (publisher.directory / "all.tar.gz").write_bytes(archive)
    saved = {path.name for path in rap3df.fetch_rap3df().rglob("*") if path.is_file()}
    assert saved == {"a.data", "a.bmp", "database.json"}
    assert publisher.requests == ["/all.tar.gz"] * 2


def test_fetch_rap3df_rejects_checksum_mismatch(publisher, command):
    (publisher.directory / "rap3df_data_02/P/a.data").write_bytes(b"altered")
    status, _, error = command("fetch", "rap3df")
    assert status == 2
    assert "a.data" in error
    assert not rap3df.rap3df_index().exists()


def test_load_rap3df_matches_protocols_and_checksums(reference_data):
    rotating = rap3df.load_rap3df("rotating")
    frontal = rap3df.load_rap3df("frontal")
    assert [(len(f.validation), len(f.probes)) for f in rotating.folds] == [
        (80, 172),
        (80, 172),
        (79, 172),
        (80, 172),
    ]
    assert (len(frontal.folds[0].gallery), len(frontal.folds[0].probes)) == (80, 441)
    assert {frontal.poses[name] for name in frontal.folds[0].gallery} == {"front"}
    pinned = dict(line.split() for line in rap3df.CHECKSUMS.read_text().splitlines())
    for shot in frontal.sources.values():
        for file in (shot.depth_file, shot.colour_file):
            name = file.relative_to(rap3df.rap3df_folder()).as_posix()
            assert hashlib.sha256(file.read_bytes()).hexdigest() == pinned[name]
