"""The three kinds of patch. None changes the value that it is given."""

from typing import Any

from muster.model.calls import JSON_PATCH, MERGE_PATCH, STRATEGIC_PATCH
from muster.offline.store import ApiError
from muster.offline.values import Json, is_built_in, kind_of

# The lists that a strategic patch merges, and by which key. It replaces all others.
_MERGE_KEYS = {
    "conditions": "type",
    "containers": "name",
    "env": "name",
    "imagePullSecrets": "name",
    "initContainers": "name",
    "ownerReferences": "uid",
    "ports": "containerPort",
    "reservedFor": "uid",
    "resourceClaimStatuses": "name",
    "resourceClaims": "name",
    "schedulingGates": "name",
    "topologySpreadConstraints": "topologyKey",
    "volumeMounts": "mountPath",
    "volumes": "name",
}
_DELETE_FROM = "$deleteFromPrimitiveList/"


def patched(obj: Json, patch: Any, content_type: str) -> Json:
    if content_type == JSON_PATCH:
        return _json_patch(obj, patch)
    if content_type != MERGE_PATCH and not (content_type == STRATEGIC_PATCH and is_built_in(kind_of(obj))):
        raise ApiError(415, f"the body of the request was in an unknown format: {content_type}")
    if not isinstance(patch, dict):
        raise ApiError(400, "the patch must be a JSON object")
    return _merge(obj, patch, content_type == STRATEGIC_PATCH)


def difference(old: Json, new: Json) -> Json:
    """The merge patch that turns `old` into `new`."""
    patch: Json = dict.fromkeys(old.keys() - new.keys())
    for key, value in new.items():
        if value != (before := old.get(key)):
            nested = isinstance(value, dict) and isinstance(before, dict)
            patch[key] = difference(old[key], value) if nested else value
    return patch


def _json_patch(obj: Json, patch: Any) -> Json:
    import jsonpatch
    import jsonpointer

    if not isinstance(patch, list):
        raise ApiError(400, "a JSON patch must be a list")
    try:
        result: Json = jsonpatch.apply_patch(obj, patch)
    except (jsonpatch.JsonPatchException, jsonpointer.JsonPointerException, TypeError):
        raise ApiError(422, "the server rejected our request due to an error in our request") from None
    return result


def _merge(target: Any, patch: Json, strategic: bool) -> Json:
    keep = isinstance(target, dict) and not (strategic and patch.get("$patch") == "replace")
    result: Json = dict(target) if keep else {}
    for key, value in patch.items():
        if strategic and key.startswith("$"):
            if key.startswith(_DELETE_FROM):
                name = key.removeprefix(_DELETE_FROM)
                result[name] = [item for item in result.get(name, ()) if item not in value]
        elif value is None:
            result.pop(key, None)
        elif isinstance(value, dict):
            result[key] = _merge(result.get(key), value, strategic)
        elif strategic and key == "finalizers":
            result[key] = list(dict.fromkeys([*value, *result.get(key, ())]))
        elif strategic and key in _MERGE_KEYS and isinstance(value, list):
            result[key] = _merge_list(result.get(key) or [], value, _MERGE_KEYS[key])
        else:
            result[key] = value
    return result


def _merge_list(target: list[Json], patch: list[Json], merge_key: str) -> list[Json]:
    if {"$patch": "replace"} in patch:
        return [item for item in patch if "$patch" not in item]
    items = {item.get(merge_key): item for item in target}
    for item in patch:
        if merge_key not in item:
            raise ApiError(500, f"map: {item} does not contain declared merge key: {merge_key}")
        if item.get("$patch") == "delete":
            items.pop(item[merge_key], None)
        else:
            items[item[merge_key]] = _merge(items.get(item[merge_key]), item, True)
    return list(items.values())
