import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import zscore

from facefuse_lib.data import Scan
from facefuse_lib.data.protocols import single_gallery_fold
from facefuse_lib.data.simulation import DEPTH_CAMERA, LASER, Capture, Person
from facefuse_lib.errors import InputError, UnsupportedDataError
from facefuse_lib.fusion import LeadWeightedSum, MinMax
from facefuse_lib.geometry import move, rigid_motion
from facefuse_lib.matchers import CohortNormalised, Embeddings, SurfaceFit, Texture
from facefuse_lib.matchers.surface_fit import measure_roughness
from facefuse_lib.matchers.texture import render_frontal_colours
from facefuse_lib.registration import register
from facefuse_lib.registration.average_face import GRID, OUTLINE, X, Y
from facefuse_lib.registration.correspondence import is_on_face
from facefuse_lib.registration.images import FaceImages
from facefuse_lib.registration.raster import rasterise
from facefuse_lib.registration.texture_mapping import project, sample_colours
from facefuse_lib.scores import Scores
from facefuse_lib.studies.best import PARTS, best_study
from facefuse_lib.studies.real_scans import RECORD_PATHS, STUDIES, measured, recorded

KEY_COLUMNS = ["person", "held_out", "pose"]


def score_pair(matcher, gallery, probe):
    return matcher.fit([gallery], ["A"]).score([probe]).values.item()


def test_surface_fit_refit_corrects_registration_error(model):
    scan = LASER.scan(Person(2, 5).head())
    face = register(scan, model)
    misaligned = replace(face, cloud=move(face.cloud, rigid_motion(4, -3, 3, (2, 3, -2))))
    assert score_pair(SurfaceFit(), face, face) == pytest.approx(0, abs=1e-4)
    assert score_pair(SurfaceFit(), face, misaligned) < 0.2 * score_pair(
        SurfaceFit(refit=False), face, misaligned
    )


def test_matchers_ignore_background_distance_and_colour_cast(model):
    scan = DEPTH_CAMERA.scan(Person(2, 5).head(), Capture(yaw=10))
    face = register(scan, model)
    reference = register(DEPTH_CAMERA.scan(Person(2, 5).head(), Capture(seed=1)), model)
    y = move(scan.points, face.motion)[:, 1]
    is_outside_face = (y > 88) | (y < -75)
    photo = (scan.photo * (1.0, 0.85, 0.7)).round()
    photo[*scan.pixels[is_outside_face].T] = 255 - scan.colours[is_outside_face]
    changed = register(Scan(scan.points - (0, 0, 700), photo=photo, pixels=scan.pixels), model)
    assert score_pair(SurfaceFit(), reference, changed) == pytest.approx(
        score_pair(SurfaceFit(), reference, face), abs=1e-3
    )
    assert score_pair(Texture(), reference, changed) == pytest.approx(
        score_pair(Texture(), reference, face), abs=0.02
    )


def test_best_study_without_colour_runs_only_3d_matcher(small_set):
    study = best_study(replace(small_set, folds=()))
    assert study.methods == ["BEST-3D"]
    assert "needs colour" in study.skipped["BEST-2D+3D"]


@pytest.mark.parametrize(
    ("part", "methods", "skipped"),
    [("BEST-3D", [], ["BEST-3D", "BEST-2D+3D"]), ("TEXTURE", ["BEST-3D"], ["BEST-2D+3D"])],
)
def test_best_study_skips_unsupported_component_and_fusion(
    small_set, monkeypatch, part, methods, skipped
):
    vectors = {name: [1, k] for k, name in enumerate(small_set.sources)}

    class SizeLimitedMatcher(Embeddings):
        def learn(self, features, identities):
            if len(features) < 3:
                raise UnsupportedDataError("needs three gallery scans")

    parts = dict.fromkeys(PARTS, Embeddings(vectors)) | {part: SizeLimitedMatcher(vectors)}
    monkeypatch.setattr("facefuse_lib.studies.best.PARTS", parts)
    fold = single_gallery_fold(small_set.by_subject())
    folds = tuple(replace(fold, gallery=fold.gallery[:n], probes=fold.probes[:2]) for n in (3, 2))
    study = best_study(replace(small_set, folds=folds))
    assert list(study.summary()["rank1"]) == methods
    assert study.skipped == dict.fromkeys(skipped, "needs three gallery scans")


