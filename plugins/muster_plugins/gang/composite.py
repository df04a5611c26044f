"""The needs of a gang that is a tree of groups, as a CompositePodGroup describes one.

A group of pods is whole with `minCount` members, and a composite with `minGroupCount` whole children.
Each group of pods is counted as a subgroup, under the key `name/`.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, combinations, islice

import msgspec
from msgspec.structs import replace

from muster.framework import ChildGroup, Composite, Pod, PodGroupSpec, Role, Shape, Topology
from muster_plugins.gang.needs import Headcount, Lack, Needs, sizes_of

# Kubernetes' limit, which counts the root and the groups of pods.
MAX_DEPTH = 4
# So many choices of children are looked at, and so many that differ are tried.
_MAX_CHOICES = 128
_MAX_WAYS = 16

Way = list[Pod]


@dataclass(slots=True, eq=False)
class Branch:
    """The root, a composite or a group of pods."""

    # Unique in the tree. The root's is empty.
    key: str
    # Of members or children. 0 under the basic policy, where one is enough.
    declared: int
    topology: Topology
    disrupted_whole: bool
    # None for a group of pods.
    children: "list[Branch] | None" = None
    # The keys of the groups of pods at or below it.
    leaves: set[str] = field(default_factory=set)
    # No fewer pods make it whole.
    least: int = 0

    @property
    def minimum(self) -> int:
        return max(self.declared, 1)


def needs_of(spec: PodGroupSpec) -> Needs:
    return TreeNeeds(spec) if spec.composite else Needs(spec.min_count, spec.roles)


def as_started(composite: Composite, held: Mapping[str, int]) -> Composite:
    """Neither raising a minCount nor deleting a group that has ended may fail a gang that runs."""
    children = Counter(each.parent for each in (*composite.groups, *composite.composites))
    return Composite(
        min(composite.min_group_count, children[""]),
        tuple(
            replace(g, min_count=min(g.min_count, held.get(g.name, g.min_count))) for g in composite.groups
        ),
        tuple(replace(c, min_count=min(c.min_count, children[c.name])) for c in composite.composites),
    )


class TreeNeeds(Needs):
    def __init__(self, spec: PodGroupSpec) -> None:
        composite = spec.composite or Composite()
        super().__init__(1, [Role(g.name, sub_group_size=max(g.min_count, 1)) for g in composite.groups])
        self._below: dict[str, list[tuple[ChildGroup, bool]]] = {}
        for nested, entries in ((False, composite.groups), (True, composite.composites)):
            for each in entries:
                self._below.setdefault(each.parent, []).append((each, nested))
        # By the key of a group of pods, the branches from the root down to it.
        self.paths: dict[str, tuple[Branch, ...]] = {}
        self.root = Branch("", composite.min_group_count, spec.topology, spec.disruption_mode == "All", [])
        self._grow("", (self.root,))

    def _grow(self, name: str, path: tuple[Branch, ...]) -> None:
        parent = path[-1]
        parent.children = []
        for each, nested in self._below.pop(name, ()) if len(path) < MAX_DEPTH else ():
            key = each.name if nested else f"{each.name}/"
            child = Branch(key, each.min_count, each.topology, each.disruption_mode == "All")
            if nested:
                self._grow(each.name, (*path, child))
            else:
                child.leaves, child.least, self.paths[key] = {key}, child.minimum, (*path, child)
            parent.children.append(child)
            parent.leaves |= child.leaves
        parent.least = _cheapest(parent, [child.least for child in parent.children])

    @property
    def least(self) -> int:
        return self.root.least

    @property
    def minimums(self) -> dict[str, int]:
        return {role.name: role.sub_group_size for role in self.roles}

    def least_like(self, pod: Pod) -> int:
        return self.size(self.subgroup(pod)) or 1

    def count(self, members: int, by_key: Mapping[str, int]) -> "TreeCount":
        return TreeCount(self, members, by_key)

    def path(self, pod: Pod) -> tuple[Branch, ...]:
        return self.paths.get(self.subgroup(pod), ())

    def _read(self, shape: Shape) -> tuple[str, ...]:
        named = shape.spec.scheduling_group
        return (key,) if named and (key := f"{named.pod_group_name}/") in self.paths else ()


class TreeCount(Headcount):
    _needs: TreeNeeds

    @property
    def lack(self) -> Lack | None:
        root = self._needs.root
        short = self._short(root)
        return Lack(max(root.least - short, 0), root.least, groups=root.minimum) if short else None

    @property
    def broken(self) -> set[str]:
        """The groups of pods in each branch that has members, but too few."""
        begun = (each for each in self._incomplete(self._needs.root.children or ()) if self._has_any(each))
        return {key for each in begun for key in each.leaves}

    def ways(self, pods: Sequence[Pod], at_least: int = 0) -> list[Way]:
        """They may differ in size, as the groups do."""
        return self.ways_for(self._needs.root, pods)

    def ways_for(self, branch: Branch, pods: Sequence[Pod]) -> list[Way]:
        """Sets of the pods that each make the branch whole with no group to spare, the earliest first."""
        order = {pod.uid: index for index, pod in enumerate(pods)}
        sizes = dict(zip(order, sizes_of(pods), strict=True))
        return self._ways(branch, self._needs.by_subgroup(pods), order, sizes)

    def by_incomplete(self, pods: Iterable[Pod]) -> dict[Branch, list[Pod]]:
        """The pods that cannot start alone, by the widest branch that is not whole without them."""
        incomplete = set(self._incomplete([self._needs.root]))
        found: dict[Branch, list[Pod]] = {}
        for pod in pods:
            if branch := next((each for each in self._needs.path(pod) if each in incomplete), None):
                found.setdefault(branch, []).append(pod)
        return found

    def startable(self, pods: Sequence[Pod]) -> list[Pod]:
        """Those that would be in whole branches if all of them had a node."""
        stuck = {pod.uid for each in self.plus(pods).by_incomplete(pods).values() for pod in each}
        return [pod for pod in pods if pod.uid not in stuck]

    def falling(self, victims: Collection[Pod]) -> list[Branch]:
        """The branches that cannot go on, or may not, now that the victims are no longer counted."""
        hit = {branch for pod in victims for branch in self._needs.path(pod)}
        fallen = []

        def stands(branch: Branch) -> bool:
            if branch not in hit:
                return not self._short(branch)
            children = branch.children
            left = self._by_key[branch.key] if children is None else sum(map(stands, children))
            if falls := branch.disrupted_whole or left < branch.minimum:
                fallen.append(branch)
            return not falls

        stands(self._needs.root)
        return fallen

    def _short(self, branch: Branch) -> int:
        """The fewest more pods that would make it whole."""
        if branch.children is None:
            return self.missing(branch.key)
        return _cheapest(branch, list(map(self._short, branch.children)))

    def _has_any(self, branch: Branch) -> bool:
        return any(self._by_key[key] for key in branch.leaves)

    def _incomplete(self, branches: Iterable[Branch]) -> Iterator[Branch]:
        for branch in branches:
            if self._short(branch):
                yield branch
            else:
                yield from self._incomplete(branch.children or ())

    def _ways(
        self, branch: Branch, waiting: Mapping[str, Way], order: Mapping[str, int], sizes: Mapping[str, float]
    ) -> list[Way]:
        def size(way: Way) -> float:
            return sum(sizes[pod.uid] for pod in way)

        if branch.children is None:
            pods, missing = waiting.get(branch.key, []), self.missing(branch.key)
            smallest = sorted(pods, key=lambda pod: sizes[pod.uid])
            return _distinct([pods[:missing], smallest[:missing]]) if len(pods) >= missing else []
        incomplete = [child for child in branch.children if self._short(child)]
        more = branch.minimum - (len(branch.children) - len(incomplete))
        if more <= 0:
            return [[]]
        ready = {child: ways for child in incomplete if (ways := self._ways(child, waiting, order, sizes))}
        if len(ready) < more:
            return []
        # A child that has members already takes room, so it goes first.
        children = sorted(ready, key=lambda c: (not self._has_any(c), order[ready[c][0][0].uid]))
        # Of children that are alike no more than `more` are ever taken, so the rest add no choice.
        alike: Counter[object] = Counter()
        candidates = []
        for child in children:
            alike[kind := _likeness(ready[child][0])] += 1
            candidates += [ready[child]] * (alike[kind] <= more)
        choices = list(islice(combinations(candidates, more), _MAX_CHOICES))
        smallest_ways = sorted((min(ready[child], key=size) for child in children), key=size)[:more]
        firsts = (_joined(ways[0] for ways in choice) for choice in choices[1:])
        others = (
            _joined(ways[min(index, len(ways) - 1)] for ways in choices[0])
            for index in range(max(map(len, choices[0])))
        )
        return _distinct(chain(islice(others, 1), [_joined(smallest_ways)], firsts, others))


def _cheapest(parent: Branch, costs: list[int]) -> int:
    """A child that does not exist yet will need a pod at least."""
    return sum(sorted(costs)[: parent.minimum]) + max(parent.minimum - len(costs), 0)


def _joined(ways: Iterable[Way]) -> Way:
    return list(chain.from_iterable(ways))


def _distinct(ways: Iterable[Way]) -> list[Way]:
    found: dict[object, Way] = {}
    for way in ways:
        found.setdefault(_likeness(way), way)
        if len(found) == _MAX_WAYS:
            break
    return list(found.values())


def _likeness(way: Way) -> object:
    """Equal for sets of pods that differ only in the groups that they name."""
    for pod in way:
        if _likeness not in (derived := pod.shape.derived):
            derived[_likeness] = msgspec.msgpack.encode(replace(pod.shape.spec, scheduling_group=None))
    return frozenset(Counter(pod.shape.derived[_likeness] for pod in way).items())
