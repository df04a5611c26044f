"""Which devices are taken: by placements, by allocated claims, and by writes that no watch has shown yet."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from muster.framework import Cluster, Ledger, Placement, PlacementChanged, Shape
from muster_plugins.devices.api import CLAIM, Claim, DeviceId
from muster_plugins.devices.capacity import Amounts
from muster_plugins.devices.in_use import InUse, Offer, Trial
from muster_plugins.devices.results import Grant
from muster_plugins.devices.supply import Supply

# How long the controller manager is trusted to free the devices of a pod that has gone.
RELEASE_SECONDS = 30


@dataclass(slots=True, eq=False)
class Write:
    """An allocation that was sent. It can follow only `version`, so any later one shows its fate."""

    grant: Grant
    version: int


class Account(Ledger):
    def __init__(
        self, cluster: Cluster, plugin: str, supply: Supply, extends: Callable[[Shape], bool]
    ) -> None:
        super().__init__(cluster)
        self._extends = extends
        self._plugin = plugin
        self._supply = supply
        self._claims = cluster.objects(CLAIM)
        self.in_use = InUse(supply, supply.use_changed)
        # The part of that which claims have on the server, or may have.
        self.stored = InUse(supply)
        # By claim key: what its watch shows, and what has been sent since.
        self._allocated: dict[str, Grant] = {}
        self.writes: dict[str, list[Write]] = {}
        # By claim UID, the placements that count on it.
        self._users: dict[str, dict[Placement, Grant]] = {}
        # By pod UID: the claims reserved for it, its real placement, and when it ended.
        self._reserved: dict[str, set[str]] = {}
        self._real: dict[str, Placement] = {}
        self._ended: dict[str, float] = {}
        # The pods that a what-if has removed, and the claims that would be released without them.
        self._absent: set[str] = set()
        self._lifted: set[str] = set()
        # The claims that are about to be deleted, and whose devices may be planned for.
        self._written_off: set[str] = set()
        # By namespace and name, the pods of each native PodGroup that have a placement.
        self._members: dict[tuple[str, str], set[str]] = {}

    def counts(self, shape: Shape) -> bool:
        return self._extends(shape) or bool(shape.spec.resource_claims)

    def grants(self, placement: Placement) -> tuple[Grant, ...]:
        grants: tuple[Grant, ...] = placement.choices.get(self._plugin, ())
        return grants

    def add(self, placement: Placement) -> None:
        for grant in self.grants(placement):
            self.in_use.change(grant.devices, grant.shares, 1)
            if grant.uid and not placement.held_for:
                self._users.setdefault(grant.uid, {})[placement] = grant
        if self._real.get(placement.pod.uid) is placement:
            self._set_absent(placement.pod.uid, False)

    def remove(self, placement: Placement) -> None:
        for grant in self.grants(placement):
            self.in_use.change(grant.devices, grant.shares, -1)
            if grant.uid and not placement.held_for:
                del self._users[grant.uid][placement]
                if not self._users[grant.uid]:
                    del self._users[grant.uid]
        if self._real.get(placement.pod.uid) is placement:
            self._set_absent(placement.pod.uid, True)

    def totals(self) -> object:
        return dict(self.in_use.whole), {
            device: dict(shares) for device, shares in self.in_use.shares.items()
        }

    def validate(self) -> None:
        grants = [grant for placement in self.cluster.placements() for grant in self.grants(placement)]
        grants += (write.grant for writes in self.writes.values() for write in writes)
        claims = (claim for key, claim in self._claims.items() if key not in self._written_off)
        grants += (Grant.of(claim, claim.status.allocation) for claim in claims if claim.status.allocation)
        recount = InUse(self._supply)
        for grant in grants:
            recount.change(grant.devices, grant.shares, 1)
        found, due = (
            (
                each.whole,
                each.shares,
                [each.left(device) for device in self._supply.devices.values() if device.shareable],
                [each.counters(s) for device in self._supply.devices.values() for s, _ in device.counters],
            )
            for each in (self.in_use, recount)
        )
        if found != due or self._absent:
            raise AssertionError(f"devices taken: {found}; a recount gives {due}")

    def placement_changed(self, event: PlacementChanged) -> None:
        """A pod that is really gone frees nothing until its claims say so."""
        old, new = event.old, event.new
        if old and self._real.get(uid := old.pod.uid) is old:
            del self._real[uid]
            if group := _group_of(old):
                self._members[group].discard(uid)
                if not self._members[group]:
                    del self._members[group]
            self._set_absent(uid, False)
            if new is None and old.pod.node and uid in self._reserved:
                self._ended[uid] = self.cluster.now()
        if new and not new.held_for:
            self._real[new.pod.uid] = new
            if group := _group_of(new):
                self._members.setdefault(group, set()).add(new.pod.uid)
            for key in self._reserved.get(new.pod.uid, ()) if self._written_off else ():
                self.write_off(key, False)
            self._set_absent(new.pod.uid, False)

    def claim_changed(self, key: str, old: Claim | None, new: Claim | None) -> list[Grant]:
        """Returns the writes that this version shows to have left nothing behind."""
        written_off = key in self._written_off
        if written_off:
            self.write_off(key, False)
        before = self._allocated.pop(key, None)
        grant = Grant.of(new, new.status.allocation) if new and new.status.allocation is not None else None
        if grant:
            self._allocated[key] = grant
            self._own(grant, 1)
        if before:
            self._own(before, -1)
        if written_off:
            self.write_off(key)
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
        return [w.grant for w in settled if not (grant and grant.takes_same(w.grant))]

    def write_off(self, key: str, off: bool = True) -> None:
        """Until its pod is placed. `stored` keeps the devices, so no write takes them too early."""
        if off != (key in self._written_off) and (grant := self._allocated.get(key)):
            (self._written_off.add if off else self._written_off.remove)(key)
            self.in_use.change(grant.devices, grant.shares, -1 if off else 1)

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

    def counted_on(self, claim_uid: str) -> bool:
        """Whether a placement that this process made counts on the claim."""
        return claim_uid in self._users

    def consumers(self, claim: Claim, group: str | None = None) -> set[str]:
        """The UIDs of those who have the claim, or are about to. This PodGroup's placed pods stand for it."""
        planned = {placement.pod.uid for placement in self._users.get(claim.metadata.uid, ())}
        consumers = set(claim.consumers)
        for each in claim.status.reserved_for if group in consumers else ():
            if each.get("uid") == group:
                consumers.remove(each["uid"])
                consumers.update(self._members.get((claim.metadata.namespace, each.get("name", "")), ()))
        return planned | (consumers - self._absent)

    def has_room(self, grant: Grant) -> bool:
        """Whether its devices, which must be published, are free of the other claims on the server."""
        stored, published = self.stored, self._supply.devices
        if not (grant.shares or any(stored.busy(each) or published[each].counters for each in grant.devices)):
            return True
        own = [write.grant for write in self.writes.get(grant.key, ())]
        own += [self._allocated[grant.key]] if grant.key in self._allocated else []
        wanted: list[tuple[DeviceId, Amounts | None]] = [(device, None) for device in grant.devices]
        wanted += ((share.device, share.amounts) for share in grant.shares)
        for each in own:
            stored.change(each.devices, each.shares, -1)
        try:
            trial = Trial(stored)
            for device, share in wanted:
                offer = Offer(published[device], share)
                if not (stored.admits(offer) and trial.fits(offer)):
                    return False
                trial.take(offer)
            return True
        finally:
            for each in own:
                stored.change(each.devices, each.shares, 1)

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
                grant = self._allocated[key]
                self.in_use.change(grant.devices, grant.shares, -1 if lifted else 1)

    def _own(self, grant: Grant, sign: int) -> None:
        self.stored.change(grant.devices, grant.shares, sign)
        self.in_use.change(grant.devices, grant.shares, sign)


def _group_of(placement: Placement) -> tuple[str, str] | None:
    group = placement.pod.shape.spec.scheduling_group
    return (placement.pod.namespace, group.pod_group_name) if group else None
