"""The default number of threads follows the environment."""

import os

import pytest

from tests.support import python

COUNT = "from varilens.core.threads import thread_count; print(thread_count())"


@pytest.mark.parametrize(("setting", "count"), [("3", 3), ("1,1", 1), (" 5, 2", 5), ("0", 1)])
def test_the_outermost_level_of_omp_num_threads_counts(setting, count):
    assert int(python(COUNT, OMP_NUM_THREADS=setting)) == count


def test_binding_threads_to_cores_does_not_hide_the_other_cores():
    free = python(COUNT, OMP_NUM_THREADS="")
    assert python(COUNT, OMP_NUM_THREADS="", OMP_PROC_BIND="true") == free


@pytest.mark.skipif(os.cpu_count() < 2, reason="a quota needs two cores to matter")
@pytest.mark.parametrize(("quota", "limited"), [(0.5, True), (1000, False)])
def test_a_containers_quota_limits_our_threads_and_numpys(quota, limited):
    program = f"""
import varilens.core.cgroups as cgroups
cgroups.cpu_quota = lambda: {quota}
import numpy, threadpoolctl
from varilens.core.threads import thread_count, using_threads
with using_threads(None):
    blas = threadpoolctl.ThreadpoolController().select(user_api="blas").info()
    print(thread_count() == 1, blas[0]["num_threads"] == 1)
"""
    printed = python(program, OMP_NUM_THREADS="", OPENBLAS_NUM_THREADS="")
    assert printed.split() == [str(limited)] * 2
