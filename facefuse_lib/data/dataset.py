"""Datasets of labelled scans, and their folds."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from facefuse_lib.data.scan import Scan, ScanSource
from facefuse_lib.errors import InputError, counted


@dataclass(frozen=True)
class Fold:
    """One split of a dataset, as scan names.

    Attributes:
        gallery: The enrolled scans.
        probes: The scans to identify. Nothing may be fitted on them.
        validation: Further scans of enrolled subjects, for fitting normalisers and weights.
        train: Scans of subjects who are not enrolled, for models that must generalise.
    """

    gallery: tuple[str, ...]
    probes: tuple[str, ...]
    validation: tuple[str, ...] = ()
    train: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not self.gallery or not self.probes:
            raise InputError(
                f"len(gallery)={len(self.gallery)} and len(probes)={len(self.probes)}, but a study "
                "needs gallery scans and probes. Give at least one subject two scans, "
                "or give some scans the role 'gallery' and some the role 'probe'."
            )
        if leaked := set(self.probes) & {*self.gallery, *self.validation, *self.train}:
            raise InputError(f"{min(leaked)} is a probe and has another role too. Give it one.")


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """A collection of scans with their subject ids.

    Attributes:
        name: The label in tables and reports.
        sources: Each scan's name, and the `ScanSource` that loads it.
        subjects: Each scan's name, and its subject id.
        folds: The dataset's predefined protocol. If empty, each study applies its default split.
        simulated: Whether the scans are simulated, which tables and figures then state.
        poses: Each scan's pose label, if the dataset has any. For reporting only.
        frame: For a user's scans: the axes and unit in which they were read.
        notes: What was inferred or omitted when it was opened. Studies print these.
    """

    name: str
    sources: Mapping[str, ScanSource]
    subjects: Mapping[str, str]
    folds: tuple[Fold, ...] = ()
    simulated: bool = False
    poses: Mapping[str, str] = field(default_factory=dict)
    frame: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def scan(self, name: str) -> Scan:
        """Load one scan."""
        return self.sources[name].load()

    def sources_of(self, names: Iterable[str]) -> list[ScanSource]:
        """Return the `ScanSource` of each scan in `names`."""
        return [self.sources[name] for name in names]

    def subjects_of(self, names: Iterable[str]) -> list[str]:
        """Return the subject id of each scan in `names`."""
        return [self.subjects[name] for name in names]

    def by_subject(self) -> dict[str, list[str]]:
        """Map each subject id, in sorted order, to its scan names in the dataset's order."""
        scans = defaultdict(list)
        for name in self.sources:
            scans[self.subjects[name]].append(name)
        return dict(sorted(scans.items()))

    def __repr__(self) -> str:
        subject_count = counted(len(set(self.subjects.values())), "person", "people")
        return f"Dataset({self.name!r}, {counted(len(self.sources), 'scan')} of {subject_count})"
