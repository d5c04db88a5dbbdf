"""Face images, window overlays, EER by round and result tables, for chapters 13 to 15 and 18."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from PIL import Image, ImageColor, ImageDraw

from facefuse_lib.course.figures.significance import format_paired_test
from facefuse_lib.evaluation.uncertainty import PairedTest
from facefuse_lib.features.lbp import WINDOW
from facefuse_lib.matchers.boosted import WindowVote
from facefuse_lib.registration.cascade import Box
from facefuse_lib.registration.images import FaceImages, Modality
from facefuse_lib.viz.explorer import Control, show
from facefuse_lib.viz.panels import Picture
from facefuse_lib.viz.theme import GREY, RED, colour, figure

PHOTOGRAPH_WIDTH = 320  # On the page, in pixels.


def parse_colour(css_colour: str) -> np.ndarray:
    """Return the RGB components of `css_colour`, from 0 to 255."""
    return np.array(ImageColor.getrgb(css_colour))


def render_rgb(face: FaceImages, modality: Modality) -> np.ndarray:
    """Return the photograph or the shaded depth image as RGB, of shape (rows, columns, 3)."""
    image = face.image(modality).astype(float)
    if modality == "3D":
        row_gradient, column_gradient = np.gradient(image)
        image = 195 * (
            (1 + 0.4 * column_gradient + 0.5 * row_gradient)
            / np.hypot(1, np.hypot(column_gradient, row_gradient))
        )
    return np.dstack([image.clip(0, 255)] * 3)


def render_capture(face: FaceImages, modality: Modality, caption: str, width: int = 150) -> Picture:
    """Return a captioned picture of one modality of a capture."""
    return Picture(render_rgb(face, modality), caption, width=width)


def compute_mean_face(faces: Sequence[FaceImages]) -> FaceImages:
    """Return the mean depth image and brightened mean photograph of `faces`, as a background."""
    depth = np.mean([face.image("3D") for face in faces], axis=0)
    return FaceImages("mean", depth, 1.3 * np.mean([face.image("2D") for face in faces], axis=0))


def outline_window(
    image: np.ndarray, top: int, left: int, size: tuple[int, int] = WINDOW
) -> np.ndarray:
    """Return a copy of the RGB `image`, with a one-pixel border around the window."""
    height, width = size
    result = image.copy()
    interior = np.s_[top : top + height, left : left + width]
    with_border = np.s_[max(top - 1, 0) : top + height + 1, max(left - 1, 0) : left + width + 1]
    result[with_border] = parse_colour(RED)
    result[interior] = image[interior]
    return result


def render_boxes(photograph: Image.Image, boxes: Sequence[Box], caption: str) -> Picture:
    """Return a reduced copy of the RGB `photograph`, with `boxes` outlined."""
    scale = PHOTOGRAPH_WIDTH / max(photograph.size)
    image = photograph.resize((round(scale * photograph.width), round(scale * photograph.height)))
    for box in boxes:
        offsets = np.array([1 + 1j, 1 - 1j, -1 - 1j, -1 + 1j]) * np.exp(1j * np.radians(box.roll))
        corners = scale * (complex(box.column, box.row) + box.size / 2 * offsets)
        vertices = [(corner.real, corner.imag) for corner in corners]
        ImageDraw.Draw(image).polygon(vertices, outline="yellow", width=2)
    return Picture(np.asarray(image), caption, width=image.width)


def render_window_weights(
    face: FaceImages, modality: Modality, votes: Sequence[WindowVote], caption: str
) -> Picture:
    """Return `face` tinted by the absolute weights of `votes`, with the last window outlined."""
    image = render_rgb(face, modality)
    total_weight = np.zeros((*image.shape[:2], 1))
    for vote in votes:
        if vote.modality == modality:
            total_weight[vote.row :, vote.column :][: WINDOW[0], : WINDOW[1]] += abs(vote.weight)
    alpha = 0.85 * total_weight / (total_weight.max() or 1)
    image = (1 - alpha) * image + alpha * parse_colour(colour(f"BOOST-{modality}"))
    if votes[-1].modality == modality:
        image = outline_window(image, votes[-1].row, votes[-1].column)
    return Picture(image, caption, width=170)


def make_round_control(round_count: int, start: int) -> Control:
    """Return a slider over rounds 1 to `round_count`, with roughly logarithmic options."""
    options = [n for n in (1, 2, 3, 4, 5, 7, 10, 20, 50, 100) if n < round_count] + [round_count]
    return Control(options, "Round", start=min(start, round_count), live=range(1, round_count))


def plot_eer_by_round(curves: Sequence[go.Scatter], rounds: int, title: str) -> go.Figure:
    """Return a plot of EER `curves`, in percent, with a vertical line at `rounds`."""
    y_max = 5 * np.ceil(max(max(curve.y) for curve in curves) / 5 + 0.1)
    line = go.Scatter(x=[rounds] * 2, y=[0, y_max], mode="lines", line_color=GREY, showlegend=False)
    log_round_count = np.log10(max(len(curve.y) for curve in curves))
    axis = {
        "type": "log",
        "range": [-0.05, log_round_count + 0.05],
        "tickvals": [1, 3, 10, 30, 100, 300],
    }
    layout: dict[str, Any] = {"xaxis": axis, "yaxis": {"range": [0, y_max]}, "height": 310}
    return figure(*curves, line, title=title, x="Round", y="EER (%)", **layout)


def show_paired_tests(tests: Mapping[str, PairedTest], alt: str) -> None:
    """Show one row per paired test."""
    show(pd.DataFrame({row: format_paired_test(test) for row, test in tests.items()}).T, alt)


def show_rates_and_gains(rates: pd.DataFrame, tests: Sequence[PairedTest], alt: str) -> None:
    """Show `rates`, given as fractions, with the difference from one paired test on each row."""
    differences = 100 * np.array([test.difference for test in tests])
    table = rates.map("{:.1%}".format)
    table["gain"] = [f"{estimate:+.1f}" for estimate, _, _ in differences]
    table["95% interval"] = [f"{low:+.1f} to {high:+.1f}" for _, low, high in differences]
    show(table, alt)


def show_recorded_ranges(rates: pd.DataFrame) -> None:
    """Show each method's mean and range. `rates` is in percent, with one row per seed."""
    show(
        rates.agg(["mean", "min", "max"]).T.map("{:.1f}".format),
        f"The mean, minimum and maximum recorded accuracy of {', '.join(rates)}.",
    )
