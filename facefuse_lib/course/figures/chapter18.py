"""The figures of chapter 18: your own scans, photographs, scores and methods."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from facefuse_lib.course.figures.windows import render_boxes
from facefuse_lib.data.export import as_printed
from facefuse_lib.recogniser.recogniser import Answer
from facefuse_lib.registration.correspondence import RegisteredFace
from facefuse_lib.registration.face_detection import Detection, Photograph, load_photograph
from facefuse_lib.registration.images import FaceImages
from facefuse_lib.studies.results import Study
from facefuse_lib.viz.charts import interval_figure
from facefuse_lib.viz.explorer import Control, explore, show
from facefuse_lib.viz.faces import draw_failure_marker, face_picture
from facefuse_lib.viz.panels import Panels, Picture
from facefuse_lib.viz.report import draw_thumbnails
from facefuse_lib.viz.theme import BLUE, GREY, RED, figure

MAX_POINTS = 2500
MAX_FACES = 24


def _plot_projection(points: np.ndarray, x_axis: str, units: str, **layout: Any) -> go.Figure:
    """Return a plot of y against the coordinate `x_axis`, for at most `MAX_POINTS` points."""
    sample = np.random.default_rng(0).permutation(points)[:MAX_POINTS].astype(np.float32)
    marker_trace = go.Scatter(x=sample[:, "xyz".index(x_axis)], y=sample[:, 1], mode="markers")
    marker_trace.update(marker={"size": 2.5, "color": BLUE}, hoverinfo="skip")
    plot = figure(marker_trace, x=f"{x_axis} ({units})", y=f"y ({units})", height=300, **layout)
    return plot.update_yaxes(scaleanchor="x")


def show_coordinate_frames(expected: np.ndarray, actual: np.ndarray) -> None:
    """Show one scan from the front, in the library's coordinate frame and in the file's."""
    show(
        [
            _plot_projection(expected, "x", "mm", title="What the library expects"),
            _plot_projection(actual, "x", "file units", title="What the file holds"),
        ],
        "Two front views of one simulated scan. In the first the head is upright and hundreds of "
        "units tall. In the second it is upside down and less than a unit tall.",
    )


def explore_frames(results: Mapping[str, tuple[np.ndarray, RegisteredFace]]) -> None:
    """Explore a scan's points and registered face, for each coordinate frame in `results`."""
    axis_limits = {
        "xaxis": {"range": [-190, 190], "constrain": "domain"},
        "yaxis": {"range": [-220, 220], "constrain": "domain"},
    }

    def draw(frame: str) -> Panels:
        points, face = results[frame]
        centred = points - np.quantile(points, [0.02, 0.98], axis=0).mean(axis=0)
        return [
            _plot_projection(centred, "x", "mm", title="From the front").update_layout(axis_limits),
            _plot_projection(centred, "z", "mm", title="From the side").update_layout(axis_limits),
            face_picture(face, "Registration"),
        ]

    explore(
        draw,
        alt="The volunteer's scan from the front and the side under the chosen axes and units, "
        "with the registered face or a cross. It registers in metres with a camera's axes.",
        frame=Control(results, "Axes and units"),
    )


def show_registered_probes(study: Study) -> None:
    """Show a study's first `MAX_FACES` probes, and all that failed to register."""
    names = [*study.probes[:MAX_FACES], *(name for name in study.probes if name in study.failures)]
    show(
        draw_thumbnails({name: study.faces[name] for name in names}),
        "The probes after registration. One that failed is a cross; the rest are frontal faces.",
    )


def show_results(title: str, table: pd.DataFrame) -> None:
    """Show a study's table, formatted as on the command line."""
    show([title, as_printed(table)], f"{title}: a row for each method.")


def explore_candidate_lists(answers: Mapping[str, Mapping[str, Answer]], mate_id: str) -> None:
    """Explore each recogniser's scores for each probe, against a threshold."""
    scores = [
        score
        for recogniser in answers.values()
        for result in recogniser.values()
        for _, score in result.ranking
    ]
    y_range = [min(scores) - 0.3, max(*scores, 5) + 0.3]

    def draw(recogniser: str, threshold: float) -> Panels:
        plots = []
        for probe_name, answer in answers[recogniser].items():
            ranking = dict(sorted(answer.ranking))
            decision = answer.ranking[0][0] if answer.score >= threshold else "nobody"
            colours = [BLUE if subject_id == mate_id else GREY for subject_id in ranking]
            bar_trace = go.Bar(x=list(ranking), y=list(ranking.values()), marker_color=colours)
            title = f"{probe_name.capitalize()}: identified as {decision}"
            plot = figure(bar_trace, title=title, y="Score", yaxis_range=y_range, height=220)
            plots.append(plot.add_hline(threshold, line={"color": RED, "dash": "dash"}))
        return plots

    explore(
        draw,
        alt="Three probes' scores against each enrolled person, with a threshold. The neutral "
        "probe's mated score is high, and lower with puffed cheeks. Non-mated scores are all low.",
        recogniser=Control(answers, "Recogniser"),
        threshold=Control([0.5, 1, 2, 3, 4, 5], "Threshold", start=3, live=np.arange(21) / 4),
    )


def _render_grey_image(face: FaceImages, caption: str) -> Picture:
    """Return the grey image of `face`, or a failure marker."""
    if face.failure:
        return draw_failure_marker(caption, 118)
    return Picture(face.image("2D"), caption, (0, 255), width=118)


def show_alignment(
    photograph: Photograph, detections: Sequence[Detection], aligned: FaceImages
) -> None:
    """Show a photograph with its detections outlined, and the aligned face."""
    boxes = [detection.box for detection in detections]
    show(
        [
            render_boxes(load_photograph(photograph), boxes, f"Faces detected: {len(boxes)}"),
            _render_grey_image(aligned, "Aligned"),
        ],
        "A photograph with a box around each detected face, and the aligned face in grey.",
    )


def explore_preprocessing(
    images: Mapping[str, Sequence[Sequence[FaceImages]]], rates: pd.DataFrame
) -> None:
    """Explore three subjects' (reference, probe) `images` by method, and show the `rates`."""

    def draw(method: str) -> Panels:
        pictures = [
            _render_grey_image(face, f"{role} {index + 1}")
            for index, pair in enumerate(images[method][:3])
            for role, face in zip(("Reference", "Probe"), pair, strict=True)
        ]
        return [*pictures, rates.map("{:.0%}".format)]

    explore(
        draw,
        alt="Two simulated photographs of each of three people, as the matcher receives them. "
        "Only after alignment are the eyes on the same pixels. A table gives each method's rates.",
        method=Control(images, "Preprocessing"),
    )


def show_intervals(study: Study, methods: Sequence[str]) -> None:
    """Show the rank-1 accuracies of `methods`, with confidence intervals."""
    show(
        interval_figure({name: study.interval(name) for name in methods}, title=study.title),
        "Rank-1 accuracy with 95% intervals for PC, PRO, our matcher, SUM and our rule.",
    )
