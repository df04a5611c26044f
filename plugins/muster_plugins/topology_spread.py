"""Not built yet."""

from muster.framework import Plugin


class TopologySpread(Plugin[None]):
    pass
