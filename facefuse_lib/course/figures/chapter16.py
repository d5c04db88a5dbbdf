"""The figures of chapter 16: real scans."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from facefuse_lib.course.figures.chapter04 import DISTANCE_COLOURS
from facefuse_lib.course.figures.probe_tables import (
    format_accuracy,
    show_accuracy_intervals,
    show_percentages,
)
from facefuse_lib.evaluation.uncertainty import rate_interval
from facefuse_lib.registration.average_face import as_image
from facefuse_lib.registration.correspondence import RegisteredFace
from facefuse_lib.scores import Scores
from facefuse_lib.viz.charts import make_vertical_line
from facefuse_lib.viz.explorer import Control, explore, show
from facefuse_lib.viz.faces import face_picture
from facefuse_lib.viz.panels import Panels, Picture
from facefuse_lib.viz.theme import BLUE, GENUINE, GREY, IMPOSTOR, ORANGE, SEQUENTIAL, figure, style

__all__ = ["format_accuracy", "show_accuracy_intervals", "show_percentages"]

ProbeGroups = Mapping[str, pd.DataFrame]
RegistrationFunction = Callable[..., Sequence[RegisteredFace]]


def show_simulated_and_real(simulated: pd.Series, real: pd.Series) -> None:
    """Show each method's accuracy on simulated and on real scans."""
    datasets = {"Simulated, 106 people": (simulated, GREY), "Real, 80 people": (real, BLUE)}
    bar_traces = [
        go.Bar(
            x=accuracies.index,
            y=100 * accuracies,
            name=name,
            marker_color=trace_colour,
            texttemplate="%{y:.0f}",
        )
        for name, (accuracies, trace_colour) in datasets.items()
    ]
    show(
        figure(*bar_traces, y="Rank-1 (%)", yaxis_range=[0, 100]),
        "Rank-1 accuracy of four matchers and SUM. All are high on simulated scans. On real scans "
        "they fall to about a half, and SI to a third.",
    )


def _plot_accuracy_by_group(groups: ProbeGroups, method: str, **layout: Any) -> go.Figure:
    """Return a plot of one method's accuracy and confidence interval in each group of probes."""
    intervals = [rate_interval(group[method], group.person.tolist()) for group in groups.values()]
    estimate, low, high = 100 * np.transpose(intervals)
    marker_trace = go.Scatter(
        x=[f"{name}<br>n = {len(group)}" for name, group in groups.items()],
        y=estimate,
        error_y={"array": high - estimate, "arrayminus": estimate - low},
        mode="markers",
        **style(method),
    )
    return figure(
        marker_trace, y="Rank-1 (%), 95% interval", yaxis_range=[0, 100], height=300, **layout
    )


def explore_poses(
    pose_groups: ProbeGroups, angle_groups: ProbeGroups, methods: Sequence[str]
) -> None:
    """Explore each method's accuracy by pose label and by rotation angle."""
    explore(
        lambda method: [
            _plot_accuracy_by_group(
                pose_groups, method, title=f"{method}, by pose label", x="Pose"
            ),
            _plot_accuracy_by_group(
                angle_groups, method, title=f"{method}, by rotation", x="Rotation (degrees)"
            ),
        ],
        alt="Accuracy of one method by pose, and by the head's rotation. It falls as the rotation "
        "grows, and for PC it is lowest for left and right.",
        method=Control(methods, "Method"),
    )


def _plot_mean_distances(
    trials: pd.DataFrame, selected: int, method: str, **layout: Any
) -> go.Figure:
    """Return a plot of mean genuine and impostor distances by index, with `selected` marked."""
    lines = [
        go.Scatter(
            x=trials.index, y=trials[kind], name=kind, line={"color": trace_colour, "dash": dash}
        )
        for kind, trace_colour, dash in [
            ("genuine", GENUINE, "solid"),
            ("impostor", IMPOSTOR, "dot"),
        ]
    ]
    title = f"{method} identifies {trials.accuracy[selected]:.0%} of the probes"
    y_label = "Mean residual (mm)" if method == "PC" else "Mean shape index difference"
    layout |= {"xaxis_tickvals": trials.index, "yaxis_rangemode": "tozero"}
    return figure(
        *lines, title=title, y=y_label, height=280, shapes=[make_vertical_line(selected)], **layout
    )


