"""When a change in the reason that work waits is news."""

# On a full cluster, work goes from one to the other and back as holds come and go.
_ALIKE = frozenset({"WaitingForQuota", "HeldForOthers"})


def is_new_reason(old: str, new: str) -> bool:
    """If not, the change is a rewording, and is written in its turn."""
    return old != new and not (old in _ALIKE and new in _ALIKE)
