import logging

import pytest

from adapters.core.error_log import ErrorLog

log = logging.getLogger(__name__)


@pytest.fixture
def lines(caplog):
    caplog.set_level(logging.INFO)
    return lambda: [(r.levelname, r.msg, r.flow, vars(r).get("error")) for r in caplog.records]


def test_an_error_is_logged_when_it_appears_changes_ends_or_returns(lines):
    errors = ErrorLog(log, "down", "up", flow="eureka")
    for error in (None, "503", "503", "timeout", None, None, "timeout"):
        errors.failed(error) if error else errors.succeeded()
        assert errors.error == error
    assert lines() == [
        ("WARNING", "down", "eureka", "503"),
        ("WARNING", "down", "eureka", "timeout"),
        ("INFO", "up", "eureka", None),
        ("WARNING", "down", "eureka", "timeout"),
    ]


def test_errors_of_one_kind_are_logged_once_but_the_latest_is_kept(lines):
    errors = ErrorLog(log, "down", flow="eureka")
    errors.failed("forbidden in shop", kind="403")
    errors.failed("forbidden in bank", kind="403")
    assert errors.error == "forbidden in bank"
    errors.succeeded()
    assert lines() == [("WARNING", "down", "eureka", "forbidden in shop")]
