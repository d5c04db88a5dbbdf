"""The figures of chapter 17: beyond the papers."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from facefuse_lib.course.figures.chapter04 import DISTANCE_COLOURS
from facefuse_lib.course.figures.probe_tables import (
    format_accuracy,
    show_accuracy_intervals,
    show_percentages,
)
from facefuse_lib.data.scan import Scan
from facefuse_lib.evaluation.uncertainty import Interval, PairedTest
from facefuse_lib.matchers.texture import render_frontal_colours, texture_maps
from facefuse_lib.registration.average_face import LATTICE
from facefuse_lib.registration.correspondence import RegisteredFace
from facefuse_lib.viz.charts import interval_figure, make_vertical_line
from facefuse_lib.viz.explorer import Control, explore, show
from facefuse_lib.viz.faces import draw_failure_marker, face_picture
from facefuse_lib.viz.panels import Panels, Picture
from facefuse_lib.viz.theme import BLUE

__all__ = ["format_accuracy", "show_accuracy_intervals", "show_percentages"]

OPTION_LABELS = {
    "only_seen": "Only what was seen",
    "smoothing": "Smoothing",
    "robust": "Robust cost",
    "refit": "ICP for each pair",
    "jaw": "Jaw line",
    "normals": "Normals",
}


def _render_photograph(scan: Scan, caption: str) -> Picture:
    """Return the photograph captured with `scan`."""
    return Picture(np.asarray(scan.photo), caption, width=130)


def show_misidentified_probe(
    scan: Scan, probe: RegisteredFace, mate: RegisteredFace, non_mate: RegisteredFace
) -> None:
    """Show a probe, its mated template and the nearest non-mated template."""
    faces = {"Its shape, registered": probe, "Its mate": mate, "Strongest non-mate": non_mate}
    show(
        [
            _render_photograph(scan, "The probe"),
            *map(face_picture, faces.values(), faces),
        ],
        "A photograph of a simulated, rotated head behind a hand; its registered shape, with "
        "holes; and the enrolled shapes of its mate and of a non-mate.",
    )


def explore_matcher_options(
    match_with_options: Callable[..., tuple[int, np.ndarray, np.ndarray]],
) -> None:
    """Explore the rank, pixel mask and two rows of costs from `match_with_options(**options)`."""

    def draw(**options: bool) -> Panels:
        rank, pixel_mask, costs = match_with_options(**options)
        max_cost = 1 if options["robust"] else 4
        pictures = []
        for role, row in zip(["Mate", "Non-mate"], costs, strict=True):
            image = np.full(pixel_mask.shape, np.nan)
            image[pixel_mask] = row
            image = image[np.ix_(LATTICE.any(axis=1), LATTICE.any(axis=0))]
            caption = f"{role}: distance {np.nanmean(row):.3f}"
            pictures.append(Picture(image, caption, (0, max_cost), DISTANCE_COLOURS, 165))
        scale_text = f"Costs run from 0 (pale) to {max_cost} (dark red)."
        return [f"The mate is at rank {rank}. {scale_text}", *pictures]

    explore(
        draw,
        alt="Maps of one simulated probe's cost at each point, against its mate and against a "
        "non-mate. With every idea off the non-mate is nearer. With all on, the mate is first.",
        **{name: Control([False, True], label) for name, label in OPTION_LABELS.items()},
    )


def _render_texture_detail(face: RegisteredFace, caption: str) -> Picture:
    """Return the high-pass filtered brightness that TEXTURE compares."""
    if face.failure:
        return draw_failure_marker(caption, 130)
    maps = texture_maps(face)
    return Picture(np.where(maps[..., 3] > 0, maps[..., 0], np.nan), caption, (-2, 2), width=130)


def explore_illumination(
    scan_with_lamp: Callable[[int], tuple[Scan, RegisteredFace, float]], template: RegisteredFace
) -> None:
    """Explore the scan, registered face and score that `scan_with_lamp(angle)` returns."""

    def draw(angle: int) -> Panels:
        scan, face, score = scan_with_lamp(angle)
        return [
            _render_photograph(scan, "Photograph"),
            Picture(render_frontal_colours(face), "Frontal view", width=130),
            _render_texture_detail(face, f"Detail in brightness. Score {score:.2f}"),
            _render_texture_detail(template, "The reference's detail"),
        ]

    explore(
        draw,
        alt="A photograph of a rotated simulated head, a frontal view of its skin, and the "
        "detail left without smooth lighting. A lamp at the side leaves shadow edges in it.",
        angle=Control([-60, 0, 60], "Lamp (degrees to the right)", 0, range(-75, 76, 15)),
    )


def _plot_differences(differences: Mapping[str, Interval], **layout: Any) -> go.Figure:
    """Return a forest plot of differences in accuracy, with a line at zero."""
    plot = interval_figure(differences, shapes=[make_vertical_line(0)], **layout)
    return plot.update_traces(marker={"color": BLUE, "symbol": "circle"}, error_x_color=BLUE)


def explore_ablation(
    compute_effect: Callable[[pd.DataFrame, str, str], Interval],
    tables: Mapping[str, pd.DataFrame],
    components: Mapping[str, Mapping[str, tuple[str, str]]],
) -> None:
    """Explore each component's effect on accuracy.

    `components[category][component]` names the table columns without and with the component.
    """

    def draw(probe_group: str, category: str) -> Panels:
        table = tables[probe_group]
        effects = {
            component: compute_effect(table, *columns)
            for component, columns in components[category].items()
        }
        plot = _plot_differences(
            effects,
            title=f"{probe_group}: {len(table)} probes",
            x="Change in rank-1 (points)",
            xaxis_range=[-42, 42],
            height=280,
        )
        cells = {
            component: [f"{table[column].mean():.1%}" for column in columns]
            for component, columns in components[category].items()
        }
        return [plot, pd.DataFrame(cells, ["Without", "With"]).T]

    explore(
        draw,
        alt="The change in rank-1 accuracy that each idea makes, with intervals, beside the "
        "accuracy without and with it. ICP for each pair and the jaw line gain most.",
        probe_group=Control(tables, "Probes"),
        category=Control(components, "Ideas"),
    )


def show_paired_differences(tests: Mapping[str, PairedTest], x_label: str, alt: str) -> None:
    """Show the difference in accuracy of each paired test, with its confidence interval."""
    differences = {name: test.difference for name, test in tests.items()}
    show(_plot_differences(differences, x=x_label, height=200), alt)
