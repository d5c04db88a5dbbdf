"""The figures of chapter 8: normalisation and score fusion."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from facefuse_lib.course.figures.ensembles import (
    RANK_1,
    highlight_curve,
    plot_accuracy_dots,
    plot_columns,
    plot_stacked_bars,
)
from facefuse_lib.registration.correspondence import RegisteredFace
from facefuse_lib.scores import Comparisons
from facefuse_lib.viz.charts import distribution_figure
from facefuse_lib.viz.explorer import Control, explore, show
from facefuse_lib.viz.faces import face_picture
from facefuse_lib.viz.panels import Panels
from facefuse_lib.viz.theme import GENUINE, GREEN, GREY, colour, figure, style


def show_published_accuracies(rates: Mapping[str, float]) -> None:
    """Show the published accuracies of the four matchers and of SUM."""
    best_rate = max(rate for name, rate in rates.items() if name != "SUM")
    show(
        plot_accuracy_dots(rates, "", best_rate),
        "The accuracy of four matchers and of their sum, which is four points above the best.",
    )


def show_fusion_gain(rates: Mapping[str, float], best_matcher: str, correct: pd.DataFrame) -> None:
    """Show each method's accuracy and per-probe errors. `correct` has one row per probe."""
    is_error = correct[(correct < 1).any(axis=1)] < 1
    is_error = is_error.sort_values(list(is_error), ascending=False)
    traces = [
        go.Scatter(
            x=1 + np.flatnonzero(is_error[name]), y=[name] * is_error[name].sum(), **style(name)
        )
        for name in is_error
    ]
    error_plot = figure(
        *traces,
        title="One mark per identification error",
        x="Probes with at least one error",
        yaxis={"categoryarray": list(is_error), "range": [is_error.shape[1] - 0.5, -0.5]},
        height=70 + 26 * len(rates),
        showlegend=False,
    )
    show(
        [
            plot_accuracy_dots(rates, "Accuracy", rates[best_matcher]),
            error_plot.update_traces(mode="markers", marker_size=6),
        ],
        "SUM is more accurate than each matcher and the control. A chart of errors by probe "
        "shows that the matchers mostly fail on different probes, and SUM on few.",
    )


def show_unnormalised_sum(
    probe: RegisteredFace, mate: RegisteredFace, non_mate: RegisteredFace, distances: pd.DataFrame
) -> None:
    """Show a probe and two references. `distances` has a row for `mate`, then for `non_mate`."""
    mate_id, non_mate_id = distances.index
    distances = distances.set_axis(["Mate", "Non-mate"])
    show(
        [
            face_picture(probe, "Probe"),
            face_picture(mate, f"Mate, {mate_id}"),
            face_picture(non_mate, f"Non-mate, {non_mate_id}"),
            "",
            plot_stacked_bars(distances, x="Total distance (mixed units)", height=190),
            distances.map(lambda distance: f"{distance:,.{2 if distance < 10 else 0}f}"),
        ],
        "A probe, its mate and a non-mate. In stacked bars of their four distances, PC fills most "
        "of each bar and LDA-DI is too small to see. The non-mate's bar is a little shorter.",
    )


def _plot_score_distributions(
    pairs: Mapping[str, Comparisons], share_x: bool = False
) -> list[go.Figure]:
    """Return one figure of genuine and impostor score distributions per matcher."""
    all_scores = np.concatenate(
        [np.append(scores.genuine, scores.impostor) for scores in pairs.values()]
    )
    limits = (np.nanmin(all_scores), np.nanmax(all_scores)) if share_x else None
    return [
        distribution_figure(scores, limits, 40, title=name, height=210, y="Share (%)")
        for name, scores in pairs.items()
    ]


def show_raw_distributions(pairs: Mapping[str, Comparisons]) -> None:
    """Show each matcher's distance distributions, on independent axes."""
    show(
        _plot_score_distributions(pairs),
        "Genuine and impostor distances of each matcher. The shapes are alike, but PC's axis runs "
        "to over ten thousand and LDA-DI's to under three.",
    )


def explore_normalisers(pairs_by_normaliser: Mapping[str, Mapping[str, Comparisons]]) -> None:
    """Explore each matcher's score distributions on a shared axis, by normaliser."""
    explore(
        lambda normaliser: _plot_score_distributions(pairs_by_normaliser[normaliser], share_x=True),
        alt="The four matchers' score histograms on one shared axis. With no normaliser three are "
        "very narrow. With any normaliser all four have similar widths, and their overlap remains.",
        normaliser=Control(pairs_by_normaliser, "Normaliser", start="min-max"),
    )


def show_normaliser_accuracies(rates: Mapping[str, float], best_matcher: str) -> None:
    """Show the accuracy of SUM with each normaliser, and the baselines."""
    show(
        plot_accuracy_dots(rates, "", rates[best_matcher]),
        "The raw sum is as accurate as PC. With any normaliser the sum is several points better.",
    )


