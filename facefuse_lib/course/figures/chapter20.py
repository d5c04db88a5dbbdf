"""The figures of chapter 20: face and finger."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from numpy.typing import ArrayLike
from scipy.special import ndtri

from facefuse_lib.evaluation.uncertainty import Interval
from facefuse_lib.viz.charts import det_figure, interval_figure
from facefuse_lib.viz.explorer import Control, explore, show
from facefuse_lib.viz.panels import Panels
from facefuse_lib.viz.theme import BLUE, GENUINE, GREEN, GREY, IMPOSTOR, PINK, RED, SKY, figure

Results = Mapping[str, Any]
ResultsBySource = Mapping[str, Results]
"""The chapter's results, keyed by the source of the scores. The real ones come first."""

LINE_STYLES: dict[str, dict[str, Any]] = {
    "face-C": {"color": BLUE},
    "face-G": {"color": SKY, "dash": "dash"},
    "finger-left": {"color": PINK, "dash": "dash"},
    "finger-right": {"color": GREEN},
    "SUM": {"color": RED, "width": 3},
    "LOGISTIC": {"color": GREY},
}


def _explore_runs(
    runs: ResultsBySource, draw: Callable[..., Panels], alt: str, **controls: Control
) -> None:
    """Explore `draw(results, **options)`. If there are several `runs`, a menu selects one."""
    if len(runs) == 1:
        explore(partial(draw, *runs.values()), alt=alt, **controls)
        return

    def draw_run(source: str, **options: Any) -> Panels:
        return draw(runs[source], **options)

    explore(draw_run, alt=alt, source=Control(runs, "Scores"), **controls)


def _format_table(rows: Mapping[str, Mapping], formats: Mapping[str, str]) -> pd.DataFrame:
    """Return `rows` as a table of text. `formats` maps each column to its format specifier."""
    cells = {
        column: [format(row[column], format_spec) for row in rows.values()]
        for column, format_spec in formats.items()
    }
    return pd.DataFrame(cells, list(rows))


def _compute_normal_deviates(rates: ArrayLike) -> np.ndarray:
    """Return the DET coordinates of `rates`, clipped so that 0 and 1 are finite."""
    return ndtri(np.clip(rates, 1e-4, 1 - 1e-4))


def _plot_det(results: Results, methods: Mapping[str, Results]) -> go.Figure:
    """Return a plot of the DET curves of `methods`."""
    plot = det_figure({}, height=380)
    for name, metrics in methods.items():
        x = _compute_normal_deviates(results["FMRs"])
        y = _compute_normal_deviates(metrics["DET"])
        plot.add_scatter(
            x=x, y=y, name=name, mode="lines", line=LINE_STYLES[name], hoverinfo="name"
        )
    return plot


def show_difficult_attempt(fmrs: Mapping[str, float]) -> None:
    """Show, by matcher, the fraction of impostor scores that reach one genuine attempt's score."""
    bar_trace = go.Bar(
        x=[100 * fmr for fmr in fmrs.values()],
        y=list(fmrs),
        orientation="h",
        text=[f"{fmr:.2%}" for fmr in fmrs.values()],
        textposition="outside",
        marker_color=[LINE_STYLES[name]["color"] for name in fmrs],
    )
    plot = figure(bar_trace, x="FMR needed to accept (%)", height=200, xaxis_range=[0, 100])
    show(
        plot.update_yaxes(autorange="reversed", ticksuffix=" "),
        "Long bars for both face matchers, and bars of almost zero for both fingers.",
    )


def show_matcher_dets(runs: ResultsBySource) -> None:
    """Show the DET curves of the four matchers and of their sum."""
    _explore_runs(
        runs,
        lambda results: _plot_det(results, results["matchers"] | {"SUM": results["rules"]["SUM"]}),
        "DET curves. The four matchers lie close together, and their sum lies far below them all.",
    )


def explore_score_distributions(runs: ResultsBySource, names: Sequence[str]) -> None:
    """Explore each matcher's genuine and impostor histograms."""

    def draw(results: Results, matcher: str) -> go.Figure:
        counts = results["histograms"][matcher]
        plot = figure(x="Similarity", y="Relative frequency (%)")
        for kind, trace_colour, dash in (
            ("genuine", GENUINE, "solid"),
            ("impostor", IMPOSTOR, "dot"),
        ):
            heights = np.append(100 * np.array(counts[kind]) / np.sum(counts[kind]), 0)
            line = {"color": trace_colour, "shape": "hv", "dash": dash}
            plot.add_scatter(x=counts["edges"], y=heights, name=kind, line=line, fill="tozeroy")
        return plot

    _explore_runs(
        runs,
        draw,
        "Histograms of genuine and impostor scores. Each matcher has a range of its own.",
        matcher=Control(names, "Matcher"),
    )


