"""Not built yet."""

from muster.framework import Plugin


class PodAffinity(Plugin[None]):
    pass
