"""What the page's server holds between requests."""

import weakref

from actors.page.server import PageServer
from actors.telemetry.listen_address import ListenAddress
from tests.harness.servers.base import direct_session
from tests.harness.support.ports import free_port
from tests.harness.support.waiting import TIMEOUT, eventually
from tests.page.support import snapshot


class Name(str):
    """Unlike a plain one, it can be watched."""


def test_a_snapshot_is_taken_on_demand_and_freed_without_another_request(monkeypatch):
    monkeypatch.setattr("actors.page.server._MIN_SNAPSHOT_AGE", 0.05)
    taken, port = [], free_port()

    def take():
        taken.append(weakref.ref(name := Name("cart")))
        return snapshot([], unread=(name,))

    PageServer(ListenAddress("127.0.0.1", port), take).start()
    assert not taken
    with direct_session() as session:
        assert session.get(f"http://127.0.0.1:{port}/tree", timeout=TIMEOUT).ok
    [name] = taken
    eventually(lambda: name() is None)
