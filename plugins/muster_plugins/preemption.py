"""Not built yet."""

from muster.framework import Plugin


class Preemption(Plugin[None]):
    pass
