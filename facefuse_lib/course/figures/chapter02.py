"""The figures of chapter 2: scanning a face."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from scipy.ndimage import distance_transform_edt

from facefuse_lib.data.dataset import Fold
from facefuse_lib.data.scan import Scan
from facefuse_lib.data.simulation.capture import Capture
from facefuse_lib.data.simulation.head_model import EXPRESSIONS
from facefuse_lib.data.simulation.scanner import Scanner
from facefuse_lib.geometry import unit
from facefuse_lib.registration.average_face import as_image
from facefuse_lib.registration.correspondence import RegisteredFace
from facefuse_lib.viz.explorer import Control, explore, show
from facefuse_lib.viz.faces import cloud_trace, face_picture, scene
from facefuse_lib.viz.panels import Panels, Picture
from facefuse_lib.viz.theme import BLUE, DIVERGING, GREY, ORANGE, RED, SEQUENTIAL, figure

PICTURE_WIDTH = 190  # In pixels.
SETTING_FORMATS = {  # The label and format string of each scanner setting.
    "noise": ("Noise", "{:g} mm"),
    "warp": ("Warp", "{:g} mm"),
    "unevenness": ("Unevenness", "{:g}"),
    "depth_step": ("Quantisation", "{:g} mm"),
    "spikes": ("Spikes", "{:.1%}"),
    "holes": ("Holes", "{:.1%}"),
    "dropouts": ("Dropouts", "{:g}"),
    "baseline": ("Baseline", "{:g} mm"),
    "bumps": ("Bumps", "{:g}"),
    "stripe_offset": ("Stripe offset", "{:g} mm"),
}


def _make_depth_image(scan: Scan, scanner: Scanner) -> np.ndarray:
    """Return each pixel's z in mm, or NaN where it is missing. `scan.pixels` must be set."""
    image = np.full(scanner.grid, np.nan)
    image[tuple(np.asarray(scan.pixels).T)] = scan.points[:, 2]
    return image


def _crop_to_face(image: np.ndarray, scanner: Scanner) -> np.ndarray:
    """Resample the central 180 x 240 mm of `image`, so that all scanners share one scale."""
    row_offsets = np.linspace(-130, 110, 192)
    column_offsets = np.linspace(-90, 90, 144)
    rows, columns = (
        np.rint((offsets / field + 0.5) * (size - 1)).astype(int).clip(0, size - 1)
        for offsets, field, size in zip(
            (row_offsets, column_offsets), scanner.field, scanner.grid, strict=True
        )
    )
    return image[np.ix_(rows, columns)]


def _render_photograph(scan: Scan, scanner: Scanner, caption: str) -> Picture:
    """Return the scan's photograph, cropped to the face."""
    return Picture(_crop_to_face(np.asarray(scan.photo), scanner), caption, width=PICTURE_WIDTH)


def _render_surface(scan: Scan, scanner: Scanner, caption: str) -> Picture:
    """Return the measured surface with Lambertian shading. Missing pixels are transparent."""
    depth = _make_depth_image(scan, scanner)
    is_missing = np.isnan(depth)
    nearest_indices = distance_transform_edt(
        is_missing, return_distances=False, return_indices=True
    )
    spacing = np.divide(scanner.field, np.subtract(scanner.grid, 1))
    row_gradient, column_gradient = np.gradient(depth[tuple(nearest_indices)], *spacing)
    normals = unit(np.dstack([-column_gradient, row_gradient, np.ones_like(row_gradient)]))
    intensity = 0.2 + 0.8 * (normals @ unit(np.array([-0.4, 0.5, 1]))).clip(0)
    image = np.where(is_missing, np.nan, intensity)[..., None] * (232, 200, 172)
    return Picture(_crop_to_face(image, scanner), caption, width=PICTURE_WIDTH)


def _render_error_map(scan: Scan, reference: Scan, scanner: Scanner, limit: float) -> Picture:
    """Return a map of the depth of `scan` minus that of `reference`, within ±`limit` mm."""
    error = _crop_to_face(
        _make_depth_image(scan, scanner) - _make_depth_image(reference, scanner), scanner
    )
    caption = f"Error: {limit:g} mm too far (blue) to {limit:g} mm too near (brown)"
    return Picture(error, caption, (-limit, limit), DIVERGING, PICTURE_WIDTH)


