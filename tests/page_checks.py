"""JavaScript predicates and colour measurements that several browser tests share."""

import re

import numpy as np

ALL_DRAWN = (
    "[...document.querySelectorAll('.facefuse')].every(f => f.querySelector('[data-drawn]'))"
)
HAS_MARKS = """plot => {
  const canvases = [...plot.querySelectorAll('.gl-container canvas')];
  if (!plot.layout.scene) return !!plot.querySelector('image, .trace path, .point');
  const copy = new OffscreenCanvas(60, 60).getContext('2d');
  canvases.forEach(canvas => copy.drawImage(canvas, 0, 0, 60, 60));
  return new Set(copy.getImageData(0, 0, 60, 60).data).size > 10;
}"""


def get_style(element, name):
    """Return a computed style. It retries, since a redraw may detach the element meanwhile."""
    script = "(element, name) => getComputedStyle(element)[name]"
    return next(filter(None, (element.evaluate(script, name) for _ in range(20))))


def relative_luminance(colour):
    rgb = np.array(re.findall(r"[\d.]+", colour)[:3], float) / 255
    linear = np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
    return linear @ [0.2126, 0.7152, 0.0722]


def contrast_ratio(element, background=None):
    """Return WCAG's contrast ratio of an element's text, by default against its own background."""
    is_svg = element.evaluate("element => element instanceof SVGElement")
    foreground = get_style(element, "fill" if is_svg else "color")
    background = background or get_style(element, "backgroundColor")
    low, high = sorted(map(relative_luminance, [foreground, background]))
    return (high + 0.05) / (low + 0.05)
