"""Not built yet."""

from muster.framework import Plugin


class Volumes(Plugin[None]):
    pass
