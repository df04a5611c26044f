import asyncio
import random

from muster.kube.errors import report_loop_error
from muster.kube.stream import Lines


def test_lines_are_the_same_however_the_chunks_fall():
    chance = random.Random(1)
    expected = [b"x" * chance.randrange(40) for _ in range(300)]
    text, lines, found = b"\n".join(expected), Lines(), []
    while text:
        size = chance.randrange(1, 60)
        found += lines.feed(text[:size])
        text = text[size:]
    assert [*found, lines.rest()] == expected


def test_only_uvloops_complaint_about_a_closed_connection_is_dropped(caplog):
    loop = asyncio.new_event_loop()
    for text in ("<TCPTransport closed=True>; the handler is closed", "something else"):
        report_loop_error(loop, {"message": "Fatal error on SSL protocol", "exception": RuntimeError(text)})
    loop.close()
    assert [str(record.exc_info[1]) for record in caplog.records] == ["something else"]
