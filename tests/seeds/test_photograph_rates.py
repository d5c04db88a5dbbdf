"""Detection, alignment and recognition on the London Set's subjects that nothing was tuned on."""

import numpy as np
from photograph_trials import load_london

from facefuse_lib import Recogniser, detect_faces
from facefuse_lib.evaluation import wilson_interval
from facefuse_lib.recogniser import recogniser as recogniser_module
from facefuse_lib.recogniser.samples import FailureToAcquireError, acquire_sample

HELD_OUT = slice(25, None)


def report_rate(label, outcomes):
    interval = wilson_interval(sum(outcomes), len(outcomes))
    print(f"{label}: {sum(outcomes)} of {len(outcomes)}, {interval.low:.1%} to {interval.high:.1%}")
    return np.mean(outcomes)


def try_acquire(image):
    try:
        return acquire_sample(image)
    except FailureToAcquireError:
        return None


def test_photographs_meet_targets(reference_data, monkeypatch):
    scenes = list(load_london(reference_data, HELD_OUT, seed=21))
    neutral = [try_acquire(image) for image, _, _ in scenes]
    smiling = [try_acquire(image) for _, image, _ in scenes]
    detection_rate = report_rate("\nDetected", list(map(bool, neutral + smiling)))
    pupil_errors = [
        np.abs(face.pupils @ (1j, 1) - pupils).mean() / abs(pupils[1] - pupils[0])
        for image, _, pupils in scenes
        for face in detect_faces(image)[:1]
    ]
    print("Pupil error: median and maximum", np.percentile(pupil_errors, [50, 100]))

    monkeypatch.setattr(recogniser_module, "acquire_sample", lambda sample: sample)
    count = len(scenes)
    false_positive_rates = []
    for size in (1, 5, 13, count):
        outcomes = {"rank-1": [], "identified": [], "non-mated accepted": []}
        for start in range(0, count - size + 1, size):
            enrolled = range(start, start + size)
            recogniser = Recogniser()
            for index in enrolled:
                if neutral[index]:
                    recogniser.enrol(index, neutral[index])
            for index in enrolled:  # A failure to enrol or to acquire counts as an error.
                is_acquired = neutral[index] and smiling[index]
                answer = recogniser.identify(smiling[index]) if is_acquired else None
                outcomes["identified"].append(bool(answer) and answer.identity == str(index))
                outcomes["rank-1"].append(answer is not None and answer.ranking[0][0] == str(index))
            others = [p[k] for k in range(count) if k not in enrolled for p in (neutral, smiling)]
            probes = filter(None, others if recogniser.identities else [])
            outcomes["non-mated accepted"] += [bool(recogniser.identify(p)) for p in probes]
        rates = {k: report_rate(f"{size} enrolled, {k}", v) for k, v in outcomes.items() if v}
        false_positive_rates.append(rates.get("non-mated accepted", 0))

    assert detection_rate >= 0.98
    assert np.median(pupil_errors) < 0.05
    assert rates["rank-1"] >= 0.92
    assert max(false_positive_rates) <= 2 * 0.02
