"""The figures of chapter 14: boosting a matcher."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from PIL import Image

from facefuse_lib.course.figures.windows import (
    compute_mean_face,
    make_round_control,
    parse_colour,
    plot_eer_by_round,
    render_boxes,
    render_capture,
    render_rgb,
    render_window_weights,
    show_paired_tests,
    show_rates_and_gains,
    show_recorded_ranges,
)
from facefuse_lib.evaluation import cmc
from facefuse_lib.evaluation.uncertainty import PairedTest
from facefuse_lib.features.adaboost import Stump
from facefuse_lib.features.stump_search import LEVELS
from facefuse_lib.matchers.boosted import BoostedModel, WindowVote
from facefuse_lib.registration.cascade import Box
from facefuse_lib.registration.face_detection import Detection
from facefuse_lib.registration.images import FaceImages, Modality
from facefuse_lib.scores import Comparisons, Scores
from facefuse_lib.viz.charts import (
    cmc_figure,
    distribution_figure,
    make_vertical_line,
)
from facefuse_lib.viz.explorer import Control, explore, show
from facefuse_lib.viz.panels import Panels, Picture
from facefuse_lib.viz.theme import GENUINE, GREEN, GREY, IMPOSTOR, RED, colour, figure

__all__ = ["show_recorded_ranges"]

History = Sequence[tuple[Stump, np.ndarray]]  # Each round's stump and updated weights.
DecisionFunction = Callable[[History, np.ndarray], np.ndarray]
MODALITIES: tuple[Modality, ...] = ("3D", "2D")
BLOCK_SHAPE = (19, 16)  # In pixels.
GRID_REGION = np.s_[2:135, 3:115]  # The pixels that the 7 x 7 blocks cover.
DASHED_LINE = {"color": GREY, "dash": "dash"}


def show_block_decisions(
    probe: FaceImages, mate: FaceImages, non_mate: FaceImages, prefers_mate: np.ndarray
) -> None:
    """Show three depth images, and which of the 49 blocks are nearer `mate` than `non_mate`."""
    mask = np.kron(prefers_mate.reshape(7, 7), np.ones(BLOCK_SHAPE))[..., None]
    tint = np.where(mask, parse_colour(GENUINE), parse_colour(IMPOSTOR))
    tinted = 0.55 * tint + 0.5 * render_rgb(probe, "3D")[GRID_REGION]
    tinted[:: BLOCK_SHAPE[0]] = 255
    tinted[:, :: BLOCK_SHAPE[1]] = 255
    show(
        [
            render_capture(probe, "3D", "The probe"),
            render_capture(mate, "3D", "Its mate"),
            render_capture(non_mate, "3D", "The strongest non-mate"),
            Picture(tinted, "Blue: mate. Orange: non-mate"),
        ],
        "A probe, two references, and the 49 blocks coloured by which reference is nearer.",
    )


def _plot_decision_regions(
    points: np.ndarray,
    labels: np.ndarray,
    history: History,
    decision_function: DecisionFunction,
    title: str,
) -> go.Figure:
    """Return a plot of the decision regions and of `points`, sized by their final weights."""
    grid = np.dstack(np.meshgrid(range(LEVELS), range(LEVELS)))
    region = go.Heatmap(
        z=(decision_function(history, grid) > 0).astype(np.uint8), zmin=0, zmax=1, opacity=0.22
    )
    region.update(colorscale=[(0, IMPOSTOR), (1, GENUINE)], showscale=False, hoverinfo="skip")
    sizes = 3 + 70 * np.sqrt(history[-1][1])
    traces = []
    for label, trace_colour, symbol in ((1, GENUINE, "circle"), (-1, IMPOSTOR, "diamond")):
        x, y = points[labels == label].T
        marker = {
            "color": trace_colour,
            "symbol": symbol,
            "size": sizes[labels == label],
            "line_width": 0,
        }
        traces.append(go.Scatter(x=x, y=y, mode="markers", name=f"{label:+}", marker=marker))
    axis = {"range": [-0.5, LEVELS - 0.5], "showgrid": False}
    return figure(
        region, *traces, title=title, x="Feature 1", y="Feature 2", xaxis=axis, yaxis=axis
    )


def explore_toy_boosting(
    points: np.ndarray, labels: np.ndarray, history: History, decision_function: DecisionFunction
) -> None:
    """Explore boosting on two features, by round."""

    def draw(rounds: int) -> Panels:
        stump = history[rounds - 1][0]
        error_count = np.sum(np.sign(decision_function(history[:rounds], points)) != labels)
        title = (
            f"The stump's weighted error is {stump.error:.2f}. "
            f"The strong classifier's training errors: {error_count} of {len(points)}"
        )
        plot = _plot_decision_regions(points, labels, history[:rounds], decision_function, title)
        add_line = plot.add_hline if stump.feature else plot.add_vline
        return add_line(stump.threshold + 0.5, line=DASHED_LINE)

    explore(
        draw,
        alt="Two classes split by a diagonal. Round by round, the boosted boundary becomes a "
        "staircase and the weight concentrates on the points beside it.",
        rounds=make_round_control(len(history), start=1),
    )


def explore_stumps(
    faces: Sequence[FaceImages],
    labels: np.ndarray,
    corners: Mapping[str, tuple[int, int]],
    best_stumps: Mapping[tuple[Modality, str, str], tuple[Stump, np.ndarray]],
) -> None:
    """Explore the best stump and the quantised features, by modality, window and weak learner."""
    background = compute_mean_face(faces)

    def draw(modality: Modality, window_name: str, learner: str) -> Panels:
        stump, levels = best_stumps[modality, window_name, learner]
        plot = distribution_figure(
            Comparisons(levels[labels > 0], levels[labels < 0]),
            limits=(-0.5, LEVELS - 0.5),
            bins=LEVELS,
            title=f"The best threshold (dashed) has weighted error {stump.error:.2f}",
            x="Feature value (quantised level)",
            height=290,
            shapes=[make_vertical_line(stump.threshold + 0.5, **DASHED_LINE)],
        )
        plot.layout.yaxis.range = [0, max(25, *(1.05 * trace.y.max() for trace in plot.data))]
        window = WindowVote(modality, *corners[window_name], None, 0, 0, 0)
        return [
            render_window_weights(background, modality, [window], "The window, on the mean face"),
            plot,
        ]

    modalities, window_names, learners = map(dict.fromkeys, zip(*best_stumps, strict=True))
    explore(
        draw,
        alt="One window on the face, and the overlapping levels of genuine and impostor pairs.",
        modality=Control(modalities, "Modality"),
        window_name=Control(window_names, "Window"),
        learner=Control(learners, "Weak learner"),
    )


def explore_boosting_rounds(
    faces: Sequence[FaceImages],
    models: Mapping[Modality, BoostedModel],
    training_eers: Mapping[Modality, Sequence[float]],
) -> None:
    """Explore each model's selected windows, and its training and validation EER by round."""
    background = compute_mean_face(faces)

    def draw(modality: Modality, rounds: int) -> Panels:
        model = models[modality]
        training_eer, validation_eer = 100 * np.array(
            [training_eers[modality], model.validation_eer]
        )
        trace_colour = colour(f"BOOST-{modality}")
        votes = model.votes[:rounds]
        curves = [
            go.Scatter(x0=1, y=validation_eer, name="validation", line_color=trace_colour),
            go.Scatter(x0=1, y=training_eer, name="training", line={"color": GREY, "dash": "dot"}),
        ]
        title = f"This round's stump has weighted error {votes[-1].error:.2f}"
        return [
            render_window_weights(
                background, modality, votes, "Windows so far; the newest is outlined"
            ),
            plot_eer_by_round(curves, rounds, title),
        ]

    explore(
        draw,
        alt="Windows on a mean face, beside the EER by round. It falls to nearly zero for "
        "the training subjects, and stays higher for the validation subjects.",
        modality=Control(models, "Modality"),
        rounds=make_round_control(min(len(model.votes) for model in models.values()), start=5),
    )


