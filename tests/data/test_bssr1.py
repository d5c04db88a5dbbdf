import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest

from facefuse_lib import comparisons, equal_error_rate
from facefuse_lib.data import bssr1
from facefuse_lib.errors import InputError

MATRIX = ",Ann,Bo,Cy\nAnn,0.9,0.2,0.3\nBo,0.1,0.8,0.4\nCy,0.35,0.25,0.7\n"
WITH_FAILURES = ",Ann,Bo,Cy\nAnn,0.9,0.2,-1\nBo,0.1,0.8,-1\nCy,0.35,0.25,-1\n"


@pytest.fixture
def served_files(tmp_path, monkeypatch):
    """Serve synthetic scores from a local server, and yield each matcher's path."""
    paths = {}
    pinned = {}
    for name, (remote_directory, _) in bssr1.FILES.items():
        content = (WITH_FAILURES if name == "face-C" else MATRIX).encode()
        paths[name] = tmp_path / "served_files" / remote_directory / f"{name}.csv"
        paths[name].parent.mkdir(parents=True, exist_ok=True)
        paths[name].write_bytes(content)
        pinned[name] = (remote_directory, hashlib.sha256(content).hexdigest())
    monkeypatch.setenv("FACEFUSE_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "served_files")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setattr(bssr1, "REPOSITORY", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setattr(bssr1, "FILES", pinned)
        yield paths
        server.shutdown()


def test_fetch_bssr1_prints_terms_and_scores_load(served_files, command, tmp_path):
    with pytest.raises(InputError, match="facefuse fetch bssr1"):
        bssr1.load_bssr1()
    status, out, _ = command("fetch", "bssr1")
    assert status == 0
    assert "not confirmed NIST's terms" in out
    assert str(tmp_path / "data" / "scores" / "bssr1") in out
    matchers, truth = bssr1.load_bssr1()
    face = matchers["face-C"]
    np.testing.assert_equal(
        face.values, [[0.9, 0.2, np.nan], [0.1, 0.8, np.nan], [0.35, 0.25, np.nan]]
    )
    assert [truth[probe] for probe in face.probes] == ["Ann", "Bo", "Cy"]
    assert not any("Ann" in probe for probe in face.probes)
    assert comparisons(matchers["finger-left"], truth).genuine.tolist() == [0.9, 0.8, 0.7]


def test_fetch_bssr1_rejects_checksum_mismatch_and_resumes(served_files, command):
    served_files["finger-left"].write_text("altered")
    status, _, error = command("fetch", "bssr1")
    assert (status, bssr1.has_bssr1()) == (2, False)
    assert "finger-left.csv" in error
    served_files["finger-left"].write_text(MATRIX)
    served_files["face-C"].unlink()
    assert (command("fetch", "bssr1")[0], bssr1.has_bssr1()) == (0, True)


def test_load_bssr1_matches_checksums_and_error_rates(reference_data):
    for name, (_, checksum) in bssr1.FILES.items():
        content = (reference_data / f"scores/bssr1/{name}.csv").read_bytes()
        assert hashlib.sha256(content).hexdigest() == checksum
    matchers, truth = bssr1.load_bssr1()
    eers = [100 * equal_error_rate(comparisons(scores, truth)) for scores in matchers.values()]
    assert eers == pytest.approx([4.447, 5.803, 8.389, 4.886], abs=5e-4)
    assert [np.isnan(scores.values).sum() for scores in matchers.values()] == [517, 0, 0, 0]
