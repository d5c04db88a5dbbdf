"""Build the template that photographs are aligned to, from simulated faces only."""

import numpy as np

from facefuse_lib.data.simulation import LASER, simulate
from facefuse_lib.registration.average_face import reference_face
from facefuse_lib.registration.images import all_face_images
from facefuse_lib.registration.template_fit import TEMPLATE_FILE, normalise_contrast

SUBJECT_COUNT = 120
SEED = 1000

if __name__ == "__main__":
    dataset = simulate([1] * SUBJECT_COUNT, LASER, seed=SEED)
    faces = all_face_images(list(dataset.sources.values()), reference_face())
    images = [normalise_contrast(face.image("2D")) for face in faces.values() if not face.failure]
    mean = np.mean(images, axis=0)
    symmetric = (mean + mean[:, ::-1]) / 2  # Averages away the direction of the lamp.
    np.save(TEMPLATE_FILE, symmetric.astype(np.float32))