def show_baseline_cmcs(scores: Mapping[str, Scores], truth: Mapping[str, str]) -> None:
    """Show the CMCs of boosting, unboosted LBP and PCA, with one plot per modality."""
    plots = []
    for modality in MODALITIES:
        names = [f"{family}-{modality}" for family in ("BOOST", "LBP", "PCA")]
        plot = cmc_figure({name: cmc(scores[name], truth) for name in names}, 10, title=modality)
        control_style = {"line": {"color": GREEN, "dash": "dash"}, "marker_color": GREEN}
        plots.append(plot.update_traces(control_style, selector=1, marker_symbol="diamond"))
    y_min = min(trace.y[0] for plot in plots for trace in plot.data) - 3
    show(
        [plot.update_yaxes(range=[y_min, 101]) for plot in plots],
        "CMC curves. Boosting is above PCA in both modalities. Unboosted LBP is near PCA in 3D, "
        "and near boosting in 2D.",
    )


def show_baseline_tests(tests: Mapping[str, PairedTest]) -> None:
    """Show boosting's paired test against each baseline, which is a key of `tests`."""
    show_paired_tests(
        {f"over {name}": test for name, test in tests.items()},
        "Paired tests of rank-1 accuracy: boosting against its baselines.",
    )


def show_feature_comparison(tests: Mapping[str, PairedTest], rank1: Mapping[str, float]) -> None:
    """Show the rank-1 accuracy of each variant in `tests`, and its gain over chi-square."""
    show_rates_and_gains(
        pd.DataFrame({"rank-1": {name: rank1[name] for name in tests}}),
        list(tests.values()),
        "The accuracy with bins and with mean subtraction, each tested against chi-square.",
    )


