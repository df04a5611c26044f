"""The shell without I/O: the core, an API server in memory and a clock that jumps."""

from muster.offline.fates import Fate
from muster.offline.server import MemoryServer
from muster.offline.simulation import Livelock, Simulation
from muster.offline.store import ApiError

__all__ = ["ApiError", "Fate", "Livelock", "MemoryServer", "Simulation"]
