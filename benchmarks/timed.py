"""A cluster in memory whose core is timed, apart from the stand-ins around it."""

import time
from collections.abc import Callable
from typing import Any

from muster.app import build_engine
from muster.model.config import Config
from muster.offline import Simulation


class Timed:
    """Stands for the core, and adds up the time that is spent inside it."""

    def __init__(self, engine: Any) -> None:
        self.engine = engine
        self.seconds = self.longest_turn = 0.0

    def __getattr__(self, name: str) -> Any:
        member = getattr(self.engine, name)
        if not callable(member):
            return member

        def timed(*arguments: object) -> object:
            started = time.perf_counter()
            result = member(*arguments)
            seconds = time.perf_counter() - started
            self.seconds += seconds
            self.longest_turn = max(self.longest_turn, seconds)
            return result

        setattr(self, name, timed)
        return timed


def timed_simulation() -> Simulation:
    def core(clock: Callable[[], float]) -> Any:
        engine = build_engine(Config(), clock)
        engine.faults.strict = True
        return Timed(engine)

    return Simulation(core=core, job_reports=True)
