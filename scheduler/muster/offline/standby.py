"""A dump as a standby would see it: all is loaded, and nothing is decided."""

from muster.core.engine import Engine
from muster.offline.what_if import WhatIf


class Standby(WhatIf):
    def load(self, now: float) -> tuple[Engine, list[str]]:
        """The engine, with warnings about the input."""
        simulation = self.simulation
        engine: Engine = simulation.core
        engine.cluster.leading = False
        self._load(())
        simulation.clock.now = max(simulation.now, now)
        simulation.settle()
        return engine, self._outcome.warnings
