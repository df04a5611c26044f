import gc
import json
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from muster.core.state.nodes import NodeTable
from muster.framework import (
    POD,
    Call,
    QuantityError,
    format_amount,
    timestamp,
    to_amount,
)
from muster.model.node import decode_node
from muster.model.pod_decoding import PodDecoder
from tests.support import selectors
from tests.support.builders import node, pod


@pytest.mark.parametrize(
    ("resource", "quantity", "amount"),
    [
        ("cpu", "1", 1000), ("cpu", 0.1, 100), ("cpu", ".5", 500), ("cpu", "5.", 5000), ("cpu", "0.1m", 1),
        ("cpu", "1n", 1), ("cpu", "+2", 2000), ("cpu", 1e-05, 1), ("memory", "1.5Gi", 1536 * 2**20),
        ("memory", "1k", 1000), ("memory", "1E3", 1000), ("memory", "1E", 10**18), ("memory", "100m", 1),
        ("memory", "100Ei", 2**63 - 1), ("memory", "1e999999999", 2**63 - 1), ("cpu", "1e-999999999", 1),
    ],
)  # fmt: skip
def test_quantities_are_exact_and_round_up(resource, quantity, amount):
    assert to_amount(resource, quantity) == amount


@pytest.mark.parametrize("text", ["", "1K", "1 Gi", "1GB", "1,5", "Gi", "-1", "1e", "0x10", "٣", "9" * 500])
def test_what_is_no_quantity_is_refused(text):
    with pytest.raises(QuantityError):
        to_amount("memory", text)


@pytest.mark.parametrize(
    ("resource", "text"), [("cpu", "1500m"), ("cpu", "2"), ("memory", "1536Mi"), ("x/y", "1024")]
)
def test_amounts_are_shown_as_people_write_them(resource, text):
    assert format_amount(resource, to_amount(resource, text)) == text


@pytest.mark.parametrize("seconds", [0, 1_800_000_000.25, 1_800_000_059.9999999, 1_800_000_000.000001])
def test_timestamps_are_written_as_the_api_writes_them(seconds):
    moment = datetime.fromtimestamp(seconds, UTC)
    assert timestamp(seconds) == moment.strftime("%Y-%m-%dT%H:%M:%SZ")
    assert timestamp(seconds, micro=True) == moment.strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def encoded(manifest):
    return json.dumps(manifest).encode()


def test_pods_that_differ_only_in_name_node_and_token_volume_share_a_shape():
    def token(name):
        return [{"name": name, "projected": {"sources": []}}]

    decoder = PodDecoder()
    first = decoder.decode(encoded(pod("a", volumes=token("kube-api-access-aaaaa"))))
    second = decoder.decode(encoded(pod("b", node="n1", volumes=token("kube-api-access-bbbbb"))))
    assert first.shape is second.shape
    assert (first.node, second.node) == ("", "n1")
    assert decoder.decode(encoded(pod("c", 2))).shape is not first.shape


def versions_of_one_pod():
    def version(cpu=1, status=None, owners=(), **options):
        manifest = pod("p", cpu, node="n1", **options) | {"status": status or {}}
        manifest["metadata"] |= {"uid": "u", "ownerReferences": list(owners)}
        return encoded(manifest)

    claims = [{"name": "gpu", "resourceClaimTemplateName": "t"}]
    named = {"resourceClaimStatuses": [{"name": "gpu", "resourceClaimName": "p-gpu"}]}
    shrinking = {"containerStatuses": [{"name": "main", "resources": {"requests": {"cpu": "3"}}}]}
    return [
        version(),
        version(status={"phase": "Running"}),
        version(2),
        version("nonsense"),
        version(status=shrinking),
        version(labels={"a": "b"}),
        version(annotations={"a": "b"}),
        version(owners=[{"kind": "Job", "uid": "j", "controller": True}]),
        version(hostname="extra"),
        version(resourceClaims=claims),
        version(resourceClaims=claims, status=named),
    ]


def test_a_pod_reads_the_same_whatever_its_earlier_version_was():
    known = {}
    decoder = PodDecoder(("spec.hostname",), known)
    fresh = {raw: decoder.decode(raw) for raw in versions_of_one_pod()}
    assert len({each.shape for each in fresh.values()}) == len(fresh) - 1
    for known["u"] in fresh.values():
        assert {raw: decoder.decode(raw) for raw in fresh} == fresh


def test_shapes_do_not_outlive_their_pods():
    decoder = PodDecoder()
    for index in range(100):
        decoder.decode(encoded(pod("p", index + 1)))
    gc.collect()
    assert len(decoder._shapes) == len(decoder._specs) == 0


def test_fields_that_a_plugin_names_are_kept_and_tell_shapes_apart():
    decoder = PodDecoder(("spec.runtimeClassName",))
    plain, sandboxed = (
        decoder.decode(encoded(each)) for each in (pod("a"), pod("b", runtimeClassName="gvisor"))
    )
    assert plain.shape.extra == {"spec.runtimeClassName": None}
    assert sandboxed.shape.extra == {"spec.runtimeClassName": "gvisor"}


def test_a_heartbeat_decodes_to_an_equal_node():
    before, after = node("n1"), node("n1")
    after["metadata"]["resourceVersion"] = "99"
    after["status"]["conditions"][0]["lastHeartbeatTime"] = "2026-01-01T00:00:10Z"
    assert decode_node(encoded(before)) == decode_node(encoded(after))


def test_a_name_cannot_reach_another_path():
    assert Call("GET", POD, "..", "a/../b?x").path == "/api/v1/namespaces/%2E%2E/pods/a%2F..%2Fb%3Fx"


@given(
    st.lists(st.tuples(selectors.node_names, selectors.labels | st.none()), min_size=5, max_size=30),
    st.lists(selectors.node_selectors, min_size=3, max_size=6),
)
def test_the_node_tables_masks_agree_with_matching_each_node(changes, wanted):
    table = NodeTable({})
    for name, labels in changes:
        changed = None if labels is None else decode_node(encoded(node(name, labels=labels)))
        table.set(table.claim_row(name), changed)
        for selector in wanted:
            expected = table.mask(*(each.name for each in table if selector.matches(each.name, each.labels)))
            assert (table.matching(selector) == expected).all()
