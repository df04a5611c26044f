"""One kubeconfig file: parsing it, and writing an auth provider's tokens back with all else left as it is."""

import contextlib
import errno
import fcntl
import json
import os
import stat
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import yaml

from muster.kube.errors import CredentialsError

Json = dict[str, Any]

# Only libyaml takes JSON that is indented with tabs.
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_ROOM_FOR_TOKENS = 64 * 1024
_TURN_SECONDS = 25.0
# kubectl holds its lock for one write, so one that lasts this long was left by a crash.
_KUBECTL_SECONDS = 2.0


def parse(text: str | bytes) -> Any:
    """As for kubectl, only the first document counts, and an empty file is an empty config."""
    document = next(yaml.load_all(text, _LOADER), None)
    return {} if document is None else document


class Editor:
    """Made by `editing`. Each method reads the file afresh, since kubectl may write to it at any time."""

    def __init__(self, path: Path, user: str, spare: IO[bytes]) -> None:
        self._path = path
        self._user = user
        self._spare = spare

    def provider_config(self) -> Json:
        return self._config_in(parse(self._path.read_bytes()))

    def set_provider_config(self, values: dict[str, str]) -> None:
        with _kubectl_lock(self._path):
            text = self._path.read_bytes().decode("utf-8-sig")
            wanted = parse(text)
            self._config_in(wanted).update(values)
            self._write((_spliced(text, self._user, values, wanted) or yaml.safe_dump(wanted)).encode())

    def _config_in(self, document: Any) -> Json:
        try:
            entry = next(entry for entry in document["users"] if entry["name"] == self._user)
            config: Json = entry["user"]["auth-provider"]["config"]
        except (LookupError, StopIteration, TypeError):
            raise CredentialsError(f"the user {self._user!r} no longer has an auth provider") from None
        return config

    def _write(self, data: bytes) -> None:
        """By a rename, so that neither a reader nor a crash meets half a file."""
        spare, old = self._spare, self._path.stat()
        _overwrite(spare, data)
        os.fchmod(spare.fileno(), stat.S_IMODE(old.st_mode))
        try:
            os.fchown(spare.fileno(), old.st_uid, old.st_gid)
            os.replace(spare.name, self._path)
        except OSError as error:
            # The file is mounted by itself, as into a container, or is another user's.
            if error.errno not in (errno.EBUSY, errno.EPERM, errno.EXDEV):
                raise
            with self._path.open("r+b") as file:
                _overwrite(file, data)


@contextlib.contextmanager
def editing(path: Path, user: str) -> Iterator[Editor]:
    """Waits for other processes of muster, and makes sure beforehand that the file can be written."""
    path = path.resolve()
    with contextlib.ExitStack() as stack:
        try:
            if not _wait(lambda: _take_turn(path, stack), _TURN_SECONDS):
                raise CredentialsError("another process is still refreshing its token")
            descriptor, name = tempfile.mkstemp(prefix=f".{path.name}.", dir=path.parent)
            os.close(descriptor)
            stack.callback(Path(name).unlink, missing_ok=True)
            spare = stack.enter_context(open(name, "r+b"))
            _overwrite(spare, bytes(path.stat().st_size + _ROOM_FOR_TOKENS))
        except OSError as error:
            raise CredentialsError(
                f"its token needs refreshing, but a new one could not be saved to {path} ({error.strerror}): "
                "make the file and its folder writable"
            ) from None
        yield Editor(path, user, spare)


def _take_turn(path: Path, stack: contextlib.ExitStack) -> bool:
    """Not kubectl's lock: while that is held, kubectl drops the tokens that it has just been issued."""
    with contextlib.ExitStack() as attempt, contextlib.suppress(BlockingIOError):
        file = attempt.enter_context(path.open("r+b"))
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if os.path.samestat(os.fstat(file.fileno()), path.stat()):  # or the last holder has replaced it
            stack.push(attempt.pop_all())
            return True
    return False


@contextlib.contextmanager
def _kubectl_lock(path: Path) -> Iterator[None]:
    lock = path.with_name(f"{path.name}.lock")

    def take() -> bool:
        with contextlib.suppress(FileExistsError):
            lock.touch(0o600, exist_ok=False)
            return True
        return False

    taken = _wait(take, _KUBECTL_SECONDS)
    try:
        yield
    finally:
        if taken:
            lock.unlink(missing_ok=True)


def _wait(done: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not done():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True


def _overwrite(file: IO[bytes], data: bytes) -> None:
    file.seek(0)
    file.write(data)
    file.truncate()
    os.fsync(file.fileno())


def _spliced(text: str, user: str, values: dict[str, str], wanted: Json) -> str | None:
    """The text with just these values changed, which keeps comments. None if anchors are in the way."""

    def under(node: Any, key: str) -> Any:
        return {name.value: value for name, value in node.value}[key]

    try:
        for key, value in values.items():
            users = under(next(yaml.compose_all(text, _LOADER)), "users").value
            entry = next(entry for entry in users if under(entry, "name").value == user)
            config = under(under(under(entry, "user"), "auth-provider"), "config")
            if any(name.value == key for name, _ in config.value):
                old = under(config, key)
                start = old.start_mark.index
                end = start + len(text[start : old.end_mark.index].rstrip())
                new = " " * (start == end) + json.dumps(value)
            else:
                first = config.value[0][0].start_mark
                start = end = first.index
                new = f'"{key}": {json.dumps(value)}' + (
                    ", " if config.flow_style else "\n" + " " * first.column
                )
            text = text[:start] + new + text[end:]
        return text if parse(text) == wanted else None
    except (LookupError, yaml.YAMLError):
        return None
