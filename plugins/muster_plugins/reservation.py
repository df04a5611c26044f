"""Not built yet."""

from muster.framework import Plugin


class Reservation(Plugin[None]):
    pass
