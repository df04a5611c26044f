"""The kubelet's rules for pulling and collecting images."""

import pytest

from muster.sandbox.images import ImageStore, PullError, Registry, canonical


def filled(count, **settings):
    """A disk of 100 bytes with images of 10, pulled a second apart."""
    store, registry = ImageStore(capacity=100, **settings), Registry(default_size=10)
    return store, [store.pull(f"app:{n}", "IfNotPresent", registry, now=n) for n in range(count)]


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("nginx", "docker.io/library/nginx:latest"),
        ("docker.io/nginx:1", "docker.io/library/nginx:1"),
        ("team/app:1", "docker.io/team/app:1"),
        ("localhost:5000/app", "localhost:5000/app:latest"),
        ("example.com/app:1@sha256:ab", "example.com/app@sha256:ab"),
    ],
)
def test_references_are_spelt_as_a_runtime_does(written, meant):
    assert canonical(written) == meant


def test_collection_starts_at_the_high_threshold_and_stops_at_the_low():
    store, images = filled(8, other_usage=4)
    assert store.collect((), now=1000) == []
    store.other_usage = 5
    assert store.collect((), now=1000) == images[:1]
    store.other_usage = 30
    assert store.collect((), now=1000) == images[1:3]


def test_the_least_recently_used_goes_first_and_the_used_and_pinned_never():
    store, images = filled(10)
    store.pull("app:0", "IfNotPresent", Registry(), now=500)
    images[2].pinned = True
    assert store.collect({images[1].id}, now=1000) == images[3:5]


def test_young_images_survive_collection_and_disk_pressure():
    store, images = filled(10)
    assert store.collect((), now=120) == images[:1]
    assert store.reclaim((), now=120) == []
    assert store.reclaim({images[1].id}, now=240) == images[2:]


def test_maximum_age_counts_from_the_last_use():
    store, images = filled(2, maximum_age=60)
    assert store.collect({images[0].id}, now=50) == []
    assert store.collect((), now=100) == images[1:]


@pytest.mark.parametrize(
    ("reference", "policy", "reason"),
    [
        ("app:0", "Always", "ErrImagePull"),
        ("new", "IfNotPresent", "ErrImagePull"),
        ("new", "Never", "ErrImageNeverPull"),
    ],
)
def test_an_unreachable_registry_stops_all_but_cached_images(reference, policy, reason):
    store, (cached,) = filled(1)
    registry = Registry()
    registry.reachable = False
    assert store.pull(cached.id, "IfNotPresent", registry, now=1) is cached
    with pytest.raises(PullError) as raised:
        store.pull(reference, policy, registry, now=1)
    assert raised.value.reason == reason


def test_a_moved_tag_is_noticed_only_by_always():
    store, registry = ImageStore(), Registry()
    old = store.pull("app:1", "Always", registry, now=0)
    new_id = registry.push("app:1")
    assert store.pull("app:1", "IfNotPresent", registry, now=1) is old
    assert store.pull("app:1", "Always", registry, now=2).id == new_id != old.id
    assert (old.tags, store.downloads) == (set(), ["app:1", "app:1"])


def test_status_lists_the_largest_fifty():
    store, registry = ImageStore(), Registry()
    for size in range(60):
        registry.push(f"app:{size}", size)
        store.pull(f"app:{size}", "Always", registry, now=0)
    assert [image["sizeBytes"] for image in store.status()] == list(range(59, 9, -1))
