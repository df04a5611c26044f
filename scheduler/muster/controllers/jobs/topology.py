"""The ranks and topology requests of a job's pods, of which only the job knows the pod sets."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping

from muster.controllers.jobs.adapter import KEY_PREFIX
from muster.controllers.jobs.pod_sets import TrackedSet
from muster.controllers.jobs.tracked import Phase, Tracked
from muster.framework import (
    Cluster,
    Option,
    Pod,
    PodSet,
    RankedPod,
    TopologyRequest,
    Unit,
    admitted_in,
    rank_of,
)

Requests = tuple[TopologyRequest, ...]


def ranked(
    cluster: Cluster, tracked: Tracked, unit: Unit, option: Option, job_of: Callable[[Pod], Tracked | None]
) -> list[RankedPod]:
    """Empty if nothing is asked for, or if the pods' gang is to see to it."""

    def set_of(pod: Pod) -> TrackedSet | None:
        """A placeholder may be that of another Job of its gang."""
        job = job_of(pod) if pod.uid.startswith(KEY_PREFIX) else tracked
        return job.set_of(pod) if job else None

    by_set = _requests(cluster, tracked, unit, set_of)
    if not any(by_set.values()):
        return []
    pods = [member.pod for member in option.members]
    if not all(pod.uid.startswith(KEY_PREFIX) or pod.uid in tracked.roles for pod in pods):
        return []

    def of(pod: Pod, node: str = "") -> RankedPod:
        each = set_of(pod)
        if each is None:
            return RankedPod(pod, (), "", None, node)
        role = each.name if each is tracked.sets.get(each.name) else each.key
        return RankedPod(pod, by_set.get(each, ()), role, each.rank_of(pod), node)

    found = [of(pod) for pod in pods]
    if not unit.afresh:
        own = {pod.uid: pod for pod in tracked.live_pods(cluster)}
        found += (of(pod, node) for pod, node in _placed(cluster, own))
        # Its gang may have members of other jobs.
        for request in {requests[0] for requests in by_set.values() if requests}:
            others = {uid: pod for uid, pod in cluster.members(request.key).items() if uid not in own}
            found += (
                RankedPod(pod, (request,), *rank_of(pod.shape), at) for pod, at in _placed(cluster, others)
            )
    return found


def slice_size(pod_set: PodSet) -> int:
    return max((each.topology.slices.size for each in pod_set.topologies if each.topology.slices), default=1)


def _requests(
    cluster: Cluster, tracked: Tracked, unit: Unit, set_of: Callable[[Pod], TrackedSet | None]
) -> Mapping[TrackedSet, Requests]:
    by_set: dict[TrackedSet, Requests] = {}
    if tracked.phase is Phase.ADMITTED:
        by_set = {each: each.topologies(cluster) for each in tracked.sets.values()}
    if unit.pods[0].uid.startswith(KEY_PREFIX):
        by_set |= {own: each.topologies for each in unit.pod_sets if (own := set_of(each.template))}
    elif tracked.batch or any(each.key.startswith(unit.group) for own in by_set.values() for each in own):
        return {}
    sizes: Counter[str] = Counter()
    for each, requests in by_set.items():
        sizes.update({request.key: each.template.count for request in requests})

    def settled(each: TrackedSet, requests: Requests) -> Requests:
        counted = [r._replace(pods=sizes[r.key]) if r.pods is None else r for r in requests]
        return admitted_in(each.admission.domain if each.admission and not unit.afresh else None, counted)

    return {each: settled(each, requests) for each, requests in by_set.items()}


def _placed(cluster: Cluster, pods: Mapping[str, Pod]) -> Iterator[tuple[Pod, str]]:
    for uid, pod in pods.items():
        if (placement := cluster.placement(uid)) and not cluster.disruption.leaving(pod):
            yield pod, placement.node
