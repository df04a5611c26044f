"""The rules of leader election, with no I/O and with the time passed in."""

import math
from typing import Any

from muster.model.config import LeaderElectionConfig
from muster.model.objects import timestamp

Record = dict[str, Any]


class Lease:
    """One replica's knowledge of the Lease. `now` is always its own monotonic clock.

    Another holder's time runs from when its record was last seen to change, and ours from before our
    last renewal was sent. So clocks need not agree, and a leader stops before a standby can start.
    """

    def __init__(self, name: str, identity: str, config: LeaderElectionConfig) -> None:
        self.name = name
        self.identity = identity
        self.record: Record | None = None
        self.holder = ""
        self.deadline = -math.inf
        self._config = config
        self._expires = -math.inf

    @property
    def version(self) -> str:
        return str(self.record["metadata"]["resourceVersion"]) if self.record else ""

    def held(self, now: float) -> bool:
        return now < self.deadline

    def observe(self, record: Record | None, now: float) -> None:
        """`record` was just read. A Lease that was deleted still belongs to its holder until it runs out."""
        spec = (record or {}).get("spec") or {}
        if record is None:
            if self.record is not None and self.holder:  # The holder may have renewed it unseen.
                self._expires = now + self._duration(self.record.get("spec") or {})
        elif self.record is None or spec != self.record.get("spec"):
            self.holder = spec.get("holderIdentity") or ""
            self._expires = now + self._duration(spec)
        self.record = record
        if self.holder not in ("", self.identity):
            self.deadline = -math.inf

    def available(self, now: float) -> bool:
        return self.holder in ("", self.identity) or now >= self._expires

    def claim(self, wall: float) -> Record:
        """The record that takes or renews the Lease. It carries the version read, so only one writer wins."""
        record = self.record or {
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {"name": self.name},
        }
        spec = dict(record.get("spec") or {})
        moment = timestamp(wall, micro=True)
        if spec.get("holderIdentity") != self.identity:
            spec["acquireTime"] = moment
            spec["leaseTransitions"] = (spec.get("leaseTransitions") or 0) + (self.record is not None)
        spec["holderIdentity"] = self.identity
        spec["leaseDurationSeconds"] = self._config.lease_duration_seconds
        spec["renewTime"] = moment
        return {**record, "spec": spec}

    def claimed(self, record: Record, sent_at: float) -> None:
        self.record, self.holder = record, self.identity
        self.deadline = sent_at + self._config.renew_deadline_seconds

    def release(self) -> Record | None:
        """Stops holding at once. Returns the record that tells the others, if the Lease is still ours."""
        self.deadline = -math.inf
        if self.record is None or self.holder != self.identity:
            return None
        return {
            **self.record,
            "spec": {**self.record["spec"], "holderIdentity": "", "leaseDurationSeconds": 1},
        }

    def _duration(self, spec: Record) -> float:
        return float(spec.get("leaseDurationSeconds") or self._config.lease_duration_seconds)
