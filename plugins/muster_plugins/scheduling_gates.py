"""Not built yet."""

from muster.framework import Plugin


class SchedulingGates(Plugin[None]):
    pass
