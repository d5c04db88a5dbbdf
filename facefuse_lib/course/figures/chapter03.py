"""The figures of chapter 3: registration."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from scipy.ndimage import binary_erosion
from scipy.spatial import KDTree

from facefuse_lib.data.scan import Scan
from facefuse_lib.geometry import move, pose_difference
from facefuse_lib.registration.average_face import GRID, OUTLINE, AverageFace, as_image
from facefuse_lib.registration.correspondence import RegisteredFace
from facefuse_lib.registration.icp import Alignment
from facefuse_lib.registration.verdict import Fit
from facefuse_lib.viz.explorer import Control, explore, show
from facefuse_lib.viz.faces import cloud_trace, colour_bar, face_mesh, face_picture, scene
from facefuse_lib.viz.panels import Panels, Picture
from facefuse_lib.viz.theme import BLUE, DIVERGING, FAINT, GREY, ORANGE, PINK, RED, figure

InitialPose = tuple[int, int]  # Yaw in degrees, and y offset in mm.
LABEL_COLUMN_X = 135  # In mm: beside the head.


def _make_cloud_trace(points: np.ndarray, x_axis: int = 0, shaded: bool = False) -> go.Scatter:
    """Return a projection of `points`: frontal for `x_axis=0`, and lateral for `x_axis=2`."""
    points = points[np.argsort(points[:, 2])].astype(np.float32)
    z_max = points[-60, 2]  # Excludes spikes from the colour scale.
    depth_colours = {
        "color": points[:, 2],
        "colorscale": "Viridis",
        "cmin": z_max - 90,
        "cmax": z_max,
    }
    marker = {"size": 3} | (depth_colours if shaded else {"color": "rgba(138,138,138,0.6)"})
    trace_style = {"mode": "markers", "marker": marker, "showlegend": False, "hoverinfo": "skip"}
    return go.Scatter(x=points[:, x_axis], y=points[:, 1], **trace_style)


def _plot_equal_aspect(
    *traces: go.Scatter, title: str, x: str = "x (mm)", x_range: tuple[float, float] = (-170, 170)
) -> go.Figure:
    """Return a 2D figure of `traces` with an equal aspect ratio, in mm."""
    axis_style = {"constrain": "domain", "showgrid": False}
    xaxis = axis_style | {"range": x_range}
    yaxis = axis_style | {"range": (-180, 180), "scaleanchor": "x"}
    return figure(*traces, title=title, x=x, y="y (mm)", xaxis=xaxis, yaxis=yaxis, height=400)


def show_nose_tip_estimates(
    scan: Scan, nearest: np.ndarray, nearest_despiked: np.ndarray, nose_tip: np.ndarray
) -> None:
    """Show a raw scan from the front and from the side, with three points of shape (3,) marked."""
    tips = (nearest, nearest_despiked, nose_tip)
    tip_styles = [
        ("nearest", RED, "x"),
        ("nearest, no spikes", PINK, "square"),
        ("nose tip", BLUE, "circle"),
    ]

    def make_markers(x_axis: int) -> list[go.Scatter]:
        return [
            go.Scatter(x=[tip[x_axis]], y=[tip[1]], name=name, mode="markers").update(
                marker={"color": trace_colour, "symbol": symbol, "size": 12}
            )
            for tip, (name, trace_colour, symbol) in zip(tips, tip_styles, strict=True)
        ]

    front = _plot_equal_aspect(
        _make_cloud_trace(scan.points, shaded=True),
        *make_markers(0),
        title="From the front: yellow is nearest",
    )
    side = _plot_equal_aspect(
        _make_cloud_trace(scan.points, 2),
        *make_markers(2),
        title="From the side: the scanner is on the right",
        x="z (mm)",
        x_range=(nose_tip[2] - 220, nose_tip[2] + 120),
    )
    show(
        [front, side],
        "A raw scan of a head and shoulders from the front and the side. The nearest point is a "
        "spike. The nearest point after removing spikes is far above the nose.",
    )


def _place_labels(tips: np.ndarray) -> np.ndarray:
    """Return label positions (n, 2) in a column on each side of the head, so that none overlap."""
    positions = np.empty((len(tips), 2))
    halves = np.array_split(np.argsort(tips[:, 0]), 2)
    for x, indices in zip((-LABEL_COLUMN_X, LABEL_COLUMN_X), halves, strict=True):
        ordered = indices[np.argsort(tips[indices, 1])]
        positions[ordered, 0] = x
        positions[ordered, 1] = np.linspace(-110, 150, len(indices))
    return positions


def show_nose_tip_candidates(
    cloud: np.ndarray, tips: np.ndarray, qualities: np.ndarray, is_on_face: np.ndarray
) -> None:
    """Show the candidate nose tips on the scan, and the alignment quality of each."""
    numbers = np.arange(1, len(tips) + 1)
    colours = np.where(is_on_face, BLUE, ORANGE)
    label_positions = _place_labels(tips)
    leader_lines = [
        go.Scatter(
            x=[tip[0], position[0]],
            y=[tip[1], position[1]],
            text=["", str(number)],
            textposition="middle left" if position[0] < 0 else "middle right",
            mode="lines+markers+text",
            line={"color": trace_colour, "width": 1},
            marker={"size": [9, 3], "color": trace_colour, "opacity": 1, "line_width": 0},
            showlegend=False,
            hoverinfo="skip",
        )
        for number, tip, position, trace_colour in zip(
            numbers, tips, label_positions, colours, strict=True
        )
    ]
    bar_traces = [
        go.Bar(x=numbers[mask], y=qualities[mask], width=0.8, name=name, marker_color=trace_colour)
        for mask, name, trace_colour in [
            (is_on_face, "converges", BLUE),
            (~is_on_face, "does not", ORANGE),
        ]
    ]
    chart = figure(*bar_traces, title="After ICP", x="Candidate", y="Quality", height=400)
    chart.update_layout(barmode="overlay", yaxis_range=[0, 1])
    show(
        [
            _plot_equal_aspect(
                _make_cloud_trace(cloud),
                *leader_lines,
                title="Before ICP",
            ),
            chart.update_xaxes(tickvals=numbers, range=[0.4, len(tips) + 0.6]),
        ],
        "Numbered candidate nose tips scattered over the head, and a bar for the quality of each "
        "after alignment. A candidate that converges has the tallest bar.",
    )


def explore_icp_iterations(
    trajectories: Mapping[str, np.ndarray],
    pose_errors: Mapping[str, np.ndarray],
    model: AverageFace,
) -> None:
    """Explore each ICP variant's points and mean pose error, in mm, at each iteration."""
    tree = KDTree(model.points)
    max_error = max(pose_error.max() for pose_error in pose_errors.values())
    curves = [
        go.Scatter(
            y=pose_errors[name], name=name, mode="lines", line={"color": trace_colour, "dash": dash}
        )
        for name, trace_colour, dash in zip(
            trajectories, (ORANGE, BLUE), ("dash", "solid"), strict=True
        )
    ]

    def draw(iteration: int, variant: str) -> Panels:
        # ICP terminates early if it has too few correspondences.
        iteration = min(iteration, len(trajectories[variant]) - 1)
        transformed_points = trajectories[variant][iteration]
        pose_error = pose_errors[variant][iteration]
        points = cloud_trace(transformed_points, tree.query(transformed_points)[0])
        points.marker.update(
            size=1.7, cmin=0, cmax=15, colorbar=colour_bar("Distance to the face (mm)")
        )
        view = scene(face_mesh(model), points, reach=90, yaw=25, showlegend=False)
        selection_marker = go.Scatter(
            x=[iteration], y=[pose_error], marker={"size": 12, "color": RED}
        )
        return [
            view.update_layout(title="Scan and average face. Drag to rotate."),
            figure(
                *curves,
                selection_marker.update(showlegend=False),
                title=f"Pose error: {pose_error:.1f} mm",
                x="Iteration",
                y="Pose error (mm)",
                xaxis_range=[-2, 62],
                yaxis_range=[-1, 1.1 * max_error],
            ),
        ]

    explore(
        draw,
        alt="Scan points approaching the average face, beside the pose error at each iteration. "
        "Point-to-plane converges within a few iterations, and point-to-point slowly.",
        iteration=Control([0, 1, 2, 3, 5, 10, 20, 40, 60], "Iteration", start=1, live=range(61)),
        variant=Control(trajectories, "ICP variant"),
    )