def test_best_study_fuses_unweighted_z_scores(small_set, monkeypatch):
    rng = np.random.default_rng(0)
    parts = {
        part: Embeddings({name: rng.normal(size=5) for name in small_set.sources}) for part in PARTS
    }
    monkeypatch.setattr("facefuse_lib.studies.best.PARTS", parts)
    study = best_study(replace(small_set, folds=()))
    expected = sum(zscore(study.scores(part).values, axis=1) for part in parts)
    assert study.scores("BEST-2D+3D").values == pytest.approx(expected)


def test_best_command_outperforms_controls_on_hard_set(command, tmp_path):
    assert command("study", "best", "--json", tmp_path / "out.json")[0] == 0
    result = json.loads((tmp_path / "out.json").read_text())
    assert list(result["rank1"]) == ["BEST-3D", "BEST-2D+3D"]
    shape_rate, fused_rate = result["rank1"].values()
    assert 1 - shape_rate <= (1 - max(result["controls"][name] for name in ("PC", "SI", "PRO"))) / 2
    assert fused_rate >= shape_rate > max(result["controls"].values())


def find_changed_columns(actual, expected):
    """Return the columns in which too many probes differ. Rounding can change a few near ties."""
    assert list(actual) == list(expected)
    assert actual[KEY_COLUMNS].astype(str).equals(expected[KEY_COLUMNS].astype(str))
    actual, expected = (
        table.drop(columns=KEY_COLUMNS).astype(float) for table in (actual, expected)
    )
    differs = ~np.isclose(actual, expected, rtol=0.02, atol=0.02, equal_nan=True)
    # Another processor's rounding can make boosting select other features.
    tolerances = np.where(actual.columns.str.startswith("BOOST"), 0.1, 0.02)
    return list(actual.columns[differs.mean(axis=0) > tolerances])


@pytest.mark.parametrize(
    ("protocol", "labels"),
    [
        pytest.param(*key, marks=pytest.mark.thorough if key[0] == "halves" else ())
        for key in RECORD_PATHS
    ],
)
def test_measured_matches_recorded(protocol, labels, reference_data):
    assert find_changed_columns(measured(protocol, labels), recorded(protocol, labels)) == []


@pytest.mark.parametrize("protocol", STUDIES)
def test_find_changed_columns_detects_shuffled_column(protocol):
    table = recorded(protocol)
    rng = np.random.default_rng(0)
    assert find_changed_columns(table, table) == []
    for column in table.columns.drop([*KEY_COLUMNS, "failed"]):
        shuffled = table.assign(**{column: rng.permutation(table[column])})
        assert find_changed_columns(shuffled, table) == [column]


def test_cohort_normalised_matches_hand_calculation():
    vectors = {"a": [1, 0], "a2": [1, 0], "b": [0.6, 0.8], "c": [0, 1], "probe": [0.8, 0.6]}
    *gallery, probe = (FaceImages(name) for name in vectors)
    scores = CohortNormalised(Embeddings(vectors)).fit(gallery, list("AABC")).score([probe])
    cohort_means = np.array([0.6 / 2, 2.0 / 3, 0.8 / 3])  # Each template against other subjects'.
    assert scores.values[0] == pytest.approx([0.8, 0.96, 0.6] - cohort_means / 2)


def test_lead_weighted_sum_matches_hand_calculation():
    confident = Scores.similarities([10, 4, 4, 0])
    uncertain = Scores.distances([2, 0, 1, 10])
    rule = LeadWeightedSum(rank=3, normaliser=MinMax())  # Margins of 0.6 and 0.2: 9 to 1, squared.
    assert rule.fuse([confident, uncertain]).values[0] == pytest.approx([0.98, 0.46, 0.45, 0])
    failed = Scores.similarities([np.nan] * 4)
    assert rule.fuse([confident, failed]).values[0] == pytest.approx([1, 0.4, 0.4, 0])


