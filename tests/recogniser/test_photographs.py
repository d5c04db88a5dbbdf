from pathlib import Path

import numpy as np
import pytest
from photograph_trials import load_london, make_background, paste_portrait
from PIL import ExifTags, Image

from facefuse_lib import (
    InputError,
    PointCloud,
    Recogniser,
    align_face,
    boosted_study,
    detect_faces,
    open_dataset,
)
from facefuse_lib.data.simulation import LASER, Capture, Person
from facefuse_lib.matchers import Network
from facefuse_lib.registration import reference_face
from facefuse_lib.registration.images import all_face_images, describe_treatment, face_images
from facefuse_lib.registration.template_fit import find_template_candidates


def make_portrait(subject, visit=0):
    capture = Capture(yaw=2 * visit, seed=10 * subject + visit)
    return Image.fromarray(LASER.scan(Person(subject, 3).head(), capture).photo)


def make_scene(subject, visit=0, scale=1.4, roll=0):
    scene = make_background(subject + visit)
    factor = scale * np.exp(1j * np.radians(roll))
    paste_portrait(scene, make_portrait(subject, visit), 330 + 40 * visit + 290j, factor)
    return scene


def correlate(first, second):
    return np.corrcoef(first.ravel(), second.ravel())[0, 1]


@pytest.mark.parametrize(("scale", "roll"), [(0.5, 0), (1, -15), (2.2, 15), (1.3, 30)])
def test_detect_faces_follows_similarity_transform(scale, roll):
    portrait = make_portrait(0)
    scene = make_background(0)
    to_scene = paste_portrait(scene, portrait, 450 + 310j, scale * np.exp(1j * np.radians(roll)))
    expected = to_scene(detect_faces(portrait)[0].pupils @ (1j, 1) + 0.5 + 0.5j) - 0.5 - 0.5j
    (face,) = detect_faces(scene)
    eye_distance = abs(expected[1] - expected[0])
    assert np.abs(face.pupils @ (1j, 1) - expected).max() < 0.06 * eye_distance
    assert face.box.roll == pytest.approx(roll, abs=3)


def test_detect_faces_matches_published_pupils(reference_data):
    errors = [
        np.abs(detect_faces(scene)[0].pupils @ (1j, 1) - pupils).mean() / abs(np.diff(pupils)[0])
        for scene, _, pupils in load_london(reference_data, slice(8), seed=0)
    ]
    assert np.median(errors) < 0.03


def test_detect_faces_keeps_better_of_overlapping_fits():
    photo = LASER.scan(Person(0).head()).photo  # The cascade also proposes the forehead.
    (face,) = detect_faces(photo)
    assert face.correlation > 0.6


def test_find_template_candidates_locates_face():
    scene = make_scene(0, roll=10)
    expected = detect_faces(scene)[0].box
    box = find_template_candidates(scene.convert("L"))[0]
    assert np.hypot(box.row - expected.row, box.column - expected.column) < 0.15 * expected.size
    assert box.size == pytest.approx(expected.size, rel=0.25)


def test_align_face_agrees_with_alignment_through_scans(scans):
    through_scans = np.mean([face_images(s[0], reference_face()).grey for s in scans], axis=0)
    aligned = np.mean([align_face(s[0].photo).grey for s in scans], axis=0)
    eye_band = np.s_[20:55, 12:-12]
    by_shift = [
        correlate(np.roll(aligned, k, 0)[eye_band], through_scans[eye_band]) for k in (0, 5, -5)
    ]
    assert by_shift[0] > max(0.8, *by_shift[1:])


def test_align_face_reads_phone_formats(tmp_path):
    expected = align_face(make_portrait(0, 0)).grey
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    large = make_scene(0, roll=10).resize((4000, 3000), Image.BILINEAR)
    large.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "large.JPG", exif=exif)
    make_scene(0).convert("L").save(tmp_path / "grey.png")
    heic_path = Path(__file__).with_name("photographs") / "rotated.heic"
    for path in (tmp_path / "large.JPG", tmp_path / "grey.png", heic_path):
        assert correlate(align_face(path).grey, expected) > 0.9
    recogniser = Recogniser().enrol("A", tmp_path / "large.JPG")
    assert recogniser.identify(heic_path).identity == "A"


