"""Not built yet."""

from muster.framework import Plugin


class HostPorts(Plugin[None]):
    pass
