"""The JobReport: a row for each job of one namespace, which the leader stores for `muster jobs` to read."""

import re
import zlib
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import msgspec

from muster.model.objects import Fields, Kind, Object, timestamp
from muster.model.quantity import QuantityError, to_amount

State = Literal["Waiting", "Starting", "Running", "Stopping", "Suspended"]

# The reason of work that muster has not tried yet.
NOT_TRIED = "NotTriedYet"
MAX_ROWS = 50_000

# Stored as base64, this stays below etcd's limit of 1.5 MiB.
_MAX_PACKED_BYTES = 900_000
_MAX_UNPACKED_BYTES = 256 << 20
_GZIP = 16 + zlib.MAX_WBITS
_GPU = re.compile(r"[^/]+/(.*gpu|mig-.+)|.*(gpu|mig).*\.deviceclass\.resource\.k8s\.io/devices")


class JobRow(Fields, frozen=True, omit_defaults=True):
    namespace: str
    kind: str
    name: str
    # A `State`. A later release may add others.
    state: str
    created: float
    user: str
    # Its LocalQueue, and the ClusterQueue that this leads to.
    queue: str = ""
    cluster_queue: str = ""
    reason: str = ""
    message: str = ""
    # From 1, among the `line_length` that wait in its ClusterQueue, or else among all that have none.
    position: int | None = None
    line_length: int = 0
    projected_start: float | None = None
    gpus: float = 0
    priority: int = 0
    # Numbers of pods.
    running: int = 0
    waiting: int = 0
    # Who took its room, and why.
    preempted: str = ""

    @property
    def order(self) -> tuple[bool, str, float, float, str, str]:
        """What has started goes first, and then each queue's line."""
        waits = self.state in ("Waiting", "Suspended")
        return waits, self.cluster_queue, self.position or float("inf"), self.created, self.kind, self.name

    def as_json(self) -> dict[str, Any]:
        """As commands print it."""
        return {
            "namespace": self.namespace,
            "kind": self.kind,
            "name": self.name,
            "queue": self.queue,
            "clusterQueue": self.cluster_queue,
            "user": self.user,
            "state": self.state,
            "reason": self.reason,
            "message": self.message,
            "position": self.position,
            "lineLength": self.line_length or None,
            "projectedStart": self.projected_start and timestamp(self.projected_start),
            "preempted": self.preempted,
            "gpus": self.gpus if self.gpus % 1 else int(self.gpus),
            "priority": self.priority,
            "runningPods": self.running,
            "waitingPods": self.waiting,
            "created": timestamp(self.created),
        }


class ReportHeader(Object, frozen=True):
    # Of the rows, so that a new leader writes only what differs.
    digest: str = ""


class JobReport(ReportHeader, frozen=True):
    scheduler_names: tuple[str, ...] = ()
    # When the rows were made, in seconds since the epoch.
    time: float = 0
    count: int = 0
    # Gzipped JSON. The API server takes ten times as long over the same rows as fields.
    rows: bytes = b""

    def unpack(self) -> list[JobRow]:
        """There are fewer than `count` if they did not all fit. Raises ValueError."""
        try:
            text = zlib.decompressobj(_GZIP).decompress(self.rows, _MAX_UNPACKED_BYTES)
            return msgspec.json.decode(text, type=list[JobRow])
        except (zlib.error, msgspec.DecodeError) as error:
            raise ValueError(f"the JobReport {self.metadata.key} is damaged: {error}") from None


JOB_REPORT = Kind("muster.dev/v1alpha1", "JobReport", "jobreports", ReportHeader, optional=True)


def pack(rows: Sequence[JobRow]) -> bytes:
    """As many of the first rows as one object has room for."""
    rows = rows[:MAX_ROWS]
    while len(packed := zlib.compress(msgspec.json.encode(rows), 1, _GZIP)) > _MAX_PACKED_BYTES:
        rows = rows[: int(0.9 * len(rows) * _MAX_PACKED_BYTES / len(packed))]
    return packed


def gpus_in(amounts: Mapping[str, float]) -> float:
    return sum(amount for name, amount in amounts.items() if "/" in name and _GPU.fullmatch(name))


def gpus_in_template(template: Mapping[str, Any]) -> float:
    """Extended resources are always given as limits. A template that makes no sense has none."""
    try:
        containers = template["spec"]["containers"]
        limits = ((each.get("resources") or {}).get("limits") or {} for each in containers)
        return sum(gpus_in({name: to_amount(name, n) for name, n in each.items()}) for each in limits)
    except (AttributeError, KeyError, TypeError, QuantityError):
        return 0
