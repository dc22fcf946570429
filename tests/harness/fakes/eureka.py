"""A fake for Eureka, in a process of its own: for faults, for speed, and to count writes."""

import sys
from pathlib import Path
from typing import NamedTuple

from tests.harness.servers.base import Server
from tests.harness.servers.eureka_api import EurekaApi
from tests.harness.support.ports import LOOPBACK, free_port


class Write(NamedTuple):
    at: float  # By `time.monotonic`, which all processes of a machine share.
    verb: str  # "register", "renew" or "deregister".
    id: str
    status: int


class FakeEureka(EurekaApi, Server):
    """Its listing is never stale, and no lease ever runs out. A restart empties it."""

    def __init__(self) -> None:
        super().__init__()
        self.port = free_port()
        self.origin = f"http://{LOOPBACK}:{self.port}"

    def command(self):
        return [sys.executable, "-I", Path(__file__).with_name("eureka_server.py"), self.port]

    def writes(self, verb: str | None = None, *, since: int = 0) -> list[Write]:
        """In order of arrival, without the first `since` of all verbs."""
        writes = self.request("GET", "/fake/writes", params={"since": since}).json()
        return [write for write in map(Write._make, writes) if verb in (None, write.verb)]

    def counts(self) -> dict[str, int]:
        """Of stored `instances`, `writes` and `listings`. Cheap at any size."""
        return self.request("GET", "/fake/counts").json()

    def fail(self, status: int) -> None:
        """Answers every call to the API so, until `heal`."""
        self.request("PUT", "/fake/fault", params={"status": status}).raise_for_status()

    def heal(self) -> None:
        self.fail(0)