def explore_face_detection(
    scenes: Mapping[str, np.ndarray],
    candidates: Mapping[tuple[str, int], Sequence[Box]],
    detections: Mapping[str, Sequence[Detection]],
) -> None:
    """Explore the cascade's candidates by (scene, minimum neighbours), beside the detections."""

    def draw(scene: str, min_neighbours: int) -> Panels:
        photograph = Image.fromarray(scenes[scene])
        boxes = candidates[scene, min_neighbours]
        verified = [detection.box for detection in detections[scene]]
        return [
            render_boxes(photograph, boxes, f"The cascade's candidates: {len(boxes)}"),
            render_boxes(photograph, verified, f"Verified by detect_faces: {len(verified)}"),
        ]

    explore(
        draw,
        alt="A simulated photograph with the cascade's candidates outlined, and again with the "
        "verified faces. Boxes on the clutter disappear as more neighbours are required.",
        scene=Control(scenes, "Scene"),
        min_neighbours=Control(sorted({count for _, count in candidates}), "Minimum neighbours"),
    )


def show_label_noise(
    points: np.ndarray,
    labels: np.ndarray,
    history: History,
    decision_function: DecisionFunction,
    total_weights: np.ndarray,
) -> None:
    """Show boosting with mislabelled examples.

    `total_weights` has shape (2, rounds): their total weight with incorrect labels, and with
    correct labels.
    """
    title = f"After {len(history)} rounds, with the wrong labels"
    dotted_line = {"color": GREY, "dash": "dot"}
    weight_plot = figure(
        go.Scatter(x0=1, y=100 * total_weights[0], name="wrong labels", line_color=RED),
        go.Scatter(x0=1, y=100 * total_weights[1], name="correct labels", line=dotted_line),
        title="The three examples' total weight",
        x="Round",
        y="Share of all weight (%)",
    )
    show(
        [_plot_decision_regions(points, labels, history, decision_function, title), weight_plot],
        "Mislabelled points in the corners grow large, and take a large share of the weight.",
    )
