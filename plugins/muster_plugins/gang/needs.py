"""The one rule for what a group lacks: its minCount, each role's, and whole subgroups."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from copy import copy
from typing import NamedTuple, Self
from weakref import WeakKeyDictionary

from muster.framework import Pod, Role, Shape, labels

# So many kinds of member are each left out in turn, in case it is they that do not fit.
_MAX_KINDS = 6


class Needs:
    """Members are counted under keys: a role's name, or `role/values` for a subgroup."""

    def __init__(self, min_count: int, roles: Sequence[Role] = ()) -> None:
        self.min_count = min_count
        self.roles = tuple(roles)
        self._sizes = {role.name: role.sub_group_size or 1 for role in roles if _is_divided(role)}
        self._selectors = {role.name: role.label_selector.compile() for role in roles if role.label_selector}
        self._keys: WeakKeyDictionary[Shape, tuple[str, ...]] = WeakKeyDictionary()

    @property
    def least(self) -> int:
        """No fewer members can be enough. Roles with a selector may share members with others."""
        apart = sum(role.min_count for role in self.roles if not role.label_selector)
        return max(self.min_count, apart, *(role.min_count for role in self.roles))

    @property
    def minimums(self) -> dict[str, int]:
        """By role: what the status keeps of them, to hold an attempt to."""
        return {role.name: role.min_count for role in self.roles}

    def least_like(self, pod: Pod) -> int:
        """The fewest pods that the job of this one can start with."""
        return self.least

    def count(self, members: int, by_key: Mapping[str, int]) -> "Headcount":
        return Headcount(self, members, by_key)

    def keys(self, pod: Pod) -> tuple[str, ...]:
        if not self.roles:
            return ()
        if (keys := self._keys.get(pod.shape)) is None:
            keys = self._keys[pod.shape] = self._read(pod.shape)
        return keys

    def subgroup(self, pod: Pod) -> str:
        return next((key for key in self.keys(pod) if "/" in key), "")

    def size(self, key: str) -> int:
        """How many make this subgroup whole. 0 for any other key."""
        name, slash, _ = key.partition("/")
        return self._sizes.get(name, 0) if slash else 0

    def by_subgroup(self, pods: Iterable[Pod]) -> dict[str, list[Pod]]:
        found: dict[str, list[Pod]] = {}
        for pod in pods if self._sizes else ():
            if key := self.subgroup(pod):
                found.setdefault(key, []).append(pod)
        return found

    def putting_last(self, pods: Sequence[Pod], unwanted: Callable[[Pod], bool]) -> list[Pod]:
        """The unwanted go last, and their subgroups with them."""
        subgroups = self.by_subgroup(filter(unwanted, pods))
        return sorted(pods, key=lambda pod: unwanted(pod) or self.subgroup(pod) in subgroups)

    def _read(self, shape: Shape) -> tuple[str, ...]:
        marks = shape.labels
        own = marks.get(labels.ROLE) or shape.annotations.get(labels.VOLCANO_TASK)
        own = own or marks.get(labels.VOLCANO_TASK)
        keys, subgroups = [], []
        for role in self.roles:
            selector = self._selectors.get(role.name)
            if not (role.name == own if selector is None else selector.matches(marks)):
                continue
            if not _is_divided(role):
                keys.append(role.name)
            elif all(values := [marks.get(key, "") for key in role.match_label_keys]):
                subgroups.append(f"{role.name}/{','.join(values)}")
        return *keys, *subgroups[:1]


class Lack(NamedTuple):
    """In members. Without a role, it is the gang's own minCount that is not met."""

    has: int
    needs: int
    role: Role | None = None
    # For a composite, how many of its children must be whole.
    groups: int = 0

    @property
    def of(self) -> str:
        """What follows "members" in a message."""
        if self.role is None:
            return f" in {self.groups} whole group(s)" if self.groups else ""
        size = self.role.sub_group_size
        return f" of role {self.role.name}" + (f" in whole subgroups of {size}" if size > 1 else "")


