"""Shows autoscalers what a unit that lacks only nodes needs of them, beyond what its pods' specs say."""

from muster.framework import (
    POD_GROUP,
    UNSCHEDULABLE,
    Attempt,
    Cluster,
    Event,
    Failure,
    ObjectChanged,
    Plugin,
    Unit,
    UnitChanged,
    UnitTried,
)
from muster_plugins.provisioning.manifests import REQUEST, TEMPLATE
from muster_plugins.provisioning.requests import ProvisioningArgs, Requests
from muster_plugins.provisioning.tolerations import Tolerations

_EVICTING = ("preemption", "move")


class Provisioning(Plugin[None]):
    Args = ProvisioningArgs
    # Its remedy only takes note, and must come before any that ends the search for one.
    position = 405

    def __init__(self, name: str, cluster: Cluster, args: ProvisioningArgs) -> None:
        super().__init__(name, cluster, args)
        self._requests = Requests(cluster, args)
        self._tolerations = Tolerations(cluster)
        self.watches = (POD_GROUP, REQUEST, TEMPLATE) if args.enabled else (POD_GROUP,)
        self.observes = (*self.watches[1:], UnitChanged, UnitTried)

    async def remedy(self, attempt: Attempt) -> bool:
        attempt.failure.requested = self._requests.will_ask_for(attempt.unit)
        return False

    def observe(self, event: Event) -> None:
        if type(event) is UnitTried:
            unit, failure = event.unit, event.outcome
            if type(failure) is Failure and failure.reason != "SchedulerError":
                options = failure.options if self._lacks_only_nodes(unit, failure) else ()
                self._tolerations.tried(unit, options)
                self._requests.tried(unit, () if failure.out_of_budget else options)
        elif type(event) is UnitChanged:
            if self._tolerations.of_jobs:
                self._tolerations.unit_changed(event.old, event.new)
            if self.args.enabled:
                self._requests.unit_changed(event.old, event.new)
        elif type(event) is ObjectChanged:
            self._requests.object_changed(event)

    def _lacks_only_nodes(self, unit: Unit, failure: Failure) -> bool:
        hold = self.cluster.holds.get(unit.key)
        return failure.reason == UNSCHEDULABLE and not (hold and hold.purpose in _EVICTING)
