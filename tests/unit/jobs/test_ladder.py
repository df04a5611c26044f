import itertools
import json
import random
from fractions import Fraction

import msgspec
import pytest

from muster.controllers.jobs.size import Size, current_size, original_size, resize_patch
from muster.controllers.jobs.size_range import Knob, SizeRange, read_knobs
from muster.framework import STRATEGIC_PATCH, Job, Resources
from muster.offline.patches import patched
from tests.support.builders import GPU, pod
from tests.support.jobs import queued, resources_of

GI = 1 << 30
CPUS, GPUS, MEMORY = Knob("c", "cpu", 8000, 1000), Knob("c", GPU, 4, 1), Knob("c", "memory", 16 * GI, GI)


def ladder(*knobs, pods=1, fewest=1):
    return SizeRange(Size(pods), pods, fewest, list(knobs), False)


def within(*free):
    return lambda rung: all(rung.pods * a <= most for a, most in zip(rung.amounts, free, strict=True))


@pytest.mark.parametrize(
    ("knobs", "free", "expected"),
    [
        ((CPUS, GPUS), (8000, 4), (8000, 4)),
        ((CPUS, GPUS), (64000, 2), (4000, 2)),
        ((CPUS, GPUS), (7000, 4), (6000, 3)),
        ((CPUS, GPUS), (1500, 4), (1500, 1)),
        ((CPUS, GPUS), (999, 4), None),
        ((CPUS._replace(least=5000), GPUS), (64000, 2), (5000, 2)),
        ((CPUS,), (3300,), (3300,)),
        ((CPUS, MEMORY), (3000, 64 * GI), (3000, 6 * GI)),
        ((CPUS, MEMORY), (64000, 5 * GI), (2500, 5 * GI)),
        ((Knob("c", "hugepages-1Gi", 4 * GI, GI),), (2.5 * GI,), (2 * GI,)),
    ],
)
def test_resources_shrink_by_one_factor(knobs, free, expected):
    rung = ladder(*knobs).largest(within(*free))
    assert (rung and rung.amounts) == expected


def test_the_result_is_the_best_of_all_counts_and_factors():
    rng = random.Random(1)
    for _ in range(300):
        pods, gpus, free = rng.randint(1, 9), rng.randint(2, 8), rng.randint(1, 60)
        fewest, least = rng.randint(1, pods), rng.randint(1, gpus - 1)
        totals = [n * g for n, g in itertools.product(range(fewest, pods + 1), range(least, gpus + 1))]
        rung = ladder(Knob("c", GPU, gpus, least), pods=pods, fewest=fewest).largest(within(free))
        assert (rung and rung.pods * rung.amounts[0]) == max((t for t in totals if t <= free), default=None)


def test_a_search_takes_few_probes():
    probes = []
    sizes = ladder(Knob("c", "cpu", 95_000, 100), Knob("c", "memory", 700 * GI + 7, GI), pods=5000)
    rung = sizes.largest(lambda rung: probes.append(rung) or within(10**7, 1 << 60)(rung))
    assert rung.pods * rung.amounts[0] == 10**7
    assert len(probes) < 50


def test_limits_keep_their_ratio_to_requests():
    full = Size(1, 1, {"c": Resources({"cpu": "8", "memory": "1Gi"}, {"cpu": "12", GPU: "4"})})
    sizes = SizeRange(full, 1, 1, [CPUS, GPUS], False)
    size = sizes.size(sizes.largest(within(8000, 2)))
    assert size.resources["c"] == Resources({"cpu": "4", "memory": "1Gi"}, {"cpu": "6", GPU: "2"})
    assert CPUS.at(Fraction(0)) == 1000


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("cpu=2", "the form is"),
        ('{"cpu": "2"}', "the form is"),
        ('{"train": {"cpu": "2"}}', "no container 'train' .there is: main"),
        ('{"main": {"memory": "1Gi"}}', "does not ask for 'memory'"),
        ('{"main": {"cpu": "two"}}', "not a quantity"),
        ('{"main": {"cpu": "-1"}}', "negative"),
        ('{"main": {"cpu": 0}}', "above 0"),
        (json.dumps({"main": {"cpu": "1" * 5000}}), "longer than"),
    ],
)
def test_a_bad_minimum_is_explained(text, cause):
    job = msgspec.convert(queued("j", of=pod("p", 8), annotations={"muster.dev/min-resources": text}), Job)
    with pytest.raises(ValueError, match=cause):
        read_knobs(job, current_size(job), {})


def test_an_edit_made_after_shrinking_becomes_the_original():
    manifest = queued("j", 4, pod("p", 8))
    small = Size(2, 4, {"main": Resources({"cpu": "0.5"})})
    manifest = patched(manifest, resize_patch(msgspec.convert(manifest, Job), small), STRATEGIC_PATCH)
    resources_of(manifest)["requests"]["cpu"] = "500m"
    assert original_size(msgspec.convert(manifest, Job)) == Size(4, 4, {"main": Resources({"cpu": "8"})})
    resources_of(manifest)["requests"]["cpu"] = "6"
    assert original_size(msgspec.convert(manifest, Job)) == Size(4, 4, {"main": Resources({"cpu": "6"})})
    manifest["spec"]["parallelism"] = 3
    assert original_size(msgspec.convert(manifest, Job)).parallelism == 3
