"""Passes a Deployment's room from its older revisions to the newest."""

from collections.abc import Iterable, Sequence

from muster.framework import Cluster, Controller, Hold, Placement, Pod, Unit
from muster_plugins.rollouts.kept_room import KEEP_SECONDS, KeptRoom, waiting_for_a_queue
from muster_plugins.rollouts.objects import Deployment, ReplicaSet
from muster_plugins.rollouts.revisions import ABSENT, Revisions

# A Deployment's controller gets this long to free room by itself.
PATIENCE_SECONDS = 5
_GATHER_SECONDS = 0.5


class Deployments(Controller[str]):
    """Its keys are the UIDs of Deployments. Room is kept under the UID of a ReplicaSet."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.room = KeptRoom(cluster, self._claim)
        self._all: dict[str, Revisions] = {}
        self.by_set: dict[str, Revisions] = {}
        # By the Deployment's UID: the surge pods that may now take an older pod's place,
        # and the older pods that have been kept from preempting.
        self.entitled: dict[str, set[str]] = {}
        self.held_back: dict[str, set[str]] = {}

    def keys(self) -> Iterable[str]:
        return [uid for uid, each in self._all.items() if each.rolling]

    def deployment_changed(self, old: Deployment | None, new: Deployment | None) -> None:
        changed = new or old
        assert changed is not None
        revisions = self._revisions(changed.metadata.uid)
        revisions.deployment = new or ABSENT
        self._changed(revisions)

    def replica_set_changed(self, old: ReplicaSet | None, new: ReplicaSet | None) -> None:
        if old and old.deployment and not (new and new.deployment == old.deployment):
            revisions = self.by_set.pop(old.metadata.uid)
            revisions.put(old.metadata.uid, None)
            self.cluster.timeline.use_up(self.room.of(old.metadata.uid))
            self._changed(revisions)
        if new and new.deployment:
            revisions = self.by_set[new.metadata.uid] = self._revisions(new.deployment)
            former = revisions.newest
            revisions.put(new.metadata.uid, new)
            if former != revisions.newest:
                self.room.hand_on(self.room.of(former), revisions.newest, revisions.newest)
            self._changed(revisions)

    def review(self, revisions: Revisions) -> None:
        uid = revisions.uid
        if revisions.rolling or uid in self.entitled or uid in self.held_back or self._kept(revisions):
            self.mark(uid, _GATHER_SECONDS)

    def vacated(self, revisions: Revisions, own: str, placement: Placement) -> None:
        newest = revisions.newest
        # Under the Recreate strategy, the next ReplicaSet comes only when the last pod has gone.
        if own == newest and revisions.sets[own].spec.replicas and not revisions.rolling:
            return
        replaced = revisions.lacks(own) > len(self.room.of(own))
        heir = own if replaced and revisions.lacks(newest) <= len(self.room.of(newest)) else newest
        if heir != newest or len(self.room.of(newest)) < self._wanted(revisions):
            self.room.keep(heir, heir, [self.room.vacant(placement)], KEEP_SECONDS)

    def restore(self) -> None:
        for revisions in self._all.values():
            if waiting := revisions.rolling and waiting_for_a_queue(self.cluster, revisions.newest):
                placed = revisions.placed(revisions.sets)
                evicted = [each for each in placed if each.pod.deleting and each.pod.disruption]
                short = revisions.replicas - len(placed) + len(evicted)
                for pod in waiting[: max(short, 0)]:
                    self.room.keep_again(revisions.newest, revisions.newest, pod, evicted)

    def has_begun(self, revisions: Revisions) -> bool:
        """Whether the newest revision has room that an older one's pod might take back."""
        return bool(self.room.of(revisions.newest) or revisions.staying([revisions.newest]))

    async def reconcile(self, key: str) -> float | None:
        cluster, revisions = self.cluster, self._all.get(key) or Revisions(self.cluster, key)
        if revisions.newest:
            self._trim(revisions)
        for uid in list(self.held_back.get(key, ())):
            pod = cluster.pods.get(uid)
            owner = pod.shape.owner if pod and not pod.node else None
            if owner is None or owner.uid == revisions.newest or not self.has_begun(revisions):
                self.held_back[key].remove(uid)
                cluster.wake(uid)
        if not self.held_back.get(key):
            self.held_back.pop(key, None)

        before, pods = self.entitled.pop(key, set()), self._next_to_replace(revisions)
        due = {pod.uid: max(pod.created, revisions.moved_at) + PATIENCE_SECONDS for pod in pods}
        entitled = {uid for uid, when in due.items() if uid in before or when <= cluster.now()}
        if entitled:
            self.entitled[key] = entitled
        cluster.refresh(cluster.pods[uid] for uid in sorted(before ^ entitled) if uid in cluster.pods)
        for uid in sorted(entitled - before):
            cluster.wake(uid)
        times = [when for uid, when in due.items() if uid not in entitled]
        if hold := self.room.hold(revisions.newest):
            times.append(hold.expires + _GATHER_SECONDS)
        return min(times) - cluster.now() if times else None

    def _next_to_replace(self, revisions: Revisions) -> list[Pod]:
        """So few that the Deployment is never short of more than its surge by muster's doing."""
        newest, older = revisions.newest, revisions.older
        if not (revisions.replicas and revisions.rolling) or revisions.deployment.spec.paused:
            return []
        if not (waiting := waiting_for_a_queue(self.cluster, newest)) or not revisions.staying(older):
            return []
        placed, kept = revisions.staying([newest]), self.room.of(newest)
        available = min(sum(p.pod.ready for p in placed), revisions.sets[newest].status.available_replicas)
        retiring = sum(map(self.is_retiring, (each.pod for each in revisions.placed(older))))
        starting = len(placed) - available + len(kept) + retiring
        count = revisions.deployment.surge - max(starting, sum(map(revisions.lacks, older)))
        served = {each.pod.uid for each in kept}
        return [pod for pod in waiting if pod.uid not in served][: max(count, 0)]

    def is_retiring(self, pod: Pod) -> bool:
        """Whether it is on its way out without having been evicted, so that its room may yet be kept."""
        return pod.deleting and not pod.disruption and self.cluster.disruption.leaving(pod)

    def _trim(self, revisions: Revisions) -> None:
        newest = revisions.newest
        for uid in revisions.older:
            if kept := self.room.of(uid):
                self.room.hand_on(kept[revisions.lacks(uid) :], newest, newest)
        if kept := self.room.of(newest):
            self.cluster.timeline.use_up(kept[self._wanted(revisions) :])

    def _wanted(self, revisions: Revisions) -> int:
        """How many more pods the newest revision could have a use for."""
        wanted = revisions.replicas - len(revisions.staying([revisions.newest]))
        beyond_surge = len(revisions.staying(revisions.older)) - revisions.deployment.surge
        return max(wanted - max(beyond_surge, 0), 0)

    def _kept(self, revisions: Revisions) -> bool:
        return bool(self.cluster.holds) and any(map(self.room.hold, revisions.sets))

    def _claim(self, hold: Hold, unit: Unit) -> Sequence[Placement]:
        """Room that was cleared for one pod is its own, for as long as that pod exists."""
        uids = {pod.uid for pod in unit.pods}
        own = [each for each in hold.placements if each.pod.uid in uids]
        return own or [each for each in hold.placements if each.pod.uid not in self.cluster.pods][: len(uids)]

    def _revisions(self, uid: str) -> Revisions:
        if uid not in self._all:
            self._all[uid] = Revisions(self.cluster, uid)
        return self._all[uid]

    def _changed(self, revisions: Revisions) -> None:
        self.review(revisions)
        if revisions.deployment is ABSENT and not revisions.sets:
            del self._all[revisions.uid]
