import multiprocessing
import os
from threading import get_ident

import pytest
from joblib import parallel_config

from facefuse_lib.parallel import map_threads


def test_map_threads_supports_nesting():
    with parallel_config(n_jobs=2):
        table = map_threads(lambda a: map_threads(lambda b: a * b, range(3)), range(4))
    assert table == [[0, 0, 0], [0, 1, 2], [0, 2, 4], [0, 3, 6]]


def test_map_threads_respects_n_jobs_after_earlier_call():
    map_threads(abs, range(9))
    with parallel_config(n_jobs=1):
        assert len(set(map_threads(lambda _: get_ident(), range(99)))) == 1


@pytest.mark.skipif(not hasattr(os, "fork"), reason="This system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_map_threads_works_in_forked_process():
    map_threads(abs, range(9))
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(map_threads, (abs, [-1, -2])).get(60) == [1, 2]
