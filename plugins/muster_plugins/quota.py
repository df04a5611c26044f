"""Not built yet."""

from muster.framework import Plugin


class Quota(Plugin[None]):
    pass
