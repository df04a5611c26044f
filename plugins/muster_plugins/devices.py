"""Not built yet."""

from muster.framework import Plugin


class Devices(Plugin[None]):
    pass
