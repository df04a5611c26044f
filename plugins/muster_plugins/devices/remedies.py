"""What may help a unit that found no devices, short of evicting anybody."""

from muster.framework import Attempt, Cluster, Plugin, Rejection
from muster_plugins.devices.account import RELEASE_SECONDS, Account
from muster_plugins.devices.api import CLAIM
from muster_plugins.devices.claims import Claims, Demand
from muster_plugins.devices.results import Grant
from muster_plugins.devices.writer import Writer


class Remedies:
    def __init__(self, plugin: Plugin[Demand], account: Account, claims: Claims, writer: Writer) -> None:
        self._plugin = plugin
        self._cluster: Cluster = plugin.cluster
        self._account = account
        self._claims = claims
        self._writer = writer

    def apply(self, attempt: Attempt, demands: list[Demand]) -> bool:
        self._note_classes(attempt, demands)
        return self._deallocate(attempt, demands) or self._await_release(attempt, demands)

    def _note_classes(self, attempt: Attempt, demands: list[Demand]) -> None:
        """A class that cannot select devices offers none, which would only show as a lack of its resource."""
        for resource, demand in {ask.resource: each for each in demands for ask in each.extended}.items():
            if trouble := self._claims.extended.trouble(resource):
                attempt.note(self._plugin, Rejection(f"{resource} comes from {trouble}.", subject=demand))

    def _deallocate(self, attempt: Attempt, demands: list[Demand]) -> bool:
        """An allocation that no placed pod uses may be all that ties the unit to a node that will not do."""
        waiting = {demand.uid for demand in demands}
        found = False
        users = {key: demand for demand in demands for key in demand.keys}
        for key, demand in users.items():
            claim = self._cluster.objects(CLAIM).get(key)
            if claim is None or claim.status.allocation is None or demand.uid not in self._cluster.pods:
                continue
            ties = claim.consumers or "nodeSelector" in claim.status.allocation
            hinders = ties and attempt.failure.helpable is not None
            faulty = self._claims.fault(claim, Grant.of(claim, claim.status.allocation))
            group = self._claims.groups(demand).get(key)
            uid = group.metadata.uid if group else None
            if (hinders or faulty) and self._account.consumers(claim, uid) <= waiting:
                self._writer.deallocate(key, uid)
                message = "Deallocating its resource claims to try other nodes."
                attempt.note(self._plugin, Rejection(message, subject=demand))
                found = True
        return found

    def _await_release(self, attempt: Attempt, demands: list[Demand]) -> bool:
        """Nobody is to be evicted for devices that the controller manager is about to free."""
        cluster, ended = self._cluster, self._account.ended()
        if not ended:
            return False
        hold = cluster.holds.get(attempt.unit.key)
        with attempt.what_if() as what_if, self._account.released(ended):
            for node in {placement.node for placement in hold.placements} if hold else ():
                for placement in cluster.placements(node):
                    if not placement.held_for and cluster.disruption.leaving(placement.pod):
                        what_if.remove(placement)
            if attempt.place() is None:
                return False
        for demand in demands:
            attempt.note(self._plugin, Rejection("Waiting for devices to be released.", subject=demand))
        attempt.retry_at(cluster.now() + RELEASE_SECONDS)
        return True
