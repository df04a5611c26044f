"""Brings one policy's holders and status in line with its releases."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from muster.controllers.image_retention.copies import HolderPods
from muster.controllers.image_retention.holders import HELD_IMAGE, HOLDER, Holder, holder, image_label
from muster.controllers.image_retention.kinds import (
    DAEMON_SET,
    DEPLOYMENT,
    POLICY,
    STATEFUL_SET,
    WORKLOAD,
    App,
    KeptImage,
    Policy,
    Release,
    Workload,
)
from muster.controllers.image_retention.releases import (
    WORKLOADS,
    Seen,
    Unreadable,
    of_workload,
    read_history,
    retained,
)
from muster.framework import MERGE_PATCH, POD, AnyKind, Call, Cluster, Condition, Kind, Retry, timestamp

RETAINED = "Retained"
# Each is a pod on every node, and an entry of the status.
MAX_IMAGES = 200
_NAMED_IN_MESSAGE = 5
_ECHO_SECONDS = 10


class Problem(NamedTuple):
    reason: str
    message: str


class Copies(NamedTuple):
    ready: set[str]
    desired: int

    @property
    def enough(self) -> bool:
        return len(self.ready) >= max(self.desired, 1)


@dataclass(slots=True)
class Memory:
    """What is kept between two runs for a policy. All of it can be read again."""

    # By a source's UID: its version, and its releases then.
    histories: dict[str, tuple[object, list[Seen]]] = field(default_factory=dict)
    # The controllers of the releases' pods, with the sets of image IDs that they are known to have run.
    ran: dict[str, set[object]] = field(default_factory=dict)


class Keeper:
    """One run for one policy."""

    def __init__(
        self,
        cluster: Cluster,
        policy: Policy,
        neighbours: Mapping[AnyKind, Mapping[str, Any]],
        pods: HolderPods,
        memory: Memory,
    ) -> None:
        self._cluster = cluster
        self._policy = policy
        self._namespace = policy.metadata.namespace
        self._neighbours = neighbours
        self._pods = pods
        self._memory = memory
        self._problems: list[Problem] = []

    async def run(self, sleeper_image: str) -> float | None:
        """Holders are made first and removed last. Returns in how many seconds to run again, if at all."""
        releases = await self._releases()
        failed = bool(self._problems)
        if (count := sum(len(release.images) for release in releases)) > MAX_IMAGES:
            message = (
                f"the releases have {count} images, and a policy may keep {MAX_IMAGES}; nothing was changed"
            )
            await self._write(self._policy.status.releases, Problem("TooManyImages", message))
            return None
        holders = [[holder(self._policy, image, sleeper_image) for image in r.images] for r in releases]
        wanted = {each.name: each for of_release in holders for each in of_release}
        existing = self._existing()
        for each in wanted.values():
            await self._ensure(each, existing.get(each.name))
        failed = failed or bool(self._problems)
        copies = {}
        for name, each in wanted.items():
            copies[name] = self._copies(each)
            await self._cluster.sleep(0)
        counted = [
            replace(release, images=tuple(_counted(each, copies[each.name]) for each in of_release))
            for release, of_release in zip(releases, holders, strict=True)
        ]
        await self._write(counted, self._problems[0] if self._problems else _shortfall(wanted, copies))
        for name, (kind, app) in existing.items():
            if name not in wanted and self._superseded(app, wanted.values(), copies):
                await self._delete(kind, name, app.metadata.uid)
        again = await self._replace_lost(wanted) if self._policy.spec.copies else None
        if failed:
            raise Retry
        return again

    async def _releases(self) -> list[Release]:
        seen: list[Seen] = []
        histories = {}
        selected = set()
        for kind in (DEPLOYMENT, STATEFUL_SET):
            for app in list(self._neighbours.get(kind, {}).values()):
                if not self._selects(app.metadata.labels, app.spec.template.metadata.labels):
                    continue
                uid, version = app.metadata.uid, app.version
                selected.add(uid)
                history = self._memory.histories.get(uid)
                try:
                    if history is None or history[0] != version:
                        history = version, await read_history(self._cluster, kind, app)
                except Unreadable as error:
                    self._problems.append(Problem("HistoryUnreadable", str(error)))
                    continue
                histories[uid] = history
                seen += history[1]
        unselected = set()
        workloads: Iterable[Workload] = self._neighbours.get(WORKLOAD, {}).values()
        for workload in workloads:
            templates = (pod_set.template.metadata.labels for pod_set in workload.spec.pod_sets)
            if self._selects(workload.metadata.labels, *templates):
                seen.append(of_workload(workload))
            else:
                unselected.add(workload.metadata.uid)
        self._memory.histories = histories
        self._memory.ran = {each.owner_uid: self._memory.ran.get(each.owner_uid, set()) for each in seen}
        recorded = [
            release
            for release in self._policy.status.releases
            if release.source_uid in selected
            or (release.source == WORKLOADS and release.source_uid not in unselected)
        ]
        return retained(recorded, seen, self._policy.spec.previous_releases, self._cluster)

    def _selects(self, own: Mapping[str, str], *of_pods: Mapping[str, str]) -> bool:
        selector = self._policy.spec.selector
        if selector is None or HOLDER in own:
            return False
        return any(map(selector.compile().matches, (own, *of_pods)))

    def _existing(self) -> dict[str, tuple[Kind[App], App]]:
        return {
            name: (kind, app)
            for kind in (DEPLOYMENT, DAEMON_SET)
            for name, app in self._neighbours.get(kind, {}).items()
            if app.metadata.owned_by(self._policy.metadata.uid) and not app.metadata.deletion_timestamp
        }

    async def _ensure(self, wanted: Holder, existing: tuple[Kind[App], App] | None) -> None:
        copies, manifest = self._policy.spec.copies, wanted.manifest
        if copies is not None:
            # A copy that has no node would wait, and an autoscaler would buy it one.
            nodes = {pod.node for pod in self._pods.bound(self._namespace, wanted.name)}
            if len(nodes) < copies:
                copies = min(copies, len(nodes | self._pods.eligible_nodes(wanted.image.reach)))
            manifest = {**manifest, "spec": {**manifest["spec"], "replicas": copies}}
        if existing is None:
            call = Call("POST", wanted.kind, self._namespace, body=manifest)
        elif copies is not None and existing[1].spec.replicas != copies:
            body = {"spec": {"replicas": copies}}
            call = Call("PATCH", wanted.kind, self._namespace, wanted.name, "", body, MERGE_PATCH)
        else:
            return
        reply = await self._cluster.send(call)
        if not reply.ok and reply.status != 409:
            message = f"the holder of {wanted.image.image} was refused: {reply.message}"
            self._problems.append(Problem("HolderRefused", message))

    def _copies(self, of: Holder) -> Copies:
        ready = self._pods.ready_nodes(self._namespace, of.name)
        if self._policy.spec.copies is not None:
            return Copies(ready, self._policy.spec.copies)
        eligible = self._pods.eligible_nodes(of.image.reach)
        return Copies(ready & eligible, len(eligible))

    def _superseded(self, old: App, wanted: Iterable[Holder], copies: Mapping[str, Copies]) -> bool:
        """Whether its image is no longer kept, or is kept at least as well without it."""
        label = old.metadata.labels.get(HELD_IMAGE)
        heirs = [copies[each.name] for each in wanted if image_label(each.image.image) == label]
        held = self._pods.ready_nodes(self._namespace, old.metadata.name)
        anywhere = self._policy.spec.copies is not None
        return all(
            heir.enough or (heir.ready and (len(heir.ready) >= len(held) if anywhere else heir.ready >= held))
            for heir in heirs
        )

    async def _replace_lost(self, holders: Iterable[str]) -> float | None:
        """The application's tolerations may keep a holder on a dead node for ever, so delete it."""
        cluster, waits = self._cluster, []
        for name in holders:
            for pod in self._pods.bound(self._namespace, name):
                node = cluster.nodes.get(pod.node)
                if node is None:
                    # A pod that never started may be on a node that the watch has yet to show.
                    left = 0.0 if pod.started else None
                elif node.unready_since is not None:
                    left = node.unready_since + cluster.config.gangs.node_lost_seconds - cluster.now()
                else:
                    continue
                if left is not None and left <= 0:
                    await self._delete(POD, pod.name, pod.uid)
                elif left is not None:
                    waits.append(left)
        return min(waits, default=None)

    async def _delete(self, kind: AnyKind, name: str, uid: str) -> None:
        options = {"preconditions": {"uid": uid}, "propagationPolicy": "Background"}
        reply = await self._cluster.send(Call("DELETE", kind, self._namespace, name, body=options))
        if not reply.ok and reply.status not in (404, 409):
            raise Retry

    async def _write(self, releases: Iterable[Release], problem: Problem | None) -> None:
        cluster, about, status = self._cluster, self._policy.metadata, self._policy.status
        releases = tuple(releases)
        reason, message = problem or ("AllImagesHeld", "every image has all of its copies")
        new = Condition(RETAINED, str(problem is None), reason, message[:1000])
        old = next((each for each in status.conditions if each.type == RETAINED), Condition())
        was = status.observed_generation, status.releases, replace(old, last_transition_time=None)
        if was == (about.generation, releases, new):
            return
        since = old.last_transition_time if old.status == new.status else None
        condition = {
            **msgspec.to_builtins(new),
            "lastTransitionTime": timestamp(since.timestamp() if since else cluster.now()),
            "observedGeneration": about.generation,
        }
        body = {
            # The status is the only record of pruned releases, so it is never written from a stale copy.
            "metadata": {"resourceVersion": about.resource_version},
            "status": {
                "observedGeneration": about.generation,
                "releases": msgspec.to_builtins(releases),
                "conditions": [condition],
            },
        }
        reply = await cluster.send(
            Call("PATCH", POLICY, about.namespace, about.name, "status", body, MERGE_PATCH)
        )
        if not reply.ok:
            if reply.status not in (404, 409):
                cluster.record(POLICY, about, "StatusRefused", reply.message, warning=True)
            raise Retry
        if problem and old.status == "True":
            cluster.record(POLICY, about, reason, message, warning=True)
        policies = cluster.objects(POLICY)
        await cluster.until(
            lambda: policies.get(about.key) is not self._policy, POLICY, about.key, timeout=_ECHO_SECONDS
        )


def _counted(of: Holder, copies: Copies) -> KeptImage:
    return replace(of.image, holder=of.name, ready_copies=len(copies.ready), desired_copies=copies.desired)


def _shortfall(wanted: Mapping[str, Holder], copies: Mapping[str, Copies]) -> Problem | None:
    if not wanted:
        return Problem("NothingSelected", "the selector matches no Deployment, StatefulSet or Workload")
    short = [
        f"{each.image.image} has {len(copies[name].ready)} of {copies[name].desired} copies"
        if copies[name].desired
        else f"{each.image.image} has no node that it may run on"
        for name, each in wanted.items()
        if not copies[name].enough
    ]
    if len(short) > _NAMED_IN_MESSAGE:
        short[_NAMED_IN_MESSAGE:] = [f"and {len(short) - _NAMED_IN_MESSAGE} more"]
    return Problem("CopiesMissing", "; ".join(short)) if short else None
