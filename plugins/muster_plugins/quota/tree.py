"""The arithmetic of a cohort tree: what each tenant may use, and its share of what is lent."""

from collections.abc import Iterable, Iterator, Mapping

from muster_plugins.quota.limits import NO_LIMITS, Limits, Pair, Usage

# A borrower of weight 0 outranks every other, and two of them compare as if unweighted.
WEIGHTLESS = 1e30


class Tenant:
    """A ClusterQueue or a cohort. Link the tree, call `settle` on its root, then `charge` the queues."""

    def __init__(self, name: str, limits: Limits = NO_LIMITS) -> None:
        self.name = name
        self.limits = limits
        self.parent: Tenant | None = None
        self.children: list[Tenant] = []
        # Its own nominal quota and all that its children lend.
        self.quota: Usage = {}
        # The part of that which it does not lend.
        self.kept: Usage = {}
        # Whether it or any descendant keeps some.
        self.keeps = False
        # For a cohort, what its children use beyond what they keep.
        self.usage: Usage = {}
        # On a root, what holds charge in the whole tree.
        self.held: Usage = {}
        # It and its ancestors, and the last of those.
        self.path: tuple[Tenant, ...] = (self,)
        self.root = self
        self.height = 0
        # What its past borrowing adds to its share, in a cohort that goes by past usage.
        self.past = 0.0
        self._reachable: dict[str, float] = {}
        self._share: float | None = None
        self._highest_share: float | None = None

    def adopt(self, child: "Tenant") -> None:
        child.parent = self
        self.children.append(child)

    def settle(self) -> None:
        if self.parent:
            self.path, self.root = (self, *self.parent.path), self.parent.root
        self.quota = quota = dict(self.limits.nominal)
        for child in self.children:
            child.settle()
            self.height = max(self.height, child.height + 1)
            for pair, amount in child.quota.items():
                quota[pair] = quota.get(pair, 0) + amount - child.kept.get(pair, 0)
        self.kept = {pair: max(0, quota[pair] - limit) for pair, limit in self.limits.lending.items()}
        self.keeps = any(self.kept.values()) or any(child.keeps for child in self.children)

    def below(self) -> Iterator["Tenant"]:
        """It and its descendants."""
        yield self
        for child in self.children:
            yield from child.below()

    def charge(self, pair: Pair, amount: float) -> None:
        """A negative amount is a refund."""
        for tenant in self.path:
            tenant._share = tenant._highest_share = None
            before = tenant.usage.get(pair, 0)
            tenant.usage[pair] = after = before + amount
            if tenant.kept and (kept := tenant.kept.get(pair)):
                amount = max(0, after - kept) - max(0, before - kept)

    def available(self, pair: Pair) -> float:
        """What it could take now. Negative after an overdraft."""
        return self._room(pair, self.usage.get(pair, 0), idle=False)

    def ceiling(self, pair: Pair) -> float:
        """What it could take if nothing ran."""
        return self._room(pair, 0, idle=True)

    def _room(self, pair: Pair, used: float, *, idle: bool) -> float:
        parent = self.parent
        if parent is None:
            return self.quota.get(pair, 0) - used
        above = parent._room(pair, 0 if idle else parent.usage.get(pair, 0), idle=idle)
        kept = self.kept.get(pair, 0)
        limit = self.limits.borrowing.get(pair)
        if limit is not None:
            above = min(above, self.quota[pair] - max(used, kept) + limit)
        return above + kept - used if kept > used else above

    def within_quota(self, request: Mapping[Pair, float]) -> bool:
        usage, quota = self.usage, self.quota
        for pair, amount in request.items():  # noqa: SIM110 - asked for every unit, and a generator is slower
            if usage.get(pair, 0) + amount > quota.get(pair, 0):
                return False
        return True

    def height_of(self, request: Usage) -> int:
        """How far up the tree the request must borrow from: 0 within its own quota."""
        for height, tenant in enumerate(self.path):
            if tenant.within_quota(request):
                return height
            request = tenant.passed_up(request)
        return len(self.path)

    def borrows(self, pairs: Iterable[Pair], change: Mapping[Pair, float] = {}) -> bool:
        return any(self.usage.get(pair, 0) + change.get(pair, 0) > self.quota.get(pair, 0) for pair in pairs)

    def borrowed(self, pair: Pair) -> float:
        return max(0, self.usage.get(pair, 0) - self.quota.get(pair, 0)) if self.parent else 0

    def passed_up(self, request: Usage) -> Usage:
        """How much its parent's usage would change with the request, which may be negative."""
        if not self.kept:
            return request
        beyond = {pair: self.usage.get(pair, 0) - self.kept.get(pair, 0) for pair in request}
        return {
            pair: max(0, beyond[pair] + amount) - max(0, beyond[pair]) for pair, amount in request.items()
        }

    def seen_from(self, ancestor: "Tenant", request: Usage) -> Usage:
        """How much the usage of an ancestor, or its own, would change with the request."""
        for tenant in self.path[: self.path.index(ancestor)]:
            request = tenant.passed_up(request)
        return request

    def reachable(self, resource: str) -> float:
        """Its ceilings for a resource, summed over flavors: the most that it can lend its children."""
        amount = self._reachable.get(resource)
        if amount is None:
            amount = sum(self.ceiling(pair) for pair in self.root.quota if pair[1] == resource)
            self._reachable[resource] = amount
        return amount

    def share(self) -> float:
        """In thousandths, the largest part of any lendable resource that it borrows, over its weight."""
        if self._share is None:
            self._share = self.share_after({})
        return self._share

    def highest_share(self) -> float:
        """Among its children."""
        if self._highest_share is None:
            self._highest_share = max((child.share() for child in self.children), default=0)
        return self._highest_share

    def share_after(self, change: Usage) -> float:
        if self.parent is None:
            return 0
        usage = self.usage
        borrowed: dict[str, float] = {}
        for pair in usage.keys() | change.keys():
            over = usage.get(pair, 0) + change.get(pair, 0) - self.quota.get(pair, 0)
            if over > 0:
                borrowed[pair[1]] = borrowed.get(pair[1], 0) + over
        largest = 0.0
        for resource, amount in borrowed.items():
            if lendable := self.parent.reachable(resource):
                largest = max(largest, 1000 * amount / lendable)
        weight = self.limits.weight
        return largest / weight if weight else largest and WEIGHTLESS * (1 + largest)


def rivals(one: Tenant, other: Tenant) -> tuple[Tenant, Tenant]:
    """For two queues of one tree, their ancestors (or themselves) just below the common one."""
    for ours, theirs in zip(reversed(one.path), reversed(other.path), strict=False):
        if ours is not theirs:
            return ours, theirs
    raise ValueError(f"{one.name} is not a rival of {other.name}")
