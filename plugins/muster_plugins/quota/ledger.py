"""What each queue uses, counted from the stamps on placed and held pods."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from muster.framework import Cluster, Ledger, Placement, Pod, Shape, labels, object_key
from muster_plugins.quota.limits import Usage
from muster_plugins.quota.sharing import Part, Users, parts_of, without
from muster_plugins.quota.stamp import PODS, Stamp, stamp_of
from muster_plugins.quota.tree import Tenant

_MAX_USER_LENGTH = 253
_NO_USAGE: Usage = {}


class UserAccount(NamedTuple):
    """By resource, whatever the flavor."""

    running: dict[str, float]
    held: dict[str, float]


_NOTHING = UserAccount({}, {})


class Account:
    __slots__ = ("claims", "held", "placements", "running", "users")

    def __init__(self) -> None:
        self.running: Usage = {}
        self.held: Usage = {}
        self.placements: dict[Placement, None] = {}
        # Who uses each shared claim, under the key of the queue (None) or of a user, and of all or of
        # running pods. A claim that both running and held pods use counts as running.
        self.claims = Users()
        # Kept only once it has been asked for.
        self.users: dict[str, UserAccount] | None = None

    def split(self, placement: Placement, sign: int, user: str | None = None) -> tuple[Usage, Usage]:
        """What it adds to running and to held usage, or takes from them, with no claim counted twice."""
        shape, held = placement.pod.shape, bool(placement.held_for)
        stamp, usage = charge_of(shape)
        if not stamp.claims:
            return (_NO_USAGE, usage) if held else (usage, _NO_USAGE)
        parts = parts_of(stamp, shape.namespace)
        total = self.claims.change((user, "all"), usage, parts, sign)
        running = _NO_USAGE if held else self.claims.change((user, "running"), usage, parts, sign)
        return running, {pair: amount - running.get(pair, 0) for pair, amount in total.items()}

    @property
    def reserved(self) -> Usage:
        return {pair: self.running.get(pair, 0) + self.held.get(pair, 0) for pair in self.running | self.held}


_EMPTY = Account()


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
        stamp, _ = charge_of(placement.pod.shape)
        account = self.accounts.get(stamp.cluster_queue)
        if account is None:
            account = self.accounts[stamp.cluster_queue] = Account()
        account.placements[placement] = None
        self._charge(stamp.cluster_queue, account, placement, 1)

    def remove(self, placement: Placement) -> None:
        stamp, _ = charge_of(placement.pod.shape)
        account = self.accounts[stamp.cluster_queue]
        del account.placements[placement]
        self._charge(stamp.cluster_queue, account, placement, -1)
        if not account.placements:
            del self.accounts[stamp.cluster_queue]

    @contextmanager
    def without(self, placements: Iterable[Placement]) -> Iterator[None]:
        """For a rough question to the tree: far cheaper than a what-if, but a shared claim counts in full."""
        alike = Counter(
            each.pod.shape
            for each in placements
            if (stamp := stamp_of(each.pod.shape))
            and each in self.accounts.get(stamp.cluster_queue, _EMPTY).placements
        )

        def charge(sign: int) -> None:
            for shape, count in alike.items():
                stamp, usage = charge_of(shape)
                if tenant := self._tenants.get(stamp.cluster_queue):
                    _charge_tenant(tenant, usage, sign * count, held=False)

        charge(-1)
        try:
            yield
        finally:
            charge(1)

    def of_user(self, cluster_queue: str, user: str) -> UserAccount:
        account = self.accounts.get(cluster_queue)
        if account is None:
            return _NOTHING
        if account.users is None:
            account.users = {}
            for placement in account.placements:
                _charge_user(account, account.users, placement, 1)
        return account.users.get(user, _NOTHING)

    def users(self, cluster_queue: str, part: Part, user: str | None = None) -> int:
        """How many placements of the queue, or of this user in it, have the claim. Ask `of_user` first."""
        account = self.accounts.get(cluster_queue)
        return account.claims.count((user, "all"), part) if account else 0

    def has(self, cluster_queue: str, part: Part) -> bool:
        return self.users(cluster_queue, part) > 0

    def request_of(self, pods: Iterable[Pod]) -> Usage:
        """What these would add to their queue's usage, by their stamps."""
        return usage_of(pods, self.has)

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
            if not stamp.claims:
                add_usage(part.running if running else part.held, usage, len(placements))
            for placement in placements if stamp.claims else ():
                for total, more in zip((part.running, part.held), part.split(placement, 1), strict=True):
                    add_usage(total, more, 1)
        return dict(parts)

    def _charge(self, name: str, account: Account, placement: Placement, sign: int) -> None:
        running, held = account.split(placement, sign)
        if account.users is not None:
            _charge_user(account, account.users, placement, sign)
        tenant = self._tenants.get(name)
        if running:
            add_usage(account.running, running, sign)
            if tenant is not None:
                _charge_tenant(tenant, running, sign, held=False)
        if held:
            add_usage(account.held, held, sign)
            if tenant is not None:
                _charge_tenant(tenant, held, sign, held=True)


def add_usage(total: Usage, usage: Usage, times: int) -> None:
    for pair, amount in usage.items():
        if amount := total.get(pair, 0) + times * amount:
            total[pair] = amount
        else:
            total.pop(pair, None)


def usage_of(pods: Iterable[Pod], charged: Callable[[str, Part], bool] | None = None) -> Usage:
    """What these are charged together, by their stamps, leaving out the claims that are `charged`."""
    total: Usage = {}
    seen: set[Part] = set()
    for pod in pods:
        if stamp_of(pod.shape):
            stamp, usage = charge_of(pod.shape)
            if stamp.claims:
                parts = parts_of(stamp, pod.namespace)
                usage = without(
                    usage, (p for p in parts if p in seen or (charged and charged(stamp.cluster_queue, p)))
                )
                seen.update(parts)
            add_usage(total, usage, 1)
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


def _charge_user(account: Account, users: dict[str, UserAccount], placement: Placement, sign: int) -> None:
    user = user_of(placement.pod.shape)
    if user not in users:
        users[user] = UserAccount({}, {})
    running, held = users[user]
    total = held if placement.held_for else running
    total[PODS] = total.get(PODS, 0) + sign
    for total, usage in zip((running, held), account.split(placement, sign, user), strict=True):
        for (_, resource), amount in usage.items():
            if resource != PODS:
                total[resource] = total.get(resource, 0) + sign * amount
    if not (running.get(PODS) or held.get(PODS)):
        del users[user]


def _charge_tenant(tenant: Tenant, usage: Usage, sign: int, *, held: bool) -> None:
    for pair, amount in usage.items():
        tenant.charge(pair, sign * amount)
    if held:
        add_usage(tenant.root.held, usage, sign)
