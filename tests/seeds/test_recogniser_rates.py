"""`Recogniser`'s error rates at its default targets, on subjects that it was not tuned on."""

import numpy as np
import pytest
from recogniser_trials import Trials

from facefuse_lib.evaluation import wilson_interval

SEED = 21
TARGETS = {"identify": 0.02, "verify": 0.01}
# Gallery size, number of galleries, and non-mated subjects for each.
DESIGNS = {
    "enrolment": [(1, 32, 10), (5, 13, 20), (40, 2, 40)],
    "flat enrolment": [(1, 16, 10), (5, 8, 15), (40, 1, 40)],
}


@pytest.mark.parametrize("source", ["laser", "ICT", "RAP3DF", "depth camera", "stripe"])
def test_recogniser_meets_target_rates(source, reference_data, monkeypatch):
    trials = Trials(source, 80, SEED, reference_data, monkeypatch)
    failures = []
    for role, designs in DESIGNS.items():
        results = [trials.run(*design, role) for design in designs]
        mated_rates = [np.mean(identified["mated"]) for identified, _ in results]
        print(f"\n{source}, {role}: mated", *(f"{rate:.1%}" for rate in mated_rates))
        # A flat enrolment is one scan without texture, so it is held only to the pooled rate.
        pooled_mated = np.mean([hit for identified, _ in results for hit in identified["mated"]])
        if source == "laser" and (min(mated_rates) if role == "enrolment" else pooled_mated) < 0.9:
            failures.append((role, "mated", mated_rates))
        for index, (method, target) in enumerate(TARGETS.items()):
            for kind in results[0][1]:
                cases = [result[index][kind] for result in results]
                pooled_rate = np.mean(np.concatenate(cases))
                counts = [(sum(case), len(case)) for case in cases]
                print(f"  {method}, {kind}: {pooled_rate:.2%}", counts)
                lower_bound = max(wilson_interval(*count).low for count in counts)
                if pooled_rate > 1.5 * target or lower_bound > 2 * target:
                    failures.append((role, method, kind, counts))
    assert not failures
