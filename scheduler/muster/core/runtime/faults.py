"""A plugin's exception is contained, counted and logged; it never stops the scheduler."""

import logging

from muster.core.runtime.metrics import Metrics

log = logging.getLogger("muster")

_REMEMBERED = 1000


class PluginFault(Exception):
    """Its text is shown on the pod that was being handled."""


class Faults:
    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics
        self._logged: set[str] = set()
        # The test harness sets this, so that a bug fails the test at its source.
        self.strict = False

    def report(self, plugin: str, hook: str, error: Exception) -> PluginFault:
        if isinstance(error, PluginFault):
            return error
        if self.strict:
            raise error
        text = f"plugin {plugin} failed in {hook}: {type(error).__name__}: {error}"[:500]
        self._metrics.plugin_errors.labels(plugin).inc()
        if text not in self._logged:
            if len(self._logged) >= _REMEMBERED:
                self._logged.clear()
            self._logged.add(text)
            log.error("plugin failed", exc_info=error, extra={"plugin": plugin, "hook": hook})
        return PluginFault(text)
