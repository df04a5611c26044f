"""Recent moves of whole gangs, stored before each begins, and what a new leader makes of them."""

from collections import Counter

from msgspec.structs import replace

from muster.framework import POD_GROUP, Cluster, Fields, LeaseJournal, Placement, labels
from muster_plugins.defrag.gangs import GANG_PREFIX, Gangs, uid_stem
from muster_plugins.defrag.journal import MOVES, asking_for
from muster_plugins.defrag.search import GangMove

_MAX_ENTRIES = 400


class Room(Fields, frozen=True):
    """The destinations of pods that are alike."""

    requests: dict[str, int]
    charge: str
    nodes: list[str]


class GangEntry(Fields, frozen=True):
    key: str
    admitted: bool
    namespace: str
    priority: int
    # The UID of one of the pods that are stopped, and how many those are.
    pod: str
    pods: int
    time: float
    expires: float
    # Dropped once it is held no more.
    room: list[Room] = []

    @staticmethod
    def of(move: GangMove, priority: int, time: float, expires: float) -> "GangEntry":
        rooms: dict[object, Room] = {}
        for _, destination in move.moves:
            requests, marks = dict(destination.pod.shape.requests), destination.pod.shape.annotations
            room = Room(requests, marks.get(labels.CHARGE, ""), [])
            rooms.setdefault((*requests.items(), room.charge), room).nodes.append(destination.node)
        gang, pod = move.gang, move.moves[0].source.pod
        about = gang.key, gang.admitted, pod.namespace, priority, pod.uid, len(move.moves)
        return GangEntry(*about, time, expires, list(rooms.values()))


class GangJournal:
    def __init__(self, cluster: Cluster, gangs: Gangs, kept_seconds: float) -> None:
        self._cluster = cluster
        self._gangs = gangs
        self._kept_seconds = kept_seconds
        self._lease = LeaseJournal(cluster, "gang-moves", MOVES, GangEntry)
        self.entries: list[GangEntry] = []

    async def load(self) -> None:
        if self._lease.may_exist:
            self.entries = await self._lease.read() or []

    async def add(self, entries: list[GangEntry]) -> None:
        now, again = self._cluster.now(), {entry.key for entry in entries}
        recent = [
            each if now < each.expires and each.key not in again else replace(each, room=[])
            for each in self.entries
            if now < max(each.time + self._kept_seconds, each.expires)
        ]
        self.entries = [*recent, *entries][-_MAX_ENTRIES:]
        await self._lease.write(self.entries)

    def was_begun(self, entry: GangEntry) -> bool:
        """Its pods may still run: a job's controller deletes them, and a gang's eviction is journalled."""
        cluster = self._cluster
        pod = cluster.pods.get(entry.pod)
        if pod is None or pod.deleting or (entry.admitted and cluster.admission(pod) is None):
            return True
        group = cluster.objects(POD_GROUP).get(cluster.group_of(pod.uid).removeprefix(GANG_PREFIX))
        return bool(group and group.status.eviction and pod.uid in group.status.eviction.pods)

    def unclaimed(self, entry: GangEntry) -> list[Placement]:
        """The destinations that the gang has yet to take."""
        cluster = self._cluster
        if cluster.now() >= entry.expires or f"job-room/{entry.key}" in cluster.holds:
            return []
        newer = (pod for pod in self._gangs.pods_of(entry.key) if pod.created >= int(entry.time))
        arrived = Counter(at.node for pod in newer if not pod.deleting and (at := cluster.placement(pod.uid)))
        stem, most = uid_stem(entry.key, admitted=entry.admitted), max(entry.pods - arrived.total(), 0)
        placements: list[Placement] = []
        for room in entry.room:
            marks = {labels.CHARGE: room.charge} if room.charge else {}
            pod = asking_for(cluster, room.requests, {"namespace": entry.namespace, "annotations": marks})
            for node in (Counter(room.nodes) - arrived).elements():
                if cluster.nodes.get(node):
                    placements.append(Placement(replace(pod, uid=f"{stem}/{len(placements)}"), node, -1, {}))
        return placements[:most]
