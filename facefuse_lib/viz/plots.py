"""DET, ROC, CMC and score distribution plots for papers, drawn with Matplotlib.

Each function draws on `ax` and returns it. By default it creates a figure 3.4 inches wide, whose
`savefig` embeds TrueType fonts. For a figure of your own, set `rcParams["pdf.fonttype"] = 42`.
Rates are plotted as percentages, so `ax.set_xlim(0.1, 20)` shows 0.1% to 20%.
"""

from collections.abc import Iterable, Mapping
from itertools import compress
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.ticker import FixedLocator, MaxNLocator, NullLocator
from numpy.typing import ArrayLike
from scipy.special import ndtr

from facefuse_lib.errors import InputError
from facefuse_lib.scores import Comparisons
from facefuse_lib.viz.curves import (
    CMC_LABEL,
    HISTOGRAM_LABEL,
    compute_histograms,
    downsample_error_curve,
    get_rate_labels,
    to_normal_deviates,
)
from facefuse_lib.viz.print_style import (
    LITERAL_TEXT,
    create_axes,
    draw_curves,
    draw_legend,
    get_method_lines,
)
from facefuse_lib.viz.theme import GENUINE, IMPOSTOR

DECADES = np.array([1e-4, 1e-3, 0.01, 0.1, 1])  # The possible lower limits of a rate axis, in %.
DET_TICKS = [*DECADES, 5, 20, 50, 80, 95, 99]


def plot_det(
    methods: Comparisons | Mapping[str, Comparisons],
    *,
    ax: Axes | None = None,
    all_methods: Iterable[str] = (),
) -> Axes:
    """Plot the detection error trade-off: FNMR against FMR on normal deviate axes.

    Failed comparisons count as rejections, and the axes are then labelled FRR and FAR.
    A rate of 0 lies outside these axes, so the legend marks each method with EER = 0.

    Args:
        methods: One system's comparisons, or several by name.
        ax: The axes to draw on. Curves from earlier calls stay in the legend.
        all_methods: Method names. Plots with the same list style each method identically.
    """
    methods = _to_named_comparisons(methods)
    curves = {name: downsample_error_curve(pairs) for name, pairs in methods.items()}
    ax = ax or create_axes()
    draw_curves(ax, {name: (100 * c.fmr, 100 * c.fnmr) for name, c in curves.items()}, all_methods)
    points = [np.asarray(line.get_xydata()) for line in get_method_lines(ax)]
    # Each curve's error rate at its point nearest to FMR = FNMR.
    balanced_rates = np.array([curve.max(axis=1).min() for curve in points])
    upper_limit = 50 if balanced_rates.max() < 35 else 95
    fmr, fnmr = np.vstack(points).T
    fmr_label, fnmr_label, _ = get_rate_labels(methods.values())
    probit = (lambda percent: to_normal_deviates(percent / 100), lambda z: 100 * ndtr(z))
    ax.set_xscale("function", functions=probit)
    ax.set_yscale("function", functions=probit)
    ax.set(xlim=(_get_lower_limit(fmr), upper_limit), xlabel=fmr_label)
    ax.set(ylim=(_get_lower_limit(fnmr), upper_limit), ylabel=fnmr_label)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(FixedLocator(DET_TICKS))
        axis.set_major_formatter(_format_percentage)
    error_free_lines = compress(get_method_lines(ax), balanced_rates == 0)
    draw_legend(ax, dict.fromkeys(error_free_lines, " (EER = 0)"))
    return ax


def plot_roc(
    methods: Comparisons | Mapping[str, Comparisons],
    *,
    ax: Axes | None = None,
    all_methods: Iterable[str] = (),
) -> Axes:
    """Plot the receiver operating characteristic: 1 - FNMR against FMR on a logarithmic axis.

    The arguments are those of `plot_det`.
    """
    methods = _to_named_comparisons(methods)
    curves = {name: downsample_error_curve(pairs) for name, pairs in methods.items()}
    ax = ax or create_axes()
    rates = {name: (100 * c.fmr, 100 * (1 - c.fnmr)) for name, c in curves.items()}
    draw_curves(ax, rates, all_methods)
    points = [np.asarray(line.get_xydata()) for line in get_method_lines(ax)]
    min_fmr = _get_lower_limit(np.vstack(points)[:, 0])
    min_visible_rate = min(curve[curve[:, 0] <= min_fmr, 1].max(initial=0) for curve in points)
    margin = 0.04 * max(100 - min_visible_rate, 1)
    fmr_label, _, true_match_label = get_rate_labels(methods.values())
    ax.set_xscale("log")
    ax.set(xlim=(min_fmr, 100), xlabel=fmr_label)
    ax.set(ylim=(min_visible_rate - margin, 100 + margin), ylabel=true_match_label)
    ax.xaxis.set_major_locator(FixedLocator([*DECADES, 10, 100]))
    ax.xaxis.set_minor_locator(NullLocator())
    ax.xaxis.set_major_formatter(_format_percentage)
    draw_legend(ax)
    return ax


