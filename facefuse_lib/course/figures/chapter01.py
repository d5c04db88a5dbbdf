"""The figures of chapter 1: scores and errors."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from scipy.special import ndtri

from facefuse_lib.evaluation.open_set import OpenSetRates
from facefuse_lib.evaluation.resampling import MetricInterval
from facefuse_lib.evaluation.uncertainty import Interval
from facefuse_lib.evaluation.verification import ErrorCurve, error_curve, error_rates
from facefuse_lib.registration.correspondence import RegisteredFace
from facefuse_lib.scores import Comparisons
from facefuse_lib.viz.charts import (
    cmc_figure,
    det_figure,
    distribution_figure,
    interval_figure,
    make_vertical_line,
)
from facefuse_lib.viz.explorer import Control, explore, show
from facefuse_lib.viz.faces import face_picture
from facefuse_lib.viz.panels import Panels
from facefuse_lib.viz.theme import GENUINE, GREY, IMPOSTOR, RED, figure, style

DISTANCE_LIMITS = (0, 4)  # Histogram range, in mm.


class Reference(NamedTuple):
    """A gallery face, with its identity and its distance from a probe in mm."""

    identity: str
    face: RegisteredFace
    distance: float


def show_misidentified_probe(probe: RegisteredFace, mate: Reference, non_mate: Reference) -> None:
    """Show a probe, its mated reference and its strongest non-mated reference."""
    pictures = [face_picture(probe, f"New scan of {mate.identity}", 170)]
    for identity, face, distance in (mate, non_mate):
        pictures.append(face_picture(face, f"Stored {identity}: {distance:.2f} mm", 170))
    show(
        pictures,
        "Three similar shaded face shapes: a new scan, a stored scan of the same person, and the "
        "nearest stored scan of another person.",
    )


def explore_thresholds(pairs: Comparisons) -> None:
    """Explore the score distributions, FMR and FNMR at each threshold."""
    sweep = error_curve(pairs, np.linspace(*DISTANCE_LIMITS, 161))
    fnmr = go.Scatter(x=sweep.thresholds, y=100 * sweep.fnmr, name="FNMR", line_color=GENUINE)
    fmr = go.Scatter(x=sweep.thresholds, y=100 * sweep.fmr, name="FMR", line_color=IMPOSTOR)
    fmr.update(line_dash="dot")

    def draw(threshold: float) -> Panels:
        operating_point = error_rates(pairs, threshold)
        shapes = [make_vertical_line(threshold, color=RED, width=2)]
        histograms = distribution_figure(
            pairs,
            DISTANCE_LIMITS,
            40,
            title="Scores left of the line are matches",
            x="Distance (mm)",
            shapes=shapes,
        )
        rate_plot = figure(
            fnmr,
            fmr,
            title="The two error rates",
            x="Threshold (mm)",
            y="Error rate (%)",
            shapes=shapes,
        )
        return [
            f"Simulated scans: FMR {operating_point.fmr:.2%}, FNMR {operating_point.fnmr:.1%}.",
            histograms,
            rate_plot,
        ]

    explore(
        draw,
        alt="Overlapping histograms of genuine and impostor distances, beside curves of FMR rising "
        "and FNMR falling with the threshold. A vertical line marks the chosen threshold in both.",
        threshold=Control(
            np.arange(6, 31, 2) / 10, "Threshold (mm)", start=1.0, live=np.arange(10, 61) / 20
        ),
    )


def show_roc_and_det(pairs: Comparisons, curve: ErrorCurve, eer: float) -> None:
    """Show the ROC and DET curves, with the EER marked on both."""
    eer_style = {"mode": "markers", "name": "EER", "marker": {"color": RED, "size": 10}}
    roc = figure(
        go.Scatter(x=100 * curve.fmr, y=100 * (1 - curve.fnmr), mode="lines", **style("PC")),
        go.Scatter(x=[100 * eer], y=[100 * (1 - eer)], **eer_style),
        title="ROC: upper left is better",
        x="False match rate (%)",
        y="100 \N{MINUS SIGN} FNMR (%)",
    )
    det = det_figure({"PC": pairs}, title="DET: lower left is better")
    det.add_scatter(x=[ndtri(eer)], y=[ndtri(eer)], hoverinfo="name", **eer_style)
    show(
        [roc, det],
        "The ROC of the point-cloud matcher is near the upper left corner. The DET shows the same "
        "data as a falling line. A dot on each marks where the two error rates are equal.",
    )


def show_rate_intervals(intervals: Mapping[str, MetricInterval]) -> None:
    """Show each error rate with its 95% confidence interval."""
    bounds = {name: Interval(*interval[:3]) for name, interval in intervals.items()}
    plot = interval_figure(bounds, x="Error rate (%)", height=170, xaxis_rangemode="tozero")
    plot.update_yaxes(autorange=False, range=[len(bounds) - 0.5, -0.5])
    show(plot, "The FMR and the FNMR as points, each with a horizontal error bar.")


def explore_gallery_sizes(
    evaluate_gallery: Callable[[int], tuple[Comparisons, np.ndarray]], subject_count: int
) -> None:
    """Explore identification accuracy by gallery size.

    `evaluate_gallery(size)` returns the mated and strongest non-mated distances, and the CMC.
    """
    # The full gallery determines the axis limits.
    full_gallery_pairs, full_gallery_cmc = evaluate_gallery(subject_count)
    min_accuracy = 100 * full_gallery_cmc[0]
    y_max = max(
        trace.y.max() for trace in distribution_figure(full_gallery_pairs, DISTANCE_LIMITS, 40).data
    )

    def draw(size: int) -> Panels:
        pairs, cmc = evaluate_gallery(size)
        histograms = distribution_figure(
            pairs, DISTANCE_LIMITS, 40, title="Distances that decide rank 1", x="Distance (mm)"
        )
        histograms.data[0].name = "mate"
        histograms.data[1].name = "strongest non-mate"
        cmc_plot = cmc_figure({"PC": cmc}, 10, title="CMC", yaxis_range=[min_accuracy - 2, 100.5])
        return [
            f"Rank-1 accuracy {cmc[0]:.1%}, in simulated galleries of {size} subjects.",
            histograms.update_yaxes(range=[0, 1.1 * y_max]),
            cmc_plot.update_xaxes(dtick=1, range=[0.5, 10.5]),
        ]

    sizes = [size for size in (2, 5, 10, 20, 50) if size < subject_count] + [subject_count]
    explore(
        draw,
        alt="Histograms of each probe's distance to its mate and to its strongest non-mate, beside "
        "the CMC. As the gallery grows, the histograms overlap more and the CMC falls.",
        size=Control(
            sizes, "Gallery size (subjects)", start=subject_count, live=range(2, subject_count)
        ),
    )


def show_fpir_by_gallery_size(measured: np.ndarray, predicted: np.ndarray) -> None:
    """Show FPIR for gallery sizes 1, 2, ...: measured, and assuming independent comparisons."""
    predicted_line = {"color": GREY, "dash": "dash"}
    plot = figure(
        go.Scatter(x0=1, y=100 * measured, name="measured", mode="lines", line_color=RED),
        go.Scatter(
            x0=1, y=100 * predicted, name="if independent", mode="lines", line=predicted_line
        ),
        x="Gallery size (subjects)",
        y="FPIR (%)",
    )
    show(plot, "Two curves of FPIR, measured and predicted. Both rise as the gallery grows.")


def show_open_set_rates(rates_by_target: Mapping[str, OpenSetRates]) -> None:
    """Show the threshold, FPIR and FNIR for each target rate."""
    rows = [
        [f"{rates.threshold:.2f} mm", f"{rates.fpir:.1%}", f"{rates.fnir:.1%}"]
        for rates in rates_by_target.values()
    ]
    show(
        pd.DataFrame(rows, index=list(rates_by_target), columns=["Threshold", "FPIR", "FNIR"]),
        "A table of FPIR and FNIR at two thresholds.",
    )
