"""Tenants' quotas: admission, limits, fair order, reclaim, usage and status, with Kueue's objects."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Any

import msgspec

from muster.framework import (
    NAMESPACE,
    POD_GROUP,
    Attempt,
    Cluster,
    Demands,
    Event,
    Failure,
    HoldChanged,
    NodeChanged,
    ObjectChanged,
    Option,
    Placement,
    PlacementChanged,
    Plugin,
    Pod,
    QueueInfo,
    Rejection,
    Selector,
    Settings,
    Shape,
    Share,
    Unit,
    UnitChanged,
    UnitTried,
    Waiting,
    labels,
    object_key,
)
from muster_plugins.quota.admission import Admission
from muster_plugins.quota.catalog import DEFAULT_QUEUE, NOT_FOUND, Catalog
from muster_plugins.quota.devices import CLAIM, CLASS, SLICE, TEMPLATE, MissingClaim
from muster_plugins.quota.drain import Drain
from muster_plugins.quota.flavors import Flavors
from muster_plugins.quota.ledger import QuotaLedger, user_in
from muster_plugins.quota.metrics import QuotaMetrics
from muster_plugins.quota.objects import NEVER, NOT_LIMITED, ClusterQueue, kinds_of
from muster_plugins.quota.order import Order
from muster_plugins.quota.policy import Strategy
from muster_plugins.quota.reclaim import Reclaim
from muster_plugins.quota.report import Report
from muster_plugins.quota.retries import Retries
from muster_plugins.quota.run_times import RunTimes
from muster_plugins.quota.sharing import Waiters, parts_of
from muster_plugins.quota.shortages import HELD, UNREACHABLE, WAITING, Shortages
from muster_plugins.quota.stamp import holds_images, stamp_of
from muster_plugins.quota.status import Statuses
from muster_plugins.quota.subjects import Setup, UserShortage, helped, matters
from muster_plugins.quota.tolerations import add_tolerations
from muster_plugins.quota.uncharged import UnchargedPods
from muster_plugins.quota.usage.bookkeeper import Bookkeeper
from muster_plugins.quota.usage.budgets import Budgets
from muster_plugins.quota.usage.fair_share import FairShare, PastUsage
from muster_plugins.quota.usage.meter import Meter
from muster_plugins.quota.usage.records import ACCOUNT, Payer
from muster_plugins.quota.work_limits import USER_LIMIT, WorkLimits, is_over_a_limit


class QuotaArgs(Settings, frozen=True):
    # Requests for resources that begin with one of these are not charged.
    exclude_resource_prefixes: tuple[str, ...] = ()
    # The labels of the ClusterQueues and Cohorts that belong to this install.
    queue_selector: dict[str, str] = {}
    # With fair sharing, the tests by which one borrower may evict another, in order.
    preemption_strategies: Annotated[tuple[Strategy, ...], msgspec.Meta(min_length=1, max_length=2)] = (
        "LessThanOrEqualToFinalShare",
        "LessThanInitialShare",
    )


class Quota(Plugin[Any]):
    Args = QuotaArgs
    position = 440
    ledger: QuotaLedger

    def __init__(self, name: str, cluster: Cluster, args: QuotaArgs) -> None:
        super().__init__(name, cluster, args)
        kinds = kinds_of(cluster.config.quotas.api_group)
        self.watches = (*kinds, CLAIM, CLASS, SLICE, TEMPLATE, POD_GROUP, ACCOUNT)
        self.wakes_on = (
            *kinds,
            CLAIM,
            CLASS,
            TEMPLATE,
            NAMESPACE,
            PlacementChanged,
            NodeChanged,
            HoldChanged,
        )
        self.observes = (*kinds, CLAIM, NAMESPACE, ACCOUNT, PlacementChanged, UnitChanged, UnitTried)
        self.observes += (CLASS, SLICE, NodeChanged, HoldChanged)
        self._with_status = kinds.cluster_queue, kinds.local_queue, kinds.cohort
        self.ledger = ledger = QuotaLedger(cluster)
        self._require_queue = cluster.config.quotas.require_queue
        self._catalog = catalog = Catalog(cluster, kinds, ledger, Selector.of(args.queue_selector))
        self._flavors = Flavors(cluster, catalog, args.exclude_resource_prefixes)
        # The last known head of each StrictFIFO queue.
        self._heads: dict[str, str] = {}
        self._meter = meter = Meter(cluster, self._ticked)
        self._fair_share = FairShare(cluster, catalog, meter)
        self._budgets = Budgets(cluster, catalog, meter)
        self._bookkeeper = Bookkeeper(cluster, catalog, meter, self._budgets)
        self._limits = WorkLimits(catalog, ledger, self._flavors, self._budgets)
        self._run_times = RunTimes(cluster)
        self._shortages = Shortages(cluster, ledger, self._flavors.agree)
        self._admission = Admission(
            name, cluster, catalog, self._flavors, self._limits, ledger, self._shortages
        )
        self._order = Order(cluster, catalog, self._flavors, self._admission)
        self._reclaim = Reclaim(self, catalog, ledger, self._admission, args.preemption_strategies)
        self._retries = Retries(cluster, catalog, ledger, self._admission, self._order)
        self._waiters = Waiters(cluster, (WAITING, HELD, UNREACHABLE, USER_LIMIT), self._flavors.fractions)
        self._drain = Drain(cluster, catalog)
        self._uncharged = UnchargedPods(cluster, catalog, self._flavors)
        self.report = Report(catalog, ledger, cluster)
        self._statuses = Statuses(cluster, catalog, self.report)
        cluster.metrics.register(QuotaMetrics(self.report, meter))

    async def start(self) -> None:
        self._bookkeeper.begin()
        await self._uncharged.charge_all()

    def standing(self, pod: Pod, standing: QueueInfo) -> QueueInfo:
        if standing.scavenger:
            return standing
        catalog, (name, priority_class) = self._catalog, self.cluster.requested(pod)
        name, priority_class = standing.queue or name, standing.priority_class or priority_class
        if not (name or priority_class or catalog.local_queues or pod.node):
            return standing
        if holds_images(pod):
            return standing._replace(queue="", priority_class="")
        placement, stamp = self.cluster.placement(pod.uid), None
        if placement is None and not pod.node:
            local = catalog.local_queues.get(object_key(pod.namespace, name or DEFAULT_QUEUE))
            name, lane = (local.metadata.name, local.spec.cluster_queue) if local else (name, "")
        elif stamp := stamp_of((placement.pod if placement else pod).shape):
            name, lane, priority_class = stamp.local_queue, stamp.cluster_queue, stamp.priority_class
        else:
            lane = ""
        known = catalog.priority_classes.get(priority_class)
        priority = known.value if known else standing.priority
        standing = standing._replace(priority=priority, queue=name, priority_class=priority_class, lane=lane)
        source = catalog.cluster_queues.get(lane)
        limits = source.spec.limits if source else NOT_LIMITED
        default = stamp.run_seconds if stamp else limits.undeclared_run_seconds
        if default and standing.run_seconds is None:
            standing = self._run_times.with_default(pod, standing, default)
        if stamp and limits.min_run_seconds:
            return standing._replace(min_run_seconds=limits.min_run_seconds)
        if not stamp and source and source.spec.admission_scope.by_past_usage:
            user = Payer(lane, pod.namespace, name, user_in(pod.namespace, standing.user))
            preempts = source.spec.preemption.within_cluster_queue != NEVER
            return standing._replace(past_usage=PastUsage(self._fair_share, Payer(*user[:3]), user, preempts))
        return standing

    def claimed(self, pod: Pod) -> Iterable[tuple[str, str, float]]:
        stamp = stamp_of(pod.shape)
        try:
            devices = self._flavors.claimed(pod.shape, stamp.flavors if stamp else {})
        except MissingClaim:
            return
        own = dict(devices.total)
        for name, amounts in devices.claims.items():
            for resource, amount in amounts.items():
                own[resource] -= amount
                yield name, resource, amount
        yield from ((pod.uid, resource, amount) for resource, amount in own.items())

    def share(self, unit: Unit) -> Share | None:
        return self._order.of(unit) if self._catalog.cluster_queues else None

    def admit(self, unit: Unit, option: Option) -> Iterable[Option | Rejection]:
        standing = unit.standing
        if standing.priority_class and standing.priority_class not in self._catalog.priority_classes:
            message = f"WorkloadPriorityClass {standing.priority_class} does not exist"
            return (Rejection(message, reason="PriorityClassNotFound", subject=Setup("", "")),)
        if standing.queue:
            return self._admission.options(unit, option)
        if self._require_queue and not standing.scavenger and not all(map(holds_images, unit.pods)):
            namespace = unit.pods[0].namespace
            message = f"a queue is required: set the label {labels.QUEUE}, or make a LocalQueue named default"
            return (Rejection(message, reason=NOT_FOUND, subject=Setup(namespace, "")),)
        for member in option.members:
            if member.pod.shape.annotations.get(labels.CHARGE):
                return (self._without_forged_stamps(option),)
        return (option,)

    def demand(self, shape: Shape) -> bool | None:
        """Only a pod that its flavor gives tolerations needs preparing."""
        stamp = stamp_of(shape)
        return True if stamp and stamp.tolerates else None

    async def prepare(self, demand: bool, placement: Placement) -> str | None:
        return await add_tolerations(self.cluster, placement.pod)

    async def remedy(self, attempt: Attempt) -> bool:
        return bool(attempt.unit.standing.lane) and await self._reclaim.remedy(attempt)

    def hints(self, demands: Demands[Any], event: Event) -> Iterable[Any]:
        if type(event) is ObjectChanged:
            return helped(self._catalog, demands, event) if matters(event) else ()
        freed: Sequence[Placement] = ()
        if type(event) is PlacementChanged:
            self._retries.placement_changed(event.old, event.new)
            freed = (event.old,) if event.old else ()
        elif type(event) is NodeChanged:
            self._retries.node_changed()
        elif type(event) is HoldChanged and event.old:
            self._retries.hold_changed(event.old, event.new)
            freed = event.old.placements if event.new and event.new.lends_to is not event.old.lends_to else ()
        of_users = demands.by(type).get(UserShortage) if freed else None
        return list(self._limits.helped(of_users, freed)) if of_users else ()

    def next_to_retry(self, waiting: Waiting[Any]) -> Iterable[Unit]:
        return self._retries.next(waiting)

    def observe(self, event: Event) -> None:
        if type(event) is UnitChanged:
            self._unit_changed(event)
        elif type(event) is UnitTried:
            self._retries.outdate(event.unit.standing.lane)
            if type(event.outcome) is Failure:
                self._tried(event.unit, event.outcome)
        elif type(event) is PlacementChanged:
            self._placement_changed(event)
        elif type(event) is NodeChanged:
            if event.old is None or event.new is None or event.old.labels != event.new.labels:
                self._waiters.devices_changed()
        elif type(event) is ObjectChanged and event.kind in (CLASS, SLICE):
            self._waiters.devices_changed()
        elif type(event) is HoldChanged:
            if event.old and not (event.new and event.new.purpose == event.old.purpose):
                self._shortages.hold_ended(event.old)
        elif type(event) is ObjectChanged and event.kind is ACCOUNT:
            if event.new:
                self._bookkeeper.account_changed(event.new)
        elif type(event) is ObjectChanged and matters(event):
            self._object_changed(event)
        elif type(event) is ObjectChanged and event.kind in self._with_status:
            self._statuses.status_changed(event)

    def _ticked(self, seconds: float) -> None:
        self._fair_share.count_borrowing(seconds)
        if self._catalog.borrowed:
            self._retries.outdate()
            self.cluster.reorder()
        for lane in self._catalog.cluster_queues:
            self._usage_changed(lane)
        self._budgets.day_may_have_ended()

    def _usage_changed(self, lane: str) -> None:
        source = self._catalog.cluster_queues.get(lane)
        if source and source.spec.admission_scope.by_past_usage:
            self.cluster.reorder(lane)
            self._retries.reordered(lane)
            self._wake_head(lane)

    def _tried(self, unit: Unit, failure: Failure) -> None:
        self._shortages.tried(unit, failure)
        over = self._admission.over_a_limit
        if is_over_a_limit(failure) != (unit.key in over):
            over ^= {unit.key}
            self._wake_head(unit.standing.lane)

    def _unit_changed(self, event: UnitChanged) -> None:
        old, new = event.old, event.new
        self._waiters.unit_changed(old, new)
        if old is not None:
            self._admission.over_a_limit.discard(old.key)
        if new is not None and new.standing.lane:
            self._statuses.outdate(new.standing.lane)
            self._wake_head(new.standing.lane)
        if old is not None and old.standing.lane:
            self._statuses.outdate(old.standing.lane)
            self._retries.outdate(old.standing.lane)
            self._wake_head(old.standing.lane)
            if new is None:
                self._reclaim.forget(old.key)
                self._shortages.forget(old.key)

    def _placement_changed(self, event: PlacementChanged) -> None:
        for placement in (event.old, event.new):
            if placement is None:
                continue
            pod = placement.pod
            stamp = stamp_of(pod.shape) if pod.shape.annotations else None
            if stamp is None:
                if placement.held_for or not pod.node:
                    continue
                if event.old is None:
                    self._uncharged.found(pod)
                elif event.new is None or stamp_of(event.new.pod.shape):
                    self._uncharged.forget(pod)
                continue
            self._statuses.outdate(stamp.cluster_queue)
            self._retries.outdate(stamp.cluster_queue)
            if placement is event.old:
                self._meter.gone(placement)
                self._order.refunded(stamp.cluster_queue)
            elif self.ledger.counts(pod.shape):
                if stamp.claims and event.old is None:
                    self._waiters.charged(parts_of(stamp, pod.namespace))
                self._drain.check(stamp, pod.namespace)
                self._meter.placed(placement)
                self._bookkeeper.due()
                if not placement.held_for:
                    self._run_times.placed(pod, by_default=bool(stamp.run_seconds))
            self._usage_changed(stamp.cluster_queue)

    def _object_changed(self, event: ObjectChanged[Any]) -> None:
        kinds = self._catalog.kinds
        changed: Any = event.new or event.old
        if event.kind == kinds.priority_class:
            self.cluster.refresh()
            return
        if event.kind is CLAIM:
            self._uncharged.claim_changed(changed.metadata.namespace)
            return
        if event.kind is NAMESPACE:
            for lane in {
                unit.standing.lane for unit in self.cluster.line.in_namespace(changed.metadata.name)
            }:
                self._wake_head(lane)
            self._statuses.namespace_changed(changed.metadata.name)
            if (managed := labels.is_managed(event.new)) != labels.is_managed(event.old):
                self._uncharged.moved(changed.metadata.name, managed)
            return
        self._fair_share.outdate()
        if event.kind == kinds.local_queue:
            self._refresh(changed.metadata.namespace)
            self._usage_changed(changed.spec.cluster_queue)
            self._wake_head(changed.spec.cluster_queue)
            self._statuses.local_queue_changed(event.old, event.new)
            self._drain.policy_changed(changed.spec.cluster_queue, changed.spec.stop_policy)
        else:
            self._heads.clear()
            self._retries.outdate()
            self._catalog.outdate()
            self._flavors.outdate()
            self.cluster.reorder()
            self._statuses.outdate_all()
            if event.kind == kinds.cluster_queue:
                self._drain.policy_changed(changed.metadata.name, changed.spec.stop_policy)
                self._budgets.mark(None)
                if _bearing_on_standing(event.old) != _bearing_on_standing(event.new):
                    self._refresh_queue(changed.metadata.name)
        self._uncharged.retry()

    def _wake_head(self, lane: str) -> None:
        """Under StrictFIFO, whoever has become the head was refused for not being it."""
        source = self._catalog.cluster_queues.get(lane)
        strict = source is not None and source.spec.queueing_strategy == "StrictFIFO"
        queue = self._catalog.forest.queues.get(lane) if strict else None
        former = self._heads.pop(lane, None)
        if queue and (head := self._admission.head(queue)):
            self._heads[lane] = head.key
            if head.key != former:
                self.cluster.wake(head.key)

    def _refresh(self, namespace: str) -> None:
        for unit in self.cluster.line.in_namespace(namespace):
            self.cluster.refresh(unit.pods)
            if unit.group:
                self.cluster.regroup(self, unit.group)

    def _refresh_queue(self, name: str) -> None:
        leading_to = (each for each in self._catalog.local_queues.values() if each.spec.cluster_queue == name)
        for namespace in {each.metadata.namespace for each in leading_to}:
            self._refresh(namespace)
        if account := self.ledger.accounts.get(name):
            self.cluster.refresh(
                each.pod for each in account.placements if each.pod.node and not each.held_for
            )

    def _without_forged_stamps(self, option: Option) -> Option:
        vary = self.cluster.vary
        members = tuple(m._replace(pod=vary(m.pod, annotations={labels.CHARGE: ""})) for m in option.members)
        return option._replace(members=members)


def _bearing_on_standing(queue: ClusterQueue | None) -> object:
    spec = (queue or ClusterQueue()).spec
    order = spec.admission_scope.by_past_usage and spec.preemption.within_cluster_queue
    return order, spec.limits.undeclared_run_seconds, spec.limits.min_run_seconds
