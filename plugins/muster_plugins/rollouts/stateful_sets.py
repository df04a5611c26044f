"""Keeps the room of a StatefulSet's outdated pod for the pod that comes back under its name."""

from collections.abc import Sequence

from muster.framework import Cluster, Hold, Placement, Pod, Unit, object_key
from muster_plugins.rollouts.kept_room import KEEP_SECONDS, KeptRoom, waiting_for_a_queue
from muster_plugins.rollouts.objects import LWS_REVISION, STATEFUL_SET, StatefulSet

_REVISION = "controller-revision-hash"
# A LeaderWorkerSet has a StatefulSet of leaders under its own name. Each group's workers have another,
# which is deleted and made anew when the group is updated.
_LWS_NAME = "leaderworkerset.sigs.k8s.io/name"
_LWS_GROUP = "leaderworkerset.sigs.k8s.io/group-index"


class StatefulSets:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._room = KeptRoom(cluster, _by_name)

    def vacated(self, placement: Placement, *, evicted: bool) -> None:
        cluster, pod, owner = self._cluster, placement.pod, placement.pod.shape.owner
        assert owner is not None
        ruling = self._ruling(pod)
        if not (ruling and _is_outdated(pod, ruling)) or (evicted and not self._follows_leader(pod, ruling)):
            return
        key = object_key(pod.namespace, owner.name)
        # A gang asks for its workers' room with its leader, perhaps before they exist.
        claimant = ruling if cluster.group_of(pod.uid) else cluster.objects(STATEFUL_SET).get(key)
        # A group's workers may begin to terminate only when their leader has gone.
        grace = pod.shape.spec.termination_grace_period_seconds if _LWS_NAME in pod.shape.labels else 0
        uid = claimant.metadata.uid if claimant else owner.uid
        self._room.keep(key, uid, [self._room.vacant(placement)], KEEP_SECONDS + grace)

    def changed(self, old: StatefulSet | None, new: StatefulSet | None) -> None:
        changed = new or old
        assert changed is not None
        key, room = changed.metadata.key, self._room
        self._cluster.timeline.use_up([each for each in room.of(key) if not self._ruling(each.pod)])
        if old is None and (hold := room.hold(key)):
            ruling = self._ruling(hold.placements[0].pod)
            if ruling and hold.claim_key != ruling.metadata.uid:
                room.hand_on(hold.placements, key, changed.metadata.uid)

    def restore(self) -> None:
        for key, each in self._cluster.objects(STATEFUL_SET).items():
            if each.status.current_revision != each.status.update_revision:
                for pod in waiting_for_a_queue(self._cluster, each.metadata.uid):
                    if pod.shape.labels.get(_REVISION) == each.status.update_revision:
                        self._room.keep_again(key, each.metadata.uid, pod)

    def _follows_leader(self, pod: Pod, ruling: StatefulSet) -> bool:
        """Whether it is a worker that was stopped only because its leader is being replaced."""
        name = _leader_of(pod)
        leader = self._cluster.pod_named(pod.namespace, name)
        if leader and leader.deleting:
            return not leader.disruption
        return any(each.pod.name == name for each in self._room.of(ruling.metadata.key))

    def _ruling(self, pod: Pod) -> StatefulSet | None:
        """The StatefulSet that decides whether the pod comes back, unless it has decided against."""
        marks, owner = pod.shape.labels, pod.shape.owner
        name = marks.get(_LWS_NAME) or (owner.name if owner else "")
        found = self._cluster.objects(STATEFUL_SET).get(object_key(pod.namespace, name))
        ordinal = marks.get(_LWS_GROUP) or pod.name.rpartition("-")[2]
        return found if found and found.has_ordinal(ordinal) else None


def _is_outdated(pod: Pod, ruling: StatefulSet) -> bool:
    marks, status = pod.shape.labels, ruling.status
    if _LWS_NAME in marks:
        return marks.get(LWS_REVISION, "") != ruling.spec.template.metadata.labels.lws_revision
    # The controller deletes the first pod before it writes the new revision to the status.
    unobserved = 0 < status.observed_generation < ruling.metadata.generation
    return unobserved or marks.get(_REVISION, "") != status.update_revision


def _leader_of(pod: Pod) -> str:
    """The name of a worker's leader, which its StatefulSet has too. Empty for any other pod."""
    owner, lws = pod.shape.owner, pod.shape.labels.get(_LWS_NAME)
    return owner.name if owner and lws and owner.name != lws else ""


def _by_name(hold: Hold, unit: Unit) -> Sequence[Placement]:
    names = {pod.name for pod in unit.pods}
    return [each for each in hold.placements if each.pod.name in names or _leader_of(each.pod) in names]
