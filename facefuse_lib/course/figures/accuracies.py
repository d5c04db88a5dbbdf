"""Shared plots and tables of rank-1 accuracy: by parameter value, against the paper, by seed."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from numpy.typing import ArrayLike

from facefuse_lib.course.first_paper import PUBLISHED
from facefuse_lib.studies.results import Study
from facefuse_lib.viz.explorer import show
from facefuse_lib.viz.theme import GREY, figure, style


def make_accuracy_curve(
    method: str, x_values: ArrayLike, rates: ArrayLike, **trace_style: Any
) -> go.Scatter:
    """Return a trace of a method's accuracy against `x_values`. `rates` are fractions."""
    return go.Scatter(x=x_values, y=100 * np.asarray(rates), **style(method)).update(**trace_style)


def make_baseline(name: str, x_values: Sequence[float], rate: float) -> go.Scatter:
    """Return a horizontal line at accuracy `rate`, spanning the range of `x_values`."""
    x_limits = [min(x_values), max(x_values)]
    return go.Scatter(x=x_limits, y=[100 * rate] * 2, name=name, mode="lines", line_color=GREY)


def make_selection_marker(x_value: float, rate: float) -> go.Scatter:
    """Return an open circle that marks the point selected by the controls."""
    marker = {"symbol": "circle-open", "size": 20, "color": GREY}
    return go.Scatter(
        x=[x_value], y=[100 * rate], marker=marker, showlegend=False, hoverinfo="skip"
    )


def plot_accuracy_traces(*traces: go.Scatter, **layout: Any) -> go.Figure:
    """Return a figure of `traces` on a fixed axis of rank-1 accuracy, in percent."""
    defaults: dict[str, Any] = {"y": "Rank-1 (%), simulated", "yaxis_range": [0, 104]}
    return figure(*traces, **defaults | layout)


def show_paper_comparison(
    study: Study, methods: Sequence[str], real_hits: pd.DataFrame | None = None
) -> None:
    """Show each method's accuracy and confidence interval in `study`, and the published value.

    `real_hits` is a recorded RAP3DF table, with one row per probe. It adds a column.
    """
    rows = []
    for name in methods:
        accuracy, low, high = 100 * np.array(study.interval(name))
        published = f"{100 * PUBLISHED[name]:.1f}" if name in PUBLISHED else "–"
        rows.append([published, f"{accuracy:.1f}", f"{low:.1f}–{high:.1f}"])
    table = pd.DataFrame(rows, methods, ["Paper", "Simulated", "95% CI"])
    if real_hits is not None:
        table.insert(0, "RAP3DF", [f"{100 * real_hits[name].mean():.1f}" for name in methods])
    show(
        table, f"Rank-1 accuracy of {', '.join(methods)}, in percent, on real and simulated scans."
    )
