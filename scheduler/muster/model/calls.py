"""Requests to the API server and their replies, as plain values. A shell performs them."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Literal, TypeVar
from urllib.parse import quote, urlencode

import msgspec

from muster.model.objects import AnyKind

T = TypeVar("T")

JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"
JSON_PATCH = "application/json-patch+json"


class Rank(IntEnum):
    """The order in which waiting calls are sent."""

    BIND = 0
    STATUS = 1
    EVENT = 2


class Call(msgspec.Struct, eq=False):
    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"]
    kind: AnyKind
    namespace: str = ""
    name: str = ""
    subresource: str = ""
    body: Any = None
    content_type: str = JSON
    dry_run: bool = False
    query: dict[str, str] | None = None
    rank: Rank = Rank.STATUS

    @property
    def path(self) -> str:
        """The URL path and query. Names are quoted, so that no name can reach another object."""
        kind = self.kind
        path = f"/apis/{kind.api_version}" if "/" in kind.api_version else f"/api/{kind.api_version}"
        if kind.namespaced and self.namespace:
            path += f"/namespaces/{segment(self.namespace)}"
        path += f"/{kind.plural}"
        if self.name:
            path += f"/{segment(self.name)}"
        if self.subresource:
            path += f"/{self.subresource}"
        if self.query or self.dry_run:
            path += "?" + urlencode({**(self.query or {}), **({"dryRun": "All"} if self.dry_run else {})})
        return path


def segment(name: str) -> str:
    return name.replace(".", "%2E") if name in (".", "..") else quote(name, safe="")


class _Status(msgspec.Struct):
    message: str = ""


@dataclass(frozen=True, slots=True)
class Reply:
    """An HTTP status and body. Status 0 means that no answer came; the body then says why."""

    status: int
    body: bytes = field(default=b"", repr=False)

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def uncertain(self) -> bool:
        """The write may have been stored, or may be yet."""
        return self.status == 0 or self.status >= 500

    @property
    def transient(self) -> bool:
        """The same call may fare better in a moment."""
        return self.uncertain or self.status == 429

    @property
    def message(self) -> str:
        """The cause of a failure, for people."""
        try:
            message = msgspec.json.decode(self.body, type=_Status).message
        except (msgspec.DecodeError, UnicodeDecodeError):
            message = self.body[:300].decode(errors="replace").strip()
        return message or f"HTTP {self.status}"

    def json(self) -> Any:
        return msgspec.json.decode(self.body)

    def decode(self, type: type[T]) -> T:
        return msgspec.json.decode(self.body, type=type)
