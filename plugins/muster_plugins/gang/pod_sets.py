"""Topology for a job with several pod sets, which need not share a domain."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from muster.framework import ONCE_CLEARED, Cluster, Member, Option, Plugin, Topology, Unit
from muster_plugins.gang.group import Group
from muster_plugins.gang.topology import domain_of, in_one_domain

# Combinations of domains grow exponentially with pod sets, so only about this many are looked at.
_MAX_TRIES = 256


@dataclass(slots=True)
class _Part:
    """Members that share a domain."""

    topology: Topology
    domain: str | None
    members: list[Member] = field(default_factory=list)


def in_their_domains(
    cluster: Cluster, plugin: Plugin[None], unit: Unit, option: Option, groups: Mapping[str, Group]
) -> Iterator[Option]:
    """The largest part chooses first. Each of the others takes a domain that has room beside those before."""
    parts = sorted(_parts(cluster, unit, option, groups), key=lambda part: -len(part.members))
    tries = _MAX_TRIES + len(parts) ** 2

    def of(members: tuple[Member, ...]) -> Option:
        return Option(members, len(members), option.notes)

    def choices(part: _Part) -> Iterator[tuple[Member, ...]]:
        options = in_one_domain(cluster, part.topology, part.domain, of(tuple(part.members)), None)
        return (each.members for each in options)

    def combinations(chosen: tuple[Member, ...], left: list[_Part]) -> Iterator[tuple[Member, ...]]:
        nonlocal tries
        if not left:
            yield chosen
            return
        for members in choices(left[0]):
            if (tries := tries - 1) < 0:
                return
            # The planner tries the whole anyway.
            if len(left) == 1 or cluster.fits(plugin, unit, of(chosen + members)):
                yield from combinations(chosen + members, left[1:])

    def whole(confined: tuple[Member, ...]) -> Option:
        by_uid = {member.pod.uid: member for member in confined}
        return option._replace(members=tuple(by_uid.get(each.pod.uid, each) for each in option.members))

    found = False
    for confined in combinations((), parts) if ONCE_CLEARED not in option.notes else ():
        found = True
        yield whole(confined)
    if not found:
        # It lets the filters say what is lacking, and the search for victims begin.
        yield whole(tuple(member for part in parts for member in next(choices(part))))


def _parts(cluster: Cluster, unit: Unit, option: Option, groups: Mapping[str, Group]) -> list[_Part]:
    parts: dict[object, _Part] = {}
    for index, pod_set in enumerate(unit.pod_sets):
        if not pod_set.topology.key:
            continue
        prefix = f"{pod_set.template.uid}/"
        if members := [member for member in option.members if member.pod.uid.startswith(prefix)]:
            key = pod_set.group or index, pod_set.topology.key
            part = parts.setdefault(key, _Part(pod_set.topology, None))
            group, admission = groups.get(pod_set.group), cluster.admission(members[0].pod)
            part.domain = (
                part.domain or (group and domain_of(group)) or (admission and admission.domain) or None
            )
            part.members += members
    return list(parts.values())
