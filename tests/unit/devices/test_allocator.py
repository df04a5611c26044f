"""The allocator against brute force, on what the API's rules say."""

import random
from collections import Counter
from itertools import combinations, product

import msgspec
import pytest

from muster.core.state.nodes import NodeTable
from muster.framework import Rejection
from muster.model.node import decode_node
from muster_plugins.devices.api import DeviceClass, Slice
from muster_plugins.devices.in_use import InUse
from muster_plugins.devices.needs import read_needs
from muster_plugins.devices.outlook import Outlook
from muster_plugins.devices.results import Grant, allocation
from muster_plugins.devices.stock import Stock
from muster_plugins.devices.supply import Supply
from tests.support.builders import node
from tests.support.devices import (
    DRIVER,
    attribute,
    claim,
    counters,
    device,
    resource_slice,
    share,
    shareable,
    taint,
    wanted,
)

LIMITS = {"x": 3, "y": 2}


class Machine:
    def __init__(self, devices):
        nodes = NodeTable({})
        self.node = decode_node(msgspec.json.encode(node("n")))
        nodes.set(nodes.claim_row("n"), self.node)
        published = resource_slice("n", devices)
        published["spec"]["sharedCounters"] = [{"name": "s", "counters": counters(**LIMITS)}]
        self.supply = Supply(nodes, lambda _: ())
        self.supply.slice_changed(None, msgspec.convert(published, Slice))
        self.in_use = InUse(self.supply, self.supply.use_changed)

    def allocate(self, spec):
        """Takes the devices, and gives the results. The filter must agree."""
        needs = read_needs(spec, {"gpu": DeviceClass()})
        stocks = {o.wish: Stock(o.wish, self.supply, self.in_use) for r in needs.requests for o in r}
        outlook = Outlook((needs,), stocks, self.supply, self.in_use)
        refused = any(mask[0] for _, mask in outlook.refusals())
        picks = outlook.allocate(self.node)
        assert refused == isinstance(picks, Rejection)
        if refused:
            return picks
        assert outlook.copies()[0] >= 1
        grant = Grant.of(None, allocation(needs, picks, "n", str(self.supply.time)))
        self.in_use.change(grant.devices, grant.shares, 1)
        return grant.allocation["devices"]["results"]


def random_device(rng, name):
    values = {"kind": rng.randrange(2), "bus": rng.randrange(3)}
    made = (shareable if rng.random() < 0.5 else device)(name, str(rng.choice([4, 6])), **values)
    if rng.random() < 0.4:
        drawn = {counter: rng.choice([1, 2]) for counter in rng.sample(sorted(LIMITS), rng.choice([1, 2]))}
        made["consumesCounters"] = [{"counterSet": "s", "counters": counters(**drawn)}]
    return made | ({"taints": [taint()]} if rng.random() < 0.1 else {})


def random_spec(rng):
    def option():
        selectors = [f"{attribute('kind')} == {rng.randrange(2)}"] * (rng.random() < 0.4)
        fields = {"tolerations": [{"operator": "Exists"}]} if rng.random() < 0.3 else {}
        if rng.random() < 0.75:
            fields["capacity"] = {"requests": {"memory": str(rng.choice([1, 2, 2, 3, 5]))}}
        return wanted(rng.choice([1, 1, 1, 1, 2, 2, "All"]), *selectors, **fields)

    requests = [option() if rng.random() < 0.7 else [option(), option()] for _ in range(rng.randint(1, 3))]
    constraints = [
        {kind: f"{DRIVER}/bus", "requests": [f"r{i}" for i in range(len(requests)) if rng.random() < 0.5]}
        for kind in ("matchAttribute", "distinctAttribute")
        if rng.random() < 0.25
    ]
    return claim("c", *requests, constraints=constraints)["spec"]


def size(published):
    return int(published["capacity"]["memory"]["value"])


def asked(option, default):
    return int(option.get("capacity", {}).get("requests", {}).get("memory", default))


def choices(request, devices):
    """Every way to meet one request by itself: its rank, and a name, device and amount for each result."""
    for rank, option in enumerate(request.get("firstAvailable") or [request["exactly"]]):
        name = request["name"] + (f"/{option['name']}" if "name" in option else "")
        kinds = [int(each["cel"]["expression"][-1]) for each in option.get("selectors", ())] or [0, 1]
        selected = [
            d for d in devices if d["attributes"]["kind"]["int"] in kinds and asked(option, 0) <= size(d)
        ]
        for chosen in combinations(selected, option.get("count", len(selected))):
            if chosen and ("tolerations" in option or not any("taints" in d for d in chosen)):
                yield rank, [(name, d, asked(option, size(d))) for d in chosen]


def allowed(earlier, new, constraints):
    consumed, drawn = Counter(), Counter()
    for _, published, amount in [*earlier, *new]:
        name = published["name"]
        for each in published.get("consumesCounters", ()) if name not in consumed else ():
            drawn.update({counter: int(value["value"]) for counter, value in each["counters"].items()})
        consumed[name] += amount if "allowMultipleAllocations" in published else size(published)
        if consumed[name] > size(published):
            return False
    for each in constraints:
        buses = [
            d["attributes"]["bus"]["int"] for name, d, _ in new if name[:2] in (each["requests"] or name)
        ]
        if len(set(buses)) != (min(len(buses), 1) if "matchAttribute" in each else len(buses)):
            return False
    return all(drawn[counter] <= limit for counter, limit in LIMITS.items())


@pytest.mark.parametrize("batch", range(4))
def test_it_finds_an_allocation_with_the_earliest_alternatives_exactly_when_there_is_one(batch):
    outcomes = Counter()
    for seed in range(100 * batch, 100 * batch + 100):
        rng = random.Random(seed)
        devices = [random_device(rng, f"d{i}") for i in range(rng.randint(3, 6))]
        machine, taken = Machine(devices), []
        for _ in range(4):
            spec = random_spec(rng)
            requests, constraints = spec["devices"]["requests"], spec["devices"]["constraints"]
            solutions = {}
            for way in product(*(choices(request, devices) for request in requests)):
                new = [result for _, results in way for result in results]
                if allowed(taken, new, constraints):
                    key = frozenset((name, published["name"]) for name, published, _ in new)
                    solutions[key] = [rank for rank, _ in way], new
            found = machine.allocate(spec)
            outcomes[bool(solutions)] += 1
            if not solutions:
                assert found.message == "cannot allocate all claims", seed
                continue
            assert not isinstance(found, Rejection), seed
            ranks, new = solutions[frozenset((result["request"], result["device"]) for result in found)]
            assert ranks == min(ranks for ranks, _ in solutions.values()), seed
            taken += new
    assert min(outcomes[True], outcomes[False]) > 80


def test_devices_that_are_alike_are_not_tried_in_every_order():
    cards = [shareable(f"d{i}", "10") for i in range(16)]
    refusal = Machine(cards).allocate(claim("c", *[share("6")] * 17)["spec"])
    assert refusal.message == "cannot allocate all claims"


def test_a_search_that_could_take_for_ever_gives_up():
    cards = [shareable(f"d{i}", str(100 + i)) for i in range(16)]
    refusal = Machine(cards).allocate(claim("c", *[share("60")] * 17)["spec"])
    assert refusal.message == "gave up trying to allocate devices after 1000 steps"
