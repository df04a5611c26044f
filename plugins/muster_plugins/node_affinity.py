"""Not built yet."""

from muster.framework import Plugin


class NodeAffinity(Plugin[None]):
    pass
