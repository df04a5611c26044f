"""The label and field selectors of a list request."""

import re

from muster.offline.store import ApiError
from muster.offline.values import Json, dig, selects

_TERMS = re.compile(r"(?:[^,(]|\([^)]*\))+")
_TERM = re.compile(r"(!?)([^\s!=]+)\s*(?:(==?|!=)\s*(\S*)|\s(in|notin)\s*\((.*)\))?")


def _selector(text: str) -> list[Json]:
    terms = []
    for term in _TERMS.findall(text):
        match = _TERM.fullmatch(term.strip())
        if match is None:
            raise ApiError(400, f"unable to parse requirement: {term}")
        negated, key, sign, value, word, listed = match.groups()
        if sign or word:
            wanted = [value] if sign else [item.strip() for item in listed.split(",")]
            operator = "NotIn" if sign == "!=" or word == "notin" else "In"
            terms.append({"key": key, "operator": operator, "values": wanted})
        else:
            terms.append({"key": key, "operator": "DoesNotExist" if negated else "Exists"})
    return terms


def selected(objects: list[Json], query: dict[str, str]) -> list[Json]:
    labels = {"matchExpressions": _selector(query.get("labelSelector", ""))}
    fields = _selector(query.get("fieldSelector", ""))
    return [
        obj
        for obj in objects
        if selects(labels, obj)
        and all(
            (str(dig(obj, *term["key"].split(".")) or "") in term.get("values", ()))
            == (term["operator"] == "In")
            for term in fields
        )
    ]
