"""The figures of chapter 13: local binary patterns."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from facefuse_lib.course.figures.windows import (
    outline_window,
    parse_colour,
    render_capture,
    render_rgb,
)
from facefuse_lib.data.scan import Scan
from facefuse_lib.features.lbp import BINS, lbp_codes
from facefuse_lib.registration.images import FaceImages
from facefuse_lib.viz.explorer import Control, explore, show
from facefuse_lib.viz.panels import Panels, Picture
from facefuse_lib.viz.theme import BLUE, GENUINE, GREY, IMPOSTOR, PALETTE, SEQUENTIAL, figure


def show_photographs(faces: Mapping[str, FaceImages], distances: Mapping[str, float]) -> None:
    """Show grey images by caption, each with its entry in `distances` (grey levels), if any."""
    suffixes = {name: f": distance {distance:.0f}" for name, distance in distances.items()}
    show(
        [
            render_capture(face, "2D", name + suffixes.get(name, ""), 180)
            for name, face in faces.items()
        ],
        "A reference photograph, a darker one of the same person, and the non-mate whose pixels "
        "are nearest to the reference's.",
    )


def show_capture_images(scan: Scan, face: FaceImages, yaw: float) -> None:
    """Show a capture's photograph, and the depth and grey images cropped from the capture."""
    show(
        [
            Picture(np.asarray(scan.photo), f"A capture at {yaw:g}° of yaw", width=145),
            Picture(face.image("3D"), "Its depth image (yellow is near)", (-55, 0), SEQUENTIAL),
            render_capture(face, "2D", "Its grey image"),
        ],
        "A photograph of a rotated head, its frontal depth image, and its grey image with the yaw.",
    )


def explore_lbp_code(face: FaceImages, column: int, start: int) -> None:
    """Explore the LBP bits of each pixel in `column`. `start` is the initial row."""
    grey = face.image("2D")

    def draw(row: int) -> Panels:
        neighbourhood = grey[row - 1 : row + 2, column - 1 : column + 2]
        bits = (neighbourhood >= neighbourhood[1, 1]).astype(float)
        code = int(lbp_codes(neighbourhood)[1, 1])
        bits[1, 1] = 0.5
        colour_scale = [(0, "#d0d0d0"), (0.5, "#f2b134"), (1, BLUE)]
        heatmap = go.Heatmap(
            z=bits, zmin=0, zmax=1, colorscale=colour_scale, showscale=False, xgap=3, ygap=3
        )
        heatmap.update(text=neighbourhood.tolist(), texttemplate="%{text}", textfont_size=18)
        bit_string = f"{code:08b}"[::-1]
        neighbourhood_plot = figure(
            heatmap.update(hoverinfo="skip"),
            title=f"Blue is 1. Clockwise from the top left: {bit_string}, which is code {code}",
            xaxis={"visible": False},
            yaxis={"visible": False, "autorange": "reversed", "scaleanchor": "x"},
            height=220,
        )
        marked = outline_window(render_rgb(face, "2D"), row - 1, column - 1, (3, 3))
        return [Picture(marked, "The pixel", width=200), neighbourhood_plot]

    explore(
        draw,
        alt="A face with one pixel marked, beside the nine grey values around it and their bits.",
        row=Control(range(1, 34), "Row of the pixel", start=start, live=range(1, len(grey) - 1)),
    )


def explore_window_histograms(
    faces: Mapping[str, FaceImages],
    corners: Mapping[str, tuple[int, int]],
    compare_window: Callable[[int, int], tuple[Sequence[np.ndarray], float, float]],
) -> None:
    """Explore the LBP histograms of three faces in each window.

    `compare_window(top, left)` returns the three histograms, and the genuine and impostor distances
    from the first.
    """
    y_max = max(np.max(compare_window(*corner)[0]) for corner in corners.values())

    def draw(window: str) -> Panels:
        (reference, mated, non_mated), genuine_distance, impostor_distance = compare_window(
            *corners[window]
        )
        impostor_marker = {"color": IMPOSTOR, "symbol": "x"}
        plot = figure(
            go.Bar(y=reference[:BINS], name="reference", marker_color=GREY, opacity=0.6),
            go.Scatter(y=mated[:BINS], name="mated probe", mode="markers", marker_color=GENUINE),
            go.Scatter(y=non_mated[:BINS], name="non-mate", mode="markers", marker=impostor_marker),
            title=f"Chi-square: genuine {genuine_distance:.0f}, impostor {impostor_distance:.0f}",
            x="Bin (58 is non-uniform)",
            y="Pixels",
            yaxis_range=[0, 1.1 * y_max],
            height=280,
        )
        images = {
            name: outline_window(render_rgb(face, "2D"), *corners[window])
            for name, face in faces.items()
        }
        return [*(Picture(image, name, width=95) for name, image in images.items()), plot]

    explore(
        draw,
        alt="One window on three faces, and the three histograms of its LBP codes.",
        window=Control(corners, "Window"),
    )


