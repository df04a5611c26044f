import io
import json
import logging

import pytest

from muster.logs import configure_logging

FORGED = 'a\n{"level": "error"}\r\x1b[2J\u2028b'


def logged(style):
    root, stream = logging.getLogger(), io.StringIO()
    handlers, level = root.handlers[:], root.level
    root.handlers.clear()
    try:
        configure_logging("info", style, stream)
        logging.getLogger("muster.test").debug("hidden")
        extra = {"pod": FORGED, "event": "own field", "level": "forged"}
        logging.getLogger("muster.test").warning(FORGED, extra=extra, exc_info=ValueError(FORGED))
    finally:
        root.handlers[:] = handlers
        root.setLevel(level)
        logging.captureWarnings(False)
    return stream.getvalue()


@pytest.mark.parametrize("style", ["json", "text"])
def test_a_record_is_one_printable_line(style):
    (line,) = logged(style).splitlines()
    assert line.isprintable()


def test_json_keeps_the_text_and_its_own_keys():
    record = json.loads(logged("json"))
    assert (record["level"], record["message"], record["pod"]) == ("warning", FORGED, FORGED)
    assert record["event"] == "own field"
    assert FORGED in record["exception"]
