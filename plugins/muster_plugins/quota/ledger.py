"""What each queue uses, counted from the stamps on placed and held pods."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from muster.framework import Cluster, Ledger, Placement, Pod, Shape, labels, object_key
from muster_plugins.quota.limits import Usage
from muster_plugins.quota.stamp import PODS, Stamp, stamp_of
from muster_plugins.quota.tree import Tenant

_MAX_USER_LENGTH = 253


class UserAccount(NamedTuple):
    """By resource, whatever the flavor."""

    running: Counter[str]
    held: Counter[str]


_NOTHING = UserAccount(Counter(), Counter())


class Account:
    __slots__ = ("held", "placements", "running", "users")

    def __init__(self) -> None:
        self.running: Usage = {}
        self.held: Usage = {}
        self.placements: dict[Placement, None] = {}
        # Kept only once it has been asked for.
        self.users: dict[str, UserAccount] | None = None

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
        stamp, names = stamp_of(shape), self.cluster.config.scheduler_names
        return stamp is not None and (shape.spec.scheduler_name in names or stamp.scheduler in names)

    def add(self, placement: Placement) -> None:
        stamp, usage = charge_of(placement.pod.shape)
        account = self.accounts.get(stamp.cluster_queue)
        if account is None:
            account = self.accounts[stamp.cluster_queue] = Account()
        account.placements[placement] = None
        self._charge(stamp.cluster_queue, account, placement, usage, 1)

    def remove(self, placement: Placement) -> None:
        stamp, usage = charge_of(placement.pod.shape)
        account = self.accounts[stamp.cluster_queue]
        del account.placements[placement]
        self._charge(stamp.cluster_queue, account, placement, usage, -1)
        if not account.placements:
            del self.accounts[stamp.cluster_queue]

    def of_user(self, cluster_queue: str, user: str) -> UserAccount:
        account = self.accounts.get(cluster_queue)
        if account is None:
            return _NOTHING
        if account.users is None:
            account.users = {}
            for placement in account.placements:
                _charge_user(account.users, placement, 1)
        return account.users.get(user, _NOTHING)

    def totals(self) -> object:
        return {name: (dict(account.running), dict(account.held)) for name, account in self.accounts.items()}

    def by_local_queue(self, cluster_queue: str) -> dict[str, Account]:
        """One queue's account, split by the keys of its LocalQueues."""
        alike: dict[tuple[Shape, bool], list[Placement]] = defaultdict(list)
        for placement in self.accounts.get(cluster_queue, Account()).placements:
            alike[placement.pod.shape, not placement.held_for].append(placement)
        parts: dict[str, Account] = defaultdict(Account)
        for (shape, running), placements in alike.items():
            stamp, usage = charge_of(shape)
            part = parts[object_key(shape.namespace, stamp.local_queue)]
            part.placements.update(dict.fromkeys(placements))
            add_usage(part.running if running else part.held, usage, len(placements))
        return dict(parts)

    def _charge(self, name: str, account: Account, placement: Placement, usage: Usage, sign: int) -> None:
        add_usage(account.held if placement.held_for else account.running, usage, sign)
        if account.users is not None:
            _charge_user(account.users, placement, sign)
        tenant = self._tenants.get(name)
        if tenant is not None:
            _charge_tenant(tenant, usage, sign, held=bool(placement.held_for))


def add_usage(total: Usage, usage: Usage, times: int) -> None:
    for pair, amount in usage.items():
        if amount := total.get(pair, 0) + times * amount:
            total[pair] = amount
        else:
            total.pop(pair, None)


def usage_of(pods: Iterable[Pod]) -> Usage:
    """What these are charged, by their stamps."""
    total: Usage = {}
    for pod in pods:
        if stamp_of(pod.shape):
            add_usage(total, charge_of(pod.shape)[1], 1)
    return total


def user_in(namespace: str, named: str) -> str:
    return named[:_MAX_USER_LENGTH] or namespace


def user_of(shape: Shape) -> str:
    """Of a pod that is charged."""
    return user_in(shape.namespace, shape.annotations.get(labels.USER, ""))


def charge_of(shape: Shape) -> tuple[Stamp, Usage]:
    charge: tuple[Stamp, Usage] | None = shape.derived.get(Stamp)
    if charge is None:
        stamp = stamp_of(shape)
        assert stamp is not None
        charge = shape.derived[Stamp] = stamp, stamp.usage(shape)
    return charge


def _charge_user(users: dict[str, UserAccount], placement: Placement, sign: int) -> None:
    user = user_of(placement.pod.shape)
    if user not in users:
        users[user] = UserAccount(Counter(), Counter())
    running, held = users[user]
    total = held if placement.held_for else running
    total[PODS] += sign
    for (_, resource), amount in charge_of(placement.pod.shape)[1].items():
        if resource != PODS:
            total[resource] += sign * amount
    if not (running[PODS] or held[PODS]):
        del users[user]


def _charge_tenant(tenant: Tenant, usage: Usage, sign: int, *, held: bool) -> None:
    for pair, amount in usage.items():
        tenant.charge(pair, sign * amount)
    if held:
        add_usage(tenant.root.held, usage, sign)
