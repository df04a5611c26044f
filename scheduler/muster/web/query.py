"""What a request asks for: words to search for, filters, and a page of the results in their order."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypeVar

from muster.model.labels import positive

T = TypeVar("T")
Json = dict[str, Any]

PAGE_ROWS = 50
_DIGITS = re.compile(r"\d+")
_MAX_CHARACTERS, _MAX_WORDS = 1000, 12


class BadQuery(ValueError):
    """The message is one line, for the reader."""


class NotFound(LookupError):
    """The message is one line, for the reader."""


class Query:
    def __init__(self, given: Mapping[str, str]) -> None:
        self._given = given
        text = given.get("q", "")
        if len(text) > _MAX_CHARACTERS or len(text.split()) > _MAX_WORDS:
            raise BadQuery(f"A search may have {_MAX_WORDS} words and {_MAX_CHARACTERS} characters.")
        self.words = text.split()
        self._folded = text.lower().split()

    def __getitem__(self, name: str) -> str:
        return self._given.get(name, "")

    def choice(self, name: str, choices: Collection[str]) -> str:
        """Empty if it is not given."""
        if self[name] and self[name] not in choices:
            raise BadQuery(f"{name} must be one of {', '.join(choices)}.")
        return self[name]

    def matches(self, *texts: str) -> bool:
        """Whether each word is in one of the texts, in any case."""
        return not self._folded or all(map(" ".join(texts).lower().__contains__, self._folded))

    def page(self, rows: Sequence[T]) -> tuple[Sequence[T], Json]:
        """The rows of the page that is asked for, or of the last if the list has shrunk; and where it is."""
        asked = positive(self["page"] or "1")
        if asked is None:
            raise BadQuery("page must be a whole number from 1.")
        number = min(asked, max(1, -(-len(rows) // PAGE_ROWS)))
        shown = rows[(number - 1) * PAGE_ROWS : number * PAGE_ROWS]
        return shown, {"total": len(rows), "page": number, "pageRows": PAGE_ROWS}


def natural(name: str) -> str:
    """Sorts rack-2 before rack-10."""
    return _DIGITS.sub(lambda digits: digits[0].zfill(12), name)
