"""Keeps a pod out of the queue until its scheduling gates are removed."""

from muster.framework import Plugin, Reads, Rejection, Shape

GateNames = tuple[str, ...]


class SchedulingGates(Plugin[GateNames]):
    position = 100
    reads = Reads.NODE
    wakes_on = ()

    def demand(self, shape: Shape) -> GateNames | None:
        return tuple(gate.name for gate in shape.spec.scheduling_gates) or None

    def gate(self, demand: GateNames) -> Rejection:
        return Rejection(f"waiting for scheduling gates: [{' '.join(demand)}]", reason="SchedulingGated")
