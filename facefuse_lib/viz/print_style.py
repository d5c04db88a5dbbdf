"""Matplotlib figures, lines and legends that are legible in one column of a paper, in greyscale."""

import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from facefuse_lib.viz.theme import LEGEND_WIDTH, CurveStyle, assign_curve_styles

FIGURE_SIZE = (3.4, 2.7)  # Inches, without a legend below the axes.
LABEL_SIZE = 8  # Points.
TICK_SIZE = 7  # Points.
MAX_INSET_LEGEND_ENTRIES = 4
MAX_INSET_LABEL_LENGTH = 16
METHOD_ID_PREFIX = "method-"  # The `gid` of a method's line starts with this.
LITERAL_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}

# The Matplotlib equivalents of Plotly's marker and dash names.
MARKER_CODES = {
    "circle": "o",
    "square": "s",
    "diamond": "D",
    "triangle-up": "^",
    "triangle-down": "v",
    "triangle-left": "<",
    "triangle-right": ">",
    "pentagon": "p",
    "hexagon": "h",
    "star": "*",
    "hexagram": (6, 1, 0),
    "cross": "P",
    "x": "X",
}
DASH_PATTERNS = {
    "solid": (),
    "dash": (3.5, 1.5),
    "dot": (1, 1.3),
    "dashdot": (3.5, 1.2, 1, 1.2),
    "longdash": (7, 2),
    "longdashdot": (7, 1.2, 1, 1.2),
}


class _ColumnFigure(Figure):
    """A figure that embeds TrueType fonts. Publishers reject Matplotlib's default, Type 3."""

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with plt.rc_context({"pdf.fonttype": 42, "ps.fonttype": 42}):
            super().savefig(*args, **kwargs)


def create_axes() -> Axes:
    """Return the axes of a new pyplot figure that is one column wide."""
    ax = plt.figure(figsize=FIGURE_SIZE, layout="constrained", FigureClass=_ColumnFigure).subplots()
    ax.tick_params(labelsize=TICK_SIZE, length=2.5, width=0.6)
    ax.spines[:].set_linewidth(0.6)
    ax.xaxis.label.set_fontsize(LABEL_SIZE)
    ax.yaxis.label.set_fontsize(LABEL_SIZE)
    ax.set_axisbelow(True)
    ax.grid(color="0.88", linewidth=0.5)
    return ax


def get_method_lines(ax: Axes) -> list[Line2D]:
    """Return the lines that `draw_curves` has drawn on `ax`."""
    return [line for line in ax.lines if str(line.get_gid()).startswith(METHOD_ID_PREFIX)]


def draw_curves(
    ax: Axes, curves: Mapping[str, tuple[np.ndarray, np.ndarray]], all_methods: Iterable[str]
) -> None:
    """Draw each method's (x, y) curve, in a style distinct from those already on `ax`."""
    existing_methods = [str(line.get_label()) for line in get_method_lines(ax)]
    styles = assign_curve_styles([*map(str, all_methods), *existing_methods, *curves])
    marker_spacing = min(0.14 + 0.005 * len(styles), 0.25)  # A fraction of the axes' diagonal.
    for index, (method, (x, y)) in enumerate(curves.items(), len(existing_methods)):
        # Multiples of the golden ratio spread out the markers of curves that coincide.
        marker_offset = marker_spacing * (0.618 * index % 1)
        (line,) = ax.plot(x, y, **_to_line_properties(styles[method]))
        line.set(label=method, gid=f"{METHOD_ID_PREFIX}{index}")
        line.set_markevery((marker_offset, marker_spacing))


def _to_line_properties(style: CurveStyle) -> dict[str, Any]:
    """Return the `Line2D` properties of a style."""
    shape = style.marker.removesuffix("-open")
    return {
        "color": style.colour,
        "linewidth": 1.1,
        "linestyle": (0, DASH_PATTERNS[style.dash]),
        "marker": MARKER_CODES[shape],
        "markersize": 6 if shape in ("star", "hexagram") else 4.2,
        "markerfacecolor": style.colour if shape == style.marker else "white",
        "markeredgecolor": "0.15",  # Keeps the light colours visible in greyscale.
        "markeredgewidth": 0.45,
    }


def draw_legend(ax: Axes, suffixes: Mapping[Artist, str] | None = None) -> None:
    """Draw the legend: inside the axes if it is small, and otherwise below them.

    A figure from `create_axes` grows to hold it. A figure with no layout engine has no space
    below its axes, so there the legend stays inside. `suffixes` are appended to the labels.
    """
    artists = [*get_method_lines(ax), *ax.get_legend_handles_labels()[0]]
    names = {
        artist: f"{artist.get_label()}{(suffixes or {}).get(artist, '')}" for artist in artists
    }
    handles = [artist for artist, name in names.items() if name]
    if not handles:
        return
    labels = [textwrap.fill(names[handle], LEGEND_WIDTH) for handle in handles]
    label_length = min(max(map(len, labels)), LEGEND_WIDTH)
    is_small = len(labels) <= MAX_INSET_LEGEND_ENTRIES and label_length <= MAX_INSET_LABEL_LENGTH
    figure = ax.figure.figure  # The root figure, if `ax` is in a subfigure.
    font_size = ax.xaxis.label.get_fontproperties().get_size_in_points() * TICK_SIZE / LABEL_SIZE
    options: dict[str, Any] = {"fontsize": font_size, "handlelength": 3.2, "labelspacing": 0.3}
    is_below = not is_small and figure.get_layout_engine() is not None
    if is_below:
        # Legend lengths are in font sizes, and a character is about 0.62 of one wide.
        axes_width = 72 * ax.bbox.width / figure.dpi / font_size
        column_count = max(1, int((axes_width + 2) / (4.6 + 0.62 * label_length)))
        options |= {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "borderaxespad": 4}
        options |= {"ncols": column_count, "columnspacing": 0.8, "frameon": False}
    else:
        options |= {"loc": "best", "ncols": 1 + len(labels) // 11, "edgecolor": "none"}
    # The labels are set afterwards: `legend` would drop any that starts with an underscore.
    legend = ax.legend(handles, ["-"] * len(handles), handletextpad=0.5, **options)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, **LITERAL_TEXT)
    if is_below and isinstance(figure, _ColumnFigure):
        figure.set_figheight(FIGURE_SIZE[1] + legend.get_window_extent().height / figure.dpi)
