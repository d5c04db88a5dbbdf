"""A matcher for any function that maps an image to an embedding (chapter 21)."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from threading import Lock
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from facefuse_lib.errors import InputError
from facefuse_lib.geometry import unit
from facefuse_lib.matchers.matcher import Matcher
from facefuse_lib.registration.crops import FaceCrop

EMBED_LOCK = Lock()  # Faces are described in several threads, and `embed` may not be thread-safe.


@dataclass
class Network(Matcher[FaceCrop]):
    """The cosine similarity of the embeddings of two face crops.

    Attributes:
        embed: Maps an image, of shape (size, size, 3) in 8-bit RGB, to a vector.
        mirror: Whether to average the embeddings of the image and of its horizontal flip.
    """

    embed: Callable[[np.ndarray], ArrayLike]
    mirror: bool = True
    polarity = "similarity"

    def describe(self, face: FaceCrop) -> np.ndarray:
        """Return the crop's embedding, normalised to length 1."""
        if not isinstance(face, FaceCrop):
            raise InputError(
                f"face is a {type(face).__name__}, but a Network needs a FaceCrop. "
                "Make one with `face_crop(scan, face)`."
            )
        views = [face.picture, face.picture[:, ::-1]] if self.mirror else [face.picture]
        with EMBED_LOCK:
            vectors = [np.array(self.embed(view.copy()), float).ravel() for view in views]
        if vectors[0].size < 2:
            raise InputError(f"embed returned {vectors[0]}, not a vector: is `return` missing?")
        return unit(unit(np.array(vectors)).sum(axis=0))

    def compare(self, probes: np.ndarray, gallery: np.ndarray) -> np.ndarray:
        return probes @ gallery.T

    def __deepcopy__(self, memo: dict) -> Self:
        return copy(self)  # Copies share the network: it is large, and `fit` does not change it.
