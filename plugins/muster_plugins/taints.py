"""Not built yet."""

from muster.framework import Plugin


class Taints(Plugin[None]):
    pass
