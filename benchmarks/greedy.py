"""The baseline for placement by levels: the greedy method that Kueue documents, as a plugin."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from muster.framework import RANKED, Option, Plugin, Rejection, Unit

Path = tuple[str, ...]

_FULL = Rejection("node(s) were outside its domain")


def assign(room: dict[Path, int], count: int, level: int, *, required: bool) -> list[Path] | None:
    """A host for each pod. Level 1 is the widest. The tightest domain that fits, then level by level."""
    depth = len(next(iter(room)))
    sums: list[dict[Path, int]] = [{} for _ in range(depth + 1)]
    for path, free in room.items():
        for at, own in enumerate(sums):
            own[path[:at]] = own.get(path[:at], 0) + free
    for at in (level,) if required else range(level, -1, -1):
        if fitting := [path for path, free in sums[at].items() if free >= count]:
            chosen = {min(fitting, key=lambda path: (sums[at][path], path)): count}
            for below in sums[at + 1 :]:
                chosen = _best_fit({path: free for path, free in below.items() if path[:-1] in chosen}, count)
            return [path for path in sorted(chosen) for _ in range(chosen[path])]
    return None


def _best_fit(room: dict[Path, int], count: int) -> dict[Path, int]:
    """The largest first. The last is the tightest that holds the rest."""
    left, chosen = sorted(room, key=lambda path: (-room[path], path)), {}
    while room[left[0]] < count:
        chosen[left[0]] = room[left[0]]
        count -= room[left.pop(0)]
    last = min((path for path in left if room[path] >= count), key=lambda path: (room[path], path))
    return chosen | {last: count}


def plugin(levels: Sequence[str]) -> type[Plugin[Any]]:
    class Greedy(Plugin[Any]):
        """It takes the place of the built-in plugin. Lone pods go by best fit, as they do in Kueue."""

        position = 490

        def admit(self, unit: Unit, option: Option) -> Iterable[Option]:
            if RANKED not in option.notes:
                return (option,)
            nodes, first = self.cluster.nodes, option.members[0]
            asked = option.notes[RANKED][0].requests[0].topology
            counts = self.cluster.copies(first.pod) * self.cluster.planning[0]
            if first.nodes is not None:
                counts = counts * first.nodes
            room = {tuple(n.labels[key] for key in levels): int(counts[nodes.row(n.name)]) for n in nodes}
            level = levels.index(asked.key) + 1
            hosts = assign(room, len(option.members), level, required=bool(asked.required))
            if hosts is None:
                # It must fail on the nodes, for room to be held for it.
                full = np.asarray(counts == 0)
                return (option._replace(members=tuple(each.within(full, _FULL) for each in option.members)),)
            members = zip(option.members, hosts, strict=True)
            return (option._replace(members=tuple(m.within(nodes.mask(at[-1]), _FULL) for m, at in members)),)

    return Greedy
