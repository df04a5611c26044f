"""DeviceTaintRules: the taints that an admin puts on devices, beside those that their drivers publish."""

from collections.abc import Iterator

from muster.framework import AnyKind, Cluster, Taint
from muster_plugins.devices.api import CLASS, DeviceId, RuleSelector, TaintRule
from muster_plugins.devices.selectors import selector
from muster_plugins.devices.supply import Device


class Rules:
    def __init__(self, cluster: Cluster) -> None:
        self._classes = cluster.objects(CLASS)
        # By the pool that they name, if any. A server that has several versions shows a rule in each.
        self._rules: dict[str | None, dict[tuple[str, str], tuple[RuleSelector, Taint]]] = {}

    def changed(self, kind: AnyKind, old: TaintRule | None, new: TaintRule | None) -> None:
        if old and (chosen := selection(old)):
            del self._rules[chosen.pool][kind.api_version, old.metadata.name]
            if not self._rules[chosen.pool]:
                del self._rules[chosen.pool]
        if new and (chosen := selection(new)):
            self._rules.setdefault(chosen.pool, {})[kind.api_version, new.metadata.name] = (
                chosen,
                new.spec.taint,
            )

    def taints(self, device: Device) -> Iterator[Taint]:
        for pool in (None, device.id[1]) if self._rules else ():
            for chosen, taint in self._rules.get(pool, {}).values():
                if names(chosen, device.id) and self._passes(chosen, device):
                    yield taint

    def by_class(self, name: str) -> list[RuleSelector]:
        """The selectors whose meaning depends on this class."""
        every = (chosen for rules in self._rules.values() for chosen, _ in rules.values())
        return [chosen for chosen in every if chosen.device_class_name == name]

    def _passes(self, chosen: RuleSelector, device: Device) -> bool:
        """As in Kubernetes, a missing class or a selector that fails selects nothing."""
        selectors = chosen.selectors
        if chosen.device_class_name is not None:
            device_class = self._classes.get(chosen.device_class_name)
            if device_class is None:
                return False
            selectors += device_class.spec.selectors
        try:
            return all(each.cel and selector(each.cel.expression).judge(device) is True for each in selectors)
        except ValueError:
            return False


def selection(rule: TaintRule) -> RuleSelector | None:
    """None if the rule keeps nobody off any device."""
    return rule.spec.device_selector if rule.spec.taint.hard else None


def names(chosen: RuleSelector, device: DeviceId) -> bool:
    wanted = chosen.driver, chosen.pool, chosen.device
    return all(part is None or part == has for part, has in zip(wanted, device, strict=True))


def flaw(rule: TaintRule) -> str:
    """Why one of the rule's selectors cannot be evaluated, if so."""
    chosen = selection(rule)
    for index, each in enumerate(chosen.selectors if chosen else ()):
        if each.cel is None:
            return f"selector #{index} is of a type that muster does not support"
        try:
            selector(each.cel.expression)
        except ValueError as error:
            return f"selector #{index}: {error}"
    return ""
