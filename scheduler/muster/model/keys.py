"""Tells a slip in a key that begins with `muster.dev/` from a key that muster reads or writes."""

from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from functools import lru_cache

_PREFIX = "muster.dev/"
# Those that people set, by where they have an effect. muster itself copies some labels to annotations.
_LABELS = frozenset({"attempt", "pod-group", "rank", "role"})
_ANNOTATIONS = frozenset({"min-count", "min-resources", "movable", "user"})
_SET_BY_PEOPLE = _LABELS | _ANNOTATIONS | {"queue", "scavenger"}
# One that ends in a dash stands for all that begin with it.
KNOWN = _SET_BY_PEOPLE | {
    "admission",
    "admitted",
    "charge",
    "dialect",
    "domain-",
    "flavor-tolerations",
    "held-image",
    "image-holder",
    "joined-attempt",
    "managed",
    "month",
    "moved-at",
    "moves",
    "needs",
    "notes",
    "original-size",
    "pool",
    "provisioning-request",
    "released",
    "requested-for",
    "reservation-confirmed",
    "routed-from",
    "scale-down-guard",
    "scheduler",
    "suspect-nodes",
    "untracked",
    "workload",
}
_MOST_TOLD = 4


def slips(labels: Mapping[str, str], annotations: Mapping[str, str]) -> Iterator[str]:
    """A phrase for each of the first few keys that have no effect, with the likely fix."""
    for keys, is_label in ((labels, True), (annotations, False)):
        found = (_slip(key[:100], is_label) for key in keys if key.startswith(_PREFIX))
        yield from (each for _, each in zip(range(_MOST_TOLD), filter(None, found), strict=False))


@lru_cache(maxsize=1024)
def _slip(key: str, is_label: bool) -> str:
    name, what = key.removeprefix(_PREFIX), "label" if is_label else "annotation"
    if name in (_ANNOTATIONS if is_label else _LABELS):
        return f"the {what} {key} has no effect: make it {'an annotation' if is_label else 'a label'}"
    if name in KNOWN or f"{name.partition('-')[0]}-" in KNOWN:
        return ""
    near = get_close_matches(name.lower(), sorted(_SET_BY_PEOPLE), 1)
    advice = "".join(f"; did you mean {_PREFIX + each!r}?" for each in near)
    return f"muster does not know the {what} {key}{advice}"
