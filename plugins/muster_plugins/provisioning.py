"""Not built yet."""

from muster.framework import Plugin


class Provisioning(Plugin[None]):
    pass
