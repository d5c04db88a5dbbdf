"""The figures of chapter 5: depth images."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from facefuse_lib.course.figures.accuracies import (
    make_accuracy_curve,
    make_baseline,
    make_selection_marker,
    plot_accuracy_traces,
)
from facefuse_lib.course.figures.accuracies import show_paper_comparison as show_paper_comparison
from facefuse_lib.registration.average_face import OUTLINE, as_image
from facefuse_lib.registration.correspondence import RegisteredFace
from facefuse_lib.registration.raster import fill_holes
from facefuse_lib.viz.explorer import Control, explore, show
from facefuse_lib.viz.faces import draw_failure_marker, face_picture
from facefuse_lib.viz.panels import Panels, Picture
from facefuse_lib.viz.theme import DIVERGING, GREY, MARKERS, PALETTE, SEQUENTIAL, figure


def show_depth_images(faces: Sequence[RegisteredFace], captions: Sequence[str]) -> None:
    """Show the depth image of each registered face."""
    pictures = [
        draw_failure_marker(caption, 150)
        if face.failure
        else Picture(as_image(face.depth[OUTLINE]), caption, (-70, 0), SEQUENTIAL)
        for face, caption in zip(faces, captions, strict=True)
    ]
    show(pictures, "Three depth images that look much alike. The first two show one person.")


def show_depth_differences(
    probe: RegisteredFace, references: Mapping[str, RegisteredFace], distances: np.ndarray
) -> None:
    """Show a probe, `references` and their difference images. `distances` are in mm."""
    pictures = [face_picture(probe, "The probe", 125)]
    pictures += [face_picture(face, f"The {name}", 125) for name, face in references.items()]
    for (name, face), distance in zip(references.items(), distances, strict=True):
        image = as_image((probe.depth - face.depth)[OUTLINE])
        pictures.append(
            Picture(image, f"Probe minus {name}: {distance:.2f} mm", (-6, 6), DIVERGING, 125)
        )
    show(
        pictures,
        "A probe, its mate and its strongest non-mate, with two maps of depth difference. "
        "The same strong patches dominate both maps.",
    )


def _show_basis_images(axes: np.ndarray, captions: Sequence[str], alt: str) -> None:
    """Show one column of `axes` per caption as an image, with a colour scale centred on zero."""
    pictures = [
        Picture(as_image(axis / np.quantile(abs(axis), 0.995)), caption, (-1, 1), DIVERGING, 110)
        for axis, caption in zip(axes.T, captions, strict=False)
    ]
    show(pictures, alt)


def show_eigenfaces(axes: np.ndarray, variance_ratios: np.ndarray) -> None:
    """Show the first six eigenfaces, each with its explained variance ratio."""
    _show_basis_images(
        axes,
        [f"{k}: {ratio:.0%} of variance" for k, ratio in enumerate(variance_ratios[:6], 1)],
        "The first six eigenfaces: smooth patterns over the sides of the face, brow, nose and "
        "chin. The first five are symmetric; the sixth opposes the left edge to the right.",
    )


def show_fisherfaces(axes: np.ndarray, method: str) -> None:
    """Show the first six Fisherfaces of `method`."""
    _show_basis_images(
        axes,
        [f"{method} {k}" for k in range(1, 7)],
        f"The first six Fisherfaces of {method}: mottled patterns, with fine detail at the nose.",
    )


def show_nuisance_components(axes: np.ndarray, variance_ratios: np.ndarray) -> None:
    """Show the first six within-class principal components, with their variance ratios."""
    _show_basis_images(
        axes,
        [f"{k}: {ratio:.0%} of variance" for k, ratio in enumerate(variance_ratios[:6], 1)],
        "The six main components of within-class variation: the edges of the face, then patches.",
    )


def explore_projection_axis(
    class_samples: np.ndarray, project: Callable[[float], tuple[np.ndarray, np.ndarray, float]]
) -> None:
    """Explore two subjects' samples, and the axis, coordinates and ratio from `project(angle)`."""

    def draw(angle: int) -> Panels:
        axis, coordinates, ratio = project(angle)
        x, y = np.outer(axis, [-12, 12])
        scatter_plot = figure(
            go.Scatter(x=x, y=y, mode="lines", name="axis", line_color=GREY),
            title=f"{class_samples.shape[1]} scans each",
            x="Cheek (mm)",
            y="Nose (mm)",
            xaxis={"range": [-8, 8], "constrain": "domain"},
            yaxis={"range": [-7, 7], "scaleanchor": "x", "constrain": "domain"},
        )
        projection_plot = figure(
            title=f"Variance {coordinates.var():.1f} mm², Fisher ratio {ratio:.2f}",
            x="Coordinate on the axis (mm)",
            xaxis_range=[-9, 9],
            yaxis_range=[1.8, -0.8],
            showlegend=False,
        )
        for k, name in enumerate(["Ann", "Bo"]):
            marker = {"color": PALETTE[k], "symbol": MARKERS[k]}
            trace_style = {"mode": "markers", "name": name, "marker": marker}
            scatter_plot.add_scatter(
                x=class_samples[k, :, 0], y=class_samples[k, :, 1], **trace_style
            )
            projection_plot.add_scatter(
                x=coordinates[k], y=[name] * class_samples.shape[1], opacity=0.6, **trace_style
            )
        return [scatter_plot, projection_plot]

    explore(
        draw,
        alt="Two long, parallel groups of scans, an axis through them, and the scans' coordinates "
        "on that axis. The people overlap at 30 degrees and separate at 120.",
        angle=Control(range(0, 180, 15), "Angle of the axis (°)", start=30, live=range(0, 180, 3)),
    )


