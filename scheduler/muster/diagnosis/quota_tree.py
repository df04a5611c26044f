"""The quota plugin's account of its tenants, for `muster queues`, `muster explain` and the live page."""

from typing import Any

from muster.core.engine import Engine


def quota_tree(engine: Engine, namespace: str | None = None) -> list[dict[str, Any]]:
    """The roots with all below them, or what leads to one namespace's queues. Empty without the plugin."""
    slot = engine.plugins.by_name.get("quota")
    plugin: Any = slot and slot.plugin
    return plugin.report.tree(namespace) if plugin else []
