"""The figures of chapter 6: profiles."""

from collections.abc import Callable, Mapping, Sequence
from itertools import product

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from scipy import ndimage

from facefuse_lib.course.figures.accuracies import (
    make_accuracy_curve,
    make_baseline,
    make_selection_marker,
    plot_accuracy_traces,
)
from facefuse_lib.course.figures.accuracies import show_paper_comparison as show_paper_comparison
from facefuse_lib.features.curvature import Curvature
from facefuse_lib.registration.average_face import OUTLINE, AverageFace, as_image
from facefuse_lib.registration.correspondence import RegisteredFace
from facefuse_lib.viz.explorer import Control, explore, show
from facefuse_lib.viz.faces import Face, face_mesh, face_picture, scene
from facefuse_lib.viz.panels import Panels, Picture
from facefuse_lib.viz.theme import (
    BLUE,
    DIVERGING,
    GENUINE,
    GREY,
    IMPOSTOR,
    RED,
    colour,
    figure,
)

Triplet = Sequence[RegisteredFace]  # Probe, mated reference, non-mated reference.
ROLE_STYLES = {
    "probe": (GREY, "solid"),
    "mate": (GENUINE, "dash"),
    "non-mate": (IMPOSTOR, "dot"),
}


def _render_marked_face(face: Face, indices: np.ndarray, caption: str, width: int) -> Picture:
    """Return a frontal view of `face`, with the model points at `indices` in green."""
    picture = face_picture(face, caption, width)
    rows, columns = np.nonzero(OUTLINE)
    picture.image[rows[indices], columns[indices]] = (0, 158, 115)
    return picture


def _plot_profiles(triplet: Triplet, indices: np.ndarray, title: str) -> go.Figure:
    """Return a plot of the profile at `indices` for each face of `triplet`."""
    limits = {"xaxis_range": [-62, 6], "yaxis_range": [-68, 82], "height": 400}
    plot = figure(title=title, x="Depth z (mm)", y="Height y (mm)", **limits)
    for face, (name, (trace_colour, dash)) in zip(triplet, ROLE_STYLES.items(), strict=True):
        z = face.points[indices, 2]
        y = face.model.points[indices, 1]
        plot.add_scatter(x=z, y=y, name=name, line={"color": trace_colour, "dash": dash})
    return plot


def show_central_profile(face: AverageFace, indices: np.ndarray) -> None:
    """Show the profile at `indices`, marked on `face` and plotted as z against y."""
    _, y, z = face.points[indices].T
    line = go.Scatter(x=z, y=y, mode="lines", line_color=colour("PRO"))
    plot = figure(line, title="The green line, from the side", x="Depth z (mm)", y="Height y (mm)")
    plot.update_xaxes(range=[-70, 40], constrain="domain").update_yaxes(scaleanchor="x")
    show(
        [_render_marked_face(face, indices, "The average face", 190), plot],
        "A face with a line down its middle. From the side, the line shows brow, nose and lips.",
    )


def show_central_profile_comparison(triplet: Triplet, indices: np.ndarray) -> None:
    """Show the faces of `triplet`, and their central profiles overlaid."""
    captions = ["The probe", "The mate", "The non-mate"]
    pictures = [
        _render_marked_face(face, indices, caption, 115)
        for face, caption in zip(triplet, captions, strict=True)
    ]
    show(
        [*pictures, _plot_profiles(triplet, indices, "The green lines, from the side")],
        "A probe, its mate and its strongest non-mate, with their central profiles "
        "overlaid. The three profiles are much alike.",
    )


