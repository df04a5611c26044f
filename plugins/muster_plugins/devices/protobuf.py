"""Editing an object's metadata in its protobuf form, which leaves every other byte as it is.

The API server compares the opaque parameters in a claim's immutable spec byte for byte, and every JSON
write lays them out anew. So a claim that was created with spaces or unsorted keys there refuses JSON writes.
"""

from collections.abc import Iterable, Iterator, Mapping

CONTENT_TYPE = "application/vnd.kubernetes.protobuf"

_MAGIC = b"k8s\0"
_OBJECT, _METADATA = 2, 1
_UID, _VERSION, _ANNOTATIONS, _FINALIZERS = 5, 6, 12, 14
_VARINT, _BYTES = 0, 2


def edit(
    stored: bytes, uid: str, version: str, finalizers: Iterable[str] | None, annotations: Mapping[str, str]
) -> bytes:
    """The object with these preconditions and finalizers, and more annotations. Raises ValueError."""
    if not stored.startswith(_MAGIC):
        raise ValueError("the API server did not answer in protobuf")
    envelope = stored[len(_MAGIC) :]
    body = _value(envelope, _OBJECT)
    metadata = _replace(_value(body, _METADATA), _UID, [uid.encode()])
    if version:
        metadata = _replace(metadata, _VERSION, [version.encode()])
    if finalizers is not None:
        metadata = _replace(metadata, _FINALIZERS, (name.encode() for name in finalizers))
    for key, value in annotations.items():
        # Of two map entries with one key, the later counts.
        metadata += _field(_ANNOTATIONS, _field(1, key.encode()) + _field(2, value.encode()))
    return _MAGIC + _replace(envelope, _OBJECT, [_replace(body, _METADATA, [metadata])])


def _value(message: bytes, wanted: int) -> bytes:
    return b"".join(value for number, value, _ in _fields(message) if number == wanted)


def _replace(message: bytes, wanted: int, values: Iterable[bytes]) -> bytes:
    others = (whole for number, _, whole in _fields(message) if number != wanted)
    return b"".join([*others, *(_field(wanted, value) for value in values)])


def _fields(message: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    """Each field's number, its value if that is bytes, and its whole encoding."""
    start = 0
    while start < len(message):
        tag, position = _read_varint(message, start)
        size, position = _read_varint(message, position)
        end = position + size if tag & 7 == _BYTES else position
        if tag & 7 not in (_VARINT, _BYTES) or end > len(message):
            raise ValueError("malformed protobuf")
        yield tag >> 3, message[position:end], message[start:end]
        start = end


def _field(number: int, value: bytes) -> bytes:
    return _varint(number << 3 | _BYTES) + _varint(len(value)) + value


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)


def _read_varint(message: bytes, start: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(message[start : start + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, start + index + 1
    raise ValueError("malformed protobuf")
