"""All nodes as rows of a table, so that a filter is a mask and a score is a vector."""

from collections import deque
from collections.abc import Iterator
from typing import Any
from weakref import WeakSet, WeakValueDictionary

import numpy as np
from numpy.typing import DTypeLike, NDArray

from muster.model.node import Node, Taint, Toleration, untolerated
from muster.model.selectors import NodeSelector, NodeSelectorTerm, Requirement, Selector

Mask = NDArray[np.bool_]
Scores = NDArray[np.floating[Any]]
Counts = NDArray[np.integer[Any]]

_RECENT_LABELS = 64


class Column:
    """A value for each row, or for each code of a label. `values` is replaced when the table grows."""

    __slots__ = ("__weakref__", "fill", "values")

    def __init__(self, size: int, dtype: DTypeLike, fill: float) -> None:
        self.fill = fill
        self.values: NDArray[Any] = np.full(size, fill, dtype)


class Label:
    """One node label as small integers: `codes.values[row]`, or -1 where the node lacks it.

    Codes are below the table's size. A code keeps its meaning for as long as a node has that value
    and you keep this object.
    """

    __slots__ = ("__weakref__", "_free", "_users", "code_of", "codes")

    def __init__(self, codes: Column) -> None:
        self.codes = codes
        self.code_of: dict[str, int] = {}
        self._users: dict[int, int] = {}
        self._free: list[int] = []

    def _change(self, row: int, old: str | None, new: str | None) -> None:
        if old is not None:
            code = self.code_of[old]
            self._users[code] -= 1
            if not self._users[code]:
                del self._users[code], self.code_of[old]
                self._free.append(code)
        code = -1
        if new is not None:
            if new not in self.code_of:
                self.code_of[new] = self._free.pop() if self._free else len(self.code_of)
            code = self.code_of[new]
            self._users[code] = self._users.get(code, 0) + 1
        self.codes.values[row] = code


class Nodes:
    """Every array has `size` entries. Rows outside `present` are spare, or hold pods of a missing node."""

    def __init__(self) -> None:
        self.size = 16
        # Changes whenever a node is added, changed or removed.
        self.revision = 0
        self._columns: WeakSet[Column] = WeakSet()
        self._present = self.column(np.bool_)
        self._usable = self.column(np.bool_)
        self._at: list[Node | None] = []
        self._rows: dict[str, int] = {}
        self._count = 0
        self._labels: WeakValueDictionary[str, Label] = WeakValueDictionary()
        self._recent_labels: deque[Label] = deque(maxlen=_RECENT_LABELS)
        self._tainted: dict[Taint, set[int]] = {}

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Node]:
        return (node for node in self._at if node is not None)

    @property
    def present(self) -> Mask:
        """The rows that have a node. Do not change it."""
        return self._present.values

    @property
    def usable(self) -> Mask:
        """The nodes that the config's `nodeSelector` gives to this scheduler. Do not change it."""
        return self._usable.values

    def get(self, name: str) -> Node | None:
        row = self._rows.get(name)
        return None if row is None else self._at[row]

    def at(self, row: int) -> Node | None:
        return self._at[row] if row < len(self._at) else None

    def row(self, name: str) -> int:
        """The row of a node that exists, or that a placement names."""
        return self._rows[name]

    def mask(self, *names: str) -> Mask:
        """A new mask with only these nodes set."""
        mask = np.zeros(self.size, np.bool_)
        mask[[self._rows[name] for name in names if name in self._rows]] = True
        return mask

    def column(self, dtype: DTypeLike, fill: float = 0) -> Column:
        """An array of your own that grows with the table. A row may later be given to another node."""
        column = Column(self.size, dtype, fill)
        self._columns.add(column)
        return column

    def label(self, key: str) -> Label:
        label = self._labels.get(key)
        if label is None:
            label = self._labels[key] = Label(self.column(np.intp, -1))
            self._recent_labels.append(label)
            for row, node in enumerate(self._at):
                if node is not None and key in node.labels:
                    label._change(row, None, node.labels[key])
        return label

    def matching(self, selector: Selector | NodeSelectorTerm | NodeSelector) -> Mask:
        """A new mask of the nodes that the selector matches."""
        if isinstance(selector, NodeSelector):
            mask = self.mask()
            for term in selector.node_selector_terms:
                mask |= self.matching(term)
        elif isinstance(selector, NodeSelectorTerm):
            if not selector.usable:
                return self.mask()
            mask = self.matching(Selector(selector.match_expressions))
            for field in selector.match_fields:
                if field.key != "metadata.name":
                    mask &= field.accepts("")
                else:
                    mask &= self.mask(*field.values) ^ (field.operator == "NotIn")
        else:
            mask = self.present.copy()
            for requirement in selector.requirements:
                mask &= self._meeting(requirement)
        return mask

    def untolerated(self, tolerations: tuple[Toleration, ...], *effects: str) -> Counts:
        """For each node, how many of its taints with these effects are not tolerated."""
        counts = np.zeros(self.size, np.int32)
        for taint in untolerated((taint for taint in self._tainted if taint.effect in effects), tolerations):
            counts[list(self._tainted[taint])] += 1
        return counts

    def _meeting(self, requirement: Requirement) -> Mask:
        label = self.label(requirement.key)
        # The last entry stands for a missing label, which is where the code -1 points.
        by_code = np.empty(self.size + 1, np.bool_)
        if requirement.operator in ("Gt", "Lt"):
            values = list(label.code_of)
        else:
            # The other operators judge all values that they do not list alike, and no label has a space.
            by_code[:] = requirement.accepts(" ")
            values = [value for value in requirement.values if value in label.code_of]
        for value in values:
            by_code[label.code_of[value]] = requirement.accepts(value)
        by_code[-1] = requirement.accepts(None)
        meeting: Mask = by_code[label.codes.values]
        return meeting