def show_profiles(face: RegisteredFace, profiles: Sequence[np.ndarray]) -> None:
    """Show `profiles`, each an array of model point indices, on a 3D face and side by side."""
    view = scene(face_mesh(face), title="On the probe", yaw=25, showlegend=False)
    numbers = np.arange(1, len(profiles) + 1)
    profile_plot = figure(
        title="Each from the side",
        x="Profile, left to right",
        y="Height y (mm)",
        xaxis={"tickvals": 30 * numbers, "ticktext": numbers, "range": [5, 30 * numbers[-1] + 20]},
        showlegend=False,
    )
    for number, indices in zip(numbers, profiles, strict=True):
        x, y, z = face.points[indices].T
        trace_colour = RED if number == numbers.mean() else colour("PRO")
        trace_style = {"mode": "lines", "line_color": trace_colour, "hoverinfo": "skip"}
        # The 1 mm offset prevents z-fighting with the mesh.
        view.add_scatter3d(x=x, y=y, z=z + 1, line_width=6, **trace_style)
        profile_plot.add_scatter(
            x=z - z.mean() + 30 * number, y=face.model.points[indices, 1], **trace_style
        )
    show(
        [view, profile_plot],
        "Seven vertical curves on a 3D face, and the same curves side by side. The central one "
        "shows the nose and lips; the outer ones show the brow, eye socket and cheek.",
    )


def explore_roll_estimation(
    model: AverageFace, estimate_roll: Callable[[float], tuple[np.ndarray, Curvature, float]]
) -> None:
    """Explore the ridge points, curvatures and estimated angle from `estimate_roll(roll)`."""
    upright = np.pad(face_picture(model).image, ((8, 8), (12, 12), (0, 0)), constant_values=np.nan)

    def draw(roll: int) -> Panels:
        ridge_points, (k1, k2, directions), estimated_roll = estimate_roll(roll)
        xy = ridge_points[:, :2]
        half_segment = 12 * (k1 - k2)[:, None] * directions[:, :2]
        x, y = (
            np.stack([xy - half_segment, xy + half_segment, xy * np.nan], axis=1).reshape(-1, 2).T
        )
        line = np.outer(
            [-np.sin(np.radians(estimated_roll)), np.cos(np.radians(estimated_roll))], [-4, 28]
        )
        tip_marker = {"color": RED, "size": 9}
        direction_plot = figure(
            go.Scatter(
                x=x, y=y, mode="lines", name="directions", line={"color": BLUE, "width": 1.5}
            ),
            go.Scatter(x=line[0], y=line[1], mode="lines", name="average", line_color=RED),
            go.Scatter(x=[0], y=[0], mode="markers", name="nose tip", marker=tip_marker),
            title=f"Estimated roll: {estimated_roll:z.1f}°",
            x="x (mm)",
            y="y (mm)",
            xaxis={"range": [-22, 22], "constrain": "domain"},
            yaxis={"range": [-4, 28], "scaleanchor": "x", "constrain": "domain"},
        )
        rotated = ndimage.rotate(upright, roll, reshape=False, order=1, cval=np.nan)
        return [Picture(rotated, "The average face", width=190), direction_plot]

    explore(
        draw,
        alt="The average face, rolled, and the principal directions around its nose. Their "
        "average, drawn through the tip, follows the roll.",
        roll=Control(range(-30, 31, 10), "Roll (°)", start=10, live=range(-30, 31, 2)),
    )


def explore_profile_distances(
    triplet: Triplet, profiles: Sequence[np.ndarray], distances: Mapping[str, np.ndarray]
) -> None:
    """Explore each profile of `triplet`, with the genuine and impostor distances per profile."""
    numbers = range(1, len(profiles) + 1)

    def draw(number: int) -> Panels:
        bar_plot = figure(
            title="Totals: "
            + ", ".join(f"{name} {distances[name].sum():.0f}" for name in distances),
            x="Profile",
            y="Distance from probe (mm)",
            xaxis_dtick=1,
            height=400,
        )
        opacities = np.where(np.equal(numbers, number), 1, 0.55)
        for name, values in distances.items():
            marker = {"color": ROLE_STYLES[name][0], "opacity": opacities}
            bar_plot.add_bar(x0=1, y=values, name=name, marker=marker)
        return [_plot_profiles(triplet, profiles[number - 1], f"Profile {number}"), bar_plot]

    explore(
        draw,
        alt="One profile of the probe, its mate and the non-mate, overlaid, beside bars of the "
        "distance on each profile. The mate is nearer on most lateral profiles.",
        number=Control(numbers, "Profile", start=2),
    )


