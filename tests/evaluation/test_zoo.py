import numpy as np

from facefuse_lib import Scores
from facefuse_lib.evaluation import concentration, errors_by_person


def test_errors_by_person_matches_worked_example():
    truth = {"1": "Ann", "2": "Ann", "3": "Bo", "4": "Unenrolled"}
    values = [[np.nan, 1, 9], [2, 0, 9], [9, 1, 9], [1, 1, 9]]
    zoo = errors_by_person(Scores.distances(values, list(truth), ["Ann", "Bo", "Cy"]), truth, 1)
    assert zoo.people == ("Ann", "Bo", "Cy", "Unenrolled")
    assert zoo.goat.tolist() == [2, 0, 0, 0]
    assert zoo.lamb.tolist() == [1, 3, 0, 0]
    assert zoo.wolf.tolist() == [2, 0, 0, 2]
    assert concentration(zoo.lamb).tolist() == [0, 0.75, 1, 1, 1]
    assert concentration([0, 0]).tolist() == [0, 0, 0]