def _make_wireframe(model: AverageFace) -> np.ndarray:
    """Return the model's boundary, midline and eye line as polylines separated by NaN rows."""
    points = model.points
    separator = np.full((1, 3), np.nan)
    boundary = points[~binary_erosion(OUTLINE)[OUTLINE]]
    boundary = boundary[np.argsort(np.arctan2(boundary[:, 1] - 10, boundary[:, 0]))][::3]
    midline = points[points[:, 0] == 0]
    eye_line = points[points[:, 1] == model.eyes[0, 1]]
    return np.vstack([boundary, boundary[:1], separator, midline, separator, eye_line])


def explore_convergence_basin(
    cloud: np.ndarray,
    model: AverageFace,
    alignments: Mapping[InitialPose, Alignment],
    converged: Collection[InitialPose],
) -> None:
    """Explore the ICP result from each initial pose, with a map of the convergence basin."""
    yaws, y_offsets = (sorted(set(values)) for values in zip(*alignments, strict=True))
    background = _make_cloud_trace(cloud[::2])
    wireframe = _make_wireframe(model)
    heatmap = go.Heatmap(
        z=[[int((yaw, y_offset) in converged) for yaw in yaws] for y_offset in y_offsets],
        x=yaws,
        y=y_offsets,
        colorscale=[(0, FAINT), (1, BLUE)],
    ).update(zmin=0, zmax=1, showscale=False, xgap=1, ygap=1, hoverinfo="skip")

    def make_outline(motion: np.ndarray, name: str, **line: str) -> go.Scatter:
        x, y, _ = move(wireframe, np.linalg.inv(motion)).astype(np.float32).T
        return go.Scatter(x=x, y=y, mode="lines", name=name, line=line)

    def draw(yaw: int, y_offset: int) -> Panels:
        alignment = alignments[yaw, y_offset]
        degrees, millimetres = pose_difference(alignment.motion, np.eye(4))
        outcome = (
            "ICP has too few inliers"
            if alignment.failed
            else f"The ICP error is {alignment.error:.1f} mm"
        )
        selection_marker = go.Scatter(
            x=[yaw], y=[y_offset], marker={"size": 14, "color": ORANGE, "symbol": "x"}
        )
        return [
            _plot_equal_aspect(
                background,
                make_outline(alignment.history[0], "initial", color=ORANGE, dash="dot"),
                make_outline(alignment.motion, "final", color=BLUE),
                title="The average face, outlined on the scan",
            ),
            figure(
                heatmap,
                selection_marker,
                title="Blue: the basin of convergence",
                x="Initial yaw (degrees)",
                y="Initial height (mm)",
                xaxis={"dtick": 30, "showgrid": False},
                yaxis={"dtick": 30, "showgrid": False},
                height=400,
            ),
            f"Final pose error: {degrees:.0f}° and {millimetres:.0f} mm. {outcome}.",
        ]

    def make_control(values: list[int], label: str) -> Control:
        coarse_values = [value for value in values if value % 30 == 0] or values
        return Control(
            coarse_values, label, start=min(coarse_values, key=lambda v: abs(v - 30)), live=values
        )

    explore(
        draw,
        alt="The initial and final poses of ICP drawn on the scan, beside a map of initial yaws "
        "and heights. Those from which ICP converges surround the correct pose.",
        yaw=make_control(yaws, "Initial yaw (degrees)"),
        y_offset=make_control(y_offsets, "Initial height (mm)"),
    )


