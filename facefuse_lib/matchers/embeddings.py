"""A matcher for precomputed embeddings (chapter 18)."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from facefuse_lib.errors import InputError
from facefuse_lib.geometry import unit
from facefuse_lib.matchers.matcher import Matcher, Sample
from facefuse_lib.scores import Alias


@dataclass
class Embeddings(Matcher[Sample]):
    """The cosine similarity of precomputed embedding vectors.

    Attributes:
        vectors: Each scan's name and its vector; from a matrix, `dict(zip(names, matrix))`.
            A vector of NaN marks a failure to acquire.
    """

    vectors: Mapping[str, np.ndarray] = field(repr=False)
    polarity = "similarity"

    def describe(self, face: Sample) -> np.ndarray:
        """Return the scan's vector, normalised to length 1."""
        name = face.name.original if isinstance(face.name, Alias) else face.name
        if name not in self.vectors:
            raise InputError(
                f"`vectors` has no embedding for {name}. Add one, or a row of NaN; "
                "or check that the vectors belong to this dataset."
            )
        return unit(np.asarray(self.vectors[name], dtype=float))

    def compare(self, probes: np.ndarray, gallery: np.ndarray) -> np.ndarray:
        return probes @ gallery.T
