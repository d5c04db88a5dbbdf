import pytest

from facefuse_lib.data.simulation import LASER, Capture, Person


@pytest.fixture(scope="session")
def scans():
    """Three simulated laser scans of each of six subjects."""
    return [
        [
            LASER.scan(Person(index, 3).head(), Capture(yaw=4 * visit, seed=10 * index + visit))
            for visit in range(3)
        ]
        for index in range(6)
    ]
