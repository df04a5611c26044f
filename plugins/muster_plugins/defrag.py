"""Not built yet."""

from muster.framework import Plugin


class Defrag(Plugin[None]):
    pass