def test_project_recovers_pinhole_camera():
    points = np.random.default_rng(0).normal(0, 40, (60, 3))
    x, y, z = move(points, rigid_motion(30, 10, 5, (20, 0, -400))).T
    pixels = np.column_stack([240 + 500 * y / z, 320 - 500 * x / z])
    assert project(points[50:], points[:50], pixels[:50]) == pytest.approx(pixels[50:])


def test_sample_colours_skips_black_and_averages_high_resolution():
    pixels = np.moveaxis(np.mgrid[1:4, 1:4], 0, -1)
    photo = np.full((60, 60, 3), 200, np.uint8)
    photo[::2] = 0
    assert sample_colours(photo, pixels + 0.5) == pytest.approx(200)
    assert sample_colours(photo, pixels + 99.0) == pytest.approx(0)
    photo[::2] = 100
    assert sample_colours(photo, pixels * 14.0) == pytest.approx(150, abs=4)


@pytest.mark.parametrize("with_photo", [True, False])
def test_frontal_colours_tolerates_yaw_and_quantised_depth(model, with_photo):
    head = Person(2, 5).head()
    lighting = {"ambient": 1.1}
    frontal = register(replace(LASER, dropouts=0, holes=0).scan(head, Capture(**lighting)), model)
    scan = replace(DEPTH_CAMERA, depth_step=8, holes=0.03).scan(head, Capture(yaw=30, **lighting))
    rotated = register(scan if with_photo else Scan(scan.points, colours=scan.colours), model)
    assert render_frontal_colours(rotated)[OUTLINE].sum(axis=-1).min() > 30  # No black, and no NaN.
    is_central = (np.abs(X) < 40) & (np.abs(Y - 10) < 50)
    points = move(scan.points, rotated.motion)
    is_skin = is_on_face(points, model)
    rasterised = np.nan_to_num(
        rasterise(points[is_skin], scan.colours[is_skin] / 1, GRID, blur=1.6)
    )
    images = render_frontal_colours(frontal), render_frontal_colours(rotated), rasterised
    _, projected_correlation, rasterised_correlation = np.corrcoef(
        [image[is_central, 1] for image in images]
    )[0]
    assert projected_correlation > max(0.7, rasterised_correlation + 0.1)


@pytest.mark.parametrize("level", [0, 200])
def test_texture_rejects_uniform_colour(model, level):
    scan = DEPTH_CAMERA.scan(Person(2, 5).head())
    flat = register(Scan(scan.points, colours=np.full_like(scan.colours, level)), model)
    assert np.isnan(score_pair(Texture(), register(scan, model), flat))
    with pytest.raises(UnsupportedDataError):
        Texture().fit([flat], ["A"])


def test_slope_weight_decreases_with_probe_or_gallery_roughness(model):
    fine, rough = (register(s.scan(Person(2, 5).head()), model) for s in (LASER, DEPTH_CAMERA))
    assert measure_roughness(fine) < 0.3 < 0.8 < measure_roughness(rough)

    def get_slope_weight(gallery, probe):
        matcher = SurfaceFit().fit([gallery], ["A"])
        return matcher.slope_weight(matcher.describe(probe))

    assert (
        get_slope_weight(fine, rough)
        == get_slope_weight(rough, fine)
        < get_slope_weight(fine, fine) / 10
    )


@pytest.mark.parametrize("setting", [{"gap_scale": 9}, {"bend_scale": 9}, {"reaches": (1,)}])
def test_surface_fit_scales_change_score(small_faces, setting):
    a, b, *_ = small_faces.values()
    assert score_pair(SurfaceFit(**setting), a, b) != pytest.approx(score_pair(SurfaceFit(), a, b))


@pytest.mark.parametrize(
    ("matcher", "parameter"), [(SurfaceFit(blur=0), "blur"), (Texture(band=(6, 1)), "band")]
)
def test_matcher_rejects_invalid_parameter(small_faces, matcher, parameter):
    a, b, *_ = small_faces.values()
    with pytest.raises(InputError, match=parameter):
        score_pair(matcher, a, b)


def test_surface_fit_rejects_zero_residual_scale(small_faces):
    a, b, *_ = small_faces.values()
    with pytest.raises(InputError, match="scale"):
        score_pair(SurfaceFit(gap_scale=0), a, b)
