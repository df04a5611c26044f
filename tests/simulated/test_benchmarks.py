"""The benchmarks of large decisions set up the work that they describe."""

import gc

import pytest

from benchmarks import large


@pytest.fixture(autouse=True)
def garbage_collector():
    thresholds = gc.get_threshold()
    yield
    gc.unfreeze()
    gc.set_threshold(*thresholds)


def test_each_member_of_the_gang_has_a_victim():
    figures = large.preempting_gang(16)
    assert figures["victims"] == 16
    assert 0 < figures["seconds_to_first_eviction"] < figures["cpu_seconds"]


def test_the_lender_takes_back_half_of_its_loans():
    assert large.reclaim(4)["victims"] == 32


def test_the_elastic_job_shrinks_to_fill_the_nodes():
    figures = large.elastic_job(40)
    assert figures["pods"] * figures["gpus_per_pod"] == 80
