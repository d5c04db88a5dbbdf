"""The figure widget of a running notebook, and the snapshot that a saved notebook stores.

A cell's output is a snapshot, which needs no kernel, script or trust: a PNG of the plots and
pictures, then the text and tables. It has only the tags that survive a sanitised HTML export.
While the kernel runs, `widget.js` replaces it with the live figure.
"""

import base64
import gzip
import json
import math
import re
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from html import escape
from itertools import product
from pathlib import Path

import anywidget
import ipywidgets
import traitlets
from IPython import get_ipython
from IPython.display import HTML, DisplayHandle, display
from plotly.offline import get_plotlyjs

from facefuse_lib.viz.panels import SCRIPT, STYLESHEET, render_static_html

MAX_PRECOMPUTED_STATES = 32
PRECOMPUTE_TIMEOUT_SECONDS = 1.0
# From the index of each control's selected option to the encoded panels.
DrawState = Callable[[list[int]], list[dict]]


def is_browser_attached() -> bool:
    """Whether an interactive front end runs this cell. Batch executors disallow standard input."""
    kernel = getattr(get_ipython(), "kernel", None)
    return bool(kernel and kernel.get_parent().get("content", {}).get("allow_stdin"))


def _render_text_panels(panels: list[dict]) -> str:
    """Return the encoded text and table panels as plain HTML."""
    fragments = []
    for panel in panels:
        if panel["kind"] == "text":
            fragments.append(f"<div>{escape(panel['caption'])}</div>")
        elif panel["kind"] == "table":
            table = re.sub("</?t(head|body)>", "", panel["html"])
            fragments.append(re.sub("(?s)<th([^>]*)>(.*?)</th>", r"<td\1><b>\2</b></td>", table))
    return "".join(fragments)


def _make_settings_panels(controls: Sequence[dict]) -> list[dict]:
    """Return a text panel with the controls' initial values; no panel if there are no controls."""
    settings = "; ".join(f"{c['label']}: {c['options'][c['start']]}" for c in controls)
    caption = f"{settings}. Run the notebook in JupyterLab to change this."
    return [{"kind": "text", "caption": caption}] if controls else []


def _generate_scripts() -> Iterator[str]:
    """Yield, once, what `render_static_html` needs: styles, and scripts compressed."""
    compressed = base64.b64encode(gzip.compress(get_plotlyjs().encode(), 6)).decode()
    yield f"""<style>{STYLESHEET.read_text("utf-8")}</style><script type="module">
const response = await fetch("data:application/gzip;base64,{compressed}");
const text = await new Response(response.body.pipeThrough(new DecompressionStream("gzip"))).text();
await import(URL.createObjectURL(new Blob([text], {{ type: "text/javascript" }})));
{SCRIPT.read_text("utf-8")}</script>"""


PENDING_SCRIPTS = _generate_scripts()  # Only the first figure of a run embeds them.


def render_standalone_html(panels: list[dict], controls: Sequence[dict], alt: str) -> str:
    """Return one state as self-contained HTML, for a run with no browser to rasterise its plots."""
    panels = _make_settings_panels(controls) + panels
    fallback = f"<i>Trust this notebook, or run it, to see the figure. {escape(alt)}</i>"
    fallback += _render_text_panels(panels)
    return render_static_html([panels], [], alt, fallback) + next(PENDING_SCRIPTS, "")


def _precompute_states(
    draw_state: DrawState, controls: list[dict], deadline: float
) -> dict[str, str]:
    """Draw a small explorer's states until `deadline`, to save round trips to the kernel."""
    index_ranges = [range(len(control["options"])) for control in controls]
    if math.prod(map(len, index_ranges)) > MAX_PRECOMPUTED_STATES:
        return {}
    states = {}
    for indices in product(*index_ranges):
        if time.monotonic() > deadline:
            break
        with suppress(Exception):  # It is reported if the reader selects this state.
            states[",".join(map(str, indices))] = json.dumps(draw_state(list(indices)))
    return states


@cache
def _get_transport_widget() -> ipywidgets.Label:
    """Return a hidden widget that transfers plotly.js to the browser, and then every response.

    An anywidget that takes over two seconds to initialise receives no further kernel messages.
    """
    return ipywidgets.Label(get_plotlyjs())


class LiveFigure(anywidget.AnyWidget):
    """A widget that responds to each change of its `controls` with `draw_state(indices)`."""

    _esm = SCRIPT.read_text("utf-8") + Path(__file__).with_suffix(".js").read_text("utf-8")
    _css = STYLESHEET.read_text("utf-8")
    key = traitlets.Unicode().tag(sync=True)
    alt = traitlets.Unicode().tag(sync=True)
    controls: traitlets.List[dict] = traitlets.List().tag(sync=True)
    initial_panels = traitlets.Unicode().tag(sync=True)  # As JSON.
    precomputed_states = traitlets.Dict().tag(sync=True)  # JSON, by indices such as "0,3".
    snapshot = traitlets.Dict().tag(sync=True)  # "png" in Base64, and its "width" on the page.
    transport_id = traitlets.Unicode().tag(sync=True)

    def __init__(self, draw_state: DrawState, controls: list[dict], alt: str) -> None:
        deadline = time.monotonic() + PRECOMPUTE_TIMEOUT_SECONDS
        panels = draw_state([control["start"] for control in controls])
        states = _precompute_states(draw_state, controls, deadline) if controls else {}
        self._draw_state = draw_state
        self._display_handle = DisplayHandle()
        super().__init__(
            key=f"facefuse-{uuid.uuid4().hex}",
            alt=alt,
            controls=controls,
            initial_panels=json.dumps(panels),
            precomputed_states=states,
            transport_id=_get_transport_widget().model_id,
        )
        self.on_msg(self._handle_request)
        self.observe(self._store_snapshot, "snapshot")

    def show(self) -> None:
        """Display the figure in the running cell's output."""
        panels = _make_settings_panels(self.controls) + json.loads(self.initial_panels)
        classes = "facefuse-live"
        if any(panel["kind"] in ("plot", "picture") for panel in panels):
            self._display_handle.display({"text/plain": self.alt}, raw=True)
            classes += " facefuse-after-snapshot"
        display(HTML(f'<div class="{classes}" id="{self.key}">{_render_text_panels(panels)}</div>'))

    def _store_snapshot(self, _change: object) -> None:
        """Put the browser's image into the output that `show` reserved for it."""
        bundle = {"image/png": self.snapshot["png"], "text/plain": self.alt}
        metadata = {"image/png": {"width": self.snapshot["width"], "alt": self.alt}}
        self._display_handle.update(bundle, metadata=metadata, raw=True)

    def _handle_request(self, _widget: object, request: dict, _buffers: object) -> None:
        """Send the panels for `request["indices"]`, or the error that drawing them raised."""
        response = request | {"key": self.key}
        transport = _get_transport_widget()
        try:
            transport.send(response | {"panels": json.dumps(self._draw_state(request["indices"]))})
        except Exception as error:
            message = f"This cannot be drawn. {type(error).__name__}: {error}"
            transport.send(response | {"error": message})
            raise
