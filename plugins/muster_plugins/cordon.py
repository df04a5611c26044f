"""Not built yet."""

from muster.framework import Plugin


class Cordon(Plugin[None]):
    pass
