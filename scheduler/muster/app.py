"""Builds an engine from a config: finds the plugins, checks their names and arguments, and starts them."""

from collections.abc import Mapping
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

import msgspec

from muster.core.engine import Engine
from muster.core.runtime.timers import Clock
from muster.framework import Cluster, Plugin
from muster.inputs.mismatch import suggestion
from muster.model.config import Config

ENTRY_POINT_GROUP = "muster.plugins"
_DISTRIBUTION = "muster-scheduler"

PluginClass = type[Plugin[Any]]


class StartupError(Exception):
    """Its text is one line that names the plugin and the cause."""


def build_engine(config: Config, clock: Clock, plugins: Mapping[str, PluginClass] | None = None) -> Engine:
    """`plugins` are run as if they were installed and enabled."""
    classes = _enabled(config, plugins or {})

    def make_plugins(cluster: Cluster) -> list[Plugin[Any]]:
        return [_make(name, cls, cluster) for name, cls in classes.items()]

    # A third party's plugin may read any annotation of any object.
    third_party = bool(plugins or classes.keys() - _built_in())
    return Engine(config, clock, make_plugins, all_annotations=third_party)


@cache
def _installed() -> dict[str, list[tuple[EntryPoint, str]]]:
    """By name, each entry point with the distribution that has it."""
    found: dict[str, list[tuple[EntryPoint, str]]] = {}
    for point in entry_points(group=ENTRY_POINT_GROUP):
        found.setdefault(point.name, []).append((point, point.dist.name if point.dist else ""))
    return found


def _built_in() -> set[str]:
    return {name for name, points in _installed().items() if any(d == _DISTRIBUTION for _, d in points)}


def _enabled(config: Config, given: Mapping[str, PluginClass]) -> dict[str, PluginClass]:
    installed, wishes = _installed(), config.plugins
    known = sorted({*installed, *given})
    for key in ("enabled", "disabled", "weights", "args"):
        for name in getattr(wishes, key):
            if name not in known:
                advice = suggestion(name, known) or f" (installed: {', '.join(known)})"
                raise StartupError(f"plugins.{key}: no plugin named {name!r} is installed{advice}")
    if both := set(wishes.enabled) & set(wishes.disabled):
        raise StartupError(f"plugin {min(both)!r} is in both plugins.enabled and plugins.disabled")

    # Installing a package must not change what the scheduler does: others' plugins are opt-in.
    names = {*_built_in(), *wishes.enabled, *given} - set(wishes.disabled)
    for name in sorted({*wishes.weights, *wishes.args} - names - set(wishes.disabled)):
        raise StartupError(f"plugin {name!r} has a weight or arguments, but is not in plugins.enabled")
    return {name: given.get(name) or _load(name) for name in sorted(names)}


def _load(name: str) -> PluginClass:
    (point, _), *rivals = points = _installed()[name]
    if rivals:
        raise StartupError(
            f"plugin {name!r} is provided by several packages: {', '.join(d for _, d in points)}"
        )
    try:
        loaded = point.load()
    except Exception as error:
        raise StartupError(f"plugin {name!r} ({point.value}) failed to load: {_one_line(error)}") from error
    if not (isinstance(loaded, type) and issubclass(loaded, Plugin)):
        raise StartupError(f"plugin {name!r} ({point.value}) is not a subclass of muster.framework.Plugin")
    return loaded


def _make(name: str, cls: PluginClass, cluster: Cluster) -> Plugin[Any]:
    try:
        args = msgspec.convert(cluster.config.plugins.args.get(name, {}), cls.Args)
    except msgspec.ValidationError as error:
        raise StartupError(f"plugins.args.{name}: {' '.join(str(error).split())}") from error
    try:
        return cls(name, cluster, args)
    except Exception as error:
        raise StartupError(f"plugin {name!r} failed to start: {_one_line(error)}") from error


def _one_line(error: Exception) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())