def explore_weights(rates: pd.DataFrame) -> None:
    """Explore accuracy against one matcher's weight. `rates` has shape (weights, matchers)."""

    def draw(matcher: str, weight: float) -> Panels:
        other_weight = (1 - weight) / (rates.shape[1] - 1)
        rate = rates[matcher][weight]
        plot = plot_columns(
            rates,
            title=f"{matcher} has weight {weight:g}, each other {other_weight:.2f}: {rate:.1f}%",
            x="Weight of one matcher",
            xaxis_range=[-0.04, 1.04],
        )
        highlight_curve(plot, matcher)
        marker = {"color": colour(matcher), "size": 20, "symbol": "circle-open"}
        return plot.add_scatter(x=[weight], y=[rate], marker=marker, showlegend=False)

    explore(
        draw,
        alt="Accuracy against the selected matcher's weight. Every curve is at or near its maximum "
        "at equal weights, and falls as one matcher's weight approaches 1.",
        matcher=Control(list(rates), "Matcher"),
        weight=Control(rates.index, "Its weight", start=0.25),
    )


def show_rule_accuracies(rates: Mapping[str, float], best_matcher: str) -> None:
    """Show the accuracy of each arithmetic rule, and the baselines."""
    show(
        plot_accuracy_dots(rates, "", rates[best_matcher]),
        "SUM, WS and PRODUCT are best. MAX, MIN and the product of distances are far lower.",
    )


def show_probe_offsets(tables: Mapping[str, pd.DataFrame]) -> None:
    """Plot each probe's genuine score against its median score, from those two columns."""
    panels = []
    for name, table in tables.items():
        limits = [table["median"].min(), table["median"].max()]
        correlation = table["genuine"].corr(table["median"])
        marker_style = {"mode": "markers", "marker_color": GENUINE, "name": "a probe"}
        panels.append(
            figure(
                go.Scatter(x=table["median"], y=table["genuine"], **marker_style),
                go.Scatter(x=limits, y=limits, mode="lines", line_color=GREY, name="equal scores"),
                title=f"{name}: correlation {correlation:.2f}",
                x="Median similarity of the row",
                y="Genuine similarity",
                height=300,
            )
        )
    show(panels, "A probe's genuine score rises with its median score, before and after fusion.")


def show_accuracy_and_eer(table: pd.DataFrame) -> None:
    """Show rank-1 accuracy and EER, with one row per method."""
    show(
        table.round(1),
        "Rank-1 accuracy and EER of the matchers and three rules. No rule lowers the EER by much.",
    )


def show_accuracy_by_noise(table: pd.DataFrame) -> None:
    """Plot each method's accuracy. `table` has one row per noise level."""
    show(
        plot_columns(
            table,
            {"LOGISTIC": GREEN, "best noisy matcher": GREY},
            x="Added noise (standard deviations)",
        ),
        "As three matchers grow noisier, SUM falls far below the one clean matcher. WS and "
        "logistic fusion stay much nearer to it.",
    )


def explore_outliers(results: pd.DataFrame, clean_rates: Mapping[str, float]) -> None:
    """Explore the effect of one outlier on each normaliser. All values are in percent.

    Args:
        results: Indexed by (matcher, factor, normaliser). Its columns are each matcher's effective
            weight, and "accuracy".
        clean_rates: Each normaliser's accuracy without the outlier.
    """
    normalisers = list(clean_rates)
    min_rate = min(results["accuracy"].min(), *clean_rates.values())
    clean_marker = {"color": GREY, "symbol": "circle-open", "size": 16}
    clean_trace = go.Scatter(
        x=list(clean_rates.values()), y=normalisers, marker=clean_marker, name="no outlier"
    )
    outlier_style = style("SUM") | {"name": "one outlier"}

    def draw(matcher: str, factor: int) -> Panels:
        rows = results.loc[matcher].loc[factor]
        accuracy_plot = figure(
            clean_trace,
            go.Scatter(x=rows["accuracy"].to_numpy(), y=normalisers, **outlier_style),
            x=RANK_1,
            xaxis_range=[min_rate - 1, 100.5],
            yaxis_autorange="reversed",
            height=250,
        )
        return [
            plot_stacked_bars(rows.drop(columns="accuracy"), x="Effective weight (%)"),
            accuracy_plot.update_traces(mode="markers"),
        ]

    explore(
        draw,
        alt="Each matcher's effective weight under four normalisers, and SUM's accuracy. As the "
        "outlier grows, its matcher's weight vanishes under min-max, and later under the z-score.",
        matcher=Control(results.index.unique(0), "Matcher with the outlier"),
        factor=Control(results.index.unique(1), "Factor"),
    )
