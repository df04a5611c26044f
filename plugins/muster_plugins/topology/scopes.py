"""The pods that share a topology request, in the order of their ranks."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

from muster.framework import Cluster, Mask, Member, RankedPod, Rejection, Topology, labels
from muster_plugins.topology.network import Invalid, Network
from muster_plugins.topology.tree import Tree


class Seat(NamedTuple):
    """A member to be placed, or a sibling with the row of its node."""

    ranked: RankedPod
    member: Member | None
    row: int = -1
    # Its rank in the whole scope. None for a replacement that has no rank, and so may fill any gap.
    position: int | None = None


@dataclass(slots=True)
class Scope:
    # None if nothing is asked for these pods together.
    tree: Tree | None
    members: list[Seat]
    placed: list[Seat]
    # All lie in one domain of the level `required`, and had better in one of `preferred`. 0 is no limit.
    required: int = 0
    preferred: int = 0
    # By level, the size of the slices that must each lie in one domain.
    sizes: dict[int, int] = field(default_factory=dict)
    # Whether to seek the fewest domains. If not, scores choose the nodes, and the ranks are put in order.
    compact: bool = True
    # Its size is not known, so it needs room to grow.
    growing: bool = False
    domain: str | None = None
    # If some have a request of their own too, each member is in one of these.
    parts: list["Scope"] = field(default_factory=list)

    @property
    def pods(self) -> list[Member]:
        return [seat.member for seat in self.members if seat.member]

    @property
    def slice_size(self) -> int:
        return max(self.sizes.values(), default=1)

    def walk(self) -> Iterator["Scope"]:
        yield self
        for part in self.parts:
            yield from part.walk()

    def anchor(self) -> tuple[Mask, Rejection] | None:
        """The required domain, if it is settled."""
        tree, level = self.tree, self.required
        if tree is None or not level:
            return None
        taken = Counter(code for seat in self.placed if (code := int(tree.codes[level][seat.row])) >= 0)
        if taken:
            domain = taken.most_common(1)[0][0]
            mask, name = tree.mask(level, domain), tree.name(level, domain)
        elif self.domain is not None:
            mask, name = tree.codes[0] < -1, self.domain
            for domain, path in enumerate(tree.paths[level]):
                if path[-1] == name:
                    mask |= tree.mask(level, domain)
        else:
            return None
        return mask, Rejection(f"node(s) were outside the group's {tree.levels[level]} domain, {name}")

    def slices(self) -> list["Scope"]:
        """Its widest slices that have members to place, each as a scope that requires their level."""
        level, size = min(self.sizes), self.slice_size
        inner = {at: each for at, each in self.sizes.items() if at != level}
        found: dict[int, Scope] = {}
        for seat in self.members:
            index = (seat.position or 0) // size
            found.setdefault(index, Scope(self.tree, [], [], level, sizes=inner)).members.append(seat)
        for seat in self.placed:
            if own := found.get((seat.position or 0) // size):
                own.placed.append(seat)
        return list(found.values())

    def only(self, uids: set[str]) -> "Scope":
        parts = (part.only(uids) for part in self.parts)
        members = [seat for seat in self.members if seat.ranked.pod.uid in uids]
        return replace(self, members=members, parts=[part for part in parts if part.members])


class Scopes:
    """Reads the requests of one option. Raises `Invalid`."""

    def __init__(self, cluster: Cluster, network: Network) -> None:
        self._cluster = cluster
        self._network = network
        self.warnings: dict[str, None] = {}

    def read(self, members: Sequence[Member], ranked: Iterable[RankedPod]) -> Scope:
        by_uid, nodes = {member.pod.uid: member for member in members}, self._cluster.nodes
        seats = [
            Seat(each, None, nodes.row(each.node)) if each.node else Seat(each, by_uid[each.pod.uid])
            for each in ranked
            if (nodes.get(each.node) if each.node else each.pod.uid in by_uid)
        ]
        root = Scope(None, *_split(seats), parts=self._parts(seats, 0, None))
        return root.parts[0] if len(root.parts) == 1 else root

    def _parts(self, seats: Sequence[Seat], depth: int, tree: Tree | None) -> list[Scope]:
        by_key: dict[str | None, list[Seat]] = {}
        for seat in seats:
            requests = seat.ranked.requests
            by_key.setdefault(requests[depth].key if depth < len(requests) else None, []).append(seat)
        rest = by_key.pop(None, [])
        parts = [self._scope(own, depth) for own in by_key.values() if any(seat.member for seat in own)]
        # The largest has the fewest domains to choose from.
        parts.sort(key=lambda part: -len(part.members))
        if any(seat.member for seat in rest) and (parts or not depth):
            parts.append(Scope(tree, *_split(self._in_order(rest, 0))))
        return parts

    def _scope(self, seats: list[Seat], depth: int) -> Scope:
        first = next(seat for seat in seats if seat.member)
        assert first.member is not None
        request = first.ranked.requests[depth]
        topology, pods = request.topology, len(seats) if request.pods is None else request.pods
        if topology.problem:
            raise Invalid(topology.problem)
        names = topology.levels
        try:
            tree, levels, warning = self._network.find(names, first.member.pod)
        except Invalid as unknown:
            # Another flavor may have the level, but there is only one tree of HyperNodes.
            if topology.slices or not topology.preferred.startswith(labels.VOLCANO_TIER_NAME):
                raise
            self.warnings[str(unknown)] = None
            return Scope(None, *_split(seats))
        if lacking := self._lacking(tree, names):
            warning = f"no node has the label {lacking}"
            if lacking != topology.preferred:
                self._network.check_known(lacking)
        if warning:
            self.warnings[warning] = None
        own = levels.pop(0) if topology.key else 0
        scope = Scope(tree, *_split(self._in_order(seats, pods)), domain=request.domain)
        scope.required, scope.preferred = (own, 0) if topology.required else (0, own)
        scope.compact, scope.growing = bool(names), not pods
        scope.parts = self._parts(seats, depth + 1, tree)
        if topology.slices:
            _check_layers(topology, [own, *levels])
            self._slice(scope, pods, dict(zip(levels, (each.size for each in topology.layers), strict=True)))
        return scope

    def _lacking(self, tree: Tree, names: Sequence[str]) -> str | None:
        nodes = self._cluster.nodes
        unused = (name for name in (*names, *tree.levels[1:]) if not nodes.label(name).code_of)
        return next(unused, None) if len(nodes) and not len(tree.rows) else None

    def _slice(self, scope: Scope, pods: int, sizes: dict[int, int]) -> None:
        size, seats = max(sizes.values()), [*scope.members, *scope.placed]
        if scope.parts:
            raise Invalid(
                "slices are asked for the whole gang, and some of its members have a topology of their own"
            )
        roles = Counter(_role(seat) for seat in seats)
        leaders = {
            role
            for role, count in roles.items()
            if count == 1 and len(roles) > 1 and role != roles.most_common(1)[0][0]
        }
        if pods % size and leaders and (pods - len(leaders)) % size == 0:
            # A leader or launcher beside whole slices of workers is in none of them.
            pods -= len(leaders)
            workers = self._in_order([seat for seat in seats if _role(seat) not in leaders], pods)
            others = [seat for seat in seats if _role(seat) in leaders]
            parts = [Scope(scope.tree, *_split(own)) for own in (workers, others)]
            scope.parts = [part for part in parts if part.members]
            scope = parts[0]
        if pods % size and not scope.placed and len(scope.members) < pods + -pods % size:
            raise Invalid(f"the slice size {size} does not divide the number of pods, {pods}")
        scope.sizes = sizes
        if scope.placed and scope.members and scope.members[0].position is None:
            self._fill_gaps(scope)

    def _in_order(self, seats: Sequence[Seat], pods: int) -> list[Seat]:
        ranks = [seat.ranked.rank for seat in seats if seat.ranked.rank is not None]
        if len(ranks) == len(seats):
            starts = dict.fromkeys((seat.ranked.role for seat in seats), 0)
            if len(set(ranks)) < len(ranks):
                starts = _one_after_another(seats)
            positions = [starts[seat.ranked.role] + rank for seat, rank in zip(seats, ranks, strict=True)]
            if seats and len(set(positions)) == len(positions):
                # Some operators count from 1.
                base = min(positions) > 0 and max(positions) == pods
                self._warn_of_range(seats, max(pods, len(seats)) + base)
                numbered = (
                    seat._replace(position=at - base) for seat, at in zip(seats, positions, strict=True)
                )
                return sorted(numbered, key=lambda seat: seat.position or 0)
        self._warn_of_repeats(seats)
        ordered = sorted(
            seats, key=lambda seat: (seat.ranked.rank is None, seat.ranked.role, seat.ranked.rank)
        )
        started = any(seat.member is None for seat in seats)
        return [seat._replace(position=None if started else index) for index, seat in enumerate(ordered)]

    def _warn_of_range(self, seats: Sequence[Seat], end: int) -> None:
        """Only of ranks that people write. A Job's indexes may go far beyond the pods that it has at once."""
        last = max(seats, key=lambda seat: seat.ranked.rank or 0).ranked
        starts = all(seat.member for seat in seats) and len(seats) > 1
        if starts and (last.rank or 0) >= end and labels.RANK in last.pod.shape.labels:
            self.warnings[
                f"{last.pod.name} has rank {last.rank} among {len(seats)} pods, so some ranks are missing"
            ] = None

    def _warn_of_repeats(self, seats: Sequence[Seat]) -> None:
        names: dict[tuple[str, int], str] = {}
        for (pod, _, role, rank, _), *_ in seats:
            if rank is not None and (other := names.setdefault((role, rank), pod.name)) != pod.name:
                text = f"rank {rank} is repeated, by {other} and {pod.name}"
                self.warnings[f"{text}, so neighbours in rank may not be neighbours in the network"] = None
                return

    def _fill_gaps(self, scope: Scope) -> None:
        """Without ranks, the slices are read from where the siblings are. A replacement fills any gap."""
        tree = scope.tree
        assert tree is not None
        siblings = sorted(scope.placed, key=lambda seat: tree.codes[-1][seat.row])
        scope.placed, gaps, position = [], [], 0
        for seat, following in pairwise([*siblings, None]):
            assert seat is not None
            scope.placed.append(seat._replace(position=position))
            position += 1
            for level, size in sorted(scope.sizes.items(), reverse=True):
                if following is None or tree.codes[level][seat.row] != tree.codes[level][following.row]:
                    gaps += [(level, seat.row, position + index) for index in range(-position % size)]
                    position += -position % size
        fits = self._cluster.copies(scope.pods[0].pod) > 0
        gaps.sort(key=lambda gap: not (fits & tree.around(gap[0], [gap[1]])).any())
        free = [gap[2] for gap in gaps] + list(range(position, position + len(scope.members)))
        scope.members = [seat._replace(position=at) for seat, at in zip(scope.members, free, strict=False)]


