"""The figures of chapter 11: serial fusion."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from facefuse_lib.course.figures.accuracies import (
    make_accuracy_curve,
    make_baseline,
    make_selection_marker,
)
from facefuse_lib.course.figures.significance import plot_accuracy_by_seed, tabulate_tests
from facefuse_lib.evaluation.uncertainty import Interval, PairedTest
from facefuse_lib.matchers.clipping import Clipped
from facefuse_lib.registration.average_face import OUTLINE, X
from facefuse_lib.registration.correspondence import RegisteredFace
from facefuse_lib.viz.charts import cmc_figure, interval_figure
from facefuse_lib.viz.explorer import Control, explore, show
from facefuse_lib.viz.faces import face_picture
from facefuse_lib.viz.panels import Panels
from facefuse_lib.viz.theme import (
    BLUE,
    FAINT,
    GENUINE,
    GREEN,
    GREY,
    IMPOSTOR,
    ORANGE,
    PINK,
    RED,
    figure,
)

ShortlistFeatures = tuple[np.ndarray, np.ndarray, np.ndarray]
"""A shortlist's feature vectors (n, d), their integer labels (n,), and the probe's vector (d,)."""

# The theme assigns the same colour to PC and SF.
BASELINE_STYLE = {"line_color": GREY, "marker_color": GREY}


def show_published_errors(rates: Mapping[str, float]) -> None:
    """Show the published rank-1 error rates as bars. `rates` are accuracies, as fractions."""
    errors = [100 * (1 - rate) for rate in rates.values()]
    bar_trace = go.Bar(x=errors, y=list(rates), orientation="h", texttemplate="%{x:.1f}%")
    plot = figure(bar_trace, x="Identification errors (% of probes)", height=170)
    show(plot.update_yaxes(autorange="reversed"), "SF makes far fewer errors than PC or SUM.")


def show_top_candidates(
    probe: RegisteredFace, subject_id: str, candidates: Sequence[tuple[str, RegisteredFace, float]]
) -> None:
    """Show a probe of `subject_id` and its `candidates`, each as (identity, face, distance)."""
    pictures = [face_picture(probe, "The probe", 100)]
    for rank, (candidate_id, face, distance) in enumerate(candidates, 1):
        suffix = " (mate)" if candidate_id == subject_id else ""
        caption = f"{rank}. {candidate_id}: {distance:.2f}\N{NO-BREAK SPACE}mm" + suffix
        pictures.append(face_picture(face, caption, 100))
    show(pictures, "A probe and PC's nearest identities, as shaded faces. The mate is marked.")


def _plot_plane_projection(
    features: ShortlistFeatures, plane_labels: Sequence[int], title: str
) -> go.Figure:
    """Return a projection of `features` on to the plane through the means of `plane_labels`."""
    samples, labels, probe = features
    origin, *others = (samples[labels == label].mean(axis=0) for label in plane_labels)
    basis, triangular_factor = np.linalg.qr(np.transpose(others - origin))
    basis = basis * np.sign(triangular_factor.diagonal()) / abs(triangular_factor[0, 0])

    def make_triangles(identities: Sequence[int], name: str, **trace_style: object) -> go.Scatter:
        corners = [
            (samples[labels == label][[0, 1, 2, 0]] - origin) @ basis for label in identities
        ]
        x, y = np.vstack([[np.nan] * 2, *(np.vstack([c, [np.nan] * 2]) for c in corners)]).T
        return go.Scatter(x=x, y=y, name=name, hoverinfo="name", **trace_style)

    other_labels = np.setdiff1d(labels, plane_labels).tolist()
    thin_line = {"color": GREY, "width": 0.7}
    traces = [
        make_triangles(other_labels, "others", mode="lines", line=thin_line, showlegend=False)
    ]
    role_styles = [
        ("mate", GENUINE, "circle"),
        ("non-mate 1", IMPOSTOR, "square"),
        ("non-mate 2", PINK, "x"),
    ]
    for label, (name, trace_colour, symbol) in zip(plane_labels, role_styles, strict=True):
        marker = {"color": trace_colour, "symbol": symbol, "size": 7}
        traces.append(make_triangles([label], name, mode="lines+markers", marker=marker))
    x, y = (probe - origin) @ basis
    probe_marker = {"color": RED, "symbol": "star", "size": 15}
    return figure(
        *traces,
        go.Scatter(x=[x], y=[y], mode="markers", marker=probe_marker, name="probe"),
        title=title,
        x="From mate to non-mate 1",
        y="Towards non-mate 2",
        xaxis={"constrain": "domain"},
        yaxis={"scaleanchor": "x", "constrain": "domain"},
        legend={"font_size": 11, "itemwidth": 30},
        height=310,
    )


def _share_axis_limits(plots: Sequence[go.Figure], axis: str) -> None:
    """Set one range on `axis` ("x" or "y") of all `plots`, so that their scales match."""
    values = np.concatenate([trace[axis] for plot in plots for trace in plot.data])
    low = np.nanmin(values)
    high = np.nanmax(values)
    for plot in plots:
        plot.layout[f"{axis}axis"].range = low - (high - low) / 15, high + (high - low) / 15


def explore_shortlist_lda(
    get_features: Callable[[int], tuple[ShortlistFeatures, ShortlistFeatures]],
    probe_indices: Sequence[int],
    mate_indices: np.ndarray,
    distances: Mapping[str, np.ndarray],
) -> None:
    """Explore the shortlists of `probe_indices`, before and after LDA.

    `distances` holds the PC and SF matrices, and `mate_indices` each probe's mated column.
    """
    views = {}
    for number, probe_index in enumerate(probe_indices, 1):
        before, after = get_features(probe_index)
        mate_index = mate_indices[probe_index]
        shortlist = np.unique(before[1])
        pc_order, sf_order = (
            shortlist[matrix[probe_index, shortlist].argsort()].tolist()
            for matrix in distances.values()
        )
        non_mates = [
            label for label in [pc_order[0], sf_order[0], *sf_order] if label != mate_index
        ]
        plane_labels = [mate_index, *list(dict.fromkeys(non_mates))[:2]]
        pc_rank = pc_order.index(mate_index) + 1
        sf_rank = sf_order.index(mate_index) + 1
        ranks = np.arange(len(shortlist)) + 1
        relative = {
            name: matrix[probe_index, pc_order] / np.median(matrix[probe_index, pc_order])
            for name, matrix in distances.items()
        }
        distance_plot = figure(
            make_accuracy_curve(
                "PC", ranks, relative["PC"], mode="lines+markers", **BASELINE_STYLE
            ),
            make_accuracy_curve("SF", ranks, relative["SF"], mode="lines+markers"),
            title="The full distances. The mate is shaded",
            x="Rank on PC's shortlist",
            y="% of the median",
            height=200,
        )
        band = {"x0": pc_rank - 0.4, "x1": pc_rank + 0.4, "y0": 0, "y1": 1, "yref": "paper"}
        views[f"{number}: from rank {pc_rank} to rank {sf_rank}"] = [
            _plot_plane_projection(before, plane_labels, "Before: raw coordinates"),
            _plot_plane_projection(after, plane_labels, "After: the shortlist's LDA"),
            distance_plot.add_shape(type="rect", fillcolor=FAINT, line_width=0, **band),
        ]
    projection_plots = [plot for panels in views.values() for plot in panels[:2]]
    _share_axis_limits(projection_plots, "x")
    _share_axis_limits(projection_plots, "y")
    _share_axis_limits([panels[2] for panels in views.values()], "y")
    explore(
        lambda name: views[name],
        alt="The shortlisted identities as triangles of three scans. Before LDA the triangles are "
        "large; after it they are small. A third plot compares PC's and SF's distances.",
        name=Control(views, "Probe"),
    )


def show_eigenvalues(scatter: np.ndarray, regularisation: float) -> None:
    """Plot the eigenvalues of the within-class scatter, before and after regularisation."""
    regularised_label = f"regularised, λ = {regularisation:g}"
    plot = figure(
        go.Bar(x0=1, y=scatter, name="measured", marker_color=BLUE),
        go.Scatter(x0=1, y=scatter + regularisation, name=regularised_label, line_color=ORANGE),
        x="Direction",
        y="Eigenvalue ÷ mean eigenvalue",
        height=280,
    )
    show(plot, "The eigenvalues fall to exactly zero. Regularisation lifts them all alike.")


def explore_shortlist_lengths(
    sf_correct: Mapping[int, np.ndarray],
    in_shortlist: Mapping[int, np.ndarray],
    pc_correct: np.ndarray,
    start: int,
) -> None:
    """Explore SF's accuracy and its upper bound, by shortlist length.

    `pc_correct` and the values of `sf_correct` and `in_shortlist` have shape (folds, probes).
    """
    lengths = list(sf_correct)
    accuracy, upper_bound = (
        np.mean(list(indicators.values()), axis=(1, 2)) for indicators in (sf_correct, in_shortlist)
    )
    outcomes = {
        length: {
            "corrected": sf_correct[length] * (1 - pc_correct),
            "broken": (1 - sf_correct[length]) * pc_correct,
            "still wrong": in_shortlist[length] * (1 - sf_correct[length]) * (1 - pc_correct),
            "mate not listed": 1 - in_shortlist[length],
        }
        for length in lengths
    }
    counts = pd.DataFrame(outcomes).map(lambda indicator: indicator.sum(axis=1).mean())

    def draw(length: int) -> Panels:
        accuracy_plot = figure(
            go.Scatter(
                x=lengths, y=100 * upper_bound, name="upper bound", mode="lines", line_color=ORANGE
            ),
            make_accuracy_curve("SF", lengths, accuracy),
            make_baseline("PC", lengths, pc_correct.mean()),
            make_selection_marker(length, sf_correct[length].mean()),
            title=f"SF {sf_correct[length].mean():.1%}, "
            f"upper bound {in_shortlist[length].mean():.1%}",
            x="Shortlist length M",
            y="Accuracy (%)",
            xaxis={"type": "log", "tickvals": lengths},
        )
        bar_trace = go.Bar(
            x=counts[length], y=counts.index, orientation="h", texttemplate="%{x:.1f}"
        )
        return [
            accuracy_plot,
            figure(
                bar_trace.update(marker_color=[GREEN, RED, PINK, ORANGE], textposition="outside"),
                title="PC's errors, and the new ones that SF makes",
                x=f"Probes per fold, of {pc_correct.shape[1]}",
                xaxis_range=[0, 1.25 * counts.max(axis=None) + 0.5],
                yaxis_autorange="reversed",
            ),
        ]

    explore(
        draw,
        alt="SF's accuracy and its upper bound against shortlist length, and counts of probes that "
        "are corrected, broken, still wrong, or whose mate is not listed. SF stays far below the "
        "bound, and is lowest with a short list.",
        length=Control(lengths, "Shortlist length M", start=start),
    )


def show_ablation(intervals: Mapping[str, Interval], tests: Mapping[str, PairedTest]) -> None:
    """Show the accuracy of each variant between PC and SF, and a paired test of each change."""
    show(
        [interval_figure(intervals), tabulate_tests(tests)],
        "Euclidean distance is far less accurate than PC. LDA recovers the loss, and the "
        "shortlist adds nothing. A table gives the paired differences.",
    )


def _plot_paired_bars(
    values: Mapping[str, Sequence[float]], conditions: Sequence[str], decimals: int, **layout: Any
) -> go.Figure:
    """Return two bars per method: its `values` under a baseline condition and a changed one."""
    columns = zip(*values.values(), strict=True)
    bars = [
        go.Bar(x=list(values), y=column, name=condition, marker_color=bar_colour)
        for condition, column, bar_colour in zip(conditions, columns, (GREY, BLUE), strict=True)
    ]
    plot = figure(*bars, height=270, **layout)
    return plot.update_traces(
        texttemplate=f"%{{y:.{decimals}f}}", textposition="outside", cliponaxis=False
    )


def show_bump_effect(
    with_bumps: RegisteredFace,
    without_bumps: RegisteredFace | None,
    error_counts: Mapping[str, Sequence[float]],
) -> None:
    """Show a probe and its rescan, if any, and each method's errors with and without bumps."""
    faces = {"As scanned": with_bumps, "Without bumps": without_bumps}
    pictures = [face_picture(face, name) for name, face in faces.items() if face]
    plot = _plot_paired_bars(
        error_counts, ["as scanned", "without bumps"], decimals=0, y="Errors in all folds"
    )
    show(
        [*pictures, plot],
        "A face with and without the scanner's bumps. With bumps, SF makes more errors than PC. "
        "Without them, it makes fewer.",
    )


