"""Single simulated scans for questions."""

from dataclasses import replace
from functools import cache

import numpy as np

from facefuse_lib.data.scan import Scan
from facefuse_lib.data.simulation import STRIPE, Capture, Person, Scanner, SimulatedScan
from facefuse_lib.registration import AverageFace, reference_face

LOW_NOISE_STRIPE = replace(STRIPE, bumps=0, unevenness=0, noise=0.4, warp=0.3)


def sample_subject(rng: np.random.Generator) -> Person:
    """Draw a simulated subject who is in none of the book's data sets."""
    return Person(0, int(rng.integers(2**62)))


def simulate_scan(
    rng: np.random.Generator, subject: Person, capture: Capture, scanner: Scanner = LOW_NOISE_STRIPE
) -> Scan:
    """Simulate a scan with a random noise seed. Points are float16, as a sheet stores them."""
    scan = SimulatedScan(subject, replace(capture, seed=int(rng.integers(2**62))), scanner).load()
    return replace(scan, points=scan.points.astype(np.float16))


@cache
def get_reference_face() -> AverageFace:
    """Return the reference face, cached so that its look-up tables are built once."""
    return reference_face()
