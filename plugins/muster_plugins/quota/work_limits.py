"""A ClusterQueue's `limits`, as they bear on admission."""

from collections.abc import Iterable, Sequence
from operator import attrgetter

from muster.framework import Demands, Failure, Option, Placement, Rejection, Unit, format_amount
from muster_plugins.quota.catalog import Catalog, Queue
from muster_plugins.quota.devices import MissingClaim
from muster_plugins.quota.flavors import Flavors
from muster_plugins.quota.ledger import QuotaLedger, user_in, user_of
from muster_plugins.quota.stamp import stamp_of
from muster_plugins.quota.subjects import Setup, UserShortage
from muster_plugins.quota.usage.budgets import SPENT, Budgets

USER_LIMIT = "UserLimitReached"
TOO_LONG = "RunTimeTooLong"
WRONG_CLASS = "PriorityClassNotAllowed"

_WHOSE = attrgetter("queue", "user")


def is_over_a_limit(failure: Failure) -> bool:
    return failure.reason in (USER_LIMIT, TOO_LONG, WRONG_CLASS, SPENT)


class WorkLimits:
    def __init__(self, catalog: Catalog, ledger: QuotaLedger, flavors: Flavors, budgets: Budgets) -> None:
        self._catalog = catalog
        self._ledger = ledger
        self._flavors = flavors
        self._budgets = budgets

    def allow(self, queue: Queue, unit: Unit, option: Option) -> Option | Rejection:
        """The option, with no more members than its user may have."""
        limits, standing = queue.spec.limits, unit.standing
        namespace = unit.pods[0].namespace
        if limits.priority_classes is not None:
            named = {
                standing.priority_class,
                *(each.pod.shape.spec.priority_class_name for each in option.members),
            }
            if others := sorted(named.difference(limits.priority_classes, [""])):
                message = f"ClusterQueue {queue.name} does not allow the priority class {others[0]}"
                message += f" (allowed: {', '.join(limits.priority_classes) or 'none'})"
                return Rejection(
                    message, reason=WRONG_CLASS, subject=Setup(namespace, standing.queue, message)
                )
        if limits.max_run_seconds and (standing.run_seconds or 0) > limits.max_run_seconds:
            message = f"it declares a run time of {standing.run_seconds:.0f} s, and ClusterQueue {queue.name}"
            message += f" allows at most {limits.max_run_seconds} s"
            return Rejection(message, reason=TOO_LONG, subject=Setup(namespace, standing.queue, TOO_LONG))
        if limits.budget and (refusal := self._budgets.refusal(queue)):
            return refusal
        if not limits.per_user:
            return option
        try:
            return self._for_user(queue, user_in(namespace, standing.user), option)
        except MissingClaim:
            return option  # quota refuses it, and waits for the claim

    def helped(self, shortages: Demands[UserShortage], freed: Sequence[Placement]) -> Iterable[UserShortage]:
        """Held room is left out, since a waiter may be entitled to it."""
        shapes = {placement.pod.shape for placement in freed}
        for name, user in {
            (stamp.cluster_queue, user_of(each)) for each in shapes if (stamp := stamp_of(each))
        }:
            waiting, queue = shortages.by(_WHOSE).get((name, user)), self._catalog.forest.queues.get(name)
            if waiting and queue:
                most, running = queue.limits.work.per_user, self._ledger.of_user(name, user).running
                for each in waiting:
                    if all(
                        running.get(resource, 0) + n <= most.get(resource, n) for resource, n in each.amounts
                    ):
                        yield each

    def _for_user(self, queue: Queue, user: str, option: Option) -> Option | Rejection:
        most, has = queue.limits.work.per_user, self._ledger.of_user(queue.name, user)
        asked, fitting, shape, wanted = dict[str, float](), 0, None, dict[str, float]()
        used = {name: has.running.get(name, 0) + has.held.get(name, 0) for name in most}
        claims: dict[str, dict[str, float]] = {}
        counted: set[str] = set()
        for index, member in enumerate(option.members):
            if member.pod.shape is not shape:
                shape = member.pod.shape
                wanted, devices = self._flavors.wanted(queue, shape)
                wanted, claims = {name: n for name, n in wanted.items() if name in most}, devices.claims
                for part in self._flavors.options(queue, shape).parts() if claims else ():
                    if self._ledger.users(queue.name, part, user):
                        counted.add(part.claim.partition("/")[2])
            for name, n in wanted.items():
                repeated = sum(claims[claim].get(name, 0) for claim in counted.intersection(claims))
                asked[name] = asked.get(name, 0) + n - repeated
            counted.update(claims)
            if fitting == index and all(not n or used[r] + n <= most[r] for r, n in asked.items()):
                fitting += 1
            elif index + 1 >= option.need:
                break
        if fitting >= option.need:
            return (
                option
                if fitting == len(option.members)
                else option._replace(members=option.members[:fitting])
            )
        never = [name for name, n in asked.items() if n > most[name]]
        name = (never or [r for r, n in asked.items() if n and used[r] + n > most[r]])[0]
        limit = f"the {format_amount(name, most[name])} {name} that ClusterQueue {queue.name} allows one user"
        message = f"user {user} would have more than {limit}"
        if never:
            message = f"it needs {format_amount(name, asked[name])} {name}, which is more than {limit}"
        return Rejection(
            message,
            reason=USER_LIMIT,
            subject=UserShortage(queue.name, user, tuple((r, n) for r, n in asked.items() if n)),
        )