def _check_layers(topology: Topology, levels: Sequence[int]) -> None:
    layers = topology.layers
    if levels[1] < levels[0]:
        raise Invalid(f"the slices' level {layers[0].required} is wider than {topology.key}")
    for (wide, narrow), (above, below) in zip(pairwise(layers), pairwise(levels[1:]), strict=True):
        if below <= above:
            raise Invalid(
                f"slices go from wide to narrow, and {narrow.required} is not below {wide.required}"
            )
        if wide.size % narrow.size:
            raise Invalid(f"the slice size {narrow.size} does not divide the one before it, {wide.size}")


def _one_after_another(seats: Sequence[Seat]) -> dict[str, int]:
    """The position of each role's rank 0. A leader comes before its workers."""
    sizes: dict[str, int] = {}
    for seat in seats:
        sizes[seat.ranked.role] = max(sizes.get(seat.ranked.role, 0), (seat.ranked.rank or 0) + 1)
    starts, start = {}, 0
    for role in sorted(sizes, key=lambda role: (sizes[role] > 1, role)):
        starts[role], start = start, start + sizes[role]
    return starts


def _role(seat: Seat) -> tuple[str, bool]:
    return seat.ranked.role, seat.ranked.rank is None


def _split(seats: Sequence[Seat]) -> tuple[list[Seat], list[Seat]]:
    return [seat for seat in seats if seat.member], [seat for seat in seats if not seat.member]
