"""The in-memory server's admission of pods, and the usage of ResourceQuotas that it depends on."""

from collections import Counter
from collections.abc import Callable

import msgspec

from muster.model.pod_admission import Refused, admit
from muster.model.pod_spec import PodSpec
from muster.model.resource_quota import (
    ResourceQuota,
    charge,
    quota_amounts,
    quota_quantities,
    quota_violation,
)
from muster.offline import values
from muster.offline.store import ApiError, Store
from muster.offline.values import POD, RESOURCE_QUOTA, Json, with_fields

# Takes a new pod, which it may change, and whether this is a dry run. It returns why it denies the pod.
Webhook = Callable[[Json, bool], str | None]


class Admission:
    def __init__(self, store: Store) -> None:
        self.webhook: Webhook | None = None
        self._store = store

    def admit(self, pod: Json, *, trusted: bool, dumped: bool, dry_run: bool) -> None:
        """A dumped pod exists already, whatever the namespace's rules say now."""
        store, spec = self._store, pod["spec"]
        if self.webhook and not dumped and (cause := self.webhook(pod, dry_run)):
            raise ApiError(400, f'admission webhook "webhook.example.com" denied the request: {cause}')
        classes = store.objects[values.PRIORITY_CLASS]
        if dry_run and "priority" in spec and (name := spec.get("priorityClassName")):
            # The stand-in controllers take a template's word for an absent class. A dry run must agree.
            policy = spec.get("preemptionPolicy", "PreemptLowerPriority")
            classes = {name: {"value": spec["priority"], "preemptionPolicy": policy}, **classes}
        limit_ranges = store.in_namespace(values.LIMIT_RANGE, pod["metadata"]["namespace"]).values()
        try:
            admit(
                pod,
                priority_classes=classes,
                runtime_classes=store.objects[values.RUNTIME_CLASS],
                limit_ranges=() if dumped else limit_ranges,
                trusted=trusted,
            )
            for quota in () if dumped else self._quotas(pod):
                if cause := quota_violation(_typed(quota), msgspec.convert(spec, PodSpec)):
                    raise Refused(cause)
        except Refused as refusal:
            name = pod["metadata"]["name"]
            if "Invalid value" in str(refusal):
                raise ApiError(422, f'Pod "{name}" is invalid: {refusal}') from None
            raise ApiError(403, f'pods "{name}" is forbidden: {refusal}') from None

    def with_usage(self, quota: Json) -> Json:
        """Usage is that of the pods that are here, whatever a dump says. Other kinds count for nothing."""
        hard = quota.get("spec", {}).get("hard", {})
        typed, used = _typed({**quota, "status": {"hard": hard}}), Counter(dict.fromkeys(hard, 0))
        for pod in self._store.in_namespace(POD, quota["metadata"]["namespace"]).values():
            used.update(_usage(typed, pod))
        return {**quota, "status": {"hard": hard, "used": quota_quantities(used)}}

    def pod_changed(self, old: Json | None, new: Json | None) -> None:
        """At once, so that the next pod is judged with this one counted."""
        if old and new and old["spec"] == new["spec"] and values.is_finished(old) == values.is_finished(new):
            return
        for quota in self._quotas(new or old or {}):
            typed = _typed(quota)
            used = Counter(quota_amounts(typed.status.used))
            used.update(_usage(typed, new))
            used.subtract(_usage(typed, old))
            self._store.save(with_fields(quota, "status", used=quota_quantities(used)))

    def _quotas(self, pod: Json) -> list[Json]:
        return list(self._store.in_namespace(RESOURCE_QUOTA, pod["metadata"]["namespace"]).values())


def _typed(quota: Json) -> ResourceQuota:
    return msgspec.convert(quota, ResourceQuota)


def _usage(quota: ResourceQuota, pod: Json | None) -> dict[str, int]:
    if pod is None:
        return {}
    amounts = charge(quota, msgspec.convert(pod["spec"], PodSpec))
    return {name: n for name, n in amounts.items() if name == "count/pods" or not values.is_finished(pod)}
