"""Annotations are kept only where something may read them."""

import gc
import tracemalloc
from importlib.metadata import EntryPoint

import msgspec
import pytest

from muster import app
from muster.framework import JOB, Plugin
from muster.model.config import Config
from tests.support.builders import job, node, pod
from tests.support.scenarios import run, running, tenants, work

NOTE = {"example.com/note": "x" * 50_000}
OTHER = {"schedulerName": "other"}


def annotated(manifest, annotations):
    manifest["metadata"]["annotations"] = annotations
    return manifest


FORMS = {
    "pod": lambda name, notes: pod(name, annotations=notes, **OTHER),
    "node": lambda name, notes: node(name, annotations=notes),
    "job": lambda name, notes: annotated(job(name, 1, pod(name)), notes),
    "template": lambda name, notes: job(name, 1, pod(name, annotations=notes, **OTHER)),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("plugins", "copies"), [({}, 0), ({"theirs": Plugin}, 1)])
def test_how_many_copies_are_held(form, plugins, copies):
    engine, count, size = app.build_engine(Config(), lambda: 0, plugins), 100, 100_000
    kinds = {kind.name: kind for kind in engine.kinds}
    tracemalloc.start()
    try:
        for name in map(str, range(count)):
            manifest = FORMS[form](name, {"example.com/note": name.ljust(size)})
            manifest["metadata"]["uid"] = name
            engine.put(kinds[manifest["kind"]], msgspec.json.encode(manifest))
        gc.collect()
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held / (count * size) == pytest.approx(copies, abs=0.2)


@pytest.mark.parametrize("enabled", [True, False])
def test_an_installed_plugin_can_read_any_annotation_once_it_is_enabled(make_sim, monkeypatch, enabled):
    point = EntryPoint("theirs", "muster.framework:Plugin", app.ENTRY_POINT_GROUP)
    monkeypatch.setitem(app._installed(), "theirs", [(point, "their-package")])
    sim = make_sim({"plugins": {"enabled": ["theirs"] * enabled}})
    run(sim, *(make(name, NOTE) for name, make in FORMS.items()))
    cluster, jobs = sim.cluster, sim.cluster.objects(JOB)
    seen = [
        cluster.pod_named("default", "pod").shape.annotations,
        cluster.nodes.get("node").annotations,
        jobs["default/job"].metadata.annotations,
        jobs["default/template"].pod_annotations,
    ]
    assert seen == [NOTE if enabled else {}] * 4


def test_a_webhook_sees_all_annotations_in_a_jobs_dry_run(sim):
    run(sim, node("n1"), *tenants(a=1), *work("job", "j", queue="a", annotations=NOTE))
    (dry_run,) = (sent.call for sent in sim.calls if sent.call.dry_run and sent.call.kind.name == "Pod")
    assert dry_run.body["metadata"]["annotations"] == NOTE


def test_a_job_with_unread_annotations_is_resumed_through_a_conflict(sim):
    def status_written_first(call):
        if call.kind is JOB and call.method == "PATCH" and not call.dry_run:
            sim.fate = None
            sim.patch("Job/j", {"status": {"ready": 0, "terminating": 1}})

    sim.fate = status_written_first
    run(sim, node("n1"), *tenants(a=1), annotated(*work("job", "j", queue="a"), NOTE))
    assert [sent.status for sent in sim.calls if sent.call.kind is JOB] == [409, 200, 200]
    assert running(sim) == {"j": 1}
    assert sim.metric("scheduler_schedule_attempts_total", result="error") == 0
