"""A third party's plugin, written against 33c8d3f. It uses every provisional hook and the planning calls.

Never adapt it to later code: that it needs no change is the promise. Pods speak to it through
annotations under example.com/, and operators through Bookings and Drains.
"""

from functools import partial

import numpy as np

from muster.framework import (
    MERGE_PATCH,
    POD,
    Call,
    Cause,
    Clearance,
    Fields,
    Hold,
    Kind,
    Member,
    Object,
    Occupancy,
    Option,
    Plan,
    Plugin,
    Rejection,
    Settings,
    Stop,
    Unit,
)

PREFIX = "example.com/"
EXPRESS_SECONDS = 600
LONGEST_SECONDS = 86400


class BookingSpec(Fields, frozen=True):
    """Room for `seats` pods of a crew. Meanwhile, work that ends within `lend_seconds` may use it."""

    crew: str = ""
    seats: int = 1
    cpu: int = 1
    lend_seconds: int = 0
    hold_seconds: int = 3600


class Booking(Object, frozen=True):
    spec: BookingSpec = BookingSpec()


class Drain(Object, frozen=True):
    """Empties the node of its name, if the pods there fit elsewhere."""


BOOKING = Kind("example.com/v1", "Booking", "bookings", Booking)
DRAIN = Kind("example.com/v1", "Drain", "drains", Drain)
CONFIG_MAP = Kind("v1", "ConfigMap", "configmaps", Object)


def said(pod, key):
    return pod.shape.annotations.get(PREFIX + key, "")


class Diary:
    """The journal of a crew's commit, in a ConfigMap."""

    bind_first = ""

    def __init__(self, cluster, namespace, name):
        self.cluster, self.namespace, self.name = cluster, namespace, name

    async def write(self, intent):
        body = {"metadata": {"name": self.name}, "data": {"pods": " ".join(intent.uids), "state": "open"}}
        reply = await self.cluster.send(Call("POST", CONFIG_MAP, self.namespace, body=body))
        return None if reply.ok else reply.message

    async def undoing(self, ending):
        await self._note(undone=" ".join(pod.name for pod in ending.bound))

    async def close(self, ending):
        await self._note(state="failed" if ending.problem else "whole", culprit=ending.culprit)

    def unplaced(self):
        return ()

    def place(self, pods, need):
        return ()

    def suits(self, placement):
        return bool(self.cluster.feasible(placement.pod)[placement.row])

    async def _note(self, **data):
        await self.cluster.send(
            Call("PATCH", CONFIG_MAP, self.namespace, self.name, "", {"data": data}, MERGE_PATCH)
        )


