"""The figures of chapter 10: reliability."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from facefuse_lib.course.figures.ensembles import highlight_curve, plot_accuracy_dots, plot_columns
from facefuse_lib.scores import Comparisons
from facefuse_lib.viz.charts import distribution_figure, make_vertical_line
from facefuse_lib.viz.explorer import Control, explore, show
from facefuse_lib.viz.panels import Panels
from facefuse_lib.viz.theme import GENUINE, GREEN, GREY, IMPOSTOR, RED, figure, style

# The theme assigns one colour to all voting rules.
RULE_COLOURS = {"CV": GREY, "CV-A": GREEN, "HC": RED}


def _plot_nearest_distances(distances: pd.Series, title: str, subject_id: str = "") -> go.Figure:
    """Return a plot of the eight smallest distances by rank, with a star on `subject_id`."""
    nearest = distances.nsmallest(8)
    is_mate = nearest.index == subject_id
    marker = {
        "color": np.where(is_mate, GENUINE, IMPOSTOR).tolist(),
        "symbol": np.where(is_mate, "star", "circle").tolist(),
        "size": np.where(is_mate, 15, 8).tolist(),
        "opacity": 1,
    }
    marker_trace = go.Scatter(
        x0=1, y=nearest, mode="lines+markers", marker=marker, line={"color": GREY, "width": 1}
    )
    return figure(marker_trace, title=title, x="Rank", y="Distance", height=190, xaxis_dtick=1)


def show_synthetic_distances() -> None:
    """Show two invented lists of distances, which have the same range but different margins."""
    distances = {
        "Matcher A": [2.0, 4.1, 4.3, 4.4, 4.6, 4.7, 4.9, 5.0],
        "Matcher B": [2.0, 2.1, 2.6, 3.2, 3.7, 4.1, 4.6, 5.0],
    }
    show(
        [_plot_nearest_distances(pd.Series(values), name) for name, values in distances.items()],
        "Two lists of sorted distances. Rank 1 is far below rank 2 for A, and just below it for B.",
    )


def show_split_vote(distances: pd.DataFrame, subject_id: str) -> None:
    """Show one probe's sorted `distances`, of shape (identities, matchers)."""
    votes = distances.fillna(np.inf).idxmin()
    show(
        [
            _plot_nearest_distances(distances[name], f"{name} votes for {predicted_id}", subject_id)
            for name, predicted_id in votes.items()
        ],
        "Each matcher's eight smallest distances, with a star on the mate. Two put it first, "
        "one of them by a large margin. The other two put a non-mate first, by a small margin.",
    )


def explore_reliability_slopes(
    evaluate_trial: Callable[[int], tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]],
    examples: Mapping[str, int],
) -> None:
    """Explore the sorted distances, rescaled distances and table from `evaluate_trial(trial)`."""
    results = {example: evaluate_trial(trial) for example, trial in examples.items()}
    all_distances = pd.concat([normalised for normalised, _, _ in results.values()])
    limits = [all_distances.min(axis=None) - 0.03, all_distances.max(axis=None) + 0.03]
    y_max = pd.concat([rescaled.head(20) for _, rescaled, _ in results.values()]).max(axis=None)

    def draw(example: str) -> Panels:
        normalised, rescaled, table = results[example]
        sorted_plot = figure(
            title="(a) Sorted distances. Markers show K.",
            x="Rank",
            y="Normalised distance",
            yaxis_range=limits,
        )
        rescaled_plot = figure(
            title="(b) Rescaled. The thick slope is r.",
            x="Rank",
            y="Rescaled distance",
            xaxis={"range": [0.4, 20], "tickvals": [1, 2, 5, 10, 15, 20]},
            yaxis_range=[-0.02, y_max + 0.02],
        )
        for name, k in table["K"].items():
            trace_style = style(name)
            no_legend_style = style(name) | {"showlegend": False}
            thick_style = trace_style | {"line": trace_style["line"] | {"width": 5}}
            normalised_values = normalised[name].to_numpy()
            rescaled_values = rescaled[name].to_numpy()
            sorted_plot.add_scatter(x0=1, y=normalised_values, mode="lines", **trace_style)
            sorted_plot.add_scatter(
                x=[k], y=[normalised_values[k - 1]], mode="markers", **no_legend_style
            )
            rescaled_plot.add_scatter(x0=1, y=rescaled_values[:20], mode="lines", **no_legend_style)
            rescaled_plot.add_scatter(
                x0=1, y=rescaled_values[:2], mode="lines+markers", **thick_style
            )
        return [sorted_plot, rescaled_plot, table.round(2)]

    explore(
        draw,
        alt="First, four matchers' sorted distances, with the cut-off marked near the far end. "
        "Then the first 20 ranks after rescaling, with a thick first segment whose slope is the "
        "reliability. A table gives each matcher's vote, cut-off and slope.",
        example=Control(examples, "Trial"),
    )


