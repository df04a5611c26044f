"""Which devices are taken: by placements, by allocated claims, and by writes that no watch has shown yet."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import msgspec

from muster.framework import Cluster, Fields, Ledger, NodeSelector, Placement, PlacementChanged, Shape
from muster_plugins.devices.api import CLAIM, Claim, DeviceId, Json
from muster_plugins.devices.supply import Supply

# How long the controller manager is trusted to free the devices of a pod that has gone.
RELEASE_SECONDS = 30


class _Result(Fields, frozen=True):
    driver: str = ""
    pool: str = ""
    device: str = ""
    admin_access: bool | None = None


class _Results(Fields, frozen=True):
    results: tuple[_Result, ...] = ()


class _Allocation(Fields, frozen=True):
    devices: _Results = _Results()
    node_selector: NodeSelector | None = None


@dataclass(frozen=True, slots=True)
class Grant:
    """The devices of one claim. A placement's choice is a tuple of these."""

    # Both are empty for the claim of an imagined pod.
    key: str
    uid: str
    allocation: Json
    # Those that nobody else may have, which leaves out admin access.
    devices: frozenset[DeviceId]
    nodes: NodeSelector | None

    @staticmethod
    def of(claim: Claim | None, allocation: Json) -> "Grant":
        read = msgspec.convert(allocation, _Allocation)
        devices = frozenset((r.driver, r.pool, r.device) for r in read.devices.results if not r.admin_access)
        key, uid = (claim.metadata.key, claim.metadata.uid) if claim else ("", "")
        return Grant(key, uid, allocation, devices, read.node_selector)


@dataclass(slots=True, eq=False)
class Write:
    """An allocation that was sent. It can follow only `version`, so any later one shows its fate."""

    grant: Grant
    version: int


