"""The figures of chapter 21: a modern network. They show images of simulated faces only."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from facefuse_lib.course.figures.probe_tables import apply_method_colours, show_accuracy_intervals
from facefuse_lib.course.figures.significance import format_paired_test
from facefuse_lib.evaluation.uncertainty import PairedTest
from facefuse_lib.evaluation.verification import equal_error_rate
from facefuse_lib.scores import Comparisons
from facefuse_lib.viz.charts import assign_distinct_styles, distribution_figure
from facefuse_lib.viz.explorer import Control, explore, show
from facefuse_lib.viz.panels import Panels, Picture
from facefuse_lib.viz.theme import BLUE, GREY, ORANGE, figure

__all__ = ["show_accuracy_intervals"]

TrainingResult = tuple[np.ndarray, Comparisons, Comparisons]
"""A toy network's weights, and its cosine similarities on training and on test subjects."""


def show_face_crops(pictures: Sequence[np.ndarray], cosines: Sequence[float]) -> None:
    """Show a reference, a mated probe and a non-mated probe, with their cosine similarities."""
    captions = ["Reference", f"Mated probe: {cosines[0]:.2f}", f"Non-mated probe: {cosines[1]:.2f}"]
    show(
        [Picture(*pair, width=170) for pair in zip(pictures, captions, strict=True)],
        "Three simulated faces: one from the front, the same one rotated and lit from the other "
        "side, and another from the front.",
    )


def _plot_cosine_distributions(pairs: Comparisons, label: str) -> go.Figure:
    """Return histograms of genuine and impostor cosine similarities, on fixed axes."""
    title = f"{label}: EER {equal_error_rate(pairs):.1%}"
    return distribution_figure(pairs, (-1, 1), 20, title=title, x="Cosine", yaxis_range=[0, 102])


def explore_margins(train: Callable[..., TrainingResult], start: float) -> None:
    """Explore the cosine similarities that `train(margin=...)` returns."""

    def draw(margin: float) -> Panels:
        _, training_pairs, test_pairs = train(margin=margin)
        return [
            _plot_cosine_distributions(training_pairs, "Training people"),
            _plot_cosine_distributions(test_pairs, "New people"),
        ]

    explore(
        draw,
        alt="Histograms of genuine and impostor cosines, for the training people and for new "
        "people. A margin pushes the training people's genuine cosines towards 1.",
        margin=Control(sorted({0, 0.1, 0.2, 0.3, 0.4, 0.6, start}), "Margin", start=0),
    )


def _compute_input_importance(weights: np.ndarray) -> np.ndarray:
    """Return each input's percentage of the toy network's sum of squared weights."""
    return 100 * (weights**2).sum(axis=1) / (weights**2).sum()


def _plot_input_importance(weights: np.ndarray, **layout: Any) -> go.Figure:
    """Return a bar chart of input importance. The first half of the inputs encodes the face."""
    face_importance, light_importance = np.split(_compute_input_importance(weights), 2)
    return figure(
        go.Bar(x0=1, y=face_importance, name="face", marker_color=BLUE),
        go.Bar(x0=1 + len(face_importance), y=light_importance, name="light", marker_color=ORANGE),
        title=f"The light gets {light_importance.sum():.0f}% of the squared weights",
        x="Input",
        y="Squared weights (%)",
        **layout,
    )


def explore_training_set_sizes(results: Mapping[int, TrainingResult]) -> None:
    """Explore toy networks by number of training subjects, which are the keys of `results`."""
    counts = list(results)
    y_max = max(_compute_input_importance(result[0]).max() for result in results.values())
    training_eers = [100 * equal_error_rate(pairs) for _, pairs, _ in results.values()]
    test_eers = [100 * equal_error_rate(pairs) for _, _, pairs in results.values()]

    def draw(count: int) -> Panels:
        marker = {"symbol": "circle-open", "size": 20, "color": GREY}
        eer_plot = figure(
            go.Scatter(x=counts, y=test_eers, name="new people", line_color=BLUE),
            go.Scatter(
                x=counts, y=training_eers, name="training people", line_color=GREY, line_dash="dot"
            ),
            go.Scatter(
                x=[count], y=[test_eers[counts.index(count)]], marker=marker, showlegend=False
            ),
            title=f"EER on new people: {test_eers[counts.index(count)]:.1f}%",
            x="Training people",
            y="EER (%)",
            xaxis={"type": "log", "tickvals": counts},
        )
        return [eer_plot, _plot_input_importance(results[count][0], yaxis_range=[0, 1.05 * y_max])]

    explore(
        draw,
        alt="The EER on new people falls as training people are added, beside bars of the weight "
        "on each input, in which the light's share shrinks.",
        count=Control(counts, "Training people"),
    )


def explore_crops(get_images: Callable[[int], Sequence[np.ndarray]]) -> None:
    """Explore the photograph, the full crop and the masked crop that `get_images(yaw)` returns."""
    captions = ["Photograph", "The whole crop", "The face alone"]
    explore(
        lambda yaw: [
            Picture(*pair, width=170) for pair in zip(get_images(yaw), captions, strict=True)
        ],
        alt="A photograph of a simulated head with some roll, and two upright crops of it. In the "
        "second all but the face is black. The yaw remains.",
        yaw=Control([0, 20, 40], "Yaw (degrees)", start=20),
    )


def show_paired_tests(tests: Mapping[str, PairedTest]) -> None:
    """Show a table with one row per paired test."""
    rows = [format_paired_test(test) for test in tests.values()]
    show(pd.DataFrame(rows, list(tests)), "The gain from adding the network, with its interval.")


def show_accuracy_by_angle(rates: pd.DataFrame) -> None:
    """Plot recorded accuracies, given with shape (rotation angle bins, methods)."""
    lines = [
        go.Scatter(x=list(rates.index), y=100 * rates[name], **trace_style)
        for name, trace_style in assign_distinct_styles(list(rates)).items()
    ]
    plot = figure(
        *lines,
        x="Rotation (degrees)",
        y="Rank-1 (%)",
        yaxis_range=[0, 100],
    )
    show(
        apply_method_colours(plot),
        "Every single matcher loses accuracy as the head rotates. Their sum loses far less.",
    )


def show_shortcut_learning(result: TrainingResult) -> None:
    """Show a toy network's training and test cosine similarities, and its input importance."""
    weights, training_pairs, test_pairs = result
    show(
        [
            _plot_cosine_distributions(training_pairs, "Training people"),
            _plot_cosine_distributions(test_pairs, "New people"),
            _plot_input_importance(weights),
        ],
        "The training people's cosines are well apart and new people's overlap. Much of the "
        "network's weight is on the light.",
    )
