"""Enrolment, identification and verification: the whole pipeline behind one class."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import chain, compress
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from facefuse_lib.errors import InputError, counted
from facefuse_lib.estimator import copy_estimator
from facefuse_lib.fusion.arithmetic import Sum
from facefuse_lib.fusion.normalisation import ZScore
from facefuse_lib.fusion.rule import Rule
from facefuse_lib.matchers.image_baselines import BlockLBP
from facefuse_lib.matchers.matcher import Matcher
from facefuse_lib.matchers.surface_fit import SurfaceFit
from facefuse_lib.matchers.texture import Texture
from facefuse_lib.recogniser.cohorts import COHORT_SIZE, fit_gallery, score_references
from facefuse_lib.recogniser.gallery_file import StoredGallery, read_gallery, write_gallery
from facefuse_lib.recogniser.samples import (
    PHOTOGRAPH,
    AlignedPhotograph,
    FailureToAcquireError,
    Input,
    acquire_sample,
    extract_template,
    format_source,
)
from facefuse_lib.recogniser.signatures import check_signatures, compute_signatures
from facefuse_lib.recogniser.templates import (
    Matchers,
    Template,
    TemplateSet,
    check_template_interface,
)
from facefuse_lib.recogniser.threshold_calibration import (
    CohortNormaliser,
    ReferenceScores,
    compute_threshold,
)

# A fixed weight for normals keeps one scale on every scanner.
SCAN_MATCHERS: Matchers = {"shape": SurfaceFit(normals=0.3), "texture": Texture()}
PHOTOGRAPH_MATCHERS: Matchers = {"LBP": BlockLBP("2D", blocks=10, radius=3)}
# Real studio photographs of different subjects score about this many standard deviations above
# simulated ones (the first 25 subjects of the London Set, with the default matcher).
PHOTOGRAPH_MARGIN = 1.0


class Answer(NamedTuple):
    """A `Recogniser`'s decision on one probe.

    Attributes:
        identity: The accepted identity, or None if the probe is rejected.
        score, threshold: In standard deviations above the expected non-mated score.
        ranking: The candidate list: every enrolled identity with its score, best first.
        matchers: Those that gave `score`. Without colour, texture cannot.
        failure: The reason for a failure to acquire, or None. Such a probe is always rejected.
    """

    identity: str | None
    score: float
    threshold: float
    ranking: list[tuple[str, float]]
    matchers: tuple[str, ...] = ()
    failure: str | None = None

    @property
    def accepted(self) -> bool:
        """Whether the score reached the threshold."""
        return self.identity is not None

    def __bool__(self) -> bool:
        return self.accepted  # A non-empty tuple is true, so `if answer:` would accept every probe.


class Recogniser:
    """Identifies and verifies enrolled subjects, and rejects non-mated probes.

    A gallery holds either 3D scans or photographs. Every score is normalised against a cohort,
    and the thresholds follow from `fpir` and `fmr`.

    Args:
        matchers: By name. For scans they describe a `RegisteredFace`, and the default is
            `SurfaceFit`, with `Texture` where there is colour. For photographs they describe
            `FaceImages` or are a `Network`, and the default is `BlockLBP`.
        rule: Fuses them. It must add or classify scores: votes and ranks allow no threshold.
        fpir: The target false positive identification rate of `identify`, at any gallery size.
        fmr: The target false match rate of `verify`.

    >>> from facefuse_lib.data.simulation import LASER, Capture, Person
    >>> ann, bo = Person(1).head(), Person(2).head()
    >>> recogniser = Recogniser().enrol("Ann", LASER.scan(ann))
    >>> probes = [LASER.scan(head, Capture(yaw=9, seed=1)) for head in (ann, bo)]
    >>> [recogniser.identify(probe).identity for probe in probes]
    ['Ann', None]
    """

    def __init__(
        self,
        matchers: Mapping[str, Matcher] | None = None,
        rule: Rule | None = None,
        fpir: float = 0.02,
        fmr: float = 0.01,
    ) -> None:
        if matchers is not None and not (isinstance(matchers, Mapping) and matchers):
            raise InputError(
                f'matchers={matchers!r} must be a mapping by name, such as {{"PC": PointCloud()}}.'
            )
        if not (0 < fpir < 1 and 0 < fmr < 1):
            raise InputError(f"fpir={fpir} and fmr={fmr} must be between 0 and 1, such as 0.05.")
        self.fpir = fpir
        self.fmr = fmr
        self._custom_matchers = {
            name: copy_estimator(matcher, Matcher) for name, matcher in (matchers or {}).items()
        }
        check_template_interface(self._custom_matchers)
        self._rule = copy_estimator(Sum(normaliser=ZScore()) if rule is None else rule, Rule)
        self._gallery: dict[str, list[Template]] = {}
        self._fitted: tuple[TemplateSet, CohortNormaliser] | None = None

    @property
    def identities(self) -> list[str]:
        """The enrolled identities, in the order of enrolment."""
        return list(self._gallery)

    def enrol(self, identity: str, *scans: Input) -> Self:
        """Add a subject, or more samples of one. If any sample is unusable, none is added.

        A sample is the path of a scan or a photograph, a `Scan`, or an array of pixels.
        """
        if not scans or not isinstance(identity, str | int | np.integer):
            raise InputError(
                f"enrol received identity={identity!r} and {counted(len(scans), 'scan')}. "
                'Give a name and its scans, as in enrol("Ann", "1.ply", "2.ply").'
            )
        identity = str(identity)
        enrolled_ids = {t.digest: name for name, ts in self._gallery.items() for t in ts}
        new_templates: dict[str, Template] = {}
        for scan in scans:
            try:
                template = self._extract_template(scan, new_templates.values())
            except FailureToAcquireError as failure:
                raise InputError(f"{format_source(scan)} cannot be enrolled: {failure}.") from None
            enrolled_id = enrolled_ids.get(template.digest)
            if enrolled_id is None:  # A repeat is ignored, as a notebook's cell may be run twice.
                new_templates[template.digest] = template
            elif enrolled_id != identity:
                raise InputError(
                    f"{format_source(scan)} is already enrolled as {enrolled_id!r}. "
                    f"Check identity={identity!r}."
                )
        if new_templates:
            self._gallery.setdefault(identity, []).extend(new_templates.values())
            self._fitted = None
        return self

    def identify(self, scan: Input) -> Answer:
        """Search the gallery for the probe `scan`. An unreadable file raises `InputError`."""
        return self._decide(scan, None)

    def verify(self, identity: str, scan: Input) -> Answer:
        """Test the claim that the probe `scan` shows `identity`."""
        self._check_enrolled(identity)
        return self._decide(scan, str(identity))

    def remove(self, identity: str) -> Self:
        """Delete a subject's templates, and everything that was computed from them.

        Files that `save` wrote earlier still hold the subject, until they are saved again.
        """
        self._check_enrolled(identity)
        del self._gallery[str(identity)]
        self._fitted = None
        return self

    def save(self, path: Path | str) -> None:
        """Write the templates and the target rates to one file, readable by its owner alone."""
        reference = None
        if len(self._gallery) >= COHORT_SIZE:  # A smaller gallery is quick to calibrate again.
            with suppress(InputError):  # The templates are worth saving, whatever the cause.
                reference = self._fit()[1].reference
        settings = {"fpir": float(self.fpir), "fmr": float(self.fmr), **self._compute_signatures()}
        write_gallery(StoredGallery(self._gallery, settings, reference), Path(path))

    @classmethod
    def load(
        cls,
        path: Path | str,
        matchers: Mapping[str, Matcher] | None = None,
        rule: Rule | None = None,
    ) -> Self:
        """Read a gallery that `save` wrote. Custom `matchers` or a `rule` must be given again."""
        stored = read_gallery(Path(path))
        recogniser = cls(matchers, rule, stored.settings["fpir"], stored.settings["fmr"])
        recogniser._gallery = {name: list(values) for name, values in stored.templates.items()}
        check_signatures(stored.settings, recogniser._compute_signatures())
        # The stored calibration has the matchers in their saved order.
        custom = recogniser._custom_matchers
        recogniser._custom_matchers = {name: custom[name] for name in stored.settings["matchers"]}
        if stored.reference is not None:
            recogniser._fit(stored.reference)
        return recogniser

    def _compute_signatures(self) -> dict[str, Any]:
        return compute_signatures(self._custom_matchers, self._rule, self._get_sensor())

    def _check_enrolled(self, identity: str) -> None:
        if str(identity) not in self._gallery:
            raise InputError(
                f"identity={identity!r} is not enrolled. Check the name, or call `enrol`."
            )

    def _get_sensor(self, pending: Iterable[Template] = ()) -> str | None:
        """Return the sensor of the first template that is enrolled, or about to be."""
        return next((t.sensor for t in chain(*self._gallery.values(), pending)), None)

    def _get_matchers(self, for_photographs: bool) -> Matchers:
        return self._custom_matchers or (PHOTOGRAPH_MATCHERS if for_photographs else SCAN_MATCHERS)

    def _extract_template(self, source: Input, pending: Iterable[Template] = ()) -> Template:
        sample = acquire_sample(source)
        is_photograph = isinstance(sample, AlignedPhotograph)
        sensor = self._get_sensor(pending)
        if sensor and is_photograph != (sensor == PHOTOGRAPH):
            kinds = ("a photograph", "3D scans") if is_photograph else ("a 3D scan", "photographs")
            raise InputError(
                f"{format_source(source)} is {kinds[0]}, but the gallery holds {kinds[1]}, and no "
                "matcher compares the two. For a scan's own photograph, give `scan.photo`."
            )
        return extract_template(sample, self._get_matchers(is_photograph))

    def _fit(
        self, reference: ReferenceScores | None = None
    ) -> tuple[TemplateSet, CohortNormaliser]:
        """Fit the matchers and calibrate, if the gallery has changed."""
        if self._fitted is None:
            has_photographs = self._get_sensor() == PHOTOGRAPH
            matchers = self._get_matchers(has_photographs)
            subjects = list(self._gallery.values())
            templates = fit_gallery(matchers, subjects)
            reference = reference or score_references(matchers, subjects, templates)
            margin = PHOTOGRAPH_MARGIN if has_photographs else 0.0
            normaliser = CohortNormaliser(self._rule, list(matchers), reference, margin)
            self._fitted = (templates, normaliser)
        return self._fitted

    def _decide(self, scan: Input, claimed_id: str | None) -> Answer:
        if not self._gallery:
            raise InputError("The gallery is empty. Call `enrol` first.")
        try:
            probe = self._extract_template(scan)
        except FailureToAcquireError as failure:
            return Answer(None, np.nan, np.nan, [], failure=str(failure))
        templates, normaliser = self._fit()
        scores, has_score = normaliser.standardise(templates.score([probe])[:, 0])

        identities = self.identities
        order = np.argsort(-scores, kind="stable")  # NaN sorts last.
        ranking = [(identities[index], float(scores[index])) for index in order]
        if claimed_id is None:
            index = order[0]
            threshold = compute_threshold(self.fpir, len(identities))
        else:
            index = identities.index(claimed_id)
            threshold = compute_threshold(self.fmr)
        score = float(scores[index])
        if np.isnan(score):
            reason = f"no matcher could compare the probe with {identities[index]!r}"
            return Answer(None, score, threshold, ranking, failure=reason)
        matcher_names = tuple(compress(templates.matcher_names, has_score[:, index]))
        accepted_id = identities[index] if score >= threshold else None
        return Answer(accepted_id, score, threshold, ranking, matcher_names)

    def __repr__(self) -> str:
        subjects = counted(len(self._gallery), "person", "people")
        sample_count = sum(map(len, self._gallery.values()))
        kind = "photograph" if self._get_sensor() == PHOTOGRAPH else "scan"
        return f"Recogniser({subjects}, {counted(sample_count, kind)})"
