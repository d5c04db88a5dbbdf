"""The figures of chapter 7: the shape index."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from plotly.colors import sample_colorscale, unlabel_rgb

from facefuse_lib.course.figures.accuracies import (
    make_accuracy_curve,
    make_selection_marker,
    plot_accuracy_traces,
)
from facefuse_lib.course.figures.accuracies import show_paper_comparison as show_paper_comparison
from facefuse_lib.features.curvature import shape_index
from facefuse_lib.geometry import move, rigid_motion, unit
from facefuse_lib.matchers.shape_index import face_shape_index
from facefuse_lib.registration.average_face import as_image
from facefuse_lib.registration.correspondence import RegisteredFace
from facefuse_lib.viz.explorer import Control, explore, show
from facefuse_lib.viz.faces import Face, face_mesh, scene
from facefuse_lib.viz.panels import Panels, Picture
from facefuse_lib.viz.theme import DASHES, DIVERGING, GREEN, GREY, colour, figure

SHAPES = {"cup": (1, 1), "rut": (1, 0), "saddle": (1, -1), "ridge": (0, -1), "cap": (-1, -1)}
SHAPE_COLOURS = [
    [0.0, "rgb(33,80,160)"],
    [0.25, "rgb(86,180,233)"],
    [0.5, "rgb(226,226,226)"],
    [0.75, "rgb(240,175,40)"],
    [1.0, "rgb(190,60,0)"],
]


def _render_shape_index(values: np.ndarray, caption: str, width: int = 160) -> Picture:
    """Return a map of the shape index at each model point."""
    return Picture(as_image(values), caption, (0, 1), SHAPE_COLOURS, width)


def _render_mated_pair(probe: np.ndarray, mate: np.ndarray) -> list[Picture]:
    """Return the shape index maps of a mated pair, captioned with their mean difference."""
    difference_text = f"mean difference {abs(probe - mate).mean():.2f}"
    return [
        _render_shape_index(probe, "The scan"),
        _render_shape_index(mate, f"Its mate: {difference_text}"),
    ]


@cache
def _sample_unit_disc() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return u and v of a regular sampling of the unit disc, and a mask of its grid lines."""
    rows, columns = np.nonzero(np.hypot(*np.ogrid[-160:161, -160:161]) <= 160)
    return columns / 160 - 1, rows / 160 - 1, (rows % 40 < 2) | (columns % 40 < 2)


def _render_quadratic_patch(k1: float, k2: float, caption: str, width: int = 130) -> Picture:
    """Return an oblique view of h = (k1 u² + k2 v²) / 2, coloured by its shape index."""
    u, v, is_grid_line = _sample_unit_disc()
    view = rigid_motion(pitch=-70) @ rigid_motion(roll=-25)
    heights = (k1 * u**2 + k2 * v**2) / 2
    x, y, z = move(np.column_stack([u, v, heights - heights.mean()]), view).T
    normals = unit(np.column_stack([-k1 * u, -k2 * v, np.ones_like(u)]))
    intensity = (0.5 + 0.55 * (normals @ [0.45, -0.45, 0.77]).clip(0)) * (1 - 0.3 * is_grid_line)
    intensity[move(normals, view)[:, 2] < 0] *= 0.6  # Darken back-facing points.
    index = shape_index(np.maximum(k1, k2), np.minimum(k1, k2))
    patch_colour = unlabel_rgb(sample_colorscale(SHAPE_COLOURS, [index])[0])
    image = np.full((120, 170), np.nan)
    depth_order = z.argsort()
    rows, columns = np.rint([60 - 75 * y, 85 + 75 * x]).astype(int)[:, depth_order]
    image[rows.clip(0, 119), columns.clip(0, 169)] = intensity[depth_order]
    return Picture(image[..., None] * patch_colour, caption, width=width)


def show_translation_effect(faces: Sequence[RegisteredFace], shapes: Sequence[np.ndarray]) -> None:
    """Show a face's z offsets and shape index, before and after a translation along z."""
    positions = []
    maps = []
    for stage, face, shape in zip(["before", "after"], faces, shapes, strict=True):
        z_offsets = as_image((face.points - face.model.points)[:, 2])
        positions.append(Picture(z_offsets, f"Position, {stage}", (-6, 6), DIVERGING, 140))
        maps.append(_render_shape_index(shape, f"Shape, {stage}", 140))
    show(
        positions + maps,
        "One scan before and after a translation towards the scanner. Its map of position changes "
        "everywhere. Its map of shape index stays almost the same.",
    )


def show_shape_categories() -> None:
    """Show the five canonical shapes: cup, rut, saddle, ridge and cap."""
    curvatures = SHAPES | {"ridge": (-1, 0)}  # Rotated by 90° to show its cross-section.
    show(
        [
            _render_quadratic_patch(k1, k2, f"{name}: S = {index / 4:g}")
            for index, (name, (k1, k2)) in enumerate(curvatures.items())
        ],
        "Five surface patches: a dark blue cup at shape index 0, a light blue rut at 0.25, a grey "
        "saddle at 0.5, an amber ridge at 0.75 and a red cap at 1.",
    )


