"""The simulated cohort, and the reference scores that a threshold is calibrated on."""

from collections.abc import Sequence
from contextlib import suppress
from statistics import median_low, mode
from typing import NamedTuple

import numpy as np

from facefuse_lib.data.cache import cached
from facefuse_lib.data.scan import ScanSource
from facefuse_lib.data.simulation.capture import Conditions
from facefuse_lib.data.simulation.datasets import COOPERATIVE, LASER, SCANNERS, simulate
from facefuse_lib.errors import InputError
from facefuse_lib.matchers.matcher import make_polarity_error
from facefuse_lib.memo import memoise
from facefuse_lib.parallel import map_processes
from facefuse_lib.recogniser.samples import (
    PHOTOGRAPH,
    FailureToAcquireError,
    Sample,
    acquire_sample,
    extract_template,
)
from facefuse_lib.recogniser.templates import Matchers, Template, TemplateSet
from facefuse_lib.recogniser.threshold_calibration import ReferenceScores
from facefuse_lib.registration.average_face import reference_face
from facefuse_lib.registration.pipeline import register_all

COHORT_SIZE = 32  # From this many enrolled subjects, they are their own cohort.
COHORT_SEED = 918_273  # A population that no chapter or test uses.
MAX_COHORT_TEMPLATES = 3  # For each subject.
FOLD_COUNT = 4
# With one pose, expression and light, non-mated photographs have their highest similarity.
STUDIO = Conditions(turn=(1, 1, 1), expression=0, light=0)
Subjects = Sequence[Sequence[Template]]


class Cohort(NamedTuple):
    """Simulated subjects: the templates of each, and one more of each to use as a probe."""

    subjects: Subjects
    probes: Sequence[Template]


@memoise()
def simulate_samples(sensor: str, visit: int) -> Sequence[Sample | None]:
    """Return one sample of each simulated subject, or None for a failure to acquire."""
    setup = (LASER, STUDIO) if sensor == PHOTOGRAPH else (SCANNERS[sensor], COOPERATIVE)
    dataset = simulate([1 + MAX_COHORT_TEMPLATES] * COHORT_SIZE, *setup, seed=COHORT_SEED)
    sources = dataset.sources_of(names[visit] for names in dataset.by_subject().values())
    if sensor == PHOTOGRAPH:
        return cached(_align_photographs, sources)
    faces = register_all(sources, reference_face()).values()
    return [None if face.failure else face for face in faces]


def _align_photographs(sources: Sequence[ScanSource]) -> list[Sample | None]:
    return list(map_processes(_align_photograph, sources, "Aligning"))


def _align_photograph(source: ScanSource) -> Sample | None:
    with suppress(FailureToAcquireError):
        return acquire_sample(np.asarray(source.load().photo))
    return None


def _simulate_cohort(matchers: Matchers, enrolled: Subjects) -> Cohort:
    """Return a cohort with the same sensor and number of templates as most enrolled subjects."""
    sensor = mode(template.sensor for templates in enrolled for template in templates)
    template_count = min(median_low(map(len, enrolled)), MAX_COHORT_TEMPLATES)
    visits = [simulate_samples(sensor, visit) for visit in range(1 + template_count)]
    subjects = [
        [extract_template(sample, matchers) for sample in samples]
        for samples in zip(*visits, strict=True)
        if all(samples)
    ]
    return Cohort([templates[1:] for templates in subjects], [t[0] for t in subjects])


def fit_gallery(matchers: Matchers, enrolled: Subjects) -> TemplateSet:
    """Fit the matchers on the enrolled subjects, followed by the cohort if those are few."""
    if len(enrolled) >= COHORT_SIZE:
        return TemplateSet(matchers, enrolled)
    return TemplateSet(matchers, [*enrolled, *_simulate_cohort(matchers, enrolled).subjects])


def score_references(
    matchers: Matchers, enrolled: Subjects, gallery: TemplateSet
) -> ReferenceScores:
    """Score both cohorts. `gallery` is the result of `fit_gallery`."""
    if len(gallery.skip_reasons) == len(matchers):
        reasons = "; ".join(f"{name} {reason}" for name, reason in gallery.skip_reasons.items())
        raise InputError(f"No matcher can use the enrolled templates: {reasons}.")
    cohort = _simulate_cohort(matchers, enrolled)
    if gallery.subject_count > len(enrolled):
        reference = ReferenceScores(
            _cross_score(matchers, enrolled, cohort.subjects), gallery.score(cohort.probes)
        )
    else:
        reference = ReferenceScores(
            _cross_score(matchers, enrolled, []),
            TemplateSet(matchers, cohort.subjects).score(cohort.probes),
        )
    for (name, matcher), scores in zip(matchers.items(), reference.validation, strict=True):
        if np.mean(scores > scores.diagonal()[:, None]) > 0.8:
            evidence = "On simulated probes, the mated subject"
            raise make_polarity_error(name, matcher.polarity, evidence)
    return reference


def _cross_score(matchers: Matchers, enrolled: Subjects, cohort: Subjects) -> np.ndarray:
    """Return non-mated scores (matchers, probes, enrolled) of some enrolled subjects' templates.

    Each is held out of the fit, since a matcher that learns scores its training data differently.
    """
    probe_indices = np.linspace(0, len(enrolled) - 1, min(len(enrolled), COHORT_SIZE), dtype=int)
    blocks = []
    for fold in range(min(FOLD_COUNT, len(enrolled))):
        held_out = probe_indices[fold::FOLD_COUNT].tolist()
        training = [[] if k in held_out else templates for k, templates in enumerate(enrolled)]
        probes = [enrolled[index][0] for index in held_out]
        blocks.append(TemplateSet(matchers, [*training, *cohort]).score(probes))
    return np.concatenate(blocks, axis=1)[..., : len(enrolled)]
