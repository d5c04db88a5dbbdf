"""Colours, method styles and the Plotly template. A method has one style in every figure.

The palette is Okabe and Ito's colour-blind-safe one. Backgrounds are transparent and text
inherits the page's colour, so one figure serves light and dark pages.
"""

import html
import textwrap
import zlib
from collections.abc import Iterable
from itertools import cycle, product
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import plotly.graph_objects as go

BLUE = "#2b83c6"
ORANGE = "#e69f00"
GREEN = "#009e73"
PINK = "#cc79a7"
RED = "#d55e00"
SKY = "#56b4e9"
GREY = "#8a8a8a"
FAINT = "rgba(138,138,138,0.25)"
SKIN = "#d9b99b"
GENUINE, IMPOSTOR = BLUE, ORANGE
PALETTE = (BLUE, ORANGE, GREEN, PINK, RED, SKY)
SEQUENTIAL = "Viridis"
DIVERGING = ((0, "#2166ac"), (0.5, "#e8e8e8"), (1, "#b35806"))

# The fields of each method's `CurveStyle`.
STYLES = {
    "PC": (BLUE, "circle", "solid"),
    "SI": (ORANGE, "square", "solid"),
    "PRO": (GREEN, "diamond", "solid"),
    "LDA-DI": (PINK, "triangle-up", "solid"),
    "PCA-DI": (PINK, "triangle-up-open", "dot"),
    "RLDA-DI": (PINK, "triangle-down-open", "dash"),
    "SUM": (RED, "star", "solid"),
    "WS": (RED, "star-open", "dash"),
    "PRODUCT": (RED, "x", "dot"),
    "MIN": (PINK, "triangle-down", "dashdot"),
    "MAX": (GREEN, "triangle-up", "longdash"),
    "LOGISTIC": (GREY, "cross-open", "solid"),
    "LLR": (GREY, "x-open", "dashdot"),
    "CV": (SKY, "circle", "dash"),
    "CV-W": (SKY, "circle-open", "dot"),
    "CV-M": (SKY, "square", "dashdot"),
    "CV-A": (SKY, "square-open", "longdash"),
    "HC": (SKY, "diamond", "longdashdot"),
    "BC": (SKY, "cross", "solid"),
    "SF": (BLUE, "hexagram", "dash"),
    "SF-ROBUST": (GREEN, "hexagram", "dashdot"),
    "LDA-PC": (BLUE, "hexagram-open", "dot"),
    "PCA-3D": (BLUE, "circle-open", "dot"),
    "PCA-2D": (ORANGE, "square-open", "dot"),
    "CBF": (GREEN, "diamond-open", "dot"),
    "BOOST-3D": (BLUE, "circle", "solid"),
    "BOOST-2D": (ORANGE, "square", "solid"),
    "BOOST-SUM": (GREEN, "diamond", "dash"),
    "BOOST-FUSED": (RED, "star", "solid"),
    "BEST-3D": (GREEN, "pentagon", "dash"),
    "BEST-2D+3D": (PINK, "hexagon", "solid"),
    "best single": (GREY, "circle-open", "dot"),
    "oracle": (GREY, "star-open", "dash"),
}
MARKERS = ("circle", "square", "diamond", "triangle-up", "x")
DASHES = ("solid", "dash", "dot", "dashdot", "longdash")
EXTRA_MARKERS = ("triangle-down", "pentagon", "triangle-left", "hexagon", "triangle-right")
LEGEND_WIDTH = 36  # Characters per line: the width of a phone, or of one column of a paper.

AXIS = {
    "gridcolor": FAINT,
    "zeroline": False,
    "linecolor": GREY,
    "automargin": True,
    "title": {"standoff": 8, "font": {"size": 13}},
}
HIDDEN_AXIS = {"visible": False, "color": GREY}
TEMPLATE = {
    "layout": {
        "height": 340,
        "margin": {"l": 10, "r": 10, "t": 10, "b": 10},
        "font": {"family": "system-ui, sans-serif", "size": 13},
        "paper_bgcolor": "rgba(0,0,0,0)",
        "plot_bgcolor": "rgba(0,0,0,0)",
        "colorway": PALETTE,
        "colorscale": {"sequential": SEQUENTIAL, "diverging": DIVERGING},
        "xaxis": AXIS,
        "yaxis": AXIS,
        "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom"},
        "hoverlabel": {"bgcolor": "#222", "bordercolor": GREY, "font": {"color": "white"}},
        "scene": {"xaxis": HIDDEN_AXIS, "yaxis": HIDDEN_AXIS, "zaxis": HIDDEN_AXIS},
    },
    "data": {"scatter3d": [{"textfont": {"color": GREY}}]},  # WebGL cannot inherit a CSS colour.
}


