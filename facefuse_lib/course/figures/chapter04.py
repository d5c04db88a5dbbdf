"""The figures of chapter 4: point clouds."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from facefuse_lib.course.figures.accuracies import (
    make_accuracy_curve,
    make_selection_marker,
    plot_accuracy_traces,
)
from facefuse_lib.evaluation.identification import hits
from facefuse_lib.evaluation.verification import comparisons, equal_error_rate
from facefuse_lib.registration.average_face import AverageFace, as_image
from facefuse_lib.registration.correspondence import RegisteredFace
from facefuse_lib.scores import Comparisons, Scores
from facefuse_lib.viz.charts import distribution_figure
from facefuse_lib.viz.explorer import Control, explore, show
from facefuse_lib.viz.faces import face_mesh, face_picture, get_model_triangles, scene
from facefuse_lib.viz.panels import Panels, Picture
from facefuse_lib.viz.theme import BLUE, GENUINE, GREY, IMPOSTOR, ORANGE, figure

PointDistanceFunction = Callable[[RegisteredFace, RegisteredFace], np.ndarray]
DISTANCE_LIMITS = (0, 5)  # In mm.
DISTANCE_COLOURS = ((0, "#e9e2d0"), (0.35, "#f2b134"), (0.7, "#d1401f"), (1, "#6d0f3c"))


def _render_distance_map(distances: np.ndarray, caption: str) -> Picture:
    """Return a frontal map of per-point `distances`, in mm."""
    return Picture(as_image(distances), caption, DISTANCE_LIMITS, DISTANCE_COLOURS, width=130)


def _make_distance_mesh(face: RegisteredFace, distances: np.ndarray) -> go.Mesh3d:
    """Return a mesh of `face`, coloured by per-point `distances` in mm."""
    return face_mesh(face, distances, DISTANCE_LIMITS, "Point distance (mm)", DISTANCE_COLOURS)


def show_distance_maps(
    face: RegisteredFace,
    caption: str,
    others: Mapping[str, RegisteredFace],
    compute_distances: PointDistanceFunction,
    alt: str,
) -> None:
    """Show `face`, then each of `others` with a map of its per-point distances from `face`."""
    pictures = [face_picture(face, caption)]
    for name, other in others.items():
        distances = compute_distances(face, other)
        pictures += [face_picture(other, name)]
        pictures += [_render_distance_map(distances, f"Mean {distances.mean():.2f} mm")]
    show(pictures, alt)


def explore_comparisons(
    probes: Mapping[str, RegisteredFace],
    get_references: Callable[[RegisteredFace], Mapping[str, RegisteredFace]],
    compute_distances: PointDistanceFunction,
) -> None:
    """Explore the per-point distances between each probe and each of its references."""
    references = {name: get_references(probe) for name, probe in probes.items()}

    def make_midline(face: RegisteredFace, name: str, **line: str) -> go.Scatter:
        _, y, z = face.points[face.model.points[:, 0] == 0].T
        return go.Scatter(x=z, y=y, name=name, line=line)

    def draw(probe: str, reference: str) -> Panels:
        probe_face = probes[probe]
        reference_face = references[probe][reference]
        distances = compute_distances(probe_face, reference_face)
        title = f"Mean distance {distances.mean():.2f} mm. Drag to rotate."
        return [
            scene(_make_distance_mesh(probe_face, distances), title=title, height=380),
            figure(
                make_midline(probe_face, "probe", color=BLUE),
                make_midline(reference_face, "reference", color=ORANGE, dash="dash"),
                title="Midlines of both faces",
                x="z (mm)",
                y="y (mm)",
                xaxis={"range": [-60, 20], "constrain": "domain"},
                yaxis={"range": [-70, 85], "scaleanchor": "x", "constrain": "domain"},
                height=380,
            ),
        ]

    explore(
        draw,
        alt="A probe in 3D, coloured by its distance from a reference, beside both midlines. "
        "Distances are small for a typical probe and its mate. A non-mate gives broad patches.",
        probe=Control(probes, "Probe"),
        reference=Control(next(iter(references.values())), "Reference"),
    )


def show_accuracy_and_eer(scores_by_method: Mapping[str, Scores], truth: Mapping[str, str]) -> None:
    """Show each method's rank-1 accuracy and EER."""
    rows = {}
    for name, scores in scores_by_method.items():
        correct = hits(scores, truth)
        eer = equal_error_rate(comparisons(scores, truth))
        rows[name] = [f"{correct.sum():.0f}/{len(correct)}", f"{correct.mean():.1%}", f"{eer:.1%}"]
    show(
        pd.DataFrame.from_dict(rows, orient="index", columns=["Correct", "Rank-1", "EER"]),
        f"Rank-1 accuracy and EER on simulated scans of: {'; '.join(scores_by_method)}.",
    )