def show_fit_statistics(fits: Mapping[str, Fit], icp_errors: Mapping[str, float]) -> None:
    """Show the ICP error and the quality measures, with one column per cloud."""
    columns = {}
    for name, fit in fits.items():
        rows = {"ICP error (mm)": icp_errors[name], **fit._asdict(), "quality": fit.quality}
        columns[name] = {row: f"{value:.2f}" for row, value in rows.items()}
        columns[name]["margin"] = f"{fit.margin:+.2f}"
        columns[name]["verdict"] = "rejected" if fit.failure else "accepted"
    show(pd.DataFrame(columns), "A table of quality measures for the whole scan and for its chest.")


def show_average_faces(rounds: Sequence[AverageFace], reference: AverageFace) -> None:
    """Show the initial model, the average face after each round, and the reference face."""
    captions = ["Sketch", *(f"Round {n}" for n in range(1, len(rounds))), "Reference face"]
    faces = zip([*rounds, reference], captions, strict=True)
    show(
        [face_picture(face, caption, 150) for face, caption in faces],
        "Shaded faces: a smooth sketch, very similar human faces after each round of averaging, "
        "and the smoother reference face.",
    )


def explore_coverage(get_face_at_yaw: Callable[[int], RegisteredFace]) -> None:
    """Explore the measured and interpolated regions of the face from `get_face_at_yaw(yaw)`."""

    def draw(yaw: int) -> Panels:
        face = get_face_at_yaw(yaw)
        if face.failure:
            return face_picture(face, "No face was found", 160)
        cells, is_inside = GRID.cells(face.cloud)
        measured = np.full(GRID.shape, np.nan)
        measured.flat[cells[is_inside]] = 1
        normal_offsets = np.einsum("ij,ij->i", face.points - face.model.points, face.model.normals)
        return [
            Picture(measured, "Measured points", (0, 1), ((0, GREY), (1, BLUE)), 160),
            face_picture(face, f"Seen: {face.seen.mean():.0%} of model points", 160),
            face_picture(AverageFace(face.depth), "Holes filled", 160),
            Picture(
                as_image(normal_offsets),
                "Heights: blue \N{MINUS SIGN}8 mm, brown +8 mm",
                (-8, 8),
                DIVERGING,
                160,
            ),
        ]

    explore(
        draw,
        alt="One face at several yaws: its measured points, the part that was seen, the filled "
        "face, and its heights above the average. At a large yaw, the far side is missing.",
        yaw=Control([0, 15, 30, 45, 60], "Yaw (degrees)", start=45, live=range(0, 61, 5)),
    )


