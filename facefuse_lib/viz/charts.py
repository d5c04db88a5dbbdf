"""Interactive Plotly charts of biometric results. Rates are fractions, drawn as percentages.

`plots.py` draws the same curves with Matplotlib.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import plotly.graph_objects as go

from facefuse_lib.evaluation.uncertainty import Interval
from facefuse_lib.scores import Comparisons
from facefuse_lib.viz.curves import (
    CMC_LABEL,
    HISTOGRAM_LABEL,
    compute_histograms,
    downsample_error_curve,
    get_rate_labels,
    to_normal_deviates,
)
from facefuse_lib.viz.theme import GENUINE, GREY, IMPOSTOR, assign_curve_styles, escape_text, figure

DET_TICKS = np.array([0.01, 0.1, 1, 5, 20, 50, 80])  # Percentages.
DET_RANGE = (-3.8, 0.9)  # Normal deviates.


def assign_distinct_styles(
    names: Collection[str], all_methods: Iterable[str] = ()
) -> dict[str, dict[str, Any]]:
    """Return Plotly trace arguments for each of `names`, distinct across them and `all_methods`."""
    styles = assign_curve_styles([*all_methods, *names])
    return {name: styles[name].to_plotly(name) for name in names}


def make_vertical_line(x: float, **line: Any) -> dict[str, Any]:
    """Return a full-height vertical line for a layout's `shapes`. `add_vline` is far slower."""
    endpoints = {"x0": x, "x1": x, "xref": "x", "y0": 0, "y1": 1, "yref": "y domain"}
    return {"type": "line", "line": {"color": GREY} | line, **endpoints}


def cmc_figure(
    curves: Mapping[str, np.ndarray],
    ranks: int = 20,
    *,
    all_methods: Iterable[str] = (),
    **layout: Any,
) -> go.Figure:
    """Return each method's cumulative match characteristic, over the first `ranks` ranks.

    Figures with the same `all_methods` (names) style each method identically.
    """
    traces = [
        go.Scatter(x0=1, y=100 * curves[name][:ranks], mode="lines+markers", **trace_style)
        for name, trace_style in assign_distinct_styles(curves, all_methods).items()
    ]
    plot = figure(*traces, x="Rank", y=CMC_LABEL, showlegend=True, **layout)
    return plot.update_traces(marker_size=6)


def det_figure(
    methods: Mapping[str, Comparisons], *, all_methods: Iterable[str] = (), **layout: Any
) -> go.Figure:
    """Return each method's detection error trade-off: FNMR against FMR on normal deviate axes.

    Failed comparisons count as rejections, and the axes are then labelled FRR and FAR.
    Figures with the same `all_methods` (names) style each method identically.
    """
    traces = []
    for name, trace_style in assign_distinct_styles(methods, all_methods).items():
        curve = downsample_error_curve(methods[name])
        x, y = to_normal_deviates(curve.fmr), to_normal_deviates(curve.fnmr)
        traces.append(go.Scatter(x=x, y=y, mode="lines", hoverinfo="name", **trace_style))
    axis = {
        "tickvals": to_normal_deviates(DET_TICKS / 100).tolist(),
        "ticktext": [f"{tick:g}" for tick in DET_TICKS],
        "range": DET_RANGE,
    }
    fmr_label, fnmr_label, _ = get_rate_labels(methods.values())
    plot = figure(*traces, x=fmr_label, y=fnmr_label, showlegend=True)
    return plot.update_layout({"xaxis": axis, "yaxis": axis}, **layout)


def distribution_figure(
    pairs: Comparisons, limits: tuple[float, float] | None = None, bins: int = 50, **layout: Any
) -> go.Figure:
    """Histograms of the genuine and impostor scores, each as a percentage of its class."""
    lines = {
        "genuine": {"color": GENUINE, "shape": "hv", "dash": "solid"},
        "impostor": {"color": IMPOSTOR, "shape": "hv", "dash": "dot"},
    }
    edges, percentages = compute_histograms(pairs, limits, bins)
    traces = [
        go.Scatter(
            x=edges,
            y=np.append(percentages[name], 0),
            name=name,
            mode="lines",
            line=line,
            fill="tozeroy",
        )
        for name, line in lines.items()
    ]
    labels = {"x": pairs.polarity.capitalize(), "y": HISTOGRAM_LABEL}
    return figure(*traces, **labels | layout)


def interval_figure(intervals: Mapping[str, Interval], **layout: Any) -> go.Figure:
    """Return a forest plot: each method's estimate, with its 95% confidence interval."""
    traces = []
    for name, trace_style in assign_distinct_styles(intervals).items():
        estimate, low, high = intervals[name]
        error_bar = {
            "array": [100 * (high - estimate)],
            "arrayminus": [100 * (estimate - low)],
            "color": trace_style["line"]["color"],
        }
        point = {"x": [100 * estimate], "y": [escape_text(name)], "mode": "markers"}
        traces.append(go.Scatter(**point, error_x=error_bar, **trace_style))
    defaults: dict[str, Any] = {
        "x": "Rank-1 (%), 95% interval",
        "height": 70 + 24 * len(traces),
        "showlegend": False,
        "yaxis": {"type": "category", "autorange": "reversed", "dtick": 1},
    }
    return figure(*traces, **defaults | layout)