class CurveStyle(NamedTuple):
    """The style of one method's curve. `marker` and `dash` use Plotly's names."""

    colour: str
    marker: str
    dash: str

    def conflicts_with(self, other: "CurveStyle") -> bool:
        """Whether the two curves look identical without markers, or in greyscale."""
        return self.dash == other.dash and (
            self.colour == other.colour or self.marker == other.marker
        )

    def to_plotly(self, method: str) -> dict[str, Any]:
        """Return the `name`, `line` and `marker` arguments of a Plotly trace."""
        return {
            "name": "<br>".join(map(escape_text, textwrap.wrap(method, LEGEND_WIDTH))),
            "line": {"color": self.colour, "dash": self.dash},
            "marker": {"color": self.colour, "symbol": self.marker, "size": 9},
        }


def _list_fallback_styles() -> list[CurveStyle]:
    """Return the styles for methods that are not in `STYLES`, in order of use.

    `SKY` is reserved for the voting and rank rules. They have a CMC but no DET, so a conflict
    with them would change another method's style in only one of the two plots.
    """
    lines = product(DASHES, [hue for hue in PALETTE if hue != SKY])
    filled_markers = [*MARKERS, *EXTRA_MARKERS]
    markers = cycle(filled_markers + [f"{marker}-open" for marker in filled_markers])
    return [CurveStyle(hue, next(markers), dash) for dash, hue in lines]


def assign_curve_styles(methods: Iterable[str]) -> dict[str, CurveStyle]:
    """Assign each method its entry in `STYLES`, or else the first unused fallback style.

    Styles repeat only when the 25 fallback styles are exhausted.
    """
    methods = list(dict.fromkeys(methods))
    fallbacks = _list_fallback_styles()
    styles: dict[str, CurveStyle] = {}
    for method in sorted(methods, key=lambda method: method not in STYLES):
        candidates = [CurveStyle(*STYLES[method]), *fallbacks] if method in STYLES else fallbacks
        free_styles = (
            candidate
            for candidate in candidates
            if not any(map(candidate.conflicts_with, styles.values()))
        )
        styles[method] = next(free_styles, fallbacks[len(styles) % len(fallbacks)])
    return {method: styles[method] for method in methods}


def style(method: str, number: int | None = None) -> dict[str, Any]:
    """Return a method's `name`, `line` and `marker`, as in `go.Scatter(y=y, **style("PC"))`.

    A method that is not in `STYLES` is styled by the index `number`, or else by a hash of its name.
    """
    index = zlib.crc32(method.encode()) if number is None else number
    dash_index, colour_index = divmod(index, len(PALETTE))
    fallback = (
        PALETTE[colour_index],
        MARKERS[index % len(MARKERS)],
        DASHES[dash_index % len(DASHES)],
    )
    return CurveStyle(*STYLES.get(method, fallback)).to_plotly(method)


def colour(method: str) -> str:
    """Return a method's colour, as a hexadecimal string."""
    return style(method)["line"]["color"]


def escape_text(label: object) -> str:
    """`label` with HTML escaped, because Plotly interprets tags in labels."""
    return html.escape(str(label), quote=False)


def figure(*traces: Any, title: str = "", x: str = "", y: str = "", **layout: Any) -> "go.Figure":
    """Create a Plotly figure for `show`, with axis titles `x` and `y`, and Plotly's `layout`."""
    import plotly.graph_objects as go  # The Matplotlib plots use this module without Plotly.

    titles = {"xaxis_title": x, "yaxis_title": y}
    axis_titles = {key: {"text": text} for key, text in titles.items() if text}
    return go.Figure(traces, {"title": {"text": title}, "template": {}, **axis_titles, **layout})