def explore_yaw_angles(
    template: RegisteredFace, probes: Mapping[int, RegisteredFace], trials: pd.DataFrame
) -> None:
    """Explore one subject's probe at each yaw, with the mean distances over all subjects."""

    def draw(yaw: int) -> Panels:
        probe = probes[yaw]
        pictures = [face_picture(probe, f"A probe at a yaw of {yaw}°")]
        if not probe.failure:
            distances = as_image(np.linalg.norm(probe.points - template.points, axis=1))
            caption = "Residuals from its mate (dark red: 5 mm)"
            pictures.append(Picture(distances, caption, (0, 5), DISTANCE_COLOURS, 130))
        return [*pictures, _plot_mean_distances(trials, yaw, "PC", x="Yaw (degrees)")]

    explore(
        draw,
        alt="A simulated probe, its residuals from its mate, and mean genuine and impostor "
        "residuals against yaw. The far side of the face is lost, and the two curves converge.",
        yaw=Control(probes, "Yaw (degrees)", start=list(probes)[len(probes) // 2]),
    )


def show_undetected_pose_errors(errors: pd.DataFrame, quality_groups: ProbeGroups) -> None:
    """Show simulated pose `errors` (one column per yaw), and PC's real accuracy by fit quality."""
    marker_trace = go.Scatter(
        x=np.tile(errors.columns, len(errors)), y=errors.to_numpy().ravel(), mode="markers"
    )
    error_plot = figure(
        marker_trace,
        title="Simulated: error of each accepted registration",
        x="Yaw (degrees)",
        y="Error (degrees)",
        xaxis_tickvals=errors.columns,
        height=300,
    )
    title = "Real: PC on probes rotated by under 30°"
    show(
        [
            error_plot,
            _plot_accuracy_by_group(quality_groups, "PC", title=title, x="Quality, in thirds"),
        ],
        "Simulated registration errors grow with yaw. Among real probes with little rotation, "
        "those with the lowest registration quality are identified least often.",
    )


def show_face_thumbnails(faces: Sequence[RegisteredFace], label: str) -> None:
    """Show a thumbnail of each registered face, with its fit quality."""
    pictures = [face_picture(f, "" if f.failure else f"{f.fit.quality:.2f}", 70) for f in faces]
    show([label, *pictures], "Registered faces side by side, each with its quality.")


def explore_depth_quantisation(
    get_registered_faces: RegistrationFunction, trials: Mapping[str, pd.DataFrame]
) -> None:
    """Explore two scans of one subject and each matcher's distances, by quantisation step."""
    step_sizes = trials["PC"].index.tolist()
    explore(
        lambda step, method: [
            face_picture(get_registered_faces(0, step)[0], "A reference"),
            face_picture(get_registered_faces(1, step)[0], "A probe of the same person"),
            _plot_mean_distances(trials[method], step, method, x="Depth step (mm)"),
        ],
        alt="Two simulated scans of one person, and mean genuine and impostor distances against "
        "the depth step. Large steps make terraces, and the two distances converge.",
        step=Control(step_sizes, "Depth step (mm)", start=step_sizes[-1]),
        method=Control(trials, "Matcher"),
    )


def show_gallery_distances(scores: Scores, threshold: float) -> None:
    """Show the distance between every two references, and mark the pairs within `threshold`."""
    is_lower_triangle = np.tri(len(scores.probes), k=-1, dtype=bool)
    distances = np.where(is_lower_triangle, scores.values, np.nan)
    ids = np.array(scores.identities)
    rows, columns = np.nonzero(distances <= threshold)
    heat_map = go.Heatmap(
        z=distances[1:, :-1],
        x=ids[:-1],
        y=ids[1:],
        colorscale=SEQUENTIAL,
        colorbar={"title": {"text": "mm"}, "thickness": 10},
        hoverongaps=False,
    )
    markers = go.Scatter(
        x=ids[columns],
        y=ids[rows],
        mode="markers",
        name="within the threshold",
        marker={"symbol": "circle", "size": 14, "color": ORANGE, "line": {"width": 2}},
    )
    axis = {"type": "category", "showgrid": False}
    plot = figure(heat_map, markers, showlegend=True, xaxis=axis, yaxis=axis)
    show(
        plot.update_yaxes(autorange="reversed"),
        "A triangular heat map of the distances between simulated references. One cell, that of "
        "the duplicate enrolment, is far lower than the others, and is marked.",
    )


def show_series_similarities(pairs: pd.DataFrame, threshold: float) -> None:
    """Show the rows of `compare_series` as a strip plot, grouped by what the metadata says."""
    is_same_id = pairs.person == pairs.other_person
    is_same_series = pairs.series == pairs.other_series
    groups = {
        "Halves of<br>one series": (is_same_id & is_same_series, GENUINE),
        "Two series<br>of one id": (is_same_id & ~is_same_series, BLUE),
        "Consecutive<br>ids": (pairs.consecutive, ORANGE),
        "Other ids": (~is_same_id & ~pairs.consecutive, GREY),
    }
    rng = np.random.default_rng(0)
    traces = [
        go.Scatter(
            x=pairs.similarity[mask],
            y=row + rng.uniform(-0.3, 0.3, mask.sum()),
            mode="markers",
            marker={"color": trace_colour, "size": 3 if mask.sum() > 1000 else 7},
            hoverinfo="x",
        )
        for row, (mask, trace_colour) in enumerate(groups.values())
    ]
    plot = figure(
        *traces,
        x="Cosine similarity",
        yaxis={"tickvals": [0, 1, 2, 3], "ticktext": list(groups), "autorange": "reversed"},
        shapes=[make_vertical_line(threshold, dash="dash")],
        showlegend=False,
    )
    show(
        plot,
        "Similarities of pairs of series in four rows. Among pairs with different ids, only a few "
        "pass the threshold, and all of those have consecutive ids.",
    )


def show_audit_candidates(candidates: pd.DataFrame) -> None:
    """Show the rows of `find_candidates`, with a letter for each series of an id."""
    rows = {
        f"{row.person}{'abc'[row.series]} and {row.other_person}{'abc'[row.other_series]}": [
            f"{row.similarity:.2f}",
            "yes" if row.consecutive else "no",
        ]
        for row in candidates.sort_values("similarity", ascending=False).itertuples()
    }
    show(
        pd.DataFrame(rows, ["Similarity", "Consecutive"]).T,
        "The pairs of series with different ids that pass the audit's threshold.",
    )