def explore_matcher_pairs(runs: ResultsBySource, names: Sequence[str]) -> None:
    """Explore the DET curves of each pair of matchers, individually and summed."""

    def draw(results: Results, pair: str) -> go.Figure:
        members = {name: results["matchers"][name] for name in pair.split(" + ")}
        plot = _plot_det(results, members | {"SUM": results["pairs"][pair]})
        return plot.update_layout(title_text=f"EER of the sum: {results['pairs'][pair]['EER']:.2%}")

    _explore_runs(
        runs,
        draw,
        "DET curves of two matchers and their sum. The sum gains least from two face matchers, "
        "more from two fingers, and most from a face and a finger.",
        pair=Control(names, "Pair"),
    )


def show_correlation_effect(runs: ResultsBySource) -> None:
    """Show each pair's correlation, and its EER with and without that correlation."""
    formats = {"ρ": "z.2f", "EER": ".2%", "Shuffled": ".2%"}
    _explore_runs(
        runs,
        lambda results: _format_table(results["correlations"], formats),
        "For three pairs of matchers: the correlation of genuine scores, and the EER of the sum "
        "before and after the subjects are shuffled.",
    )


def show_trained_rules(runs: ResultsBySource) -> None:
    """Show each system's EER with its interval, and its paired test against SUM."""
    formats = dict.fromkeys(["Change", "Low", "High"], "+z.2%") | {"p": ".2g"}

    def draw(results: Results) -> Panels:
        intervals = {name: Interval(*values) for name, values in results["intervals"].items()}
        return [
            interval_figure(intervals, x="EER (%)", xaxis_rangemode="tozero"),
            _format_table(results["tests"], formats),
        ]

    _explore_runs(
        runs,
        draw,
        "Each system's EER with its confidence interval, and its paired test against SUM. The best "
        "single matcher is significantly worse than SUM, and no other rule differs significantly.",
    )


def explore_decision_rules(runs: ResultsBySource, fmr_labels: Sequence[str]) -> None:
    """Explore the decision rules' operating points, against the DET curve of score fusion."""

    def draw(results: Results, fmr: str) -> Panels:
        plot = _plot_det(results, {"LOGISTIC": results["rules"]["LOGISTIC"]})
        rows = results["decisions"][fmr]
        for (name, row), symbol in zip(
            rows.items(), ("circle", "x", "diamond", "square"), strict=True
        ):
            x, y = _compute_normal_deviates([[row["FMR"]], [row["FNMR"]]])
            marker = {"symbol": symbol, "size": 12}
            plot.add_scatter(x=x, y=y, name=name, mode="markers", marker=marker, hoverinfo="name")
        return [
            plot.update_traces(cliponaxis=False),
            _format_table(rows, {"FMR": ".4%", "FNMR": ".1%"}),
        ]

    _explore_runs(
        runs,
        draw,
        "Four points on a DET plot. OR has many false matches and few false non-matches, AND "
        "the opposite, and the other two rules lie between. A curve shows logistic fusion.",
        fmr=Control(fmr_labels, "Each matcher's FMR", start=fmr_labels[1]),
    )


def explore_menagerie(runs: ResultsBySource, names: Sequence[str], norms: Sequence[str]) -> None:
    """Explore the concentration of false matches among subjects, by cohort normalisation."""

    def draw(results: Results, matcher: str, norm: str) -> go.Figure:
        fractions = results["zoo"][matcher][norm]
        plot = figure(x="Subjects, worst first (%)", y="False matches (%)", xaxis_dtick=10)
        for kind, trace_colour, dash in (
            ("lambs", BLUE, "solid"),
            ("wolves", RED, "dash"),
            ("chance", GREY, "dot"),
        ):
            x = np.linspace(0, 100, len(fractions[kind]))
            y = 100 * np.array(fractions[kind])
            plot.add_scatter(
                x=x, y=y, name=kind, mode="lines", line={"color": trace_colour, "dash": dash}
            )
        return plot

    _explore_runs(
        runs,
        draw,
        "Curves of the cumulative share of false matches. Lambs and wolves lie well above chance. "
        "Z-norm brings the lambs' curve down towards it, and T-norm the wolves' curve.",
        matcher=Control(names, "Matcher"),
        norm=Control(norms, "Normaliser"),
    )


def show_cohort_normalisation(runs: ResultsBySource, norms: Sequence[str]) -> None:
    """Show each matcher's FNMR with each of `norms`."""
    _explore_runs(
        runs,
        lambda results: _format_table(results["cohorts"], dict.fromkeys(norms, ".1%")),
        "Each matcher's FNMR, raw and normalised. Most fall a little; T-norm raises face-G's.",
    )


def show_failure_code_effect(runs: ResultsBySource) -> None:
    """Show the effect of each sentinel value for failed comparisons on the sum rule."""
    _explore_runs(
        runs,
        lambda results: _format_table(results["codes"], {"Range": ".2%", "EER": ".2%"}),
        "As the failure code moves away from the valid scores, they fill less of the range from 0 "
        "to 1. The EER of the sum is several times higher with the two lowest codes.",
    )
