"""The one error that bad input raises, and how a place in a file is written."""

KeyPath = tuple[str | int, ...]

MAX_DEPTH = 100
TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"


class InputError(Exception):
    """Its text is one line: the file, the place and the cause. A command prints it and exits with 2."""

    def __init__(self, source: str, cause: str, *, line: int | None = None, path: KeyPath = ()) -> None:
        parts = (f"{source}:{line}" if line else source, shorten(format_path(path), 200), shorten(cause, 600))
        super().__init__(printable(": ".join(part for part in parts if part)))


def format_path(path: KeyPath) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).removeprefix(".")


def printable(text: str) -> str:
    """The text with line breaks and control characters escaped, so that it cannot drive a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit // 2]}...{text[-(limit // 2) :]}"
