import json
import logging

import pytest

from extender.server.logs import Json, Text
from tests import build
from tests.build import node, offer, pod
from tests.server.support import decisions, preempt

FORGED = '\n2025-01-01 00:00:00,000 INFO forged\r\x1b[2J\u2028"}\udc80%s'


@pytest.fixture
def failure():
    """Made and not logged: pytest-xdist cannot send captured text that holds a lone surrogate."""
    with pytest.raises(ValueError, match="forged") as raised:
        raise ValueError(FORGED)
    trace = (raised.type, raised.value, raised.tb)
    return logging.LogRecord(__name__, logging.ERROR, __file__, 0, "about %s", (FORGED,), trace)


def test_in_text_nothing_can_begin_a_line(failure):
    first, *trace = Text().format(failure).splitlines()
    assert first.endswith(r' ERROR about \n2025-01-01 00:00:00,000 INFO forged\r\x1b[2J\u2028"}\udc80%s')
    assert trace[0].startswith("  Traceback")
    assert all(line.startswith("  ") and line.isprintable() for line in trace)


def test_in_json_a_record_is_one_line_and_text_stays_text(failure):
    [line] = Json().format(failure).encode().splitlines()
    fields = json.loads(line)
    assert list(fields) == ["time", "level", "message", "exception"]
    assert (fields["level"], fields["message"]) == ("error", f"about {FORGED}")
    assert FORGED in fields["exception"]


async def test_a_decision_is_json_in_both_formats(serve, caplog):
    caplog.set_level(logging.INFO, "extender")
    client = await serve(build.cluster(node("a"), pod("low\x7f\n", "a", 4)))
    await preempt(client, offer(a=["low\x7f\n"]))
    [decision], record = await decisions(client), caplog.records[-1]
    fields = json.loads(Json().format(record))
    assert (fields["message"], fields["decision"]) == ("preempt", decision)
    assert json.loads(Text().format(record).partition(" INFO preempt ")[2]) == decision
