"""Watches on the real API server, seen from the core's side."""

import asyncio
import time

import pytest

from muster.kube import listing
from muster.kube.stream import MARGIN_SECONDS
from tests.support import eventually
from tests.support.builders import manifest, node, pod
from tests.support.proxy import Response, failure
from tests.support.recording import NODES, PODS, WIDGET_CRD, WIDGETS, RecordingCore


def is_watch(request):
    return request.watch


def widget(name):
    return manifest("example.com/v1", "Widget", name, namespace="default")


async def watching(proxy, count=2):
    await eventually(lambda: len(proxy.watches()) == count)


async def test_a_paged_list_is_followed_by_every_change(cluster, proxy, start_shell, monkeypatch):
    monkeypatch.setattr(listing, "PAGE_SIZE", 2)
    await cluster.add(*(pod(f"p{i}") for i in range(5)))
    await cluster.finish("p0")
    expired = proxy.refuse("GET", "/pods.*continue=", 410, times=1)
    await start_shell(core := RecordingCore(), proxy.kubeconfig)
    assert expired.count == 1
    assert core.views_when_ready[0] == {"p0", "p1", "p2", "p3", "p4"}

    await cluster.remove("Pod/p1")
    await cluster.create(node("n1"))
    await eventually(lambda: core.view() == {"p0", "p2", "p3", "p4", "n1"})


async def test_a_routine_timeout_pauses_nothing(cluster, proxy, start_shell):
    await start_shell(core := RecordingCore(), proxy.kubeconfig, {"client": {"watchTimeoutSeconds": 1}})
    await eventually(lambda: len(proxy.seen("GET", "/pods.*watch=")) >= 2)
    await cluster.create(pod("p"))
    await eventually(lambda: core.view() == {"p"})
    assert core.count("behind", PODS) == 0
    assert core.count("list", PODS) == 1


async def test_a_cut_watch_resumes_with_no_list_and_no_stale_step(cluster, proxy, start_shell):
    await cluster.create(pod("a"))
    await start_shell(core := RecordingCore(), proxy.kubeconfig)
    await watching(proxy)
    held = proxy.hold("GET", "/pods", where=is_watch)
    proxy.cut_watches("/pods")
    await held.wait()
    core.views_when_ready.clear()
    await cluster.remove("Pod/a")
    await cluster.create(pod("b"))
    held.release()

    await eventually(lambda: core.views_when_ready)
    assert core.views_when_ready[0] == {"b"}
    assert core.count("list", PODS) == 1


async def test_a_late_410_inside_a_200_leaves_no_window(cluster, proxy, start_shell):
    async def slow_refusal():
        await asyncio.sleep(1.3)  # longer than the other watch needs to resume
        yield {"type": "ERROR", "object": failure(410, "too old resource version")}

    await cluster.add(node("n1"), pod("a"))
    await start_shell(core := RecordingCore(), proxy.kubeconfig)
    await watching(proxy)
    proxy.stall_watches("/pods")
    await cluster.remove("Pod/a")
    proxy.serve("GET", "/pods", lambda _: Response(200, slow_refusal()), times=1, where=is_watch)
    proxy.cut_watches("/pods")
    await eventually(lambda: not core.ready)
    core.views_when_ready.clear()

    await eventually(lambda: core.views_when_ready)
    assert core.views_when_ready[0] == {"n1"}


async def test_one_broken_watch_puts_a_silently_dead_one_in_doubt(cluster, proxy, start_shell):
    await cluster.add(node("n1"), node("n2"))
    await start_shell(core := RecordingCore(), proxy.kubeconfig)
    await watching(proxy)
    proxy.stall_watches()
    await cluster.delete("Node/n2")
    await cluster.create(pod("p"))
    proxy.expire_watch("/pods")
    proxy.cut_watches("/pods")

    await eventually(lambda: core.ready and "p" in core.view())
    assert not any({"p", "n2"} <= view for view in core.views_when_ready)
    assert core.count("list", NODES) == 1


async def test_a_busy_kind_becomes_current_though_it_is_never_silent(cluster, proxy, start_shell):
    async def churn():
        for turn in range(10**6):
            await cluster.label("Node/n1", {"turn": str(turn)})
            await asyncio.sleep(0.02)

    await cluster.create(node("n1"))
    await start_shell(core := RecordingCore(), proxy.kubeconfig)
    await watching(proxy)
    churning = asyncio.create_task(churn())
    proxy.cut_watches("/nodes")
    await eventually(lambda: not core.ready)
    await eventually(lambda: core.ready)
    assert not churning.done()
    churning.cancel()


@pytest.mark.parametrize(
    "answer",
    [
        Response(504, failure(504, "Timeout: Too large resource version: 99, current: 5")),
        Response(200, b"<html>\n"),
    ],
    ids=["too large a version", "not JSON"],
)
async def test_a_watch_that_cannot_be_resumed_lists_again(proxy, start_shell, answer):
    proxy.serve("GET", "/pods", lambda _: answer, times=1, where=is_watch)
    await start_shell(core := RecordingCore(), proxy.kubeconfig)
    await eventually(lambda: core.count("list", PODS) == 2 and core.ready)


