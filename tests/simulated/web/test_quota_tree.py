"""The quota tree that the live page, /state.json and `muster queues` show."""

from muster.diagnosis.quota_tree import quota_tree
from tests.support.builders import node
from tests.support.groups import pod_group
from tests.support.quotas import cohort, flavor, queued, tenant
from tests.support.scenarios import run


def figures(tenants):
    found = {}
    for each in tenants:
        (cpu,) = each["resources"]
        found |= {each["name"]: (cpu["used"], cpu["held"], cpu["borrowed"]), **figures(each["children"])}
    return found


def test_held_room_is_not_borrowed(sim):
    run(
        sim,
        node("n1", 16),
        flavor(),
        cohort("root", 10),
        cohort("lab", parent="root"),
        *tenant("a", 2, "lab"),
    )
    run(sim, pod_group("g", 1, minResources={"cpu": "5"}, queueName="a"))
    assert figures(quota_tree(sim.core)) == dict.fromkeys(("root", "lab", "a"), ("0", "5", "0"))
    run(sim, queued("p", "a", 3))
    borrowing = "3", "5", "1"
    assert figures(quota_tree(sim.core)) == {"root": ("3", "5", "0"), "lab": borrowing, "a": borrowing}


def test_a_cohort_does_not_borrow_what_its_members_keep(sim):
    keeper = tenant("a", {"cpu": (4, None, 1)}, "lab")
    run(sim, node("n1", 16), flavor(), cohort("root", 10), cohort("lab", parent="root"), *keeper)
    run(sim, queued("p", "a", 4))
    assert figures(quota_tree(sim.core))["lab"] == ("4", "0", "0")
    run(sim, queued("q", "a", 2))
    assert figures(quota_tree(sim.core))["lab"] == ("6", "0", "2")
