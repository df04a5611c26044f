"""What a tree of quotas allows, worked out with none of the plugin's code."""

from dataclasses import dataclass, field

FLAVORS = ("first", "second")


@dataclass
class Branch:
    """By flavor: the nominal quota, the borrowing limit and the lending limit."""

    name: str
    quotas: dict
    children: list = field(default_factory=list)

    def owns(self, flavor):
        return self.quotas[flavor][0] + sum(child.lends(flavor) for child in self.children)

    def lends(self, flavor):
        limit = self.quotas[flavor][2]
        return self.owns(flavor) if limit is None else min(limit, self.owns(flavor))

    def draws(self, flavor, usage):
        """What it takes from above, or None if a limit here or below is broken."""
        below = [child.draws(flavor, usage) for child in self.children]
        if None in below:
            return None
        used, limit = usage[self.name, flavor] + sum(below), self.quotas[flavor][1]
        if limit is not None and used > self.owns(flavor) + limit:
            return None
        return max(0, used - (self.owns(flavor) - self.lends(flavor)))

    def allows(self, usage):
        draws = {flavor: self.draws(flavor, usage) for flavor in FLAVORS}
        return all(drawn is not None and drawn <= self.owns(flavor) for flavor, drawn in draws.items())