async def test_endless_410s_back_off(proxy, start_shell):
    gone = proxy.expire_watch("/pods", times=None)
    await start_shell(RecordingCore(), proxy.kubeconfig, wait=False)
    await gone.wait(5)
    assert gone.requests[4].time - gone.requests[0].time >= 0.1 + 0.2 + 0.4 + 0.8


async def test_a_throttled_watch_obeys_retry_after(proxy, start_shell):
    throttled = proxy.refuse("GET", "/pods", 429, retry_after=1, times=1, where=is_watch)
    await start_shell(RecordingCore(), proxy.kubeconfig, wait=False)
    await eventually(lambda: proxy.watches("/pods"))
    assert proxy.watches("/pods")[0].time - throttled.requests[0].time >= 1


async def test_a_stall_is_not_declared_before_its_deadline(proxy, start_shell):
    await start_shell(core := RecordingCore(), proxy.kubeconfig, {"client": {"watchTimeoutSeconds": 1}})
    (stalled,) = await eventually(lambda: proxy.watches("/pods"))
    proxy.stall_watches("/pods")
    await eventually(lambda: not core.ready)
    assert time.monotonic() - stalled.time >= 1 + MARGIN_SECONDS - 0.01


async def test_a_watch_that_is_slow_to_open_does_not_pause_scheduling_until_it_ends(proxy, start_shell):
    slow = proxy.delay("GET", "/pods", MARGIN_SECONDS + 1, where=is_watch, times=1)
    await start_shell(core := RecordingCore(), proxy.kubeconfig, {"client": {"watchTimeoutSeconds": 600}})
    await slow.wait(1)
    await eventually(lambda: not core.ready)
    await eventually(lambda: core.ready)


async def test_an_empty_kind_is_not_given_up_just_after_a_break(cluster, proxy, start_shell):
    await cluster.install_crds(WIDGET_CRD)
    await start_shell(core := RecordingCore((PODS, WIDGETS)), proxy.kubeconfig)
    await watching(proxy)
    missing = proxy.refuse("GET", "/widgets", 404)
    proxy.cut_watches()
    await missing.wait(1)
    proxy.serve("GET", "^/apis$", lambda _: {"kind": "APIGroupDiscoveryList", "items": []})
    await missing.wait(4)
    assert core.count("unserved", WIDGETS) == 0


async def test_a_crd_is_followed_as_it_comes_and_goes(cluster, proxy, start_shell):
    await start_shell(core := RecordingCore((PODS, WIDGETS)), proxy.kubeconfig)
    assert core.ready
    assert not proxy.seen("GET", "/widgets")
    await eventually(lambda: any(request.status == 304 for request in proxy.seen("GET", "^/apis$")))

    await cluster.install_crds(WIDGET_CRD)
    await cluster.create(widget("w"))
    await eventually(lambda: core.ready and core.view() == {"w"})

    await cluster.delete("CustomResourceDefinition/widgets.example.com")
    await eventually(lambda: core.ready and core.count("unserved", WIDGETS) == 2)


async def test_a_passing_404_deletes_nothing(cluster, proxy, start_shell):
    await cluster.install_crds(WIDGET_CRD)
    await cluster.create(widget("w"))
    await start_shell(core := RecordingCore((PODS, WIDGETS)), proxy.kubeconfig)
    await watching(proxy)
    proxy.serve("GET", "^/apis$", lambda _: {"kind": "APIGroupDiscoveryList", "items": []})
    missing = proxy.refuse("GET", "/widgets", 404)
    proxy.cut_watches()
    await missing.wait(3)
    assert not core.ready
    proxy.clear()

    await eventually(lambda: core.ready)
    assert core.count("unserved", WIDGETS) == 0
    assert all(view == {"w"} for view in core.views_when_ready)


async def test_a_server_that_is_still_starting_is_not_believed_to_lack_a_kind(proxy, start_shell):
    starting = proxy.refuse("GET", "^/readyz", 500)
    await start_shell(core := RecordingCore((PODS, WIDGETS)), proxy.kubeconfig, wait=False)
    await starting.wait(3)
    assert not core.ready
    starting.release()
    await eventually(lambda: core.ready)


async def test_a_missing_permission_is_named_unless_the_kind_is_absent(cluster, start_shell, caplog):
    await cluster.create(manifest("v1", "ServiceAccount", "nobody", namespace="default"))
    kubeconfig = cluster.plane.write_kubeconfig(
        token=cluster.plane.service_account_token("nobody", "default")
    )
    shell = await start_shell(core := RecordingCore((PODS, WIDGETS)), kubeconfig, wait=False)

    def named():
        return [problem.partition(":")[0] for problem in shell.problems()]

    await eventually(lambda: named() == ["missing permission to list pods"])
    assert any("missing permission to list pods" in getattr(record, "cause", "") for record in caplog.records)
    await cluster.install_crds(WIDGET_CRD)
    await eventually(lambda: "missing permission to list widgets.example.com" in named())
    assert not core.current[WIDGETS]
