"""Registration of raw scans to a common coordinate frame (chapter 3)."""

from facefuse_lib.registration.average_face import (
    GRID,
    OUTLINE,
    AverageFace,
    as_image,
    reference_face,
    sketch_face,
)
from facefuse_lib.registration.correspondence import RegisteredFace, correspond, register
from facefuse_lib.registration.crops import FaceCrop, face_crop
from facefuse_lib.registration.icp import Alignment, icp, point_to_plane, point_to_point
from facefuse_lib.registration.pipeline import build_average_face, register_all, register_dataset
from facefuse_lib.registration.search import Placement, locate_face
from facefuse_lib.registration.surface import Pairs, Surface
from facefuse_lib.registration.verdict import Fit

__all__ = [
    "GRID",
    "OUTLINE",
    "Alignment",
    "AverageFace",
    "FaceCrop",
    "Fit",
    "Pairs",
    "Placement",
    "RegisteredFace",
    "Surface",
    "as_image",
    "build_average_face",
    "correspond",
    "face_crop",
    "icp",
    "locate_face",
    "point_to_plane",
    "point_to_point",
    "reference_face",
    "register",
    "register_all",
    "register_dataset",
    "sketch_face",
]
