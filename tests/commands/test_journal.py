"""The log stream's form, whatever text it is given."""

import io
import json
import logging
import tracemalloc

import pytest

from actors.telemetry.log_writer import LogHandler, LogWriter, json_line, text_line
from adapters.core.redaction import register_secret

NASTY = 'two\nlines \x1b[31m "quoted" \udc80'


def written(formatter, *events):
    stream = io.BytesIO()
    log = LogWriter(stream, formatter=formatter)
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


def test_a_secret_is_hidden_in_every_field_but_those_that_name_an_actor():
    register_secret("vault-v2")
    leak = "it echoed vault-v2"
    actor = {"path": "eureka/shop/vault-v2", "role": "endpoint", "state": "faulty"}
    fields = {"cause": leak, "ids": (leak,), "map": {leak: ValueError(leak)}, "count": 2}
    rows = [("shop/vault-v2", "faulty", 1, 0, leak), ("shop/pay", "running", 1, 0, None)]

    event = json.loads(written(json_line, {**actor, **fields, "children": rows}))

    hidden = "it echoed ***"
    assert actor.items() <= event.items()
    assert [event[key] for key in fields] == [hidden, [hidden], {hidden: hidden}, 2]
    assert event["children"] == [["shop/vault-v2", "faulty", 1, 0, hidden], list(rows[1])]


def test_lines_that_nobody_reads_are_bounded_in_bytes_and_counted():
    stream = io.BytesIO()
    log = LogWriter(stream)
    tracemalloc.start()
    try:
        for number in range(640):  # 64 MB in all.
            log.write(logging.INFO, "something", {"error": f"{number:100000}"})
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < 17 * 2**20

    log.flush()
    log.write(logging.INFO, "read again", {})
    log.flush()
    *kept, notice, last = map(json.loads, stream.getvalue().splitlines())
    assert (notice["msg"], len(kept) + notice["lines"]) == ("log lines dropped", 640)
    assert last["msg"] == "read again"


def test_a_pipe_that_takes_a_little_at_a_time_gets_whole_lines():
    class Narrow(io.BytesIO):
        def write(self, data):
            return super().write(data[:40])

    stream = Narrow()
    log = LogWriter(stream)
    log.write(logging.INFO, "something", {})
    log.flush()
    assert json.loads(stream.getvalue())["run"] == log.run


def test_a_logger_keeps_its_extra_fields_and_its_traceback():
    stream = io.BytesIO()
    log, logger = LogWriter(stream), logging.Logger("own")
    logger.addHandler(LogHandler(log))
    logger.warning("it failed", extra={"flow": "eureka"}, exc_info=ValueError("why"))
    log.flush()
    event = json.loads(stream.getvalue())
    assert (event["level"], event["msg"], event["flow"]) == ("warning", "it failed", "eureka")
    assert "ValueError: why" in event["traceback"]
