"""The Reservations that have not ended."""

import math
from contextlib import suppress
from typing import NamedTuple

from muster.core.engine import Engine
from muster.framework import Mask
from muster.web.query import Json
from muster.web.turns import Steps
from muster_plugins.advance_reservation.objects import RESERVATION, BadTimes, Window


class Reserved(NamedTuple):
    window: Window
    # Of its status: how many pods would still run at its start.
    running_at_start: int

    def nodes(self, engine: Engine) -> Mask:
        return self.window.nodes(engine.cluster.nodes)

    def described(self, engine: Engine) -> Json:
        window = self.window
        return {
            "name": window.name,
            "notice": window.notice,
            "start": window.start,
            "end": window.end if window.end < math.inf else None,
            "nodeSelector": window.spec.node_selector,
            "nodes": int(self.nodes(engine).sum()),
            "clusterQueues": window.spec.cluster_queues,
            "runningAtStart": self.running_at_start,
        }


def reservations(engine: Engine) -> Steps[list[Reserved]]:
    """By their start. One whose times make no sense reserves nothing."""
    found = []
    for stored in list(engine.cluster.objects(RESERVATION).values()):
        with suppress(BadTimes):
            if (window := Window.of(stored)).end > engine.timers.now():
                found.append(Reserved(window, stored.status.get("runningAtStartCount", 0)))
        yield
    return sorted(found, key=lambda each: (each.window.start, each.window.name))