class Account(Ledger):
    def __init__(self, cluster: Cluster, plugin: str, supply: Supply) -> None:
        super().__init__(cluster)
        self._plugin = plugin
        self._supply = supply
        self._claims = cluster.objects(CLAIM)
        # For each device that is not free, the number of reasons.
        self.taken: dict[DeviceId, int] = {}
        # By claim key: what its watch shows, and what has been sent since.
        self._allocated: dict[str, Grant] = {}
        self.writes: dict[str, list[Write]] = {}
        # The keys of the claims that have, or may have, each device on the server.
        self._owners: dict[DeviceId, list[str]] = {}
        # By claim UID, the placements that count on it.
        self._users: dict[str, dict[Placement, Grant]] = {}
        # By pod UID: the claims reserved for it, its real placement, and when it ended.
        self._reserved: dict[str, set[str]] = {}
        self._real: dict[str, Placement] = {}
        self._ended: dict[str, float] = {}
        # The pods that a what-if has removed, and the claims that would be released without them.
        self._absent: set[str] = set()
        self._lifted: set[str] = set()

    def counts(self, shape: Shape) -> bool:
        return bool(shape.spec.resource_claims)

    def grants(self, placement: Placement) -> tuple[Grant, ...]:
        grants: tuple[Grant, ...] = placement.choices.get(self._plugin, ())
        return grants

    def add(self, placement: Placement) -> None:
        for grant in self.grants(placement):
            self._take(grant.devices, 1)
            if grant.uid and not placement.held_for:
                self._users.setdefault(grant.uid, {})[placement] = grant
        if self._real.get(placement.pod.uid) is placement:
            self._set_absent(placement.pod.uid, False)

    def remove(self, placement: Placement) -> None:
        for grant in self.grants(placement):
            self._take(grant.devices, -1)
            if grant.uid and not placement.held_for:
                del self._users[grant.uid][placement]
                if not self._users[grant.uid]:
                    del self._users[grant.uid]
        if self._real.get(placement.pod.uid) is placement:
            self._set_absent(placement.pod.uid, True)

    def totals(self) -> object:
        return dict(self.taken)

    def validate(self) -> None:
        grants = [grant for placement in self.cluster.placements() for grant in self.grants(placement)]
        grants += (write.grant for writes in self.writes.values() for write in writes)
        grants += (Grant.of(c, c.status.allocation) for c in self._claims.values() if c.status.allocation)
        recount = dict(Counter(device for grant in grants for device in grant.devices))
        if recount != self.taken or self._absent:
            raise AssertionError(f"devices taken: {self.taken}; a recount gives {recount}")

    def placement_changed(self, event: PlacementChanged) -> None:
        """A pod that is really gone frees nothing until its claims say so."""
        old, new = event.old, event.new
        if old and self._real.get(uid := old.pod.uid) is old:
            del self._real[uid]
            self._set_absent(uid, False)
            if new is None and old.pod.node and uid in self._reserved:
                self._ended[uid] = self.cluster.now()
        if new and not new.held_for:
            self._real[new.pod.uid] = new
            self._set_absent(new.pod.uid, False)

    def claim_changed(self, key: str, old: Claim | None, new: Claim | None) -> list[Grant]:
        """Returns the writes that this version shows to have left nothing behind."""
        before = self._allocated.pop(key, None)
        grant = Grant.of(new, new.status.allocation) if new and new.status.allocation is not None else None
        if grant:
            self._allocated[key] = grant
            self._own(grant, 1)
        if before:
            self._own(before, -1)
        consumers = set(new.consumers if new else ())
        for uid in consumers:
            self._reserved.setdefault(uid, set()).add(key)
        for uid in set(old.consumers if old else ()) - consumers:
            self._reserved[uid].discard(key)
            if not self._reserved[uid]:
                del self._reserved[uid]
                self._ended.pop(uid, None)
        settled = [w for w in self.writes.get(key, ()) if new is None or new.version > w.version]
        for write in settled:
            self.forget(write)
        return [w.grant for w in settled if not (grant and grant.devices == w.grant.devices)]

    def sending(self, grant: Grant, version: int) -> Write:
        write = Write(grant, version)
        self.writes.setdefault(grant.key, []).append(write)
        self._own(grant, 1)
        return write

    def forget(self, write: Write) -> None:
        key = write.grant.key
        if write in self.writes.get(key, ()):
            self.writes[key].remove(write)
            if not self.writes[key]:
                del self.writes[key]
            self._own(write.grant, -1)

    def grant_of(self, claim: Claim, *, lasting: bool = False) -> Grant | None:
        """The devices that the claim has or is about to have; if `lasting`, even without its pods."""
        key = claim.metadata.key
        if key in self._allocated and (lasting or key not in self._lifted):
            return self._allocated[key]
        users = self._users.get(claim.metadata.uid)
        return next(iter(users.values())) if users else None

    def in_use(self, claim_uid: str) -> bool:
        """Whether a placement that this process made counts on the claim."""
        return claim_uid in self._users

    def consumers(self, claim: Claim) -> set[str]:
        """The UIDs of those who have the claim, or are about to."""
        planned = {placement.pod.uid for placement in self._users.get(claim.metadata.uid, ())}
        return planned | (set(claim.consumers) - self._absent)

    def owner(self, devices: Iterable[DeviceId], other_than: str = "") -> str | None:
        """A claim that has one of these devices on the server, or may have."""
        keys = (key for device in devices for key in self._owners.get(device, ()))
        return next((key for key in keys if key != other_than), None)

    def ended(self) -> list[str]:
        """The pods that ended a moment ago, and whose claims have not been released yet."""
        since = self.cluster.now() - RELEASE_SECONDS
        self._ended = {uid: when for uid, when in self._ended.items() if when > since}
        return list(self._ended)

    @contextmanager
    def released(self, uids: list[str]) -> Iterator[None]:
        """As if the controller manager had dealt with these ended pods."""
        for uid in uids:
            self._set_absent(uid, True)
        try:
            yield
        finally:
            for uid in uids:
                self._set_absent(uid, False)

    def _set_absent(self, uid: str, absent: bool) -> None:
        if absent == (uid in self._absent):
            return
        (self._absent.add if absent else self._absent.remove)(uid)
        for key in self._reserved.get(uid, ()):
            claim = self._claims[key]
            lifted = absent and claim.protected and self._absent.issuperset(claim.consumers)
            if key in self._allocated and lifted != (key in self._lifted):
                (self._lifted.add if lifted else self._lifted.remove)(key)
                self._take(self._allocated[key].devices, -1 if lifted else 1)

    def _own(self, grant: Grant, change: int) -> None:
        for device in grant.devices:
            owners = self._owners.setdefault(device, [])
            (owners.append if change > 0 else owners.remove)(grant.key)
            if not owners:
                del self._owners[device]
        self._take(grant.devices, change)

    def _take(self, devices: Iterable[DeviceId], change: int) -> None:
        for device in devices:
            before = self.taken.pop(device, 0)
            if before + change:
                self.taken[device] = before + change
            if not (before and before + change) and (published := self._supply.devices.get(device)):
                self._supply.touch(published.place)
