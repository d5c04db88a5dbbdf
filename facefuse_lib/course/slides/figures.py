"""A chapter's figure on a slide: in the state that the slide selects, and enlarged to project."""

from typing import Any

from facefuse_lib.errors import InputError
from facefuse_lib.viz.panels import parse_static_html, render_static_html

MIN_FONT_SIZE = 18  # Pixels, on a slide of 1280 x 720.
ENLARGEMENT = 1.4
# Under each of these keys of a Plotly figure, the lengths that grow with the text.
ENLARGED_KEYS = {"line": {"width"}, "marker": {"size"}, "margin": {"l", "r", "t", "b"}}
# Plotly would otherwise shrink the text on bars, in heat maps and at minor logarithmic ticks.
FIXED_TEXT = {"textfont": {"size": MIN_FONT_SIZE}}
TRACE_DEFAULTS = {"bar": [FIXED_TEXT | {"constraintext": "none"}], "heatmap": [FIXED_TEXT]}
LAYOUT_CHOICES = {"controls": ("shown", "hidden"), "side": ("below", "right")}


def _enlarge(value: Any, key: str = "") -> Any:
    """Return part of a Plotly figure, stored under `key`, with larger text, lines and markers."""
    if isinstance(value, list):
        return [_enlarge(item, key) for item in value]
    if not isinstance(value, dict):
        return value
    result = {name: _enlarge(child, name) for name, child in value.items()}
    for name, size in value.items():
        if isinstance(size, int | float) and key.endswith("font") and name == "size":
            result[name] = max(MIN_FONT_SIZE, round(ENLARGEMENT * size))
        elif isinstance(size, int | float) and name in ENLARGED_KEYS.get(key, ()):
            result[name] = ENLARGEMENT * size
    if key == "template":
        result["data"] |= TRACE_DEFAULTS
        for axis in ("xaxis", "yaxis"):
            result["layout"][axis]["minorloglabels"] = "complete"
    return result


def _check_choice(name: str, value: str, choices: Any) -> str:
    """Return `value`, or raise if it is not one of `choices`."""
    if value not in choices:
        raise InputError(f"{name} is {value!r}. Choose one of: {', '.join(choices)}.")
    return value


def render_figure(chapter_html: str, options: dict[str, str]) -> str:
    """Return the HTML of a chapter's figure with `options`, the lines of the slide's block."""
    states, controls, alt = parse_static_html(chapter_html)
    names = [control["name"] for control in controls]
    for name, value in options.items():
        _check_choice("an option", name, [*names, "panels", *LAYOUT_CHOICES])
        if name in LAYOUT_CHOICES and name not in names:
            _check_choice(name, value, LAYOUT_CHOICES[name])
    state_index = 0
    for control in controls:
        if (value := options.get(control["name"], "")) != "":
            _check_choice(control["name"], value, control["options"])
            control["start"] = control["options"].index(value)
        state_index = state_index * len(control["options"]) + control["start"]
    if options.get("controls") == "hidden":
        states = [states[state_index]]
        controls = []
    if numbers := options.get("panels", "").replace(",", " ").split():
        choices = [str(index + 1) for index in range(min(map(len, states)))]
        indices = [int(_check_choice("a panel", number, choices)) - 1 for number in numbers]
        states = [[panels[index] for index in indices] for panels in states]
    return render_static_html(_enlarge(states), controls, alt)