def explore_clipping(face: RegisteredFace, clippers: Mapping[float, Clipped], start: float) -> None:
    """Explore `face` under fitted `clippers`, by limit, along the row of its largest outlier."""
    median = (clippers[start].lower_ + clippers[start].upper_) / 2
    excess = np.abs(face.depth - clippers[start].clip(face).depth) * OUTLINE
    row = excess.max(axis=1).argmax()
    x = X[row, OUTLINE[row]]

    def get_section(depth: np.ndarray) -> np.ndarray:
        return (depth - median)[row, OUTLINE[row]]

    widest = clippers[max(clippers)]
    y_limit = 1.1 * np.abs([get_section(face.depth), get_section(widest.upper_)]).max()
    original_picture = face_picture(face, "As scanned")

    def draw(limit: float) -> Panels:
        clipper = clippers[limit]
        clipped = clipper.clip(face)
        band = go.Scatter(
            x=np.append(x, x[::-1]),
            y=np.append(get_section(clipper.upper_), get_section(clipper.lower_)[::-1]),
            name="usual range",
            fill="toself",
            fillcolor=FAINT,
            line={"color": GREY, "width": 1},
        )
        plot = figure(
            band,
            go.Scatter(
                x=x,
                y=get_section(face.depth),
                name="as scanned",
                line={"color": RED, "dash": "dot"},
            ),
            go.Scatter(x=x, y=get_section(clipped.depth), name="clipped", line={"color": BLUE}),
            x="Across the face (mm)",
            y="Depth − median (mm)",
            yaxis_range=[-y_limit, y_limit],
            height=290,
        )
        return [original_picture, face_picture(clipped, "Clipped"), plot]

    explore(
        draw,
        alt="A face before and after clipping, and a section through it. Where the scanned depth "
        "leaves the gallery's usual range, the clipped depth follows the edge of that range.",
        limit=Control(clippers, "Limit k", start=start),
    )


