"""Not built yet."""

from muster.framework import Plugin


class ImageLocality(Plugin[None]):
    pass
