"""Acquisition: from a scan or a photograph to a `Template`, or to a failure to acquire."""

from hashlib import sha256
from pathlib import Path
from typing import NamedTuple, get_args

import numpy as np
from PIL import Image

from facefuse_lib.data.readers.photographs import PhotographFile, is_photograph
from facefuse_lib.data.scan import Scan
from facefuse_lib.errors import InputError, UnsupportedDataError
from facefuse_lib.matchers.matcher import Matcher
from facefuse_lib.matchers.surface_fit import measure_roughness
from facefuse_lib.recogniser.templates import Matchers, Template
from facefuse_lib.registration.average_face import reference_face
from facefuse_lib.registration.correspondence import RegisteredFace, register
from facefuse_lib.registration.crops import FaceCrop, crop_photograph
from facefuse_lib.registration.face_detection import Photograph, load_photograph, search_faces
from facefuse_lib.registration.images import FaceImages, extract_aligned_face, warn_of_other_faces
from facefuse_lib.studies.own_data import open_scan

Input = Photograph  # Which includes a path and a `ScanSource`.
MIN_COVERAGE = 0.5  # The fraction of the face that a scan must measure.
PHOTOGRAPH = "photograph"
SCANNER_ROUGHNESS = {"laser": 0.22, "stripe": 0.42, "depth camera": 1.1}  # Medians, in mm.


class FailureToAcquireError(InputError):
    """A sample shows no face, or too little of one."""


class AlignedPhotograph(NamedTuple):
    """The face in a photograph, in each form that a matcher may take."""

    images: FaceImages
    crop: FaceCrop


Sample = RegisteredFace | AlignedPhotograph


def acquire_sample(source: Input) -> Sample:
    """Load a scan or a photograph, and locate the face in it."""
    if isinstance(source, np.ndarray | Image.Image):
        return _acquire_photograph(load_photograph(source), PHOTOGRAPH)
    if isinstance(source, str | Path):
        path = Path(source)
        source = PhotographFile(path, str(path)) if is_photograph(path) else open_scan(path)
    if not hasattr(source, "load"):
        raise InputError(
            f"scan must be a path, a `Scan` or an array of pixels, not a {type(source).__name__}."
        )
    scan = source.load()
    if scan.photo is not None and not len(scan.points):
        return _acquire_photograph(load_photograph(scan), scan.name)
    return _acquire_scan(scan)


def format_source(source: Input) -> str:
    """Return how a message refers to `source`."""
    return "The image" if isinstance(source, np.ndarray | Image.Image) else str(source)


def _acquire_scan(scan: Scan) -> RegisteredFace:
    face = register(scan, reference_face())  # This model does not depend on who is enrolled.
    if face.failure:
        raise FailureToAcquireError(face.failure)
    if (coverage := face.seen.mean()) < MIN_COVERAGE:
        raise FailureToAcquireError(
            f"the scan covers {coverage:.0%} of the face, and at least {MIN_COVERAGE:.0%} is needed"
        )
    return face


def _acquire_photograph(image: Image.Image, name: str) -> AlignedPhotograph:
    grey = image.convert("L")
    detections = search_faces(grey)
    images = extract_aligned_face(grey, detections, name)
    if images.failure:
        raise FailureToAcquireError(images.failure)
    warn_of_other_faces(images)
    return AlignedPhotograph(images, crop_photograph(image, detections[0].pose, name))


def extract_template(sample: Sample, matchers: Matchers) -> Template:
    """Describe `sample` with each matcher that supports it. At least one must."""
    if isinstance(sample, RegisteredFace):
        views: tuple = (sample,)
        sensor = _select_scanner(sample)
        content = sample.depth
    else:
        views = sample
        sensor = PHOTOGRAPH
        content = sample.crop.picture
    view_by_type = {type(view): view for view in views}

    features = {}
    reasons = []
    for name, matcher in matchers.items():
        view = view_by_type.get(_get_input_type(matcher))
        if view is None:
            reasons.append(f"{name} takes a {_get_input_type(matcher).__name__}")
            continue
        try:
            features[name] = matcher.features([view])[0]
        except UnsupportedDataError as reason:
            reasons.append(f"{name} {reason}")
    if not features:
        raise InputError(
            f"No matcher can use this sample: {'; '.join(reasons)}. Scans need a "
            "Matcher[RegisteredFace], and photographs a Matcher[FaceImages] or a Network."
        )
    return Template(features, sensor, sha256(content.tobytes()).hexdigest())


def _get_input_type(matcher: Matcher) -> type:
    """Return `X` for a subclass of `Matcher[X]`."""
    bases = (base for cls in type(matcher).__mro__ for base in vars(cls).get("__orig_bases__", ()))
    arguments = (argument for base in bases for argument in get_args(base))
    return next((argument for argument in arguments if isinstance(argument, type)), RegisteredFace)


def _select_scanner(face: RegisteredFace) -> str:
    """Return the name of the simulated scanner whose noise is nearest to that of `face`."""
    log_roughness = np.log(measure_roughness(face) + 1e-6)
    names = [name for name in SCANNER_ROUGHNESS if name != "stripe" or not len(face.texture)]
    return min(names, key=lambda name: abs(np.log(SCANNER_ROUGHNESS[name]) - log_roughness))
