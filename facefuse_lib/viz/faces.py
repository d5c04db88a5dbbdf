"""Plotly traces and shaded images of scans and faces."""

from typing import Any

import numpy as np
import plotly.graph_objects as go

from facefuse_lib.geometry import rigid_motion, unit
from facefuse_lib.memo import memoise
from facefuse_lib.registration.average_face import GRID, OUTLINE, AverageFace, as_image
from facefuse_lib.registration.correspondence import RegisteredFace
from facefuse_lib.registration.raster import compute_depth_normals
from facefuse_lib.viz.panels import Picture
from facefuse_lib.viz.theme import BLUE, SEQUENTIAL, SKIN, figure

Face = RegisteredFace | AverageFace


@memoise()
def get_model_triangles() -> np.ndarray:
    """Return the triangulation of the model's points, as vertex indices of shape (t, 3)."""
    index = as_image(np.arange(OUTLINE.sum()))
    a, b, c, d = index[:-1, :-1], index[1:, :-1], index[1:, 1:], index[:-1, 1:]
    corners = np.stack([a, b, c, a, c, d], axis=-1).reshape(-1, 3)
    return corners[np.isfinite(corners).all(axis=1)].astype(np.uint16)


def colour_bar(label: str) -> dict[str, Any]:
    """Return the options of a thin horizontal colour bar, which suits a narrow screen."""
    geometry = {"orientation": "h", "y": 0, "yanchor": "top", "len": 0.8, "thickness": 10}
    return geometry | {"outlinewidth": 0, "title": {"text": label, "side": "bottom"}}


def face_mesh(
    face: Face,
    values: np.ndarray | None = None,
    limits: tuple[float, float] | None = None,
    label: str = "",
    colourscale: Any = SEQUENTIAL,
    **trace: Any,
) -> go.Mesh3d:
    """Return a mesh trace for `scene`, optionally coloured by `values` of shape (m,)."""
    x, y, z = face.points.astype(np.float32).T
    i, j, k = get_model_triangles().T
    options: dict[str, Any] = {"color": SKIN}
    if values is not None:
        low, high = limits or (None, None)
        options = {"intensity": np.asarray(values, np.float32), "cmin": low, "cmax": high}
        options |= {"colorscale": colourscale, "colorbar": colour_bar(label)}
    options |= {
        "lighting": {"ambient": 0.45, "diffuse": 0.7, "specular": 0.05, "fresnel": 0},
        "lightposition": {"x": 3e4, "y": 6e4, "z": 1e5},
        "hoverinfo": "skip",
    }
    return go.Mesh3d(x=x, y=y, z=z, i=i, j=j, k=k, **options | trace)


def cloud_trace(
    points: np.ndarray, colour: Any = BLUE, most: int = 4000, **trace: Any
) -> go.Scatter3d:
    """Return a scatter trace for `scene`, of a random sample of the points, shape (n, 3).

    `most` is the maximum sample size. `colour` is one colour, or one value per point.
    """
    indices = np.random.default_rng(0).permutation(len(points))[:most]
    x, y, z = points[indices].astype(np.float32).T
    colours = colour if isinstance(colour, str) else np.asarray(colour, np.float32)[indices]
    options = {
        "marker": {"size": 1.6, "color": colours, "colorscale": SEQUENTIAL},
        "hoverinfo": "skip",
    }
    return go.Scatter3d(x=x, y=y, z=z, mode="markers", **options | trace)


def scene(
    *traces: Any,
    centre: tuple[float, float, float] = (0, 8, -25),
    reach: float = 85,
    yaw: float = 20,
    **layout: Any,
) -> go.Figure:
    """Return a rotatable 3D figure of a fixed cube at `centre`, of half-width `reach` mm."""
    cube = {
        f"{axis}axis": {"range": [midpoint - reach, midpoint + reach]}
        for axis, midpoint in zip("xyz", centre, strict=True)
    }
    eye = dict(zip("xyz", 1.3 * rigid_motion(yaw, -5)[:3, 2], strict=True))
    view = cube | {"aspectmode": "cube", "camera": {"eye": eye, "up": {"x": 0, "y": 1, "z": 0}}}
    return figure(*traces, scene=view, legend_itemsizing="constant", **layout)


def draw_failure_marker(caption: str, width: int) -> Picture:
    """Return a cross: the placeholder for a face that failed to register."""
    x, y = np.abs(np.mgrid[-38:38, -33:34])
    cross = np.where((np.abs(x - y) < 3) & (x < 26), 1, np.nan)[..., None] * (213, 94, 0)
    return Picture(cross, f"{caption} (failed)".strip(), width=width)


def face_picture(face: Face, caption: str = "", width: int = 130) -> Picture:
    """Render a face's shape frontally, lit from the upper left. Unobserved points are omitted."""
    if isinstance(face, RegisteredFace) and face.failure:
        return draw_failure_marker(caption, width)
    light_direction = unit(np.array([-0.4, 0.5, 1]))
    irradiance = compute_depth_normals(face.depth, GRID.spacing)[OUTLINE] @ light_direction
    shading = np.outer(0.2 + 0.85 * irradiance.clip(0), (232, 200, 172))
    if isinstance(face, RegisteredFace):
        shading[~face.seen] = np.nan
    return Picture(as_image(shading), caption, width=width)
