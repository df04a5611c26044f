"""`muster explain`."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import click

from muster.cli._cluster import Cluster, cluster_options
from muster.cli._completion import complete_from_jobs
from muster.cli._config import config_option, given_config
from muster.cli._output import BadInput, output_option, print_json, print_line, print_table, progress

Json = dict[str, Any]

_LABEL_WIDTH = 15


@click.command("explain")
@click.argument(
    "target",
    metavar="KIND/NAME",
    nargs=-1,
    required=True,
    shell_complete=complete_from_jobs(lambda row: (f"{row.kind.lower()}/{row.name}",)),
)
@config_option
@cluster_options("Defaults to the context's namespace.")
@output_option
def command(target: tuple[str, ...], config_file: Path | None, cluster: Cluster, output: str) -> None:
    """Say why work waits, and what would help.

    Name a pod, a group or any owner of pods: pod/train-0, podgroup/train, job/nightly, pytorchjob/bert.
    A bare name means a pod.
    """
    from muster.diagnosis.explain import explain
    from muster.diagnosis.lookup import NotFound

    *kinds, name = parts = "/".join(target).split("/")
    if len(parts) > 2 or not all(parts):
        raise BadInput(f"expected KIND/NAME, such as job/nightly, not {' '.join(target)!r}")
    try:
        with given_config(config_file) as config, progress("Reading the cluster"):
            report = cluster.run(
                lambda client, namespace: explain(
                    client, kinds[0] if kinds else "pod", namespace, name, config
                )
            )
    except NotFound as error:
        raise BadInput(error) from None
    if output == "json":
        print_json(report)
    else:
        _print(report)


def _print(report: Json) -> None:
    state = ", ".join(f"{count} {state.lower()}" for state, count in report["pods"].items())
    if report.get("node"):
        state = f"{next(iter(report['pods'])).lower()} on {report['node']}"
    elif report["kind"] == "Pod":
        state = next(iter(report["pods"])).lower()
    elif report["suspended"]:
        state = "suspended"
    print_line(
        f"{report['kind']} {report['namespace']}/{report['name']}: {state or 'it has no pods'}", bold=True
    )
    # What one block has said, the next does not repeat.
    said: set[object] = set()
    if job := report["job"]:
        if (job["kind"], job["name"]) != (report["kind"], report["name"]):
            print_line()
            print_line(f"{job['kind']} {job['name']}: {job['state']}", bold=True)
        _print_facts(_job_facts(job), said)
    # A suspended job has no pods, and a group that is left from its last run says nothing of this wait.
    whole = job and report["suspended"]
    for group in () if whole else report["groups"]:
        print_line()
        print_line(f"Group {group['name']}: {group['phase']}", bold=True)
        _print_facts(_group_facts(group, alone=not job), said)
    for entry in report["waiting"]:
        first, *others = entry["pods"]
        facts = [fact for fact in _waiting_facts(entry) if fact[1] and fact[1] not in said]
        if facts and not whole and (others or first != report["name"]):
            print_line()
            print_line(f"{first} and {len(others)} more wait" if others else f"{first} waits", bold=True)
        _print_facts(facts, set())
        for key, columns in (
            ("rules", ("rule", "nodes", "message")),
            ("quota", ("flavor", "resource", "nominal", "used", "available")),
        ):
            if entry.get(key):
                print_line()
                print_table(columns, ([row[column] for column in columns] for row in entry[key]))
    if report["events"]:
        print_line()
        print_table(
            ("time", "event", "message"),
            ((e["time"][:19], e["reason"], e["message"]) for e in report["events"]),
        )
    for note in report["notes"]:
        print_line()
        print_line(note)


def _print_facts(facts: Iterable[tuple[str, object]], said: set[object]) -> None:
    for label, value in facts:
        if value and value not in said:
            said.add(value)
            print_line(f"  {label + ':':{_LABEL_WIDTH}}{value}")


def _job_facts(job: Json) -> Iterator[tuple[str, object]]:
    yield "Reason", job["reason"]
    yield "Why", job["message"]
    yield "Earlier", job["preempted"]
    yield "Place in line", _place(job["position"], job["lineLength"], job["clusterQueue"])
    yield "Starts by", job["projectedStart"]


def _group_facts(group: Json, *, alone: bool) -> Iterator[tuple[str, object]]:
    """A group's status is written less often than its job's row, so it speaks only if there is no row."""
    if alone:
        yield "Reason", group.get("reason")
        yield "Why", group.get("message")
        yield "Place in line", "position" in group and f"about {group['position']} in its queue"
        yield "Starts by", group.get("projectedStart")
    if "minCount" in group:
        counts = (
            f"{group[key]} {word}"
            for key, word in (("members", "exist"), ("feasible", "fit"), ("bound", "are bound"))
            if key in group
        )
        yield "Members", f"{group['minCount']} needed; {', '.join(counts)}"


def _waiting_facts(entry: Json) -> Iterator[tuple[str, object]]:
    why, afresh = entry.get("why"), entry.get("afresh")
    if "fits" in entry:
        afresh = (
            f"it fits now, on {entry['fits'][0]}: that room is held for others, or muster has not got to it"
        )
    yield "Reason", entry.get("reason")
    yield "Why", why or afresh
    # The leader's message may go on to tell of preemption or held room.
    if why and afresh and not why.startswith(afresh):
        yield "Tried afresh", afresh
    yield "Shortfall", entry.get("shortfall")
    yield "Nearest miss", entry.get("nearestMiss")
    yield "Place in line", _place(entry.get("position"), entry.get("waiting"), entry.get("queue"))
    for change in entry.get("wakesOn", ()):
        yield "Wakes when", change


def _place(position: int | None, length: int | None, queue: str | None) -> str:
    where = f"in ClusterQueue {queue}" if queue else "among work with no queue"
    return f"{position} of {length} {where}" if position else ""
