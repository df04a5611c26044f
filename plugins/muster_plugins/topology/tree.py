"""The domains of a network as arrays, so that counting by domain is one pass over the nodes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from muster.framework import Counts, Mask, Nodes

HOSTNAME = "kubernetes.io/hostname"

Array = NDArray[Any]
Path = tuple[str, ...]


class Tree:
    """Level 0 is the whole network, and level 1 the widest that has a name.

    A domain is a path of values, so racks of one name in two blocks are two racks. The domains of each level
    are numbered in the order of their paths, so the children of a domain have consecutive numbers.
    """

    def __init__(self, levels: Sequence[str], paths: Mapping[int, Path], size: int) -> None:
        """`paths` has the rows of the nodes that belong to it."""
        self.levels = ("", *levels)
        self.depth = len(levels)
        self.size = size
        self.rows = np.fromiter(paths, np.intp, len(paths))
        # For each level: its domains' paths; each row's domain, or -1; and each domain's parent.
        self.paths: list[list[Path]] = []
        self.codes: list[Array] = []
        self.parents: list[Array] = []
        above: dict[Path, int] = {(): 0}
        for level in range(self.depth + 1):
            own = [path[:level] for path in paths.values()]
            numbers = {path: number for number, path in enumerate(sorted(set(own)))}
            codes = np.full(size, -1, np.intp)
            codes[self.rows] = [numbers[path] for path in own]
            self.paths.append(list(numbers))
            self.codes.append(codes)
            self.parents.append(np.array([above[path[:-1]] for path in numbers], np.intp))
            above = numbers
        # Other names that levels go by.
        self.aliases: dict[str, int] = {}

    @classmethod
    def of_labels(cls, levels: Sequence[str], nodes: Nodes) -> "Tree":
        paths = {
            nodes.row(node.name): tuple(node.labels[key] for key in levels)
            for node in nodes
            if all(key in node.labels for key in levels)
        }
        return cls(levels, paths, nodes.size)

    def level(self, name: str) -> int | None:
        return self.levels.index(name) if name in self.levels else self.aliases.get(name)

    def noun(self, level: int) -> str:
        """What people call a domain of this level: "rack" for example.com/rack."""
        name = self.levels[level]
        return "node" if name == HOSTNAME else name.rpartition("/")[2] or "topology"

    def name(self, level: int, domain: int) -> str:
        return "/".join(self.paths[level][domain])

    def mask(self, level: int, domain: int) -> Mask:
        mask: Mask = self.codes[level] == domain
        return mask

    def around(self, level: int, rows: Sequence[int]) -> Mask:
        """The nodes that share a domain of this level with any of the rows."""
        wanted = np.zeros(len(self.paths[level]) + 1, np.bool_)
        wanted[self.codes[level][list(rows)]] = True
        wanted[-1] = False
        mask: Mask = wanted[self.codes[level]]
        return mask

    def sums(self, counts: Counts, sizes: Mapping[int, int] = {}) -> list[Array]:
        """For each level, the counts by domain. `sizes` rounds those of some levels down to whole slices."""
        sums: list[Array] = []
        codes, values = self.codes[-1][self.rows], counts[self.rows]
        for level in range(self.depth, -1, -1):
            values = np.bincount(codes, values, len(self.paths[level])).astype(np.int64)
            if level in sizes:
                values -= values % sizes[level]
            sums.append(values)
            codes = self.parents[level]
        return sums[::-1]

    def children(self, level: int, domain: int) -> range:
        return range(*np.searchsorted(self.parents[level + 1], (domain, domain + 1)).tolist())

    def ancestors(self, level: int, domains: Array) -> list[Array]:
        """For each level from the top down to this one, the domains that these lie in."""
        line = [domains]
        for each in range(level, 0, -1):
            line.append(self.parents[each][line[-1]])
        return line[::-1]