def _render_distance_map(distances: np.ndarray, caption: str, width: int) -> Picture:
    """Return a map of `distances`, in mm, with one value per model point."""
    return Picture(as_image(distances), caption, (0, 6), SEQUENTIAL, width)


def show_portraits(scans: Mapping[str, Scan]) -> None:
    """Show the photographs of `scans`, whose keys are their captions."""
    show(
        [
            Picture(np.asarray(scan.photo), caption, width=PICTURE_WIDTH)
            for caption, scan in scans.items()
        ],
        "Three simulated portraits: one person lit from the left, the same person lit from the "
        "right, and another person lit from the left.",
    )


def show_triangulation() -> None:
    """Show a projector's beam, and the camera rays to two points on it."""
    rays = go.Scatter(x=[500, 0, 900], y=[200, 0, 200], name="camera rays", mode="lines")
    labelled_points = go.Scatter(
        x=[0, 0, 500, 900],
        y=[0, 200, 200, 200],
        text=["camera", "projector", "near spot", "far spot"],
        textposition=["bottom center"] + 3 * ["top center"],
        marker={"color": GREY, "size": 10},
    )
    plot = figure(
        go.Scatter(x=[0, 1000], y=[200, 200], name="beam", mode="lines", line_color=RED),
        rays.update(line={"color": BLUE, "dash": "dash"}),
        go.Scatter(x=[0, 0], y=[0, 200], name="baseline", mode="lines", line_color=GREY),
        labelled_points.update(mode="markers+text", showlegend=False, hoverinfo="skip"),
        x="Depth (mm)",
        y="Height (mm)",
    )
    show(
        plot.update_layout(height=290, xaxis_range=[-160, 1060], yaxis_range=[-50, 250]),
        "A side view. A projector 200 mm above a camera shines a level beam. The camera's ray to a "
        "near spot on the beam is steeper than its ray to a far spot.",
    )


def show_point_cloud(scan: Scan) -> None:
    """Show a raw scan in a rotatable 3D view."""
    points = cloud_trace(scan.points, scan.points[:, 2].clip(-150, 10), most=len(scan.points))
    show(
        scene(points, centre=(0, -15, -60), reach=180, yaw=-30, height=420, title="Drag to rotate"),
        "A point cloud of a face, neck and shoulders in horizontal stripes. It has no back, and a "
        "few isolated points lie in front of it and behind it.",
    )


def explore_subjects(
    get_scan: Callable[[int, str], Scan], scanner: Scanner, subject_count: int
) -> None:
    """Explore the scans from `get_scan(subject, expression)`, for `subject_count` subjects."""

    def draw(subject: int, expression: str) -> Panels:
        scan = get_scan(subject, expression)
        neutral = get_scan(subject, "neutral")
        displacement = np.abs(
            _make_depth_image(scan, scanner) - _make_depth_image(neutral, scanner)
        )
        caption = "Change from neutral: 0 (purple) to 8 mm (yellow)"
        return [
            _render_photograph(scan, scanner, "Photograph"),
            _render_surface(scan, scanner, "Shape"),
            Picture(
                _crop_to_face(displacement, scanner), caption, (0, 8), SEQUENTIAL, PICTURE_WIDTH
            ),
        ]

    explore(
        draw,
        alt="A simulated person's photograph, their shaded shape, and a map of how far "
        "the expression moves the surface. The mouth, cheeks and jaw move most.",
        subject=Control(range(3), "Subject", live=range(subject_count)),
        expression=Control(
            ["neutral", "smile", "puff"], "Expression", start="smile", live=EXPRESSIONS
        ),
    )