def show_open3d_comparison(
    alignments: Mapping[str, Alignment], open3d_results: Mapping[str, Any]
) -> None:
    """Show the results of this library's ICP and Open3D's, with one column per initial pose."""
    columns = {
        name: {
            "Our error (mm)": f"{alignment.error:.2f}",
            "Ours reports failure": "yes" if alignment.failed else "no",
            "Open3D's error (mm)": f"{open3d_results[name].inlier_rmse:.2f}",
            "Open3D's fitness": f"{open3d_results[name].fitness:.2f}",
        }
        for name, alignment in alignments.items()
    }
    show(pd.DataFrame(columns), "A table of both ICP errors, from a near and a far initial pose.")


def explore_roll_angles(
    faces: Mapping[int, Sequence[RegisteredFace]], outcomes: Mapping[int, Sequence[str]]
) -> None:
    """Explore the registered `faces` and their `outcomes`, both keyed by roll in degrees."""

    def draw(roll: int) -> Panels:
        counts = [
            f"{outcomes[roll].count(outcome)} {outcome}"
            for outcome in ("correct", "rejected", "wrong")
        ]
        pictures = [
            face_picture(face, width=105)._replace(caption=f"{outcome}: {face.fit.quality:.2f}")
            for face, outcome in zip(faces[roll], outcomes[roll], strict=True)
        ]
        return [f"Simulated scans: {', '.join(counts)}.", *pictures]

    explore(
        draw,
        alt="Registrations of scans from a rolled scanner. Small rolls give upright faces. Large "
        "ones give crosses, meaning that no face was found.",
        roll=Control(faces, "Roll (degrees)", start=45),
    )