def show_validation_accuracy(rates: Mapping[int, float]) -> None:
    """Show the validation accuracy for each number of PCA components."""
    rows = {f"{count} components": f"{100 * rates[count]:.1f}" for count in sorted(rates)}
    show(
        pd.Series(rows).to_frame("Rank-1 (%)"),
        "The accuracy of LDA-DI on the validation scans, for each size of PCA that was tried.",
    )


def explore_dimensions(
    probe: RegisteredFace,
    reconstruct: Callable[[int], np.ndarray],
    compute_accuracies: Callable[[int], Mapping[str, float]],
    baseline: float,
    max_size: int,
) -> None:
    """Explore a probe's reconstruction and each method's accuracy, by subspace dimension.

    `baseline` is the accuracy with all pixels, and `max_size` is the maximum dimension.
    """
    sizes = [size for size in (1, 2, 3, 5, 10, 20, 40) if size < max_size] + [max_size]
    table = pd.DataFrame(map(compute_accuracies, sizes))

    def draw(size: int) -> Panels:
        rates = compute_accuracies(size)
        mean_depth = probe.model.depth
        depth = mean_depth + fill_holes(as_image(reconstruct(size)) - mean_depth)
        reconstruction = replace(probe, depth=depth, seen=np.ones_like(probe.seen))
        chart = plot_accuracy_traces(
            *(make_accuracy_curve(method, sizes, table[method]) for method in rates),
            make_baseline("baseline", sizes, baseline),
            *(make_selection_marker(size, rate) for rate in rates.values()),
            x="Dimensions",
            xaxis={"type": "log", "tickvals": sizes},
        )
        return [
            ", ".join(f"{method} {rate:.1%}" for method, rate in rates.items()),
            face_picture(probe, "The probe"),
            face_picture(reconstruction, f"Eigenfaces used: {size}"),
            chart,
        ]

    explore(
        draw,
        alt="A probe beside its reconstruction from eigenfaces, and accuracy against dimensions. "
        "PCA levels off at the baseline; both kinds of LDA pass it.",
        size=Control(sizes, "Dimensions", start=5, live=range(1, max_size)),
    )


def explore_overfitting(
    evaluate_lda: Callable[[int, float], tuple[np.ndarray, np.ndarray, float]],
    sizes: Sequence[int],
    start: int,
    gallery_ids: np.ndarray,
    probe_ids: np.ndarray,
) -> None:
    """Explore LDA by number of PCA components and regularisation strength.

    `evaluate_lda(component_count, regularisation)` returns the probe vectors, the gallery vectors
    and the accuracy.
    """
    regularisation_control = Control([0, 0.01, 1, 100], "Regularisation λ")
    fits = {case: evaluate_lda(*case) for case in product(sizes, regularisation_control.options)}

    def draw(component_count: int, regularisation: float) -> Panels:
        probes, gallery, rate = fits[component_count, regularisation]
        # An eigenvector's sign is arbitrary, so the first gallery sample fixes it.
        scale = gallery[:, :2].std(axis=0) * np.sign(gallery[0, :2])
        traces = []
        for subject_id, trace_colour, symbol in zip(
            np.unique(gallery_ids), PALETTE, MARKERS, strict=False
        ):
            vectors_by_symbol = {
                symbol: gallery[gallery_ids == subject_id],
                f"{symbol}-open": probes[probe_ids == subject_id],
            }
            for marker_symbol, vectors in vectors_by_symbol.items():
                x, y = (vectors[:, :2] / scale).clip(-3, 3).T
                marker = {"color": trace_colour, "symbol": marker_symbol, "size": 9}
                traces.append(go.Scatter(x=x, y=y, mode="markers", name=subject_id, marker=marker))
        scatter_plot = figure(
            *traces,
            title="Five subjects",
            x="Axis 1 (gallery SDs)",
            y="Axis 2 (gallery SDs)",
            xaxis_range=[-3.2, 3.2],
            yaxis_range=[-3.2, 3.2],
            showlegend=False,
        )
        rates = [fits[size, regularisation][2] for size in sizes]
        chart = plot_accuracy_traces(
            make_accuracy_curve("RLDA-DI" if regularisation else "LDA-DI", sizes, rates),
            make_selection_marker(component_count, rate),
            title=f"All subjects: {rate:.1%}",
            x="Principal components",
            xaxis_range=[0, 1.05 * max(sizes)],
            showlegend=False,
        )
        return [scatter_plot, chart]

    explore(
        draw,
        alt="Five subjects on two LDA axes, and accuracy against the principal components kept. "
        f"It collapses at {start} components, unless LDA is regularised.",
        component_count=Control(sizes, "Principal components", start=start),
        regularisation=regularisation_control,
    )
