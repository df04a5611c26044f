"""Not built yet."""

from muster.framework import Plugin


class Jobs(Plugin[None]):
    pass