class Lab(Plugin[str]):
    class Args(Settings, frozen=True):
        # Earlier teams go first.
        teams: tuple[str, ...] = ()

    watches = (BOOKING, DRAIN)
    observes = (BOOKING, DRAIN)

    def __init__(self, name, cluster, args):
        super().__init__(name, cluster, args)
        self.teams = list(args.teams)
        self.ledger = Occupancy(cluster, self._level)
        self.reconciled = []
        self._bookings = cluster.reconciler(self._book)
        self._drains = cluster.reconciler(self._drain)
        # No process leads yet when its plugins are made.
        self._bookings.mark("from the constructor")

    def observe(self, event):
        queue = self._bookings if event.kind is BOOKING else self._drains
        queue.mark((event.new or event.old).metadata.key)

    async def start(self):
        self.cluster.disruption.resume()

    # Crews start together and stop together.

    def group(self, pod):
        return f"crew/{said(pod, 'crew')}" if said(pod, "crew") else None

    def compose(self, key, members, waiting):
        if not waiting:
            return
        size = int(said(waiting[0], "size") or 1)
        waits = (
            Rejection("its crew is not complete", reason="WaitingForCrew") if len(waiting) < size else None
        )
        standing = self.cluster.standing(waiting[0])
        yield Unit(key, tuple(waiting), size, standing, key, waits, self._commit if size > 1 else None)

    async def _commit(self, plan):
        first = plan.unit.pods[0]
        diary = Diary(self.cluster, first.namespace, said(first, "crew"))
        return await self.cluster.binder.commit_together(plan.placements, plan.option.need, diary, 5)

    def falls_with(self, victims):
        crews = {self.cluster.group_of(uid) for uid, pod in victims.items() if said(pod, "crew")}
        return [pod for key in sorted(crews) for pod in self.cluster.members(key).values() if pod.node]

    def stop(self, victims, cause):
        if pods := [pod for pod in victims if said(pod, "checkpoints")]:
            yield Stop(pods, partial(self._checkpoint, pods, cause))

    async def _checkpoint(self, pods, cause):
        for pod in pods:
            body = {"metadata": {"annotations": {PREFIX + "checkpoint": cause.reason}}}
            await self.cluster.send(Call("PATCH", POD, pod.namespace, pod.name, "", body, MERGE_PATCH))
        problems = await self.cluster.gather(self.cluster.disruption.remove(pod, cause) for pod in pods)
        return next(filter(None, problems), None)

    # The line.

    def standing(self, pod, standing):
        if seconds := said(pod, "seconds"):
            standing = standing._replace(run_seconds=float(seconds))
        if team := said(pod, "team"):
            standing = standing._replace(lane=team)
        return standing._replace(priority=standing.priority + int(said(pod, "boost") or 0))

    def order(self, unit):
        lane = unit.standing.lane
        return (self.teams.index(lane) if lane in self.teams else len(self.teams),)

    def promote(self, team):
        self.teams.insert(0, team)
        self.cluster.reorder()

    def line(self, team=None):
        return [unit.pods[0].name for unit in sorted(self.cluster.waiting(team), key=self.cluster.order)]

    # Express nodes are for short work, which goes there first.

    def admit(self, unit, option):
        seconds = unit.standing.run_seconds
        if seconds and seconds > LONGEST_SECONDS:
            yield Rejection("it would run for too long", reason="TooLong")
            return
        nodes = self.cluster.nodes
        express = nodes.mask(*(node.name for node in nodes if PREFIX + "express" in node.labels))
        if not express.any():
            yield option
            return
        if seconds and seconds <= EXPRESS_SECONDS:
            quick = self._on_track(option, "express", express)
            if self.cluster.fits(self, unit, quick):
                yield quick
                return
            yield self._on_track(option, "overflow", ~express)
        else:
            yield self._on_track(option, "slow", ~express)

    def _on_track(self, option, track, nodes):
        members = (
            Member(self.cluster.vary(pod, annotations={PREFIX + "track": track}), where, why).within(
                nodes, Rejection("node(s) were not on its track")
            )
            for pod, where, why in option.members
        )
        return Option(tuple(members), option.need, {**option.notes, self.name: track})

    # Urgent work takes the room of spot work, whatever their priorities.

    def _level(self, placement):
        return 0 if said(placement.pod, "spot") and not placement.held_for else Occupancy.FIXED

    async def remedy(self, attempt):
        cluster, unit = self.cluster, attempt.unit
        if not said(unit.pods[0], "urgent"):
            return False
        if cluster.disruption.under_way(attempt):
            return True
        await self.ledger.catch_up()
        needs = Occupancy.needs(unit.pods)
        *_, (_, room) = self.ledger.rooms(needs, Occupancy.FIXED)
        nodes = Occupancy.copies(room, needs) > 0
        on_them = [self.ledger.on(row).items() for row in np.flatnonzero(nodes).tolist()]
        spot = [placement.pod for each in on_them for placement, level in each if level == 0]
        found = await cluster.disruption.search(attempt, lambda: spot, nodes=nodes)
        if isinstance(found, Clearance) and attempt.current:
            cluster.disruption.preempt(attempt, found, Cause("Urgent", f"Stopped for {unit.pods[0].name}"))
            return True
        attempt.note(
            self, found if isinstance(found, Rejection) else Rejection("No spot work can make room.")
        )
        return False

    # Operators' objects.

    async def _book(self, key):
        cluster, owner = self.cluster, f"booking/{key}"
        self.reconciled.append(key)
        cluster.release(owner)
        if (booking := cluster.objects(BOOKING).get(key)) is None:
            return
        spec = booking.spec
        seats = tuple(self._seat(f"{owner}/{index}", spec.cpu) for index in range(spec.seats))
        plan = cluster.place(Unit(owner, seats, len(seats), cluster.standing(seats[0])))
        if not isinstance(plan, Plan):
            cluster.record(BOOKING, booking.metadata, "NoRoom", plan.message, warning=True)
            return

        def ends_in_time(unit):
            return unit.standing.run_seconds is not None and unit.standing.run_seconds <= spec.lend_seconds

        def last_seats(hold, unit):
            """A pod with an `example.com/guest` annotation has no seat, though it is of the crew."""
            count = sum(not said(pod, "guest") for pod in unit.pods)
            return hold.placements[::-1][:count]

        expires = cluster.now() + spec.hold_seconds
        cluster.hold(
            Hold(owner, plan.placements, 0, expires, "booking", ends_in_time, f"crew/{spec.crew}", last_seats)
        )

    def _seat(self, uid, cpu):
        container = {"name": "seat", "resources": {"requests": {"cpu": str(cpu)}}}
        spec = {"schedulerName": "muster", "containers": [container]}
        return self.cluster.imagine(
            {"metadata": {"namespace": "default", "name": "seat", "uid": uid}, "spec": spec}
        )

    async def _drain(self, key):
        cluster = self.cluster
        if (drain := cluster.objects(DRAIN).get(key)) is None:
            return
        name = drain.metadata.name
        pods = cluster.disruption.whole(each.pod for each in cluster.placements(name) if not each.held_for)
        with cluster.what_if() as what_if:
            for pod in pods:
                what_if.remove(cluster.placement(pod.uid))
            unit = Unit(key, tuple(pods), len(pods), cluster.standing(pods[0]))
            outcome = cluster.place(unit, ~cluster.nodes.mask(name))
        obstacle = cluster.disruption.objection(pods) if isinstance(outcome, Plan) else outcome
        problem = obstacle.message if obstacle else await cluster.disruption.evict(pods, Cause("Drain", name))
        cluster.record(DRAIN, drain.metadata, "Refused" if problem else "Drained", problem or name)
