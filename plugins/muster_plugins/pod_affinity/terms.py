"""A pod's affinity and anti-affinity terms, as hashable values."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from muster.framework import PodAffinityTerm, PodQuery, Requirement, Scope, Selector, Shape

# What a placed pod's required affinity term adds to the score of a newcomer that matches it.
_REQUIRED_TERM_WEIGHT = 1
_NO_PODS = PodQuery((Scope(frozenset()),), Selector())


class Term(NamedTuple):
    pods: PodQuery
    key: str
    weight: int = 1


class Terms(NamedTuple):
    # A pod counts towards required affinity only if it matches all of the terms.
    peers: PodQuery | None = None
    peer_keys: tuple[str, ...] = ()
    repelled: tuple[Term, ...] = ()
    # Preferred terms. Those of anti-affinity have a negative weight.
    preferred: tuple[Term, ...] = ()
    # The terms that score a newcomer once this pod is placed.
    offered: tuple[Term, ...] = ()


NO_TERMS = Terms()


@dataclass(frozen=True, slots=True)
class Newcomer:
    """Every pod has this demand, since the terms of placed pods bind those that have none."""

    namespace: str
    label_set: frozenset[tuple[str, str]]
    terms: Terms
    labels: Mapping[str, str] = field(compare=False)


def terms_of(shape: Shape) -> Terms:
    near, far = shape.spec.affinity.pod_affinity, shape.spec.affinity.pod_anti_affinity
    if not (near.required or near.preferred or far.required or far.preferred):
        return NO_TERMS
    terms: Terms | None = shape.derived.get(Terms)
    if terms is None:
        required = tuple(_term(shape, term, _REQUIRED_TERM_WEIGHT) for term in near.required)
        preferred = tuple(
            _term(shape, weighted.pod_affinity_term, sign * weighted.weight)
            for sign, affinity in ((1, near), (-1, far))
            for weighted in affinity.preferred
        )
        terms = Terms(
            peers=PodQuery.all_of(term.pods for term in required) if required else None,
            peer_keys=tuple(dict.fromkeys(term.key for term in required)),
            repelled=tuple(_term(shape, term, 1) for term in far.required),
            preferred=preferred,
            offered=required + preferred,
        )
        terms = shape.derived[Terms] = _shared(terms)
    return terms


@lru_cache(maxsize=1024)
def _shared(terms: Terms) -> Terms:
    """The pods of an indexed Job differ in a label, but can have one copy of their terms."""
    return terms


def _term(shape: Shape, term: PodAffinityTerm, weight: int) -> Term:
    if term.label_selector is None:
        return Term(_NO_PODS, term.topology_key, weight)
    if term.namespace_selector is not None:
        scope = Scope(frozenset(term.namespaces), term.namespace_selector.compile())
    else:
        scope = Scope(frozenset(term.namespaces or (shape.namespace,)))
    requirements = set(term.label_selector.compile().requirements)
    # The API server merges these keys into a pod's selector once, at creation, but not into a template's.
    merged = {(r.key, r.operator) for r in term.label_selector.match_expressions}
    for operator, keys in (("In", term.match_label_keys), ("NotIn", term.mismatch_label_keys)):
        requirements.update(
            Requirement(key, operator, (shape.labels[key],))
            for key in keys
            if key in shape.labels and (key, operator) not in merged
        )
    return Term(PodQuery((scope,), Selector(tuple(sorted(requirements)))), term.topology_key, weight)