class Headcount:
    """Some of a group's members, held against its needs."""

    def __init__(self, needs: Needs, members: int, by_key: Mapping[str, int]) -> None:
        self._needs = needs
        # Members of a subgroup that is not whole count neither here nor for its role.
        self._total = members
        self._by_role: Counter[str] = Counter()
        self._by_key: Counter[str] = Counter()
        for key, count in by_key.items():
            self._change(key, count)

    def plus(self, pods: Collection[Pod]) -> Self:
        return self._copy()._add(pods, 1)

    def minus(self, pods: Collection[Pod]) -> Self:
        return self._copy()._add(pods, -1)

    @property
    def lack(self) -> Lack | None:
        """The first need that is not met. Roles come first, since they say more."""
        for role in self._needs.roles:
            if self._lacks(role):
                return Lack(self._by_role[role.name], role.min_count, role)
        return Lack(self._total, self._needs.min_count) if self._total < self._needs.min_count else None

    def missing(self, subgroup: str) -> int:
        return max(self._needs.size(subgroup) - self._by_key[subgroup], 0)

    @property
    def broken(self) -> set[str]:
        """The subgroups that have members, but too few."""
        return {key for key, count in self._by_key.items() if 0 < count < self._needs.size(key)}

    def for_roles(self, pods: Sequence[Pod]) -> list[Pod]:
        """Those of the pods that would make up for what roles lack, as far as they can."""
        return self._copy()._fill(_smallest_first(pods), None)

    def ways(self, pods: Sequence[Pod], at_least: int = 0) -> list[list[Pod]]:
        """Smallest sets of the pods with which nothing would be lacking, the earliest pods first."""
        needs, orders = self._needs, [pods]
        kinds = Counter(id(pod.shape.spec) for pod in pods)
        if len(kinds) > 1:
            orders.append(_smallest_first(pods))
            for kind, _ in kinds.most_common(_MAX_KINDS):
                orders.append(needs.putting_last(pods, lambda pod: id(pod.shape.spec) == kind))  # noqa: B023
        found: dict[object, list[Pod]] = {}
        for order in orders:
            count = self._copy()
            chosen = count._fill(order, at_least)
            if count.lack is None and len(chosen) >= at_least:
                found.setdefault(frozenset(Counter(id(pod.shape.spec) for pod in chosen).items()), chosen)
        fewest = min(map(len, found.values()), default=0)
        return [way for way in found.values() if len(way) == fewest]

    def _fill(self, pods: Sequence[Pod], at_least: int | None) -> list[Pod]:
        """Count pods in for each role. With `at_least`, go on for minCount and to that many."""
        needs, broken = self._needs, self.broken
        subgroups = needs.by_subgroup(pods)
        hopeless = {key for key, members in subgroups.items() if len(members) < self.missing(key)}
        pods = [pod for pod in pods if needs.subgroup(pod) not in hopeless]
        pods.sort(key=lambda pod: needs.subgroup(pod) not in broken)
        chosen: dict[str, Pod] = {}

        def take_with_subgroup(pod: Pod) -> None:
            batch = [] if pod.uid in chosen else [pod]
            if missing := self.missing(key := needs.subgroup(pod)):
                batch += [other for other in subgroups[key] if other is not pod][: missing - 1]
            self._add(batch, 1)
            chosen.update((each.uid, each) for each in batch)

        # Subgroups first, since their members may serve other roles too.
        for role in sorted(needs.roles, key=lambda role: not _is_divided(role)):
            for pod in pods:
                if not self._lacks(role):
                    break
                key = needs.subgroup(pod)
                if role.name in needs.keys(pod) or (key.startswith(f"{role.name}/") and self.missing(key)):
                    take_with_subgroup(pod)
        for pod in pods:
            if at_least is None or (self._total >= needs.min_count and len(chosen) >= at_least):
                break
            take_with_subgroup(pod)
        return list(chosen.values())

    def _lacks(self, role: Role) -> bool:
        return self._by_role[role.name] < role.min_count

    def _copy(self) -> Self:
        other = copy(self)
        other._by_role, other._by_key = self._by_role.copy(), self._by_key.copy()
        return other

    def _add(self, pods: Collection[Pod], by: int) -> Self:
        self._total += by * len(pods)
        for pod in pods if self._needs.roles else ():
            for key in self._needs.keys(pod):
                self._change(key, by)
        return self

    def _change(self, key: str, by: int) -> None:
        before = self._by_key[key]
        after = self._by_key[key] = before + by
        if size := self._needs.size(key):
            self._by_role[key.partition("/")[0]] += size * ((after >= size) - (before >= size))
            self._total += before * (before < size) - after * (after < size)
        else:
            self._by_role[key] = after


def _is_divided(role: Role) -> bool:
    return bool(role.sub_group_size or role.match_label_keys)


def _smallest_first(pods: Sequence[Pod]) -> list[Pod]:
    return [pod for _, pod in sorted(zip(sizes_of(pods), pods, strict=True), key=lambda pair: pair[0])]


def sizes_of(pods: Sequence[Pod]) -> list[float]:
    """Each resource is measured by the most that any of them asks of it."""
    most: Counter[str] = Counter()
    for pod in pods:
        most |= Counter(pod.shape.requests)
    return [sum(n / most[name] for name, n in pod.shape.requests.items() if n) for pod in pods]
