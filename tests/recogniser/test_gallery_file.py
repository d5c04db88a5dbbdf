import gc
import json
import subprocess
import sys
import weakref
import zipfile
from pathlib import Path

import numpy as np
import pytest

from facefuse_lib import InputError, Matcher, PointCloud, Recogniser, WeightedSum, simulate
from facefuse_lib.data.cache import list_cache_files
from facefuse_lib.data.simulation import STRIPE
from facefuse_lib.recogniser import gallery_file
from facefuse_lib.recogniser import recogniser as recogniser_module

RELEASED = Path(__file__).parents[1] / "released"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "gallery.npz"


def enrol_two(scans, *args, **settings):
    return Recogniser(*args, **settings).enrol("Ann", *scans[0][:2]).enrol("=Bö", scans[1][0])


def test_load_in_new_process_gives_same_answer(scans, path, tmp_path):
    recogniser = enrol_two(scans, fpir=0.01)
    recogniser.save(path)
    np.save(tmp_path / "probe.npy", np.hstack([scans[0][2].points, scans[0][2].colours]))
    program = (
        "import sys; from facefuse_lib import Recogniser; "
        "print(ascii(Recogniser.load(sys.argv[1]).identify(sys.argv[2])))"
    )
    output = subprocess.check_output([sys.executable, "-c", program, path, tmp_path / "probe.npy"])
    assert output.decode().strip() == ascii(recogniser.identify(tmp_path / "probe.npy"))


def test_large_gallery_loads_its_calibration(path, monkeypatch):
    dataset = simulate([2] * 34, STRIPE, seed=4)
    recogniser = Recogniser()
    for identity, names in dataset.by_subject().items():
        recogniser.enrol(identity, dataset.sources[names[0]])
    recogniser.save(path)
    probe = dataset.sources[names[1]]
    expected = recogniser.identify(probe)
    monkeypatch.setattr(recogniser_module, "score_references", pytest.fail)
    assert Recogniser.load(path).identify(probe) == expected
    assert expected.ranking[0][0] == identity


@pytest.mark.parametrize("kind", ["scans", "photographs"])
def test_format_1_gives_recorded_scores(kind, scans):
    expected = json.loads((RELEASED / "gallery-v1-scores.json").read_text())[kind]
    recogniser = Recogniser.load(RELEASED / f"gallery-v1-{kind}.npz")
    answer = recogniser.identify(scans[1][1] if kind == "scans" else scans[1][1].photo)
    assert answer.identity == "B"
    assert dict(answer.ranking) == pytest.approx(expected, abs=0.2)


def test_loaded_gallery_can_be_changed(scans, path):
    Recogniser().save(path)
    Recogniser.load(path).enrol("A", scans[0][0]).save(path)
    recogniser = Recogniser.load(path).enrol("A", scans[0][0]).enrol("B", scans[1][0])
    assert repr(recogniser) == "Recogniser(2 people, 2 scans)"


def test_save_is_private_and_replaces_only_galleries(scans, path):
    recogniser = enrol_two(scans)
    recogniser.save(path)
    assert path.stat().st_mode & 0o777 == 0o600
    path.chmod(0o644)
    recogniser.save(path)
    assert path.stat().st_mode & 0o777 == 0o600
    np.savez(path, results=[1])
    with pytest.raises(InputError, match=path.name):
        recogniser.save(path)
    assert list(np.load(path)) == ["results"]


def test_failed_save_keeps_previous_file(scans, path, monkeypatch):
    recogniser = enrol_two(scans)
    recogniser.save(path)

    def fill_disk(file, **_):
        file.write(b"partial")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np, "savez", fill_disk)
    with pytest.raises(OSError, match=path.name):
        recogniser.remove("Ann").save(path)
    assert Recogniser.load(path).identities == ["Ann", "=Bö"]


def test_remove_leaves_no_trace(scans, path, tmp_path):
    enrol_two(scans).save(path)
    recogniser = Recogniser.load(path)
    assert recogniser.identify(scans[0][2]).identity == "Ann"
    features = recogniser._gallery["Ann"][0].features["shape"]
    assert features.base is None  # A view would keep the whole file's array alive.
    reference = weakref.ref(features)
    del features
    recogniser.remove("Ann").save(path)
    gc.collect()
    assert reference() is None

    never_enrolled = Recogniser().enrol("=Bö", scans[1][0])
    never_enrolled.save(tmp_path / "expected.npz")
    np.testing.assert_equal(dict(np.load(path)), dict(np.load(tmp_path / "expected.npz")))
    assert recogniser.identify(scans[0][2]) == never_enrolled.identify(scans[0][2])
    with pytest.raises(InputError, match="Ann"):
        recogniser.remove("Ann")


def test_enrolled_subjects_never_reach_disk_cache(scans, empty_cache):
    Recogniser().enrol("A", scans[2][0]).identify(scans[2][1])  # This may store the cohort.
    cached_paths = set(list_cache_files())
    Recogniser().enrol("B", scans[3][0]).identify(scans[3][1])
    assert set(list_cache_files()) == cached_paths


def make_slopes(axis):
    class Slopes(Matcher):
        def describe(self, face):
            return np.gradient(face.depth, axis=axis)

    return Slopes()


def test_load_requires_same_matchers_and_rule(scans, path):
    matchers = {"PC": PointCloud(), "slopes": make_slopes(0)}
    recogniser = enrol_two(scans, matchers, WeightedSum())
    recogniser.save(path)
    loaded = Recogniser.load(path, dict(reversed(matchers.items())), WeightedSum())
    assert loaded.identify(scans[0][2]) == recogniser.identify(scans[0][2])
    for other_matchers, rule, value in [
        (None, WeightedSum(), "PointCloud"),
        (matchers, None, "WeightedSum"),
        (matchers | {"PC": PointCloud(radius=60)}, WeightedSum(), "60"),
        (matchers | {"slopes": make_slopes(1)}, WeightedSum(), "slopes"),
    ]:
        with pytest.raises(InputError, match=value):
            Recogniser.load(path, other_matchers, rule)


def test_load_rejects_newer_oversized_and_pickled_files(scans, path, monkeypatch):
    enrol_two(scans).save(path)
    arrays = dict(np.load(path))
    header = json.loads(arrays["facefuse_gallery"].tobytes()) | {"version": 7}
    for change, value in [
        ({"facefuse_gallery": np.frombuffer(json.dumps(header).encode(), np.uint8)}, "7"),
        ({"features_0": np.array([print] * 3)}, "allow_pickle"),
        ({"features_0": arrays["features_0"][:2]}, "shape"),
    ]:
        np.savez(path, **arrays | change)
        with pytest.raises(InputError, match=value):
            Recogniser.load(path)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("facefuse_gallery.npy", bytes(2000))
    monkeypatch.setattr(gallery_file, "MAX_FILE_BYTES", 1000)
    with pytest.raises(InputError, match="2,000"):
        Recogniser.load(path)


def test_load_rejects_damaged_file(scans, path, mutations):
    enrol_two(scans).save(path)
    content = path.read_bytes()
    expected = Recogniser.load(path)._gallery["Ann"][1].features
    rejected_count = 0
    for damaged in mutations(content, 60):
        path.write_bytes(damaged)
        try:
            actual = Recogniser.load(path)._gallery["Ann"][1].features
        except InputError:
            rejected_count += 1
        else:  # The damage was to a field of the archive that nothing reads.
            np.testing.assert_equal(actual, expected)
    assert rejected_count > 40
