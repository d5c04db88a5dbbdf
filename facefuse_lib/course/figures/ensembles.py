"""Shared plots for the chapters on fusion rules. Accuracies are in percent."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from facefuse_lib.viz.charts import assign_distinct_styles, make_vertical_line
from facefuse_lib.viz.theme import GREY, colour, figure, style

RANK_1 = "Rank-1 accuracy (%)"


def plot_accuracy_dots(
    rates: Mapping[str, float],
    title: str,
    baseline: float,
    rows: Sequence[str] = (),
    min_rate: float | None = None,
) -> go.Figure:
    """Return a dot plot of each method's accuracy, with a dotted line at `baseline`.

    A row named "SUM, raw" has the style of SUM. `rows` and `min_rate` fix the axes across the
    states of an explorer.
    """
    rows = list(rows or rates)
    min_rate = min(rates.values()) if min_rate is None else min_rate
    label_width = (100 - min_rate) / 5  # Approximate, in percentage points.
    traces = [
        go.Scatter(
            x=[rate],
            y=[name],
            text=f" {rate:.1f} ",
            textposition="middle right" if 0 < rate - baseline < label_width else "middle left",
            mode="markers+text",
            **style(name.split(",")[0]),
        )
        for name, rate in rates.items()
    ]
    return figure(
        *traces,
        title=title,
        x=RANK_1,
        xaxis_range=[min_rate - 1 - label_width, 100.5],
        yaxis={"categoryarray": rows, "range": [len(rows) - 0.5, -0.5], "dtick": 1},
        height=70 + 26 * len(rows),
        showlegend=False,
        shapes=[make_vertical_line(baseline, dash="dot")],
    )


def plot_stacked_bars(table: pd.DataFrame, height: int = 250, **layout: Any) -> go.Figure:
    """Return a stacked bar chart with one bar per row and one segment per matcher (column)."""
    # Plotly validates arrays faster than pandas objects.
    bar_options = {"y": table.index.to_numpy(), "orientation": "h"}
    traces = [
        go.Bar(x=table[name].to_numpy(), name=name, marker={"color": colour(name)}, **bar_options)
        for name in table
    ]
    stacked_layout = {
        "barmode": "stack",
        "legend_traceorder": "normal",
        "yaxis_autorange": "reversed",
    }
    return figure(*traces, height=height, **layout | stacked_layout)


def plot_columns(
    table: pd.DataFrame, colours: Mapping[str, str] | None = None, **layout: Any
) -> go.Figure:
    """Return a line plot of each column against the index. `colours` overrides the theme."""
    defaults: dict[str, Any] = {"y": RANK_1, "height": 310, "showlegend": True}
    lines = []
    for name, trace_style in assign_distinct_styles(list(table)).items():
        if trace_colour := (colours or {}).get(name):
            trace_style["line"]["color"] = trace_style["marker"]["color"] = trace_colour
        x = table.index.to_numpy()
        y = table[name].to_numpy()
        lines.append(go.Scatter(x=x, y=y, mode="lines+markers", **trace_style))
    return figure(*lines, **defaults | layout)


def highlight_curve(plot: go.Figure, name: str) -> None:
    """Thicken the curve `name`, and draw the others thin and grey. Markers still identify them."""
    for curve in plot.data:
        is_selected = curve.name == name
        curve.line.width = 3 if is_selected else 1
        if not is_selected:
            curve.line.color = curve.marker.color = GREY
            curve.marker.size = 6
