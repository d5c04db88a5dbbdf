"""Interactive figures that work in JupyterLab, in the built book, and under nbmake.

| `FACEFUSE_EXPLORE` | What `explore` does |
|---|---|
| `live`, or unset | Redraws in the kernel when a control changes. The notebook stores a snapshot. |
| `static` | Draws every combination of options now, for a page of the book. |
| `test` | As `live`, then draws each option of each control. conftest.py sets it for nbmake. |

With no browser attached, as under `nbconvert --execute`, a live figure shows its initial state.
"""

import math
import os
from collections.abc import Callable, Iterable
from itertools import product
from numbers import Real
from typing import Any

from IPython.display import HTML, display

from facefuse_lib.viz.panels import Panels, encode_panels, render_static_html
from facefuse_lib.viz.widget import LiveFigure, is_browser_attached, render_standalone_html

MAX_STATIC_STATES = 80  # Every state adds to the size of the built page.


class Control:
    """An input of an explorer: a slider for numbers, and otherwise a drop-down menu.

    Args:
        options: The values that the built book offers.
        label: Its label, with the unit. By default, the name of the argument.
        start: The initial value. By default, the first option.
        live: Additional values to offer when there is a kernel.
    """

    def __init__(
        self, options: Iterable, label: str = "", start: Any = None, live: Iterable = ()
    ) -> None:
        self.options = list(options)
        if len(self.options) < 2:
            raise ValueError(f"options={self.options!r} must have at least two values.")
        self.label = label
        self.start = self.options[0] if start is None else start
        if self.start not in self.options:
            raise ValueError(f"start={start!r} must be one of options={self.options!r}.")
        self.is_slider = all(isinstance(v, Real) and not isinstance(v, bool) for v in self.options)
        unique_values = {_format_option(value): value for value in [*live, *self.options]}.values()
        self.live = sorted(unique_values) if self.is_slider else list(unique_values)

    def described(self, name: str, options: list) -> dict[str, Any]:
        """Return the specification from which `panels.js` builds this control with `options`."""
        labels = [_format_option(value) for value in options]
        return {
            "name": name,
            "label": self.label or name.replace("_", " "),
            "options": labels,
            "start": labels.index(_format_option(self.start)),
            "slider": self.is_slider,
        }


def _format_option(value: Any) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def explore(draw: Callable[..., Panels], *, alt: str = "", **controls: Control | Iterable) -> None:
    """Display `draw(**values)` with a control for each argument.

    For example, `explore(draw, noise=[0, 0.5, 1], rule=["SUM", "HC"])`. Fix axis ranges and colour
    limits inside `draw`, so that only the data changes. `alt` is the figure's alternative text,
    for screen readers; by default it is the docstring of `draw`.
    """
    alt = alt or draw.__doc__ or ""
    inputs = {name: c if isinstance(c, Control) else Control(c) for name, c in controls.items()}
    mode = os.environ.get("FACEFUSE_EXPLORE") or "live"
    if mode == "static":
        display(HTML(_render_all_states(draw, inputs, alt)))
        return

    def draw_state(indices: list[int]) -> list[dict]:
        selection = zip(inputs, indices, strict=True)
        return encode_panels(draw(**{name: inputs[name].live[index] for name, index in selection}))

    specs = [control.described(name, control.live) for name, control in inputs.items()]
    if is_browser_attached():
        LiveFigure(draw_state, specs, alt).show()
    else:
        initial_panels = draw_state([spec["start"] for spec in specs])
        display(HTML(render_standalone_html(initial_panels, specs, alt)))
    if mode == "test":
        _draw_each_option(draw, inputs)


def _draw_each_option(draw: Callable[..., Panels], controls: dict[str, Control]) -> None:
    """Draw each control's options and both ends of its live range, with the others at `start`."""
    initial_values = {name: control.start for name, control in controls.items()}
    for name, control in controls.items():
        for value in control.live:
            is_endpoint = value in (control.live[0], control.live[-1])
            if value != control.start and (is_endpoint or value in control.options):
                encode_panels(draw(**initial_values | {name: value}))


def _render_all_states(draw: Callable[..., Panels], controls: dict[str, Control], alt: str) -> str:
    """Return the HTML of an explorer with every combination of options precomputed."""
    grid = [control.options for control in controls.values()]
    if (state_count := math.prod(map(len, grid))) > MAX_STATIC_STATES:
        raise ValueError(
            f"The controls {list(controls)} have {state_count} states, more than "
            f"MAX_STATIC_STATES={MAX_STATIC_STATES}. Move some options to `live`."
        )
    states = [
        encode_panels(draw(**dict(zip(controls, values, strict=True)))) for values in product(*grid)
    ]
    specs = [control.described(name, control.options) for name, control in controls.items()]
    return render_static_html(states, specs, alt)


def show(panels: Panels, alt: str) -> None:
    """Display a figure that has no controls. `alt` is its alternative text, for screen readers."""
    explore(lambda: panels, alt=alt)
