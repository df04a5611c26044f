"""The demo's scenes. Each module here defines `SCENE`, and the module's name is the scene's."""

import importlib
import pkgutil

from muster.sandbox.stage import Scene


def discover() -> dict[str, Scene]:
    names = (module.name for module in pkgutil.iter_modules(__path__) if module.name[0] != "_")
    scenes: dict[str, Scene] = {name: importlib.import_module(f"{__name__}.{name}").SCENE for name in names}
    return dict(sorted(scenes.items(), key=lambda item: item[1].order))
