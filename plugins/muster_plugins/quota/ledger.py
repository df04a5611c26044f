"""What each queue uses, counted from the stamps on placed and held pods."""

from collections.abc import Mapping

from muster.framework import Cluster, Ledger, Placement, Shape, object_key
from muster_plugins.quota.limits import Usage
from muster_plugins.quota.stamp import stamp_of
from muster_plugins.quota.tree import Tenant


class Account:
    __slots__ = ("held", "placements", "running")

    def __init__(self) -> None:
        self.running: Usage = {}
        self.held: Usage = {}
        self.placements: dict[Placement, None] = {}

    @property
    def reserved(self) -> Usage:
        return {pair: self.running.get(pair, 0) + self.held.get(pair, 0) for pair in self.running | self.held}


class QuotaLedger(Ledger):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        # By name, whether or not the queue exists: one that is deleted and made again keeps its usage.
        self.accounts: dict[str, Account] = {}
        self._tenants: Mapping[str, Tenant] = {}

    def follow(self, tenants: Mapping[str, Tenant]) -> None:
        """Charge the queues of a new tree, and keep them up to date."""
        self._tenants = tenants
        for name, account in self.accounts.items():
            if name in tenants:
                _charge_tenant(tenants[name], account.running, 1, held=False)
                _charge_tenant(tenants[name], account.held, 1, held=True)

    def counts(self, shape: Shape) -> bool:
        return (
            stamp_of(shape) is not None and shape.spec.scheduler_name in self.cluster.config.scheduler_names
        )

    def add(self, placement: Placement) -> None:
        shape = placement.pod.shape
        stamp = stamp_of(shape)
        assert stamp is not None
        account = self.accounts.get(stamp.cluster_queue)
        if account is None:
            account = self.accounts[stamp.cluster_queue] = Account()
        account.placements[placement] = None
        self._charge(stamp.cluster_queue, account, placement, stamp.usage(shape), 1)

    def remove(self, placement: Placement) -> None:
        shape = placement.pod.shape
        stamp = stamp_of(shape)
        assert stamp is not None
        account = self.accounts[stamp.cluster_queue]
        del account.placements[placement]
        self._charge(stamp.cluster_queue, account, placement, stamp.usage(shape), -1)
        if not account.placements:
            del self.accounts[stamp.cluster_queue]

    def totals(self) -> object:
        return {name: (dict(account.running), dict(account.held)) for name, account in self.accounts.items()}

    def by_local_queue(self, cluster_queue: str) -> dict[str, Account]:
        """One queue's account, split by the keys of its LocalQueues."""
        parts: dict[str, Account] = {}
        for placement in self.accounts.get(cluster_queue, Account()).placements:
            shape = placement.pod.shape
            stamp = stamp_of(shape)
            assert stamp is not None
            key = object_key(shape.namespace, stamp.local_queue)
            part = parts.get(key) or parts.setdefault(key, Account())
            part.placements[placement] = None
            add_usage(part.held if placement.held_for else part.running, stamp.usage(shape), 1)
        return parts

    def _charge(self, name: str, account: Account, placement: Placement, usage: Usage, sign: int) -> None:
        add_usage(account.held if placement.held_for else account.running, usage, sign)
        tenant = self._tenants.get(name)
        if tenant is not None:
            _charge_tenant(tenant, usage, sign, held=bool(placement.held_for))


def add_usage(total: Usage, usage: Usage, times: int) -> None:
    for pair, amount in usage.items():
        if amount := total.get(pair, 0) + times * amount:
            total[pair] = amount
        else:
            total.pop(pair, None)


def _charge_tenant(tenant: Tenant, usage: Usage, sign: int, *, held: bool) -> None:
    for pair, amount in usage.items():
        tenant.charge(pair, sign * amount)
    if held:
        add_usage(tenant.root.held, usage, sign)