def explore_illumination(
    results: Mapping[tuple[int, float], tuple[FaceImages, Mapping[str, float]]],
) -> None:
    """Explore a probe and its distance ratios, for each (lamp angle, exposure) in `results`."""
    max_ratio = max(max(ratios.values()) for _, ratios in results.values())
    lamp_angles, exposures = (sorted(set(values)) for values in zip(*results, strict=True))

    def draw(lamp_angle: int, exposure: float) -> Panels:
        face, ratios = results[lamp_angle, exposure]
        bar_trace = go.Bar(x=list(ratios), y=list(ratios.values()), marker_color=[GREY, BLUE])
        plot = figure(
            bar_trace.update(texttemplate="%{y:.2f}"),
            title="Above the dotted line, a non-mate is nearer",
            y="Genuine ÷ impostor distance",
            yaxis_range=[0, 1.1 * max_ratio],
            height=260,
        )
        return [
            render_capture(face, "2D", "The mated probe"),
            Picture(lbp_codes(face.image("2D")), "Its codes, 0 to 255", (0, 255)),
            plot.add_hline(1, line={"color": IMPOSTOR, "dash": "dot"}),
        ]

    explore(
        draw,
        alt="A photograph under changing light, its LBP codes, and two distances from the "
        "reference. LBP is robust to a change of exposure, but not to a lamp far to the side.",
        lamp_angle=Control(lamp_angles, "Lamp angle (degrees)"),
        exposure=Control(exposures, "Exposure"),
    )


def _render_slope_codes(codes: np.ndarray, slope_codes: Sequence[int], caption: str) -> Picture:
    """Return `codes` with one colour for each of the eight `slope_codes`, and grey elsewhere."""
    palette = np.full((256, 3), 235)
    palette[list(slope_codes)] = [
        parse_colour(hex_colour)
        for hex_colour in (*PALETTE[:4], "#f0e442", *PALETTE[4:], "#5a468c")
    ]
    return Picture(palette[codes], caption)


def show_slope_codes(codes: Mapping[str, np.ndarray], slope_codes: Sequence[int]) -> None:
    """Show the LBP codes of depth images. The keys of `codes` are the captions."""
    show(
        [_render_slope_codes(image, slope_codes, caption) for caption, image in codes.items()],
        "Depth codes in eight colours. A cone shows eight sectors, and three faces show large, "
        "similar patches of the same colours.",
    )


def show_accuracies(results: pd.DataFrame) -> None:
    """Show a table of rank-1 accuracies, given as fractions."""
    show(results.map("{:.0%}".format), "Rank-1 accuracy of PCA and LBP on simulated images.")


def explore_depth_noise(
    examples: Mapping[float, FaceImages],
    lbp_rates: pd.DataFrame,
    pca_rates: pd.Series,
    slope_codes: Sequence[int],
) -> None:
    """Explore one probe's codes and the accuracies. `lbp_rates` has shape (noise levels, radii)."""
    noise_levels = list(examples)

    def draw(noise: float, radius: int) -> Panels:
        curve = 100 * lbp_rates[radius]
        selection_marker = go.Scatter(
            x=[noise], y=[curve[noise]], marker={"size": 15, "color": BLUE}
        )
        plot = figure(
            go.Scatter(
                x=noise_levels, y=100 * pca_rates, name="PCA", line={"color": GREY, "dash": "dot"}
            ),
            go.Scatter(x=noise_levels, y=curve, name="LBP blocks", line_color=BLUE),
            selection_marker.update(showlegend=False),
            title=f"LBP identifies {curve[noise]:.0f}% of the simulated probes",
            x="Added noise (mm)",
            y="Rank-1 accuracy (%)",
            yaxis_range=[0, 102],
            height=290,
        )
        codes = lbp_codes(examples[noise].image("3D"), radius)
        return [_render_slope_codes(codes, slope_codes, "The first probe's codes"), plot]

    explore(
        draw,
        alt="Depth codes become random as the noise grows, and LBP's accuracy falls while "
        "PCA's hardly changes. A larger radius restores much of the codes and of the accuracy.",
        noise=Control(noise_levels, "Added noise (mm)", start=noise_levels[-2]),
        radius=Control(lbp_rates.columns, "Radius (pixels)"),
    )