def show_score_distributions(pairs_by_method: Mapping[str, Comparisons]) -> None:
    """Show each method's genuine and impostor mean distances, with shared axis limits."""
    plots = [
        distribution_figure(pairs, (0, 6), 40, title=name, x="Mean distance (mm)")
        for name, pairs in pairs_by_method.items()
    ]
    y_max = max(trace.y.max() for plot in plots for trace in plot.data)
    show(
        [plot.update_yaxes(range=[0, 1.1 * y_max]) for plot in plots],
        "Genuine and impostor distances. With nearest measured points both lie near 3 mm and "
        "overlap heavily. With the surface, genuine distances fall to about 1 mm.",
    )


def explore_crop_radii(
    accuracy: Mapping[float, float], start: float, face: RegisteredFace, distances: np.ndarray
) -> None:
    """Explore the cropped distance map and the rank-1 accuracy at each radius, in mm."""
    radii = sorted(accuracy)
    line = make_accuracy_curve("PC", radii, [accuracy[radius] for radius in radii])

    def draw(radius: float) -> Panels:
        point_mask = np.linalg.norm(face.model.points, axis=1) <= radius
        triangle_mask = point_mask[get_model_triangles()].all(axis=1)
        regions = [
            (_make_distance_mesh(face, distances), triangle_mask),
            (face_mesh(face, color=GREY), ~triangle_mask),
        ]
        meshes = [
            mesh.update(dict(zip("ijk", get_model_triangles()[mask].T, strict=True)))
            for mesh, mask in regions
            if mask.any()
        ]
        return [
            scene(*meshes, title=f"{point_mask.mean():.0%} of the points"),
            plot_accuracy_traces(
                line,
                make_selection_marker(radius, accuracy[radius]),
                title=f"Rank-1 accuracy {accuracy[radius]:.1%}",
                x="Crop radius (mm)",
                xaxis_range=[min(accuracy) - 5, max(accuracy) + 5],
                showlegend=False,
            ),
        ]

    explore(
        draw,
        alt="A face with the cropped region around the nose coloured, beside rank-1 accuracy "
        "against the crop's radius. Accuracy rises steeply at first, and then levels off.",
        radius=Control(radii, "Crop radius (mm)", start=start),
    )


def show_hole_filling(
    intact: RegisteredFace,
    occluded: RegisteredFace,
    template: RegisteredFace,
    compute_distances: PointDistanceFunction,
) -> None:
    """Show a probe with a hole, and its distance maps with and without the interpolated points."""
    distances = compute_distances(occluded, template)
    show(
        [
            face_picture(intact, "The typical probe"),
            face_picture(occluded, "With a hole"),
            face_picture(AverageFace(occluded.depth), "Filled"),
            _render_distance_map(distances, "Map: all points"),
            _render_distance_map(
                np.where(occluded.seen & template.seen, distances, np.nan), "Map: only seen"
            ),
        ],
        "A probe with its middle cut out and filled, and its distance maps with and without the "
        "filled points.",
    )


def explore_expressions(
    match_expression: Callable[[str, float], tuple[RegisteredFace, np.ndarray]],
    names: Sequence[str],
    mate_index: int,
    templates: Sequence[RegisteredFace],
    compute_distances: PointDistanceFunction,
) -> None:
    """Explore the face and scores that `match_expression(expression, strength)` returns.

    `mate_index` is the mated identity's index in the scores, and `templates` are its gallery faces.
    """

    def draw(expression: str, strength: float) -> Panels:
        face, scores = match_expression(expression if strength else "neutral", strength)
        if face.failure:
            return face_picture(face, "No face was found")
        rank = 1 + np.sum(scores < scores[mate_index])
        distances = min((compute_distances(face, template) for template in templates), key=np.sum)
        impostors = go.Scatter(x0=1, y=np.sort(scores), name="non-mates", mode="markers")
        genuine = go.Scatter(x=[rank], y=[scores[mate_index]], name="mate", mode="markers")
        return [
            scene(_make_distance_mesh(face, distances), title="Distances from the mate"),
            figure(
                impostors.update(marker={"color": IMPOSTOR, "size": 5}),
                genuine.update(marker={"color": GENUINE, "size": 14}),
                title=f"The mate is at rank {rank}",
                x="Rank",
                y="Mean distance (mm)",
                xaxis_range=[-0.04 * len(scores), 1.04 * len(scores)],
                yaxis_range=[0, 4],
            ),
        ]

    explore(
        draw,
        alt="A face with an expression, coloured by its distance from its mate, beside the sorted "
        "scores of all identities. A strong expression raises the genuine distance.",
        expression=Control(names, "Expression", start=names[-1]),
        strength=Control([0, 0.5, 1], "Strength", start=1, live=[0.25, 0.75]),
    )


def show_identified_counts(counts: Mapping[str, Mapping[str, int]], subject_count: int) -> None:
    """Show the number of subjects identified, from `counts[crop][expression]`."""
    show(
        pd.DataFrame(counts).map(lambda count: f"{count} of {subject_count}"),
        "How many simulated people are identified, by expression, with and without a crop.",
    )
