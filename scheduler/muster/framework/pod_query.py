"""Sets of pods described by namespace and labels, and an index that finds the sets to which a pod belongs."""

from collections.abc import Iterable, Mapping
from typing import Generic, NamedTuple, TypeVar

from muster.framework.cluster import Cluster
from muster.model.kinds import NAMESPACE
from muster.model.selectors import Selector

V = TypeVar("V")

_NAME_LABEL = "kubernetes.io/metadata.name"
# A namespace, a label's key and its value. None stands for any.
_Anchor = tuple[str | None, str | None, str | None]


def namespace_labels(cluster: Cluster, name: str) -> Mapping[str, str]:
    """With the label that the API server gives every namespace, even one that has not been seen."""
    namespace = cluster.objects(NAMESPACE).get(name)
    return {**namespace.metadata.labels, _NAME_LABEL: name} if namespace else {_NAME_LABEL: name}


class Scope(NamedTuple):
    """The namespaces that are named, and those that the selector matches."""

    names: frozenset[str]
    selector: Selector | None = None

    def covers(self, cluster: Cluster, namespace: str) -> bool:
        selector = self.selector
        return namespace in self.names or (
            selector is not None
            and (not selector.requirements or selector.matches(namespace_labels(cluster, namespace)))
        )


class PodQuery(NamedTuple):
    """The pods that match the selector and lie in every one of the scopes."""

    scopes: tuple[Scope, ...]
    selector: Selector

    @staticmethod
    def all_of(queries: Iterable["PodQuery"]) -> "PodQuery":
        queries = list(queries)
        scopes = dict.fromkeys(scope for query in queries for scope in query.scopes)
        requirements = {requirement for query in queries for requirement in query.selector.requirements}
        return PodQuery(tuple(scopes), Selector(tuple(sorted(requirements))))

    @property
    def namespaces(self) -> frozenset[str] | None:
        """Namespaces outside which it matches nothing, if any can be named."""
        return next((scope.names for scope in self.scopes if scope.selector is None), None)

    @property
    def namespace_keys(self) -> set[str]:
        """The keys of the namespace labels that it reads."""
        selectors = (scope.selector for scope in self.scopes if scope.selector is not None)
        return {requirement.key for selector in selectors for requirement in selector.requirements}

    def matches(self, cluster: Cluster, namespace: str, labels: Mapping[str, str]) -> bool:
        if not self.selector.matches(labels):
            return False
        for scope in self.scopes:  # noqa: SIM110 - a generator costs twice as much
            if not scope.covers(cluster, namespace):
                return False
        return True


class QueryIndex(Generic[V]):
    """Each query is filed under one label that its pods must have, so a pod is tested against few."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.values: dict[PodQuery, V] = {}
        self._anchors: dict[PodQuery, list[_Anchor]] = {}
        self._filed: dict[str | None, dict[str | None, dict[str | None, dict[PodQuery, V]]]] = {}

    def add(self, query: PodQuery, value: V) -> None:
        namespaces: Iterable[str | None] = (None,) if query.namespaces is None else query.namespaces
        needed = query.selector.requirements
        choices: list[list[tuple[str | None, str | None]]] = [
            [(r.key, label) for label in set(r.values)] for r in needed if r.operator == "In"
        ]
        choices = choices or [[(r.key, None)] for r in needed if r.operator == "Exists"] or [[(None, None)]]
        options = ([(space, *label) for space in namespaces for label in choice] for choice in choices)
        # Many selectors share a label such as `component=web`; the least crowded one tells them apart.
        anchors = self._anchors[query] = min(options, key=self._crowding)
        self.values[query] = value
        for namespace, key, label in anchors:
            self._filed.setdefault(namespace, {}).setdefault(key, {}).setdefault(label, {})[query] = value

    def remove(self, query: PodQuery) -> V:
        for namespace, key, label in self._anchors.pop(query):
            keys = self._filed[namespace]
            del keys[key][label][query]
            if not keys[key][label]:
                del keys[key][label]
                if not keys[key]:
                    del keys[key]
                    if not keys:
                        del self._filed[namespace]
        return self.values.pop(query)

    def matching(self, namespace: str, labels: Mapping[str, str]) -> list[V]:
        found = []
        for keys in (self._filed.get(namespace), self._filed.get(None)):
            if keys is None:
                continue
            for key, label in (*labels.items(), (None, "")):
                if (by_label := keys.get(key)) is not None:
                    for queries in (by_label.get(label), by_label.get(None)):
                        for query, value in queries.items() if queries else ():
                            if query.matches(self._cluster, namespace, labels):
                                found.append(value)
        return found

    def _crowding(self, anchors: list[_Anchor]) -> int:
        return sum(
            len(self._filed.get(space, {}).get(key, {}).get(label, ())) for space, key, label in anchors
        )
