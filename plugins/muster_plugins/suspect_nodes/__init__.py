"""Tries last the nodes that have lately failed a member of a gang or job."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace
from prometheus_client import Counter, Gauge

from muster.framework import (
    NODE,
    ONCE_CLEARED,
    POD_GROUP,
    SLICE_FULL,
    Attempt,
    Cluster,
    Event,
    LeaseJournal,
    Metadata,
    Node,
    NodeChanged,
    Option,
    PlacementChanged,
    Plan,
    Plugin,
    Pod,
    PodChanged,
    Rejection,
    Retry,
    Settings,
    Unit,
)
from muster_plugins.suspect_nodes.evidence import Evidence, was_refused
from muster_plugins.suspect_nodes.record import (
    ANNOTATION,
    LEASE_SUFFIX,
    LOST,
    NOT_STARTED,
    REFUSED,
    Fault,
    Record,
)

_GANG = "podgroup/"
_SUSPECT = Rejection("node(s) had lately failed a gang's member")
_WHAT_HAPPENED = {
    REFUSED: "Its kubelet refused pod {}",
    NOT_STARTED: "Pod {} did not start here in time",
    LOST: "It was lost while it had pod {}",
}
# A new leader looks this far back for pods that were refused while nobody led.
_TAKEOVER_SECONDS = 300


class SuspectNodes(Plugin[None]):
    # Before gang, quota and topology, so that another flavor or domain is tried before a suspect node.
    position = 415
    wakes_on = ()

    def __init__(self, name: str, cluster: Cluster, args: Settings) -> None:
        super().__init__(name, cluster, args)
        self._config = config = cluster.config.gangs
        self._record = Record()
        self._evidence = Evidence(cluster)
        self._journal = LeaseJournal(cluster, LEASE_SUFFIX, ANNOTATION, Fault)
        self._keeper = cluster.reconciler(self._keep)
        # None until it has been read.
        self._stored: list[Fault] | None = None
        self._announced: set[str] = set()
        # The keys of replacements that wait, and that may fit once a fault is forgotten.
        self._kept_off: set[str] = set()
        if config.suspect_node_seconds:
            timed = (PlacementChanged,) if config.start_timeout_seconds else ()
            self.observes = (PodChanged, NodeChanged, *timed)
        gauge = Gauge("muster_suspect_nodes", "Nodes that are tried last.", registry=cluster.metrics)
        gauge.set_function(lambda: sum(cluster.nodes.get(node) is not None for node in self._record.suspects))
        self._counted = Counter(
            "muster_node_faults", "Times that a node became suspect.", ["reason"], registry=cluster.metrics
        )
        for reason in _WHAT_HAPPENED:
            self._counted.labels(reason)

    @property
    def suspects(self) -> Mapping[str, Fault]:
        """By node, for the live page."""
        return self._record.suspects

    async def start(self) -> None:
        if not self._config.suspect_node_seconds:
            return
        await self._load()
        cluster, now = self.cluster, self.cluster.now()
        for pod in filter(was_refused, cluster.pods.values()):
            if (time := pod.started or pod.created) > now - _TAKEOVER_SECONDS:
                self._record.add(self._evidence.refused(pod, time))
        self._record.expire(now)
        self._keeper.mark(None)

    async def _load(self) -> None:
        self._stored = await self._journal.read() if self._journal.may_exist else []
        self._record.add(self._stored or ())
        self._announced.update(fault.node for fault in self._stored or () if not fault.excused)

    def admit(self, unit: Unit, option: Option) -> Iterable[Option | Rejection]:
        if not self._record.faults:
            return (option,)
        if barred := self._barred(unit):
            option = self._keeping_off(option, barred)
        # Nobody is stopped only to avoid a node that may yet do.
        if ONCE_CLEARED in option.notes:
            return (option,)
        avoided = self._record.avoided_by(self._evidence.work_of(unit.pods[0], unit.group))
        if not avoided:
            return (option,)

        def fits(allowed: int) -> bool:
            narrowed = self._keeping_off(option, avoided[allowed:])
            return self.cluster.fits(self, unit, narrowed, roughly=len(option.members) == 1)

        # Asked beforehand, so that work which waits is never told that suspect nodes are the cause.
        if fits(0):
            allowed = 0
        elif len(avoided) > 1 and self.cluster.fits(self, unit, option, roughly=True):
            # Those that failed longest ago are the first to be used again.
            allowed = bisect_left(range(len(avoided)), True, 1, key=fits)
        else:
            allowed = len(avoided)
        # By this note, moves know not to go there.
        option = option._replace(notes={**option.notes, self.name: avoided})
        return (self._keeping_off(option, avoided[allowed:]), option) if avoided[allowed:] else (option,)

    def _barred(self, unit: Unit) -> list[str]:
        """A replacement with nowhere else to go would be refused until its job ran out of retries."""
        group = self.cluster.objects(POD_GROUP).get(unit.group.removeprefix(_GANG)) if unit.group else None
        if group is None or group.status.start_time is None:
            return []
        return self._record.refusing(self._evidence.work_of(unit.pods[0], unit.group))

    async def remedy(self, attempt: Attempt) -> bool:
        """Has a gang begin again, if its domain has only such a node left and all of it fits elsewhere."""
        cluster, unit = self.cluster, attempt.unit
        if not (self._record.faults and (barred := self._barred(unit))):
            return False
        self._kept_off.add(unit.key)
        live = [pod for pod in cluster.members(unit.group).values() if not (pod.finished or pod.deleting)]
        pods = tuple(replace(pod, node="") for pod in live)
        key = f"{self.name}/{unit.group}"
        with attempt.what_if() as what_if:
            for placement in filter(None, (cluster.placement(pod.uid) for pod in live)):
                what_if.remove(placement)
            anew = Unit(key, pods, len(pods), unit.standing, key, afresh=unit.group)
            if not (pods and isinstance(cluster.place(anew, ~cluster.nodes.mask(*barred)), Plan)):
                return False
        attempt.failure.reason = SLICE_FULL
        return True

    def _keeping_off(self, option: Option, nodes: Sequence[str]) -> Option:
        others = ~self.cluster.nodes.mask(*nodes)
        return option._replace(members=tuple(member.within(others, _SUSPECT) for member in option.members))

    def observe(self, event: Event) -> None:
        if type(event) is PodChanged:
            if event.old is not None:
                self._pod_changed(event.old, event.new)
        elif type(event) is PlacementChanged:
            if event.old is None and event.new:
                self._evidence.placed(event.new)
        elif type(event) is NodeChanged and event.old and event.new:
            self._node_changed(event.old, event.new)

    def _node_changed(self, old: Node, new: Node) -> None:
        # To uncordon a node is to say that it has been repaired.
        if old.unschedulable and not new.unschedulable and self._record.faults:
            self._record.clear(new.name)
            self._keeper.mark(None)

    def _pod_changed(self, old: Pod, new: Pod | None) -> None:
        ends = new is None or new.deleting or new.phase == "Failed"
        if ends and self.cluster.leading and not (old.finished or old.deleting):
            # A list may show the bind and the failure as one change.
            bound = old if old.node or new is None else new
            if bound.node and (faults := self._evidence.of_end(bound, new)):
                self._record.note(faults)
                self._keeper.mark(None)
        if ends or (new and new.phase != "Pending"):
            self._evidence.forget(old.uid)

    async def _keep(self, _: None) -> None:
        """Forgets what is old, announces what is new, and stores the rest for the next leader."""
        cluster, record = self.cluster, self._record
        if self._stored is None:
            await self._load()
        record.expire(cluster.now())
        while self._kept_off:
            cluster.wake(self._kept_off.pop())
        for name, fault in record.suspects.items():
            if name not in self._announced:
                self._announce(fault)
        self._announced = set(record.suspects)
        faults = list(record.faults.values())
        if faults:
            self._keeper.mark(None, min(fault.until for fault in faults) - cluster.now())
        if self._stored is None:
            raise Retry
        if faults != [fault for fault in self._stored if cluster.now() < fault.until]:
            if not await self._journal.write(faults):
                raise Retry
            self._stored = faults

    def _announce(self, fault: Fault) -> None:
        self._counted.labels(fault.reason).inc()
        node = self.cluster.nodes.get(fault.node)
        note = _WHAT_HAPPENED.get(fault.reason, "It failed pod {}").format(fault.pod)
        note += f". It is tried last for {self._config.suspect_node_seconds:g} s"
        about = Metadata(fault.node, uid=node.uid if node else "")
        self.cluster.record(NODE, about, "SuspectNode", note, warning=True)