def explore_scanner_faults(
    scan_with_fault: Callable[[str, float], tuple[Scanner, Scan]],
    faults: Mapping[str, tuple[str, float]],
    reference: Scan,
) -> None:
    """Explore each fault in isolation: the surface, its depth error and the central profile."""

    def draw(fault: str, level: float) -> Panels:
        scanner, scan = scan_with_fault(fault, level)
        setting = faults[fault][0]
        name, value_format = SETTING_FORMATS.get(setting, (setting, "{:g}"))
        true_z, measured_z = (
            _make_depth_image(s, scanner)[:, scanner.grid[1] // 2] for s in (reference, scan)
        )
        y = np.linspace(0.5, -0.5, scanner.grid[0]) * scanner.field[0]
        marker_style = {"mode": "markers", "marker": {"color": ORANGE, "size": 4}}
        profile = figure(
            go.Scatter(x=true_z, y=y, name="true", line_color=GREY),
            go.Scatter(x=measured_z, y=y, name="measured", **marker_style),
            title="Central profile",
            x="z (mm)",
            y="Height in the image (mm)",
        )
        return [
            f"{name}: {value_format.format(getattr(scanner, setting))}.",
            _render_surface(scan, scanner, "Measured shape"),
            _render_error_map(scan, reference, scanner, 3),
            profile.update_layout(xaxis_range=[-55, 15], yaxis_range=[-85, 85], height=300),
        ]

    explore(
        draw,
        alt="One scanner fault at a time, shown on the shaded shape of a simulated face, as a "
        "map of the error, and on the central profile.",
        fault=Control(faults, "Fault"),
        level=Control([1, 3], "Level", live=[0.5, 1.5, 2, 2.5]),
    )


def explore_local_faults(
    measure_local_faults: Callable[[Capture, float, float], tuple[Scan, Scan, RegisteredFace]],
    scanner: Scanner,
    capture: Capture,
) -> None:
    """Explore bumps and stripe offsets, starting at the settings of `scanner`.

    `measure_local_faults(capture, bumps, stripe_offset)` returns a scan, a control scan without
    local faults, and the first scan's registered face.
    """

    def draw(bumps: float, stripe_offset: float) -> Panels:
        scan, control, face = measure_local_faults(capture, bumps, stripe_offset)
        return [
            _render_surface(scan, scanner, "Measured shape"),
            _render_error_map(scan, control, scanner, 6),
            face_picture(face, "Registered and smoothed", PICTURE_WIDTH),
        ]

    explore(
        draw,
        alt="A simulated stripe scan, a map of its local faults, and its smoothed face. Bumps are "
        "round patches that remain after smoothing. Stripe offsets are thin horizontal bands.",
        bumps=Control([0, scanner.bumps, 8], "Mean number of bumps", scanner.bumps, range(13)),
        stripe_offset=Control(
            [0, scanner.stripe_offset, 1.6],
            "Stripe offset (mm)",
            start=scanner.stripe_offset,
            live=np.arange(11) / 5,
        ),
    )


def show_scanner_settings(scanners: Mapping[str, Scanner]) -> None:
    """Show a table of settings with one column per scanner."""
    columns = {
        name.removeprefix("depth "): {
            row: value_format.format(getattr(scanner, key))
            for key, (row, value_format) in SETTING_FORMATS.items()
        }
        | {"Photograph": "yes" if scanner.photo else "no"}
        for name, scanner in scanners.items()
    }
    show(pd.DataFrame(columns), f"The settings of each scanner: {', '.join(scanners)}.")


def explore_poses(
    scan_at_yaw: Callable[[str, int], tuple[Scan, RegisteredFace]], scanners: Mapping[str, Scanner]
) -> None:
    """Explore the raw scan and registered face that `scan_at_yaw(scanner, yaw)` returns."""

    def draw(scanner: str, yaw: int) -> Panels:
        scan, face = scan_at_yaw(scanner, yaw)
        coverage_text = "" if face.failure else f": {face.seen.mean():.0%} seen"
        return [
            _render_surface(scan, scanners[scanner], f"As scanned: {len(scan.points):,} points"),
            face_picture(face, f"Registered and smoothed{coverage_text}", PICTURE_WIDTH),
        ]

    explore(
        draw,
        alt="A simulated scan of a rotated head, beside the same face rotated to the front. The "
        "larger the yaw, the more of its far side is missing.",
        scanner=Control(scanners, "Scanner"),
        yaw=Control([0, 45], "Yaw (degrees)", start=45, live=range(-45, 46, 5)),
    )


def explore_illumination(
    scan_with_lamp: Callable[[int], tuple[Scan, float, float]], scanner: Scanner
) -> None:
    """Explore the effect of the lamp's angle on the photograph and on the surface.

    `scan_with_lamp(lamp_angle)` returns a scan, its intensity change in grey levels and its
    displacement in mm.
    """

    def draw(lamp_angle: int) -> Panels:
        scan, intensity_change, displacement = scan_with_lamp(lamp_angle)
        return [
            _render_photograph(
                scan, scanner, f"Photograph: changed by {intensity_change:.0f} grey levels"
            ),
            _render_surface(scan, scanner, f"Shape: changed by {displacement:g} mm"),
        ]

    explore(
        draw,
        alt="As the lamp moves from left to right, the shadows in a simulated photograph change "
        "sides, while the measured shape beside it stays the same.",
        lamp_angle=Control(
            range(-60, 61, 30), "Lamp (degrees to the right)", 30, range(-80, 81, 10)
        ),
    )


def explore_variations(
    measure_variation: Callable[[int, str], tuple[Scan, float, np.ndarray]],
    causes: Sequence[str],
    scanner: Scanner,
    subject_count: int,
) -> None:
    """Explore the effect of each of `causes` on the photograph and on the surface.

    `measure_variation(subject, cause)` returns a scan, its intensity change in grey levels and
    its per-point distances in mm.
    """

    def draw(cause: str, subject: int) -> Panels:
        scan, intensity_change, distances = measure_variation(subject, cause)
        return [
            _render_photograph(
                scan, scanner, f"Photograph: changed by {intensity_change:.0f} grey levels"
            ),
            _render_surface(scan, scanner, f"Shape: {len(scan.points):,} points"),
            _render_distance_map(distances, "Distance: 0 (purple) to 6 mm (yellow)", PICTURE_WIDTH),
        ]

    explore(
        draw,
        alt="A simulated laser scan's photograph, its shape, and a map of how far the shape moved. "
        "Light changes the photograph, dropouts the shape, and hair and a smile change both.",
        cause=Control(causes, "Cause"),
        subject=Control(range(2), "Subject", live=range(subject_count)),
    )


def show_fold_roles(scan_names: Sequence[str], folds: Sequence[Fold]) -> None:
    """Show the role of each of one subject's scans in each fold: probe, gallery or validation."""
    scan_numbers = {name: number for number, name in enumerate(scan_names, 1)}
    rows = {}
    for fold_number, fold in enumerate(folds, 1):
        roles = {"Gallery": fold.gallery, "Validation": fold.validation, "Probes": fold.probes}
        rows[f"Fold {fold_number}"] = {
            role: ", ".join(str(number) for name, number in scan_numbers.items() if name in names)
            for role, names in roles.items()
        }
    show(
        pd.DataFrame(rows).T,
        "The role of one person's scans in each fold. The validation role moves through the first "
        "four scans; the rest are always probes.",
    )


def show_puffed_cheeks(
    neutral: Sequence[RegisteredFace],
    puffed: Sequence[RegisteredFace],
    mate_index: int,
    impostor_index: int,
    compute_distances: Callable[[RegisteredFace, RegisteredFace], np.ndarray],
) -> None:
    """Show distance maps from a neutral reference to its puffed-cheek probe and to an impostor."""
    reference = neutral[mate_index]
    pictures = [face_picture(reference, "Reference")]
    cases = [
        (puffed[mate_index], f"Subject {mate_index}, puffed"),
        (neutral[impostor_index], f"Subject {impostor_index}"),
    ]
    for face, caption in cases:
        distances = compute_distances(reference, face)
        pictures.append(face_picture(face, caption))
        pictures.append(_render_distance_map(distances, f"Mean: {distances.mean():.2f} mm", 130))
    show(
        pictures,
        "A reference face, the same person with puffed cheeks, and another person. The distances "
        "from the reference are large on the puffed cheeks, and smaller for the other person.",
    )
