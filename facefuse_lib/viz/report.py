"""A study as one self-contained HTML file (chapter 18)."""

import html
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from plotly.offline import get_plotlyjs

from facefuse_lib.data.export import as_printed, write_text
from facefuse_lib.studies.results import TABLE_CAPTION, Result, Study, format_p_values
from facefuse_lib.viz.charts import cmc_figure, det_figure, distribution_figure
from facefuse_lib.viz.panels import (
    SCRIPT,
    STYLESHEET,
    Panels,
    Picture,
    encode_panels,
    render_static_html,
)
from facefuse_lib.viz.theme import escape_text

if TYPE_CHECKING:
    from facefuse_lib.matchers.matcher import Sample

MAX_THUMBNAILS = 1000  # Excluding failures, which are all shown.
THUMBNAIL_WIDTH = 84
PAGE = """<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><title>{title}</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark"><link rel="icon" href="data:,">
<style>body {{ font-family: system-ui, sans-serif; max-width: 62rem; margin: auto; padding: 1rem; }}
h1, p {{ overflow-wrap: anywhere; }}
tbody th {{ max-width: 40vw; overflow-wrap: break-word; }}
@media print {{ :root {{ color-scheme: light; }} }}
{css}</style></head>
<body><h1>{title}</h1>{body}<script>{plotly}</script><script>{script}</script></body></html>
"""


def draw_thumbnails(faces: Mapping[str, "Sample"]) -> list[Picture]:
    """Return a thumbnail of each registered face. Failures come first, marked with a cross."""
    # These import Numba, which a report on score files does not need.
    from facefuse_lib.registration.correspondence import RegisteredFace
    from facefuse_lib.registration.images import FaceImages
    from facefuse_lib.viz.faces import draw_failure_marker, face_picture

    failed_names = [name for name, face in faces.items() if face.failure]
    thumbnails = [draw_failure_marker(name, THUMBNAIL_WIDTH) for name in failed_names]
    for face in [face for face in faces.values() if not face.failure][:MAX_THUMBNAILS]:
        if isinstance(face, RegisteredFace):
            thumbnails.append(face_picture(face, face.name, THUMBNAIL_WIDTH))
        elif isinstance(face, FaceImages):
            depth = face.image("3D")[::2, ::2]
            thumbnails.append(Picture(depth, face.name, (-70, 5), width=THUMBNAIL_WIDTH))
    return thumbnails


def _render_section(heading: str, caption: str, panels: Panels) -> str:
    return f"<h2>{heading}</h2><p>{caption}</p>" + render_static_html(
        [encode_panels(panels)], [], caption
    )


def write_report(study: Result, path: Path | str) -> None:
    """Write the table, CMC, DET and score distributions; for scans, also their thumbnails."""
    table = as_printed(format_p_values(study.table()))
    body = _render_section("Results", TABLE_CAPTION, [table, *study.remarks()])
    curves = study.curves()
    pairs_by_method = study.comparisons()
    all_methods = list({**curves, **pairs_by_method})
    if curves:
        caption = "The percentage of probes whose mate is at or above each rank."
        figure = cmc_figure(curves, all_methods=all_methods, height=460)
        body += _render_section("Identification (CMC)", caption, figure)
    if pairs_by_method:
        fold_count = len(study.folds) if isinstance(study, Study) else 1
        fold_note = f" These are the scores of fold E1 alone, of {fold_count}." * (fold_count > 1)
        caption = f"The two error rates as the threshold varies. Lower left is better.{fold_note}"
        figure = det_figure(pairs_by_method, all_methods=all_methods, height=460)
        body += _render_section("Verification (DET)", caption, figure)
        figures = [
            distribution_figure(pairs, title=escape_text(name), height=260)
            for name, pairs in pairs_by_method.items()
        ]
        caption = f"Less overlap is better.{fold_note}"
        body += _render_section("Score distributions", caption, figures)
    if isinstance(study, Study) and study.faces:
        caption = "Each face should be frontal. These are biometric data: share with care."
        body += _render_section("Registrations", caption, draw_thumbnails(study.faces))
    assets = {"css": STYLESHEET.read_text("utf-8"), "script": SCRIPT.read_text("utf-8")}
    page = PAGE.format(title=html.escape(study.title), body=body, plotly=get_plotlyjs(), **assets)
    write_text(page, path)
