"""The figures of chapter 19: limits and ethics."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from facefuse_lib.evaluation.uncertainty import Interval
from facefuse_lib.evaluation.verification import comparisons
from facefuse_lib.registration.images import FaceImages
from facefuse_lib.scores import Comparisons, Scores, Truth
from facefuse_lib.viz.charts import distribution_figure, make_vertical_line
from facefuse_lib.viz.explorer import Control, explore, show
from facefuse_lib.viz.faces import draw_failure_marker
from facefuse_lib.viz.panels import Panels, Picture
from facefuse_lib.viz.theme import FAINT, GENUINE, GREY, IMPOSTOR, PINK, RED, SEQUENTIAL, figure

ScoresByModality = Mapping[str, Scores]  # Keys: "2D" and "3D".


def _render_capture(face: FaceImages, caption: str) -> list[Picture]:
    """Return a capture's grey image and depth image, or a failure marker."""
    if face.failure:
        return [draw_failure_marker(caption, 118)]
    return [
        Picture(face.image("2D"), f"{caption}: 2D", (0, 255), width=118),
        Picture(face.image("3D"), f"{caption}: 3D", (-60, 10), SEQUENTIAL, 118),
    ]


def show_presentation_attack(enrolled: FaceImages, presented: FaceImages) -> None:
    """Show a subject's enrolment images, and those of a presentation attack with a photograph."""
    show(
        [*_render_capture(enrolled, "Enrolled"), *_render_capture(presented, "Attack")],
        "Grey and depth images of an enrolled person, and of a photograph of them. The grey images "
        "are alike. The photograph's depth image is one flat colour.",
    )


def _format_interval(rate: Interval) -> str:
    """Return a rate and its confidence interval as percentages."""
    return f"{100 * rate.estimate:.2f} ({100 * rate.low:.2f}\N{EN DASH}{100 * rate.high:.2f})"


def explore_group_error_rates(
    scores: Mapping[str, Comparisons],
    rates: Mapping[float, Mapping[str, Mapping[str, Interval]]],
) -> None:
    """Explore each group's score distributions, and `rates[threshold][group][metric]`."""

    def draw(threshold: float, group: str) -> Panels:
        histograms = distribution_figure(
            scores[group],
            (-4, 10),
            42,
            title=f"Synthetic scores: {group}",
            yaxis_range=[0, 22],
            shapes=[make_vertical_line(threshold, color=RED, dash="dash")],
        )
        table = pd.DataFrame(rates[threshold]).T.map(_format_interval)
        return [histograms, table.add_suffix(" (%)")]

    explore(
        draw,
        alt="Genuine and impostor scores of one synthetic group, with the threshold as a dashed "
        "line, and a table of every group's error rates. B has the highest FMR, and C the highest "
        "FNMR.",
        threshold=Control(rates, "Threshold", start=3.0),
        group=Control(scores, "Group"),
    )


def explore_attacks(
    presentations: Mapping[str, Sequence[FaceImages]],
    scores: Mapping[str, ScoresByModality],
    truth: Truth,
    thresholds: Mapping[str, float],
    compute_margins: Callable[[str, ScoresByModality], np.ndarray],
    accepted_counts: pd.DataFrame,
) -> None:
    """Explore attack scores and each method's acceptance region.

    The first entry of `presentations` holds the bona fide presentations.
    """
    bona_fide, *attack_types = presentations

    def make_trace(kind: str, comparison_type: str, name: str, **marker: object) -> go.Scatter:
        x, y = (
            getattr(comparisons(scores[kind][modality], truth), comparison_type)
            / thresholds[modality]
            for modality in thresholds
        )
        return go.Scatter(x=x, y=y, name=name, mode="markers", marker=marker)

    impostor_trace = make_trace(bona_fide, "impostor", "impostors", color=IMPOSTOR, size=4)
    genuine_trace = make_trace(bona_fide, "genuine", "bona fide", color=GENUINE, size=8)
    attack_traces = {
        kind: make_trace(kind, "genuine", "attacks", color=PINK, size=9, symbol="x")
        for kind in attack_types
    }
    traces = [impostor_trace, genuine_trace, *attack_traces.values()]
    x, y = (np.concatenate([trace[axis] for trace in traces]) for axis in "xy")
    x_values = np.linspace(0.8 * np.nanmin(x), 1.05 * np.nanmax(x), 60)
    y_values = np.geomspace(0.8 * np.nanmin(y), 1.2 * np.nanmax(y), 60)
    grids = zip(thresholds, np.meshgrid(x_values, y_values), strict=True)
    grid_scores = {name: Scores.distances(thresholds[name] * grid) for name, grid in grids}

    @cache
    def make_region(method: str) -> go.Contour:
        return go.Contour(
            x=x_values,
            y=y_values,
            z=compute_margins(method, grid_scores).astype(np.float32),
            contours={"type": "constraint", "operation": "<", "value": 0},
            name="accepted",
            fillcolor=FAINT,
            line_color=GREY,
            hoverinfo="skip",
        )

    def draw(attack: str, method: str) -> Panels:
        count_text = f"{accepted_counts[attack][method]} of {len(presentations[attack])}"
        plot = figure(
            *(make_region(method), impostor_trace, genuine_trace, attack_traces[attack]),
            title=f"{method} accepts {count_text} simulated attacks",
            x="2D distance / threshold",
            y="3D distance / threshold",
            xaxis_range=x_values[[0, -1]],
            yaxis={
                "type": "log",
                "range": np.log10(y_values[[0, -1]]),
                "tickvals": [0.5, 1, 2, 5, 10],
            },
            height=400,
        )
        return [plot, *_render_capture(presentations[attack][0], attack.capitalize())]

    explore(
        draw,
        alt="A scatter plot of 2D and 3D distances from the claimed identity, with a shaded "
        "acceptance region. Photographs lie far above the bona fide presentations, make-up lies "
        "among the impostors, and masks are as low as the bona fide ones, but further right.",
        attack=Control(attack_types, "Attack"),
        method=Control(["2D", "3D", "SUM", "MIN", "MAX", "AND", "OR"], "Method", start="SUM"),
    )


def show_rates(table: pd.DataFrame, alt: str) -> None:
    """Show fractions as percentages, with one row per method and one column per presentation."""
    show(table.map("{:.0%}".format).rename(columns={"photograph": "photo"}), alt)


def show_morph(first: FaceImages, morph: FaceImages, second: FaceImages) -> None:
    """Show the depth images of two subjects, with that of their morph between them."""
    faces = {"Subject 1": first, "Morph": morph, "Subject 2": second}
    show(
        [_render_capture(face, caption)[-1] for caption, face in faces.items()],
        "Three depth images. The middle one is a blend of the other two.",
    )