def _format_auc(auc: float) -> str:
    """Return an AUC as text. It is NaN unless there are both correct and wrong decisions."""
    return "too few errors for an AUC" if np.isnan(auc) else f"AUC {auc:.2f}"


def _plot_reliability_histograms(
    decisions: pd.DataFrame, max_reliability: float, title: str
) -> go.Figure:
    """Return histograms of the reliability (column "r") of correct and incorrect decisions."""
    groups = {
        "correct": decisions["r"][decisions["correct"] == 1],
        "wrong": decisions["r"][decisions["correct"] == 0],
    }
    correct, incorrect = (r if len(r) else np.array([np.nan]) for r in groups.values())
    pairs = Comparisons(correct, incorrect)
    plot = distribution_figure(
        pairs,
        (0, max_reliability),
        25,
        title=title,
        x="Reliability r",
        yaxis_range=[0, 75],
        height=310,
    )
    for trace, (label, r) in zip(plot.data, groups.items(), strict=True):
        trace.name = f"{label} ({len(r):,})"
    return plot


def explore_matcher_reliability(
    decisions: pd.DataFrame, aucs: pd.Series, accuracy_by_bin: pd.DataFrame
) -> None:
    """Explore each matcher's reliability histograms, and its accuracy by reliability bin."""
    accuracy_by_bin = accuracy_by_bin.rename(
        index=lambda interval: f"{interval.left:g} to {interval.right:g}"
    )

    def draw(matcher: str) -> Panels:
        plot = plot_columns(
            accuracy_by_bin,
            title="Accuracy by reliability",
            x="Reliability r",
            y="Correct (%)",
            yaxis_range=[0, 104],
        )
        highlight_curve(plot, matcher)
        title = f"{matcher}: {_format_auc(aucs[matcher])}"
        return [
            _plot_reliability_histograms(decisions.loc[matcher], decisions.r.max() or 1, title),
            plot,
        ]

    explore(
        draw,
        alt="Histograms of reliability for one matcher's correct and wrong decisions, and its "
        "accuracy by bin. Wrong decisions lie near zero, and accuracy rises to 100%.",
        matcher=Control(list(accuracy_by_bin), "Matcher"),
    )


def show_rule_accuracies(simulated: Mapping[str, float], published: Mapping[str, float]) -> None:
    """Show the simulated and published accuracies, with shared axis limits."""
    min_rate = min(*simulated.values(), *published.values())
    show(
        [
            plot_accuracy_dots(rates, title, rates["best single"], list(simulated), min_rate)
            for title, rates in {
                "Simulated": simulated,
                "Published (real scans)": published,
            }.items()
        ],
        "Simulated, CV-M is the best voting rule and CV-A the worst. In the paper, HC is the best.",
    )


def show_degraded_matcher(reliability: pd.Series, rates: pd.DataFrame) -> None:
    """Plot the degraded matcher's median reliability and each rule's accuracy, by reduction."""
    x_label = "Reduction of the distances (%)"
    show(
        [
            plot_columns(
                reliability.to_frame(),
                title="The damaged matcher",
                x=x_label,
                y="Median reliability",
            ),
            plot_columns(rates, RULE_COLOURS, title="The rules", x=x_label, yaxis_range=[-3, 104]),
        ],
        "As the damage grows, SI's reliability falls a little, then rises steeply. HC and CV-A "
        "fall almost to zero, while CV and CV-M stay near 90%.",
    )


def explore_cutoffs(
    decisions: Mapping[int, pd.DataFrame], aucs: Mapping[int, float], rates: pd.DataFrame
) -> None:
    """Explore the pooled reliability histograms and the rules' accuracies, by cut-off rank."""
    ranks = list(decisions)

    def draw(cutoff: int) -> Panels:
        title = f"All matchers: {_format_auc(aucs[cutoff])}"
        plot = plot_columns(
            rates,
            RULE_COLOURS,
            title="The rules",
            x="Cut-off K",
            xaxis={"type": "log", "tickvals": ranks},
            shapes=[make_vertical_line(cutoff, dash="dot")],
        )
        return [_plot_reliability_histograms(decisions[cutoff], 1, title), plot]

    explore(
        draw,
        alt="Histograms of reliability for correct and wrong decisions, beside each rule's "
        "accuracy against the cut-off. At a cut-off of 3 the wrong decisions spread over the whole "
        "range, and CV-A and HC lose accuracy. From about 20 onwards little changes.",
        cutoff=Control(ranks, "Cut-off K", start=ranks[-1]),
    )


def show_auc_table(aucs: pd.DataFrame) -> None:
    """Show AUCs, with one row per confidence measure."""
    show(
        aucs.round(2),
        "A table of AUCs. In the last column every large cut-off does equally well, and best.",
    )
