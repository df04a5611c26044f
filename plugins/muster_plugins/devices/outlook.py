"""Where a list of unallocated claims can be served. Pods whose claims have equal specs share one."""

from collections.abc import Mapping

import numpy as np

from muster.framework import Counts, Mask, Node, Rejection, Scores
from muster_plugins.devices.allocator import MAX_STEPS, Allocator, GaveUp, Order, Pick
from muster_plugins.devices.in_use import InUse, Offer
from muster_plugins.devices.needs import Alternative, Needs, Wish
from muster_plugins.devices.stock import Stock
from muster_plugins.devices.supply import Device, Supply

# The reason on a pod that a new node would not help.
UNUSABLE = "ResourceClaimUnusable"
BUSY = Rejection("cannot allocate all claims", preemption_helps=True)
_LACKING = Rejection("cannot allocate all claims")
_GAVE_UP = Rejection(f"gave up trying to allocate devices after {MAX_STEPS} steps")
_UNSETTLED = Rejection("node(s) had a resource pool that is invalid or being updated")
_TAINTED = Rejection("node(s) had devices with untolerated taints")
_NO_FIT, _UNDECIDED = -1, -2
# One pass over the nodes must not hold up the scheduler, so it stops searching after this many give up.
_MAX_UNDECIDED = 8


class Outlook:
    def __init__(
        self, claims: tuple[Needs, ...], stocks: Mapping[Wish, Stock], supply: Supply, in_use: InUse
    ) -> None:
        self._claims = claims
        self.stocks = stocks
        self._supply = supply
        self._in_use = in_use
        self.requests = [request for needs in claims for request in needs.requests]
        self.wants_all = any(option.number is None for request in self.requests for option in request)
        self._has_choices = any(len(request) > 1 for request in self.requests)
        # Otherwise counts alone tell whether a node will do.
        self._searched = (
            len(self.requests) > 1
            or self._has_choices
            or self.wants_all
            or any(n.constraints for n in claims)
        )
        self._several = any(option.number != 1 for request in self.requests for option in request)
        # By row: the sum of the ranks of the alternatives that it would get, and when that was found.
        self._ranks = supply.nodes.column(np.int64, _NO_FIT)
        self._ranked_at = supply.nodes.column(np.int64, -1)
        # Whether a selector has ever failed. The device that it failed on may go away.
        self.failed = False

    def serves(self, node: Node) -> bool:
        """Whether the node has enough suitable devices, free or not."""
        return all(
            any(len(self.stocks[o.wish].at(node)) >= (o.number or 1) for o in request)
            for request in self.requests
        )

    def concerns(self, device: Device) -> bool:
        return any(stock.judge(device) is not None for stock in self.stocks.values())

    def could_take(self, device: Device, in_use: InUse) -> bool:
        """Whether any one of the requests could have it, beside that."""
        return any(
            isinstance(offer := stock.judge(device), Offer)
            and stock.tolerates(device)
            and in_use.admits(offer)
            for stock in self.stocks.values()
        )

    def refusals(self) -> Rejection | list[tuple[Rejection, Mask]]:
        fits = self._enough("free")
        possible = self._enough("total")
        refusals: list[tuple[Rejection, Mask]] = []
        for stock in self.stocks.values():
            if failed := stock.failure():
                self.failed = True
                if not (possible & ~failed[1]).any():
                    return Rejection(f"a device selector failed: {failed[0]}", reason=UNUSABLE)
                refusals.append((Rejection(f"node(s) failed a device selector ({failed[0]})"), failed[1]))
        if self._searched or (self._several and any(stock.partitioned for stock in self.stocks.values())):
            self._search(fits)
            refusals.append((_GAVE_UP, fits & (self._ranks.values == _UNDECIDED)))
            fits = fits & (self._ranks.values >= 0)
        if self._supply.unsettled:
            unsettled = self._supply.unsettled_nodes()
            refusals.append((_UNSETTLED, unsettled & ~possible))
        if any(stock.tainted for stock in self.stocks.values()):
            refusals.append((_TAINTED, self._enough("selected") & ~possible))
        refusals += (_LACKING, ~possible), (BUSY, possible & ~fits)
        if len(refusals) > 2:
            # Each node is counted under its first reason.
            seen = self._supply.nodes.mask()
            for index, (rejection, mask) in enumerate(refusals):
                refusals[index] = rejection, mask & ~seen
                seen |= mask
        return refusals

    def copies(self) -> Counts | None:
        bounds = [
            np.add.reduce([self.stocks[o.wish].tally().copies // (o.number or 1) for o in request])
            for request in self.requests
            if not any(option.admin for option in request)
        ]
        counts: Counts | None = np.minimum.reduce(bounds) if bounds else None
        return counts

    def score(self, feasible: Mask, *, fullness: bool) -> Scores:
        """The earliest alternatives outweigh all else. Then fuller nodes, which keeps others whole."""
        if fullness:
            free = sum(self.stocks[option.wish].tally().copies for option in self.requests[0])
            scores: Scores = 20 / np.maximum(free, 1)
        else:
            scores = np.zeros(len(feasible))
        if self._has_choices and feasible.any():
            ranks = self._ranks.values
            scores += np.where(ranks == ranks[feasible].min(), 80, 10 / np.maximum(ranks, 1))
        return scores

    def allocate(self, node: Node, order: Order | None = None) -> list[Pick] | Rejection:
        """Each request prefers its free devices in this order. By default, the tightest fit comes first."""
        return self._allocate(node, order or self._in_use.tightest)

    def _allocate(self, node: Node, order: Order | None) -> list[Pick] | Rejection:
        row = self._supply.nodes.row(node.name)
        unsettled = self.wants_all and self._supply.unsettled and self._supply.unsettled_nodes()[row]

        def offered(option: Alternative) -> list[Offer]:
            stock = self.stocks[option.wish]
            offers = stock.at(node)
            if option.number is None and (unsettled or len(offers) < stock.tally().selected[row]):
                return []
            return offers

        try:
            picks = Allocator(self._claims, offered, self._in_use, order).run()
        except GaveUp:
            # The filter searched in the order of the slices, and what it found must be found again.
            return self._allocate(node, None) if order else _GAVE_UP
        return BUSY if picks is None else picks

    def _enough(self, which: str) -> Mask:
        """The nodes with enough devices for each request by itself, by this count of the tally."""
        enough = self._supply.nodes.present
        for request in self.requests:
            some = None
            for option in request:
                tally = self.stocks[option.wish].tally()
                count = tally.total if option.admin and which == "free" else getattr(tally, which)
                if option.number is not None:
                    mask = count >= option.number
                else:
                    mask = (count == tally.selected) & (count > 0) & ~self._supply.unsettled_nodes()
                some = mask if some is None else some | mask
            assert some is not None
            enough = enough & some
        return enough

    def _search(self, candidates: Mask) -> None:
        supply, undecided = self._supply, 0
        for row in np.flatnonzero(candidates & (supply.any_changed.values > self._ranked_at.values)).tolist():
            node = supply.nodes.at(row)
            assert node is not None
            picks = self._allocate(node, None) if undecided < _MAX_UNDECIDED else _GAVE_UP
            if isinstance(picks, Rejection):
                undecided += picks is _GAVE_UP
                self._ranks.values[row] = _UNDECIDED if picks is _GAVE_UP else _NO_FIT
            else:
                self._ranks.values[row] = sum(pick.rank for pick in picks)
            self._ranked_at.values[row] = supply.time