@pytest.mark.parametrize("index", range(4))
def test_align_face_fails_without_face(index):
    face = align_face(make_background(index, (400, 300)))
    assert face.failure
    assert (face.grey, face.face_count) == (None, 0)


def test_align_face_takes_clearly_largest_of_several(caplog):
    scene = make_scene(0)
    paste_portrait(scene, make_portrait(1), 660 + 200j, 0.7)
    face = align_face(scene, "pair")
    assert face.face_count == 2
    assert correlate(face.grey, align_face(make_scene(0)).grey) > 0.95
    assert "pair" in caplog.text
    paste_portrait(scene, make_portrait(1), 650 + 250j, 1.3)
    assert align_face(scene).failure


def test_align_face_prefers_large_rolled_face_to_small_upright_face():
    scene = make_scene(0, scale=1.8, roll=28)
    paste_portrait(scene, make_portrait(1), 690 + 200j, 0.85)
    face = align_face(scene)
    assert face.face_count == 2
    assert correlate(face.grey, align_face(make_portrait(0)).grey) > 0.9


@pytest.mark.parametrize("image", [np.zeros((500, 3)), "missing.jpg", [1, 2]])
def test_detect_faces_rejects_invalid_image(image):
    with pytest.raises(InputError):
        detect_faces(image)


def embed_pixels(picture):
    grey = np.asarray(Image.fromarray(picture[30:120, 35:115]).convert("L").resize((16, 18)), float)
    return np.diff(np.log(grey + 16), axis=0)


@pytest.mark.parametrize("matchers", [None, {"network": Network(embed_pixels)}])
def test_recogniser_identifies_photographs(matchers):
    recogniser = Recogniser(matchers)
    for subject in range(3):
        recogniser.enrol("ABC"[subject], np.asarray(make_scene(subject, roll=-8)))
    answers = [recogniser.identify(make_scene(subject, 1, 1.2, 10)) for subject in range(4)]
    assert [answer.ranking[0][0] for answer in answers[:3]] == [*"ABC"]
    assert not answers[3]
    if matchers is None:
        assert [answer.identity for answer in answers[:3]] == [*"ABC"]
    assert recogniser.identify(make_background(2, (300, 200))).failure


def test_recogniser_rejects_mixed_modalities(scans):
    photograph = scans[0][0].photo
    with pytest.raises(InputError, match="3D scans"):
        Recogniser().enrol("A", scans[0][0]).identify(photograph)
    with pytest.raises(InputError, match="photographs"):
        Recogniser().enrol("A", photograph, scans[0][1])
    with pytest.raises(InputError, match="PC"):
        Recogniser({"PC": PointCloud()}).enrol("A", photograph)


def write_dataset(directory, make_image, subject_count):
    for subject in range(subject_count):
        (directory / f"s{subject}").mkdir()
        for visit in range(2):
            make_image(subject, visit).save(directory / f"s{subject}/{visit}.png")


def test_boosted_study_aligns_photographs_and_counts_failures(tmp_path):
    write_dataset(tmp_path, lambda s, visit: make_scene(s, visit, 1.2, 12 - 20 * visit), 8)
    make_background(1, (400, 300)).save(tmp_path / "s7/empty.png")
    study = boosted_study(open_dataset(tmp_path))
    assert list(study.failures) == ["s7/empty.png"]
    assert study.rank1("LBP-2D") == pytest.approx(4 / 5)
    assert any("aligned" in note for note in study.notes)


def test_cropped_photographs_are_only_resized(tmp_path):
    def crop(subject, visit):
        return make_portrait(subject, visit).crop((35, 35, 157, 185)).resize((92, 112))

    write_dataset(tmp_path, crop, 2)
    faces = all_face_images(list(open_dataset(tmp_path).sources.values()), reference_face())
    expected = crop(1, 0).convert("L").resize((118, 138))
    assert np.array_equal(faces["s1/0.png"].grey, expected)
    assert "resized" in describe_treatment(faces.values())[0]
    assert Recogniser().enrol("A", tmp_path / "s1/0.png").identify(tmp_path / "s1/1.png")
