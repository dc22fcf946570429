"""The log stream's form, whatever text it is given."""

import io
import json
import logging

import pytest

from actors.runtime import journal
from actors.runtime.journal import Journal, JournalHandler, json_line, text_line

NASTY = 'two\nlines \x1b[31m "quoted" \udc80'


def written(formatter, *events):
    stream = io.BytesIO()
    log = Journal(stream, formatter=formatter)
    for fields in events:
        log.write(logging.INFO, "something", fields)
    log.flush()
    return stream.getvalue().decode()


@pytest.mark.parametrize("formatter", [json_line, text_line])
def test_users_text_can_neither_forge_a_line_nor_steer_a_terminal(formatter):
    output = written(formatter, {"path": NASTY})
    assert output.removesuffix("\n").isprintable()
    assert "quoted" in output


@pytest.mark.parametrize("formatter", [json_line, text_line])
def test_a_password_in_an_error_is_hidden(formatter):
    output = written(formatter, {"error": "http://admin:hunter2@eureka failed"})
    assert "http://***@eureka failed" in output


def test_lines_that_nobody_reads_are_dropped_and_counted(monkeypatch):
    monkeypatch.setattr(journal, "_BACKLOG_LIMIT", 3)
    *kept, last = map(json.loads, written(json_line, *[{}] * 10).splitlines())
    assert (len(kept), last["msg"], last["lines"]) == (3, "log lines dropped", 7)


def test_a_logger_keeps_its_extra_fields_and_its_traceback():
    stream = io.BytesIO()
    log, logger = Journal(stream), logging.Logger("own")
    logger.addHandler(JournalHandler(log))
    logger.warning("it failed", extra={"flow": "eureka"}, exc_info=ValueError("why"))
    log.flush()
    event = json.loads(stream.getvalue())
    assert (event["level"], event["msg"], event["flow"]) == ("warning", "it failed", "eureka")
    assert "ValueError: why" in event["traceback"]
