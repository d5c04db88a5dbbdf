"""The panel types of a figure, and their serialisation for `panels.js`, which draws them."""

import base64
import html
import io
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from PIL import Image, ImageColor
from plotly.io.json import to_json_plotly

from facefuse_lib.viz.theme import TEMPLATE

SCRIPT = Path(__file__).with_name("panels.js")
STYLESHEET = Path(__file__).with_name("panels.css")


class Picture(NamedTuple):
    """A small image with a caption. Several in a row wrap to fit the page.

    Attributes:
        image: Shape (rows, columns, 3) in 0..255, or (rows, columns). NaN is transparent.
        caption: Shown beneath it.
        limits: For one channel: the values at the ends of the colour scale. By default, its range.
        colourscale: For one channel: a plotly colour scale. By default, black to white.
        width: On the page, in pixels.
    """

    image: np.ndarray
    caption: str = ""
    limits: tuple[float, float] | None = None
    colourscale: Any = ((0, "rgb(0,0,0)"), (1, "rgb(255,255,255)"))
    width: int = 150

    def data_url(self) -> str:
        """Return the image as a data URL of a lossless WebP file."""
        image = np.asarray(self.image, dtype=float)
        is_opaque = np.isfinite(np.atleast_3d(image)).all(axis=2)
        if image.ndim == 2:
            low, high = self.limits or (np.nanmin(image), np.nanmax(image))
            levels = np.nan_to_num((image - low) / ((high - low) or 1)).clip(0, 1)
            stops, names = zip(*go.Heatmap(colorscale=self.colourscale).colorscale, strict=True)
            channels = np.transpose([ImageColor.getrgb(name) for name in names])
            image = np.dstack([np.interp(levels, stops, channel) for channel in channels])
        rgba = (
            np.dstack([np.nan_to_num(image).clip(0, 255), 255 * is_opaque]).round().astype(np.uint8)
        )
        file = io.BytesIO()
        Image.fromarray(rgba).save(file, "WEBP", lossless=True, method=1, quality=20)
        return "data:image/webp;base64," + base64.b64encode(file.getvalue()).decode()


Panel: TypeAlias = go.Figure | Picture | pd.DataFrame | str
Panels: TypeAlias = Panel | Sequence[Panel]
"""A plot, a picture, a table or a line of text; or a list of them, laid out to fit the page."""


def encode_panels(panels: Panels) -> list[dict[str, Any]]:
    """Serialise panels as JSON-compatible dicts. A plot's title becomes a caption, which wraps."""
    encoded = []
    for panel in [panels] if isinstance(panels, Panel) else panels:
        if isinstance(panel, go.Figure):
            plot = json.loads(to_json_plotly(panel.to_dict()))
            title = plot["layout"].pop("title", {}).get("text", "")
            plot["layout"]["template"] = TEMPLATE
            encoded.append({"kind": "plot", "caption": title, **plot})
        elif isinstance(panel, Picture):
            picture = {"caption": panel.caption, "source": panel.data_url(), "width": panel.width}
            encoded.append({"kind": "picture", **picture})
        elif isinstance(panel, pd.DataFrame):
            encoded.append(
                {"kind": "table", "html": panel.to_html(border=0, na_rep="–", index_names=False)}
            )
        elif isinstance(panel, str):
            encoded.append({"kind": "text", "caption": panel})
        else:
            raise TypeError(
                f"panels contains a {type(panel).__name__}. "
                "Give a plotly Figure, a Picture, a DataFrame or a str, or a list of them."
            )
    return encoded


def _deduplicate(value: Any, pool: dict[str, int]) -> Any:
    """Replace each large subtree by its index in `pool`, so that states share one copy of it."""
    if isinstance(value, dict):
        if value.get("dtype") == "f8" and len(value["bdata"]) > 1000:  # Plots need only float32.
            array = np.frombuffer(base64.b64decode(value["bdata"])).astype(np.float32)
            value = value | {"dtype": "f4", "bdata": base64.b64encode(array.tobytes()).decode()}
        value = {key: _deduplicate(child, pool) for key, child in value.items()}
    elif isinstance(value, list):
        value = [_deduplicate(child, pool) for child in value]
    text = json.dumps(value, separators=(",", ":"))
    return {"$": pool.setdefault(text, len(pool))} if len(text) > 200 else value


def render_static_html(
    states: Sequence[list[dict]], controls: Sequence[dict], alt: str, fallback: str = ""
) -> str:
    """Return the HTML of a figure that needs no kernel. `states` covers all option combinations.

    `fallback` is the HTML to display where scripts do not run.
    """
    pool: dict[str, int] = {}
    spec = {"states": [_deduplicate(state, pool) for state in states], "controls": controls}
    data = json.dumps(spec | {"pool": [json.loads(text) for text in pool]}, separators=(",", ":"))
    data = data.replace("<", "\\u003c")  # No label can then close the script element.
    fallback = fallback or f"<noscript>{html.escape(alt)}</noscript>"
    return (
        f'<facefuse-static class="facefuse" data-alt="{html.escape(alt)}">{fallback}'
        f'<script type="application/json">{data}</script></facefuse-static>'
    )


def parse_static_html(text: str) -> tuple[list[list[dict]], list[dict], str]:
    """Return the `states`, `controls` and `alt` that `render_static_html` wrote into `text`."""
    alt, data = re.findall(r'(?s)data-alt="(.*?)".*?json">(.*?)</script>', text)[0]
    spec = json.loads(data)

    def expand(value: Any) -> Any:
        if isinstance(value, list):
            return [expand(child) for child in value]
        if isinstance(value, dict) and "$" in value:
            return expand(spec["pool"][value["$"]])
        if isinstance(value, dict):
            return {key: expand(child) for key, child in value.items()}
        return value

    return expand(spec["states"]), spec["controls"], html.unescape(alt)