def explore_profile_layouts(
    model: AverageFace,
    evaluate_layout: Callable[[int, float], tuple[np.ndarray, float]],
    baseline: float,
) -> None:
    """Explore the point indices and accuracy that `evaluate_layout(count, spacing)` returns.

    `baseline` is the accuracy with all model points.
    """
    counts = [1, 3, 5, 7, 9]
    spacing_control = Control([2, 4, 8, 14], "Spacing (mm)", 14)
    results = {case: evaluate_layout(*case) for case in product(counts, spacing_control.options)}

    def draw(count: int, spacing: float) -> Panels:
        indices, rate = results[count, spacing]
        rates = [results[option, spacing][1] for option in counts]
        chart = plot_accuracy_traces(
            make_accuracy_curve("PRO", counts, rates),
            make_baseline("all points", counts, baseline),
            make_selection_marker(count, rate),
            title=f"{rate:.1%} of the first fold's probes",
            x="Number of profiles",
            xaxis={"tickvals": counts, "range": [0.5, 9.5]},
            yaxis_range=[100 * min(rates[0], baseline) - 12, 102],
        )
        return [_render_marked_face(model, indices, f"{len(indices)} points", 180), chart]

    explore(
        draw,
        alt="The chosen profiles on the average face, and accuracy against their number. Widely "
        "spaced profiles approach the accuracy of the whole surface; close ones do not.",
        count=Control(counts, "Number of profiles", start=7),
        spacing=spacing_control,
    )


def explore_registration_errors(
    compute_depths: Callable[[str, float], np.ndarray],
    rates: Mapping[str, np.ndarray],
    errors: Sequence[int],
) -> None:
    """Explore the effect of a registration error on one probe's depths and on accuracy.

    `compute_depths(direction, error)` returns that probe's z at the model points.
    `rates[direction]` has shape (errors, 2): the accuracy of PRO, and of the central profile.
    """

    def draw(direction: str, error: int) -> Panels:
        pro_rates, central_rates = np.transpose(rates[direction])
        index = errors.index(error)
        line_style = {"color": RED, "dash": "dot"}
        chart = plot_accuracy_traces(
            make_accuracy_curve("PRO", errors, pro_rates),
            go.Scatter(x=list(errors), y=100 * central_rates, name="central only", line=line_style),
            make_selection_marker(error, pro_rates[index]),
            make_selection_marker(error, central_rates[index]),
            title=f"PRO {pro_rates[index]:.0%}, central only {central_rates[index]:.0%}",
            x="Registration error (mm)",
            xaxis={"range": [-0.3, max(errors) + 0.3], "tickvals": errors},
        )
        depth_change = as_image(compute_depths(direction, error) - compute_depths(direction, 0))
        caption = "Change in z: −3 mm (blue) to +3 mm (brown)"
        return [Picture(depth_change, caption, (-3, 3), DIVERGING, 180), chart]

    explore(
        draw,
        alt="A map of the change in depth that a registration error causes, and accuracy against "
        "the size of the error. An error towards the scanner does most harm.",
        direction=Control(rates, "Direction"),
        error=Control(errors, "Error (mm)", start=errors[len(errors) // 2]),
    )


def show_accuracy_by_profile(rates: Sequence[float]) -> None:
    """Show the accuracy of each single profile, from left to right."""
    rows = {f"Profile {k}": f"{100 * rate:.1f}" for k, rate in enumerate(rates, 1)}
    show(
        pd.Series(rows).to_frame("Rank-1 (%)"),
        "The accuracy of each profile alone. The middle three are better than the outer four.",
    )
