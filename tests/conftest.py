"""Fixture modules, and the rules for tests that need a real server."""

import pytest

from adapters.core import redaction
from tests.harness.servers.tools import Unavailable, under_ci

pytest_plugins = [
    "tests.harness.fixtures.consul",
    "tests.harness.fixtures.daemon",
    "tests.harness.fixtures.eureka",
    "tests.harness.fixtures.kubernetes",
    "tests.harness.fixtures.servicecomb",
    "tests.harness.support.istio",
]


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="only the tests that need no server")


def pytest_configure(config):
    config.addinivalue_line("markers", "server: needs a real server or program, or is slow")


@pytest.fixture(scope="session")
def real_server():
    """A fixture that asks for this one marks every test that uses it as `server`."""


@pytest.fixture(autouse=True)
def _own_secrets(monkeypatch):
    """Or one test's password would be hidden in the output of all that follow it."""
    monkeypatch.setattr(redaction, "_secrets", {})
    monkeypatch.setattr(redaction, "_searches", ())


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if "real_server" in item.fixturenames:
            item.add_marker(pytest.mark.server)
    if config.getoption("--quick"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("server")])
        items[:] = [item for item in items if not item.get_closest_marker("server")]


@pytest.hookimpl(wrapper=True)
def _skip_if_unavailable():
    try:
        return (yield)
    except Unavailable as missing:
        if under_ci():
            raise
        pytest.skip(str(missing))


pytest_runtest_setup = pytest_runtest_call = _skip_if_unavailable
