from tests.support.builders import namespace, node, pod
from tests.support.importing import TREE, imported, names


def test_a_tree_gives_its_tenants_their_guarantees_and_ceilings(sim):
    objects = imported(TREE)
    assert names(objects, "Cohort") == ["root", "research"]
    assert names(objects, "ClusterQueue") == ["vision", "language", "analytics"]
    sim.apply(*objects, node("n1", 1000, "1Ti", 100))

    def flood(tenant, count):
        sim.apply(namespace(tenant), *(pod(f"p{i}", 1, "1Gi", 1, namespace=tenant) for i in range(count)))
        sim.advance(15)
        return [key.partition("/")[0] for key in sim.placed()].count(tenant)

    assert flood("vision", 40) == 16
    assert flood("language", 40) >= 12
    assert len(sim.placed()) == 28
    assert flood("reports", 40) == 8
    assert len(sim.placed()) == 32
