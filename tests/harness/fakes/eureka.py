"""A fake for Eureka, in a process of its own: for faults, for speed, and to count writes."""

import sys
from pathlib import Path
from typing import NamedTuple

import requests
import trustme

from tests.harness.servers.base import Server
from tests.harness.servers.eureka_api import EurekaApi
from tests.harness.support.ports import LOOPBACK, free_port


class Write(NamedTuple):
    at: float  # By `time.monotonic`, which all processes of a machine share.
    verb: str  # "register", "renew" or "deregister".
    id: str
    status: int


class Gaps(NamedTuple):
    longest: float  # The seconds that any record has ever gone unrenewed.
    all_renewed_since: float  # By `time.monotonic`.


class FakeEureka(EurekaApi, Server):
    """Its listing is never stale, and no lease ever runs out. A restart empties it.

    Without `log_renewals`, accepted heartbeats are counted but are not among the `writes`, so its
    memory does not grow with time. With `tls`, its certificate is signed by `ca_file`.
    """

    def __init__(self, *, tls: bool = False, log_renewals: bool = True) -> None:
        super().__init__()
        self.port = free_port()
        self.origin = f"{'https' if tls else 'http'}://{LOOPBACK}:{self.port}"
        self.ca_file = self.directory / "ca.crt" if tls else None
        self._flags = [] if log_renewals else ["--skip-renewals"]
        if tls:
            authority, chain = trustme.CA(), self.directory / "tls.pem"
            authority.cert_pem.write_to_path(self.ca_file)
            authority.issue_cert(LOOPBACK).private_key_and_cert_chain_pem.write_to_path(chain)
            self._flags.append(f"--certificate={chain}")

    def command(self):
        program = Path(__file__).with_name("eureka_server.py")
        return [sys.executable, "-I", program, self.port, *self._flags]

    def request(self, method: str, path: str, **options) -> requests.Response:
        return super().request(method, path, verify=self.ca_file, **options)

    def writes(self, verb: str | None = None, *, since: int = 0) -> list[Write]:
        """In order of arrival, without the first `since` of all verbs."""
        writes = self.request("GET", "/fake/writes", params={"since": since}).json()
        return [write for write in map(Write._make, writes) if verb in (None, write.verb)]

    def counts(self) -> dict[str, int]:
        """Of stored `instances`, `writes`, accepted `renewals` and `listings`. Always cheap."""
        return self.request("GET", "/fake/counts").json()

    def gaps(self) -> Gaps:
        return Gaps(**self.request("GET", "/fake/gaps").json())

    def fail(self, status: int) -> None:
        """Answers every call to the API so, until `heal`."""
        self.request("PUT", "/fake/fault", params={"status": status}).raise_for_status()

    def heal(self) -> None:
        self.fail(0)
