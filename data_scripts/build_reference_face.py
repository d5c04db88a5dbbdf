"""Build `reference_face()`: the average of 200 virtual subjects, whose shapes are CC0.

    python data_scripts/build_reference_face.py

The result is committed, so that registration needs neither the simulator nor anyone's scans.
"""

import numpy as np

from facefuse_lib.data.simulation import Person, Scanner
from facefuse_lib.registration import sketch_face
from facefuse_lib.registration.average_face import REFERENCE_FILE
from facefuse_lib.registration.pipeline import refine_average

SEED = 1968  # A population that no chapter or test draws from.
IDEAL_SCANNER = Scanner((150, 120), (250, 200), 1500, baseline=0, noise=0, warp=0, photo=False)

if __name__ == "__main__":
    clouds = [IDEAL_SCANNER.scan(Person(number, SEED).head()).points for number in range(200)]
    face = refine_average(refine_average(sketch_face(), clouds), clouds)
    np.save(REFERENCE_FILE, face.depth.astype(np.float32))
