"""Not built yet."""

from muster.framework import Plugin


class ImageRetention(Plugin[None]):
    pass
