"""The benchmarks of large decisions set up the work that they describe."""

import gc
from collections import Counter

import pytest

from benchmarks import greedy, large, racks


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


def test_the_sliced_gang_is_planned_both_ways():
    figures = large.sliced_gang(16, 100)
    assert figures["ratio"] == figures["seconds_with_slices"] / figures["seconds_with_no_topology"]


@pytest.mark.parametrize(
    ("count", "required", "expected"),
    [
        (4, True, {"b1": 4}),
        (6, True, None),
        (6, False, {"a0": 3, "a1": 3}),
        (7, False, {"a0": 3, "a1": 3, "a2": 1}),
    ],
)
def test_the_greedy_baseline_picks_the_tighter_block_before_it_looks_inside(count, required, expected):
    sizes = {"a0": 3, "a1": 3, "a2": 2, "b0": 5, "b1": 4}
    room = {(rack[0], rack, f"{rack}-{n}"): 1 for rack, size in sizes.items() for n in range(size)}
    hosts = greedy.assign(room, count, 2, required=required)
    assert (hosts and Counter(rack for _, rack, _ in hosts)) == expected


def test_an_hour_on_racks_takes_fewer_with_levels():
    without, with_levels = (racks.week(racks.Contender(levels), 1, 3600) for levels in (False, True))
    assert 1 <= with_levels["Racks per gang"] < without["Racks per gang"]
