"""Shares, partitions, taints, binding conditions and GPUs from a class, in the all-features simulation."""

import random
from collections import Counter

from muster.framework import parse_quantity
from muster.offline import values
from tests.support import devices as dra
from tests.support.builders import GPU
from tests.support.mixed_load import TENANTS, machine, team_of

_SUFFIX = ".deviceclass.resource.k8s.io/devices"
_GATED = {"bindingConditions": ["Ready"], "bindingFailureConditions": ["Broken"]}
# By template: its class, and what a pod is charged.
_CHARGES = {"quarter": ("cards", 0.25), "half": ("cards", 0.5), "small": ("mig", 1), "large": ("mig", 1)}


def without_plugins(index):
    """Odd nodes have no device plugin, so their GPUs come from the class."""
    made, devices = machine(index)
    for amounts in ("capacity", "allocatable") if index % 2 else ():
        made["status"][amounts] = {name: n for name, n in made["status"][amounts].items() if name != GPU}
    return [made, devices]


def _pod_specs(value):
    if isinstance(value, dict) and "containers" in value:
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _pod_specs(each)


class Devices:
    """Each node gets a shareable card and a partitioned one."""

    def __init__(self, sim, seed):
        self._sim, self._rng = sim, random.Random(f"devices {seed}")
        self._rules = 0
        sim.apply(dra.device_class(extendedResourceName=GPU))
        sim.apply(*(dra.device_class(name, f"{name}.io") for name in ("cards", "mig")))
        for name, memory in (("quarter", "20Gi"), ("half", "40Gi")):
            sim.apply(dra.template(name, dra.share(memory, of="cards")))
        for name, size in (("small", 1), ("large", 2)):
            sim.apply(
                dra.template(name, dra.wanted(1, f'device.attributes["mig.io"].size == {size}', of="mig"))
            )
        for queue in sim.list("ClusterQueue"):
            (group,) = groups = values.clone(queue["spec"]["resourceGroups"])
            for name, quota in (("cards", 3), ("mig", 6)):
                group["coveredResources"].append(name + _SUFFIX)
                group["flavors"][0]["resources"].append({"name": name + _SUFFIX, "nominalQuota": str(quota)})
            sim.patch(queue, {"spec": {"resourceGroups": groups}})
        for each in sim.list("Node"):
            self._equip(each["metadata"]["name"])
        sim._observers.append(self._observe)

    def dressed(self, manifests):
        """Now and then, every pod of the unit gets one more claim, or a GPU."""
        choice = self._rng.choice([*_CHARGES, GPU, None, None, None])
        manifests = [values.clone(each) for each in manifests]
        specs = list(_pod_specs(manifests))
        for spec in specs if choice and len(specs) < 5 else ():
            if choice != GPU:
                entry = {"name": "more", "resourceClaimTemplateName": choice}
                spec["resourceClaims"] = [*spec.get("resourceClaims", ()), entry]
            elif "resourceClaims" not in spec:
                for amounts in ("requests", "limits"):
                    spec["containers"][0]["resources"].setdefault(amounts, {})[GPU] = "1"
        return manifests

    def step(self):
        sim, rng = self._sim, self._rng
        if rng.random() < 0.15:
            self._rules += 1
            name, pool = f"drain{self._rules}", rng.choice(sim.list("Node"))["metadata"]["name"]
            sim.apply(dra.taint_rule(name, pool=pool))
            sim.clock.after(rng.choice([2, 30]), lambda: sim.remove(f"DeviceTaintRule/{name}"))

    def check(self):
        """At rest."""
        sim, due = self._sim, Counter()
        for each in filter(values.is_active, sim.list("Pod")):
            if where := each["spec"].get("nodeName"):
                for entry in each["spec"].get("resourceClaims", ()):
                    device_class, amount = _CHARGES.get(entry["resourceClaimTemplateName"], ("", 0))
                    due[team_of(each), device_class + _SUFFIX] += amount
                gpus = int(each["spec"]["containers"][0]["resources"].get("requests", {}).get(GPU, 0))
                claim = dra.extended_claim(each, sim.list("ResourceClaim")) or {}
                assert len(dra.given(claim)) == gpus * (int(where[1:]) % 2), each["metadata"]["name"]
        for queue in TENANTS:
            for found in sim.get(f"ClusterQueue/{queue}")["status"]["flavorsUsage"][0]["resources"]:
                if found["name"].startswith(("cards", "mig")):
                    assert parse_quantity(found["total"]) == due[queue, found["name"]], (queue, found)

    def _equip(self, name):
        sim = self._sim
        if not sim.find(f"Node/{name}"):
            return
        held, parts = dra.partitions()
        mig = dra.resource_slice(name, parts, driver="mig.io")
        mig["spec"]["sharedCounters"] = [held]
        card = dra.shareable("card") | (_GATED if name == "n2" else {})
        sim.apply(mig, dra.resource_slice(name, [card], driver="cards.io"))

    def _observe(self, change):
        sim, (kind, old, new) = self._sim, change
        if kind == "Node" and old is None:
            sim.clock.after(0, lambda: self._equip(new["metadata"]["name"]))
        elif kind == values.DEVICE_CLAIM and new and dra.results(new) and not dra.results(old or {}):
            dra.assert_within_limits(sim.list("ResourceClaim"), sim.list("ResourceSlice"))
            if "bindingConditions" in dra.results(new)[0]:
                sim.clock.after(1, lambda: self._report(values.key_of(new)))

    def _report(self, key):
        claim = self._sim.find(f"ResourceClaim/{key}")
        for result in dra.results(claim or {}):
            condition = {"type": "Broken" if self._rng.random() < 0.1 else "Ready", "status": "True"}
            status = {name: result[name] for name in ("driver", "pool", "device", "shareID")}
            if not claim["status"].get("devices"):
                self._sim.patch(claim, {"status": {"devices": [status | {"conditions": [condition]}]}})
