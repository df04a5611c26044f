"""Not built yet."""

from muster.framework import Plugin


class Workloads(Plugin[None]):
    pass
