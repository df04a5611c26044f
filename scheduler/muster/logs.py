"""Structured logs on standard error. Log through `logging`, with fields in `extra=`."""

import logging
import sys
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from structlog.typing import EventDict, Processor, WrappedLogger

_FIRST = ("time", "level", "message")


def configure_logging(level: str, style: str, stream: TextIO | None = None) -> None:
    """`style` is json or text. In both a record is one line, whatever its fields hold."""
    _import_structlog_without_rich()
    import structlog

    render: Processor = structlog.processors.JSONRenderer() if style == "json" else _as_text
    handler = logging.StreamHandler(stream or sys.stderr)
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=[
                structlog.processors.EventRenamer("message"),
                structlog.stdlib.ExtraAdder(),
                structlog.processors.TimeStamper(fmt="iso", key="time"),
                structlog.stdlib.add_log_level,
                structlog.stdlib.add_logger_name,
                structlog.processors.format_exc_info,
            ],
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, _in_order, render],
        )
    )
    logging.basicConfig(level=level.upper(), handlers=[handler], force=True)
    logging.captureWarnings(True)


def _import_structlog_without_rich() -> None:
    """structlog loads rich wherever it is installed: 6 MiB, for tracebacks in colour that are never shown."""
    if "rich" not in sys.modules:
        sys.modules["rich"] = None  # type: ignore[assignment]
        try:
            import structlog  # noqa: F401
        finally:
            del sys.modules["rich"]


def _in_order(_logger: "WrappedLogger", _method: str, record: "EventDict") -> "EventDict":
    return {**{key: record[key] for key in _FIRST}, **record}


def _as_text(_logger: "WrappedLogger", _method: str, record: "EventDict") -> str:
    time, level, message = (str(record.pop(key)) for key in _FIRST)
    del record["logger"]
    fields = "".join(f" {key}={_word(str(value))}" for key, value in record.items())
    return f"{time} {level.upper():7} {message if message.isprintable() else repr(message)}{fields}"


def _word(text: str) -> str:
    return text if text and text.isprintable() and not any(mark in text for mark in " ='\"") else repr(text)
