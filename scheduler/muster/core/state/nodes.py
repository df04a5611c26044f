"""The writing side of the node table, and the logs that tell caches which rows changed."""

from collections import deque
from collections.abc import Mapping
from itertools import islice

import numpy as np

from muster.framework.nodes import Nodes
from muster.model.node import Node

_LOG_LENGTH = 1024


class RowLog:
    __slots__ = ("position", "rows")

    def __init__(self) -> None:
        self.position = 0
        self.rows: deque[int] = deque(maxlen=_LOG_LENGTH)

    def touch(self, row: int) -> None:
        self.position += 1
        self.rows.append(row)

    def touch_all(self) -> None:
        self.position += _LOG_LENGTH + 1

    def since(self, position: int, limit: int = _LOG_LENGTH) -> set[int] | None:
        """The rows changed since then, or None if there are more than `limit` or it is not known."""
        behind = self.position - position
        if behind == 1:
            return {self.rows[-1]} if limit else None
        if behind > min(_LOG_LENGTH, limit * 8):
            return None
        rows = set(islice(reversed(self.rows), behind))
        return rows if len(rows) <= limit else None


class NodeTable(Nodes):
    def __init__(self, pool: Mapping[str, str]) -> None:
        super().__init__()
        self._pool = pool.items()
        self._spare: list[int] = []
        self.node_log = RowLog()
        # Changes to nodes and to the placements on them.
        self.room_log = RowLog()

    def in_pool(self, node: Node | None) -> bool:
        return node is not None and self._pool <= node.labels.items()

    def claim_row(self, name: str) -> int:
        row = self._rows.get(name)
        if row is None:
            if self._spare:
                row = self._spare.pop()
            else:
                row = len(self._at)
                self._at.append(None)
                if row == self.size:
                    self._grow()
            self._rows[name] = row
        return row

    def free_row(self, name: str) -> None:
        self._spare.append(self._rows.pop(name))

    def set(self, row: int, new: Node | None) -> None:
        old, self._at[row] = self._at[row], new
        self._count += (new is not None) - (old is not None)
        self._present.values[row] = new is not None
        self._usable.values[row] = self.in_pool(new)
        old_labels, new_labels = old.labels if old else {}, new.labels if new else {}
        if old_labels != new_labels:
            for key, label in self._labels.items():
                if old_labels.get(key) != new_labels.get(key):
                    label._change(row, old_labels.get(key), new_labels.get(key))
        for taint in set(old.taints) if old else ():
            self._tainted[taint].discard(row)
            if not self._tainted[taint]:
                del self._tainted[taint]
        for taint in new.taints if new else ():
            self._tainted.setdefault(taint, set()).add(row)
        self.revision += 1
        self.node_log.touch(row)
        self.room_log.touch(row)

    def _grow(self) -> None:
        # Every vector operation pays for spare rows, so grow by little.
        extra = 16 + self.size // 16
        self.size += extra
        for column in self._columns:
            column.values = np.concatenate([column.values, np.full(extra, column.fill, column.values.dtype)])
        self.revision += 1
        self.node_log.touch_all()
        self.room_log.touch_all()