def plot_cmc(
    curves: ArrayLike | Mapping[str, ArrayLike],
    ranks: int = 20,
    *,
    ax: Axes | None = None,
    all_methods: Iterable[str] = (),
) -> Axes:
    """Plot the cumulative match characteristic: the identification rate against the rank.

    Args:
        curves: One result of `cmc(scores, truth)`, or several by name.
        ranks: The highest rank to plot.
        ax, all_methods: As in `plot_det`.
    """
    if ranks < 1:
        raise InputError(f"ranks={ranks} must be at least 1.")
    points = {}
    for name, curve in _to_named_methods(curves, "curves").items():
        try:
            rates = np.asarray(curve, dtype=float)
        except (TypeError, ValueError):
            rates = np.empty(0)
        if rates.ndim != 1 or not rates.size or not np.all((rates >= 0) & (rates <= 1)):
            raise InputError(
                f"curves[{name!r}] must hold one fraction from 0 to 1 per rank, but is "
                f"{curve!r:.60}. Pass the result of cmc(scores, truth)."
            )
        points[name] = (np.arange(1, len(rates) + 1)[:ranks], 100 * rates[:ranks])
    ax = ax or create_axes()
    draw_curves(ax, points, all_methods)
    ax.set(xlabel="Rank", ylabel=CMC_LABEL)
    max_rank = max(len(np.asarray(line.get_xdata())) for line in get_method_lines(ax))
    ticks = MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]).tick_values(0, max_rank)
    ax.set_xticks([1, *(tick for tick in ticks if 1 < tick <= max_rank)])
    ax.ticklabel_format(axis="y", useOffset=False)
    if len(get_method_lines(ax)) <= 4 and max_rank <= 20:  # Otherwise markers would hide the lines.
        for line in get_method_lines(ax):
            line.set_markevery(None)
    draw_legend(ax)
    return ax


def plot_score_distributions(
    pairs: Comparisons,
    limits: tuple[float, float] | None = None,
    bins: int = 50,
    *,
    title: str = "",
    ax: Axes | None = None,
) -> Axes:
    """Plot histograms of the genuine and impostor scores, each as a percentage of its class.

    Args:
        pairs: One system's comparisons. The legend counts those that failed.
        limits: The range of scores to plot. By default, all finite scores.
        bins: The number of bins.
        title: Literal text, which is not parsed as mathematics.
        ax: The axes to draw on.
    """
    _check_comparisons(pairs, "pairs")
    edges, percentages = compute_histograms(pairs, limits, bins)
    ax = ax or create_axes()
    styles: dict[str, dict[str, Any]] = {
        "genuine": {"edgecolor": GENUINE, "facecolor": to_rgba(GENUINE, 0.45)},
        "impostor": {"edgecolor": IMPOSTOR, "facecolor": "none", "hatch": "/////"},
    }
    for name, style in styles.items():
        failed_count = np.isnan(getattr(pairs, name)).sum()
        label = name.capitalize() + (f" ({failed_count:,} failed)" if failed_count else "")
        ax.stairs(percentages[name], edges, fill=True, linewidth=1, label=label, **style)
    ax.set(xlabel=pairs.polarity.capitalize(), ylabel=HISTOGRAM_LABEL)
    if title:
        ax.set_title(title, fontsize=ax.xaxis.label.get_fontsize(), **LITERAL_TEXT)
    draw_legend(ax)
    return ax


def _to_named_methods(methods: Any, parameter: str) -> dict[str, Any]:
    """Return `methods` as a dict with string keys. A single method gets the name ""."""
    if not isinstance(methods, Mapping):
        return {"": methods}
    if not methods:
        raise InputError(f"{parameter}={methods} is empty. Pass at least one method.")
    return {str(name): value for name, value in methods.items()}


def _to_named_comparisons(
    methods: Comparisons | Mapping[str, Comparisons],
) -> dict[str, Comparisons]:
    """As `_to_named_methods`, and check that each value is a `Comparisons`."""
    named_methods = _to_named_methods(methods, "methods")
    for name, pairs in named_methods.items():
        _check_comparisons(pairs, f"methods[{name!r}]" if name else "methods")
    return named_methods


def _check_comparisons(pairs: object, parameter: str) -> None:
    if not isinstance(pairs, Comparisons):
        raise InputError(
            f"{parameter} must be a Comparisons, not a {type(pairs).__name__}. Create one with "
            "Comparisons.from_labels(labels, scores) or comparisons(scores, truth)."
        )


def _get_lower_limit(percentages: np.ndarray) -> float:
    """Return the largest of `DECADES` that is at or below every non-zero percentage."""
    smallest = percentages[percentages > 0].min(initial=100)
    return DECADES[smallest >= DECADES].max(initial=DECADES[0])


def _format_percentage(value: float, _position: float) -> str:
    """Format a tick label. The smallest are powers of ten, which are too narrow to overlap."""
    return {1e-4: "$10^{-4}$", 1e-3: "$10^{-3}$"}.get(value, f"{value:g}")