def explore_curvature_plane(compute_curvatures: Callable[[float, float], np.ndarray]) -> None:
    """Explore the patch whose k1 and k2 are `compute_curvatures(index, curvedness)`."""
    endpoints = 0.135 * unit(np.array(list(SHAPES.values()), dtype=float))
    x, y = np.stack([0 * endpoints, 0.85 * endpoints, np.nan * endpoints], axis=1).reshape(-1, 2).T

    def draw(index: float, curvedness: float) -> Panels:
        k1, k2 = compute_curvatures(index, curvedness)
        curvature_plot = figure(
            go.Scatter(x=x, y=y, mode="lines", line={"color": GREY, "width": 1}),
            go.Scatter(x=endpoints[:, 0], y=endpoints[:, 1], text=list(SHAPES), mode="text"),
            go.Scatter(x=[k1], y=[k2], mode="markers", marker={"color": GREEN, "size": 14}),
            title=f"κ₁ = {k1:z.3f}, κ₂ = {k2:z.3f} per mm",
            x="κ₁ (1/mm)",
            y="κ₂ (1/mm)",
            xaxis={"range": [-0.14, 0.17], "constrain": "domain"},
            yaxis={"range": [-0.15, 0.12], "scaleanchor": "x", "constrain": "domain"},
            showlegend=False,
        )
        caption = f"A patch 24 mm across, with S = {shape_index(k1, k2):z.3f}"
        return [_render_quadratic_patch(12 * k1, 12 * k2, caption, 260), curvature_plot]

    explore(
        draw,
        alt="A surface patch beside its point in the plane of the two principal curvatures. Shape "
        "index rotates the point about the origin; curvedness moves it along a ray.",
        index=Control(np.linspace(0, 1, 9).tolist(), "Shape index", start=1.0),
        curvedness=Control([0.005, 0.05, 0.1], "Curvedness (1/mm)", start=0.1, live=[0.02, 0.075]),
    )


def show_fitted_curvatures(true: Mapping[str, Sequence], fitted: Mapping[str, Sequence]) -> None:
    """Show the true and fitted k1, k2 and shape index of each surface."""
    rows = {
        f"{name}, {kind}": [f"{k1:z.4f}", f"{k2:z.4f}", f"{shape_index(k1, k2):.3f}"]
        for name in true
        for kind, (k1, k2) in {"true": true[name], "fitted": fitted[name]}.items()
    }
    table = pd.DataFrame.from_dict(rows, orient="index", columns=["κ₁", "κ₂", "S"])
    show(table, "True and fitted curvatures and shape indices of three surfaces. They agree.")


def show_shape_index_meshes(faces: Mapping[str, tuple[Face, np.ndarray]]) -> None:
    """Show 3D faces coloured by shape index. `faces` maps titles to (face, shape index)."""
    meshes = (face_mesh(*pair, (0, 1), "Shape index", SHAPE_COLOURS) for pair in faces.values())
    show(
        [
            scene(mesh, title=title, yaw=12, height=440)
            for title, mesh in zip(faces, meshes, strict=True)
        ],
        "Two 3D faces coloured by shape index. The nose tip is a cap, the nose a ridge and the "
        "inner corners of the eyes are cups. The single scan is patchier on cheeks and forehead.",
    )


def explore_radius_and_noise(
    get_noisy_scan: Callable[[float], RegisteredFace],
    mate: RegisteredFace,
    rates: Mapping[float, Mapping[float, float]],
    start: float,
) -> None:
    """Explore the maps of `get_noisy_scan(noise)` and `mate`, and `rates[noise][radius]`."""
    radii = list(next(iter(rates.values())))
    lines = {
        level: make_accuracy_curve(
            "SI", radii, list(rates[level].values()), name=f"+{level:g} mm", line_dash=dash
        )
        for level, dash in zip(rates, DASHES, strict=False)
    }

    def draw(radius: float, noise: float) -> Panels:
        for level, line in lines.items():
            line_colour = colour("SI") if level == noise else GREY
            line.update(line_color=line_colour, marker_color=line_colour)
            line.update(line_width=3 if level == noise else 1.5)
        chart = plot_accuracy_traces(
            *lines.values(),
            make_selection_marker(radius, rates[noise][radius]),
            title=f"{rates[noise][radius]:.0%} of the validation scans",
            x="Radius (mm)",
            xaxis={"tickvals": radii, "range": [min(radii) - 2, max(radii) + 2]},
            legend_itemwidth=45,
        )
        maps = [face.feature(face_shape_index, radius) for face in (get_noisy_scan(noise), mate)]
        return [*_render_mated_pair(*maps), chart]

    explore(
        draw,
        alt="Shape index maps of two scans of one person, and accuracy against the radius at each "
        "level of noise. Small radii give speckle and poor accuracy; large ones resist noise.",
        radius=Control(radii, "Radius (mm)", start=start),
        noise=Control(rates, "Extra noise (mm)"),
    )


def explore_reversed_normals(
    apply_flip: Callable[[Iterable[np.ndarray], str], Sequence[np.ndarray]],
    pair: Sequence[np.ndarray],
    rates: Mapping[str, float],
) -> None:
    """Explore a mated `pair` of shape index maps, and the accuracy, for each normal reversal."""
    explore(
        lambda flip: [
            f"Rank-1 accuracy on the simulated probes: {rates[flip]:.1%}.",
            *_render_mated_pair(*apply_flip(pair, flip)),
        ],
        alt="Shape index maps of two scans of one person with some normals reversed. Reversing all "
        "of them swaps the colours but keeps the accuracy; reversing only some harms it.",
        flip=Control(rates, "Normals reversed"),
    )
