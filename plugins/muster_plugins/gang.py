"""Not built yet."""

from muster.framework import Plugin


class Gang(Plugin[None]):
    pass
