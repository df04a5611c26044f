"""What the benchmarks conclude from what they see."""

import subprocess
import sys

import pytest

from benchmarks import report
from benchmarks.full import UNIT
from benchmarks.full_server import Pods
from benchmarks.jobs import History
from tests.support import REPOSITORY


def seen_pod(name, phase="Running", version=1):
    labels = {UNIT: name, "batch.kubernetes.io/job-name": name}
    metadata = {"name": name, "uid": name, "namespace": "a", "resourceVersion": version, "labels": labels}
    return {"metadata": metadata, "spec": {"nodeName": "n1"}, "status": {"phase": phase}}


def history_of(**spans):
    history = History()
    for name, (resumed, ended) in spans.items():
        job = {"metadata": {"name": name, "resourceVersion": resumed}, "spec": {"suspend": False}}
        history.see_job(job, False)
        history.see_pod(seen_pod(name, "Succeeded", ended), False)
    return history


def test_jobs_may_take_turns_on_a_cohorts_quota():
    assert history_of(a=(8, 9), b=(10, 11), c=(7, 12)).check({"a": 0, "b": 0, "c": 1}, slots=1) == 1


def test_a_job_resumed_before_the_quota_is_free_voids_the_run():
    with pytest.raises(AssertionError, match="2 Jobs at once"):
        history_of(a=(8, 10), b=(9, 11)).check({"a": 0, "b": 0}, slots=1)


def test_a_job_that_did_not_run_voids_the_run():
    with pytest.raises(AssertionError, match="1 Jobs did not run"):
        history_of(a=(8, 9)).check({"a": 0, "b": 0}, slots=1)


def test_a_round_has_one_wait_and_only_if_a_bind_follows_its_departure():
    pods = Pods()
    for name in "ab":
        pods.see(seen_pod(name), False)
    pods.expect_end([("a", "a")])
    pods.see(seen_pod("a", "Succeeded"), False)
    pods.expect_end([("a", "b")])
    pods.see(seen_pod("early"), False)
    assert pods.waits == []
    for pod in (seen_pod("b", "Succeeded"), seen_pod("c"), seen_pod("c"), seen_pod("d")):
        pods.see(pod, False)
    assert (len(pods.waits), pods.binds) == (1, 5)


def test_the_report_gives_ratios_of_medians():
    ours = [{"jobs_per_second": rate, "cpu_seconds": 5} for rate in (30, 40, 90)]
    theirs = [{"jobs_per_second": 10, "cpu_seconds": 20, "kube_scheduler_cpu_seconds": 4}]
    results = {"full": {}, "races": {}, "core": {}, "skipped": []}
    tables = report.tables(results | {"jobs": {"all": {"muster": ours, "Kueue": theirs}}})
    assert "| ratio to Kueue | **4.00x** | **0.25x** |  |" in tables


@pytest.mark.parametrize(
    ("arguments", "saying"),
    [
        (["--kueue-crds=."], "go together"),
        ([f"--kueue={sys.executable}", "--kueue-crds=manifests/crds"], "lacks Kueue's CRD"),
        (["--against=docs"], "make .venv/installed"),
    ],
)
def test_a_wrong_path_is_refused_before_anything_runs(arguments, saying):
    command = [sys.executable, "-m", "benchmarks", *arguments]
    done = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True, timeout=60)
    assert done.returncode == 2
    assert saying in done.stderr