def show_clipping_controls(
    rates: Mapping[str, float], methods: Sequence[str], tests: Mapping[str, PairedTest]
) -> None:
    """Show the error rates of `methods` and of their -ROBUST variants, and SF-ROBUST's `tests`."""
    errors = {
        name: [100 * (1 - rates[variant]) for variant in (name, f"{name}-ROBUST")]
        for name in methods
    }
    plot = _plot_paired_bars(
        errors, ["unclipped", "clipped (-ROBUST)"], decimals=1, y="Identification errors (%)"
    )
    show(
        [plot, tabulate_tests({f"minus {name}": test for name, test in tests.items()})],
        "Clipping lowers the error rates of PC, SF and the global LDA. The clipped global LDA has "
        "the lowest. A table gives SF-ROBUST's paired differences.",
    )


def show_clipping_by_seed(rates: pd.DataFrame) -> None:
    """Show recorded accuracies in percent, with one row per seed and one column per method."""
    show(
        plot_accuracy_by_seed(rates),
        "The accuracy of PC, SUM, SF and the global LDA on five sets of people. Each is higher "
        "with clipping, and the clipped global LDA is the highest.",
    )


def show_shortlist_dependence(distances: np.ndarray) -> None:
    """Show a histogram of one comparison's SF distance under different shortlists."""
    plot = figure(
        go.Histogram(x=distances, marker_color=GENUINE, nbinsx=25),
        x="SF distance",
        y="Shortlists",
        height=240,
    )
    show(
        plot, "A wide histogram of the distances that one comparison gets on different shortlists."
    )


def show_weak_first_stage(curves: Mapping[str, np.ndarray], max_length: int) -> None:
    """Plot the CMCs of a first stage and its cascades, to rank `max_length` + 10."""
    plot = cmc_figure(curves, max_length + 10)
    show(plot, "Each SF curve rises to its upper bound, stays flat, and joins the first stage's.")
