"""Plots and tables of the accuracies in a `probe_table`, for chapters 16, 17 and 21."""

from collections.abc import Iterable, Mapping, Sequence

import pandas as pd
import plotly.graph_objects as go

from facefuse_lib.evaluation.uncertainty import rate_interval
from facefuse_lib.viz.charts import interval_figure
from facefuse_lib.viz.explorer import show
from facefuse_lib.viz.theme import BLUE, GREY, ORANGE, RED, STYLES, colour

METHOD_COLOURS = {"TEXTURE": ORANGE, "NETWORK": BLUE, "all three": RED}


def apply_method_colours(plot: go.Figure) -> go.Figure:
    """Recolour `plot` in place and return it, so that methods outside the theme are consistent."""
    for trace in plot.data:
        default_colour = colour(trace.name) if trace.name in STYLES else GREY
        trace_colour = METHOD_COLOURS.get(trace.name, default_colour)
        trace.update(marker_color=trace_colour, line_color=trace_colour, error_x_color=trace_colour)
    return plot


def _plot_accuracy_intervals(table: pd.DataFrame, methods: Iterable[str], title: str) -> go.Figure:
    """Return a plot of accuracy and confidence interval for the `methods` that are in `table`."""
    subject_ids = table.person.tolist()
    intervals = {name: rate_interval(table[name], subject_ids) for name in methods if name in table}
    x_axis = {"range": [0, 101], "dtick": 20}
    plot = interval_figure(intervals, title=f"{title}: {len(table)} probes", xaxis=x_axis)
    return apply_method_colours(plot)


def show_accuracy_intervals(
    tables: Mapping[str, pd.DataFrame], methods: Sequence[str], alt: str
) -> None:
    """Show one plot of accuracies per table. The keys of `tables` are the titles."""
    show([_plot_accuracy_intervals(table, methods, title) for title, table in tables.items()], alt)


def format_accuracy(table: pd.DataFrame, method: str) -> str:
    """Return a method's accuracy as text, with its 95% confidence interval in parentheses."""
    return "{:.0%} ({:.0%} to {:.0%})".format(*rate_interval(table[method], table.person.tolist()))


def show_percentages(table: pd.DataFrame, alt: str, decimals: int = 1) -> None:
    """Show a table of fractions as percentages."""
    show(table.map(lambda fraction: f"{fraction:.{decimals}%}"), alt)
