"""The quota tree's running sums, against a model that recounts everything."""

from collections import Counter
from dataclasses import dataclass

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from muster_plugins.quota.limits import InvalidSpec, Limits, read_limits
from muster_plugins.quota.objects import ClusterQueueSpec
from muster_plugins.quota.tree import Tenant
from tests.support.quota_model import FLAVORS, Branch
from tests.support.quotas import cluster_queue

QUEUES = "abcd"
amounts = st.integers(0, 6)
optional = st.none() | amounts
charges = st.tuples(st.sampled_from(QUEUES), st.sampled_from(FLAVORS), amounts)
loads = st.lists(charges, max_size=12)


@dataclass
class Tree:
    model: Branch
    tenants: dict

    def charge(self, load, sign=1):
        for name, flavor, amount in load:
            self.tenants[name].charge((flavor, "cpu"), sign * amount)

    def usage(self):
        return {name: Counter(each.usage) for name, each in self.tenants.items()}

    def shares(self):
        return {name: (each.share(), each.highest_share()) for name, each in self.tenants.items()}


@st.composite
def trees(draw):
    cohorts = ["root", "left", "right"][: draw(st.integers(1, 3))]
    branches, tenants = {}, {}
    for index, name in enumerate([*cohorts, *QUEUES]):
        limit = optional if index else st.none()
        quotas = {flavor: draw(st.tuples(amounts, limit, limit)) for flavor in FLAVORS}
        columns = (
            {(flavor, "cpu"): row[column] for flavor, row in quotas.items() if row[column] is not None}
            for column in range(3)
        )
        branches[name] = Branch(name, quotas)
        tenants[name] = Tenant(name, Limits(*columns, draw(st.sampled_from([1, 2, 0]))))
        if index:
            parent = draw(st.sampled_from(cohorts[:index]))
            branches[parent].children.append(branches[name])
            tenants[parent].adopt(tenants[name])
    tenants["root"].settle()
    return Tree(branches["root"], tenants)


def is_the_most(tree, usage, key, amount):
    fits, one_more_fits = (tree.model.allows(usage + Counter({key: amount + extra})) for extra in (0, 1))
    return amount >= 0 and fits and not one_more_fits


@given(trees(), loads)
def test_available_is_the_most_that_breaks_no_limit(tree, load):
    usage = Counter()
    for name, flavor, wanted in load:
        available = tree.tenants[name].available((flavor, "cpu"))
        assert is_the_most(tree, usage, (name, flavor), available)
        usage[name, flavor] += min(wanted, available)
        tree.charge([(name, flavor, min(wanted, available))])


@given(trees(), loads)
def test_the_ceiling_is_what_an_idle_tree_allows(tree, load):
    tree.charge(load)
    for name in QUEUES:
        for flavor in FLAVORS:
            assert is_the_most(tree, Counter(), (name, flavor), tree.tenants[name].ceiling((flavor, "cpu")))


@given(trees(), loads, loads, st.data())
def test_refunds_in_any_order_undo_charges_and_overdrafts(tree, kept, refunded, data):
    tree.charge(kept)
    before = tree.usage(), tree.shares()
    tree.charge(refunded)
    tree.shares()  # Fills the caches, which a refund must empty.
    tree.charge(data.draw(st.permutations(refunded)), -1)
    assert (tree.usage(), tree.shares()) == before


@given(trees(), loads, charges)
def test_a_what_if_foretells_the_charge(tree, load, charge):
    tree.charge(load)
    name, flavor, amount = charge
    queue, pair = tree.tenants[name], (flavor, "cpu")
    foretold = []
    for each in queue.path:
        change = queue.seen_from(each, {pair: amount})
        foretold.append((each.usage.get(pair, 0) + change[pair], each.share_after(change)))
    within = queue.within_quota({pair: amount})
    tree.charge([charge])
    assert [(each.usage[pair], each.share()) for each in queue.path] == foretold
    assert within == (not queue.borrows([pair])) == (queue.borrowed(pair) == 0)


@given(trees(), loads)
def test_a_share_comes_only_from_borrowing_and_a_charge_never_lowers_it(tree, load):
    for charge in load:
        before = tree.shares()
        tree.charge([charge])
        for name, each in tree.tenants.items():
            assert each.share() >= before[name][0]
            assert each.share() == 0 or each.borrows(each.usage)


@given(amounts, optional, optional, st.sampled_from(["all", None]))
def test_a_spec_gives_its_limits_unless_they_cannot_hold(nominal, borrowing, lending, cohort):
    quota = nominal, borrowing, lending
    spec = msgspec.convert(cluster_queue("a", quota, cohort)["spec"], ClusterQueueSpec)
    if (lending or 0) > nominal or (cohort is None and (borrowing, lending) != (None, None)):
        with pytest.raises(InvalidSpec):
            read_limits(spec)
    else:
        expected = ({} if cpus is None else {("default", "cpu"): 1000 * cpus} for cpus in quota)
        assert read_limits(spec) == Limits(*expected)
