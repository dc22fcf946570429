"""A real Consul: one agent that is also the server, with every port on loopback."""

import json
import re
import secrets
import shutil
import subprocess
import uuid
from collections.abc import Mapping
from typing import Any

import dns.exception
import dns.message
import dns.query
import dns.rcode
import dns.rdatatype

from tests.harness.servers.base import Server, direct_session
from tests.harness.servers.tools import tool
from tests.harness.support.ports import LOOPBACK, free_port
from tests.harness.support.waiting import TIMEOUT


class Consul(Server):
    """`restart` keeps its data. `config` is laid over the agent's configuration."""

    node = "agent"

    def __init__(self, *, acl: bool = False, config: Mapping[str, Any] | None = None) -> None:
        self._program = tool("consul")
        super().__init__()
        self.port, self.dns_port = free_port(), free_port()
        self.url = f"http://{LOOPBACK}:{self.port}"
        self.root_token = str(uuid.uuid4()) if acl else None
        self._ports = {"http": self.port, "dns": self.dns_port, "serf_wan": -1}
        self._ports |= {"server": free_port(), "serf_lan": free_port()}
        if self.version() >= (1, 14):
            self._ports["grpc_tls"] = -1  # Otherwise every server takes 8503.
        self._config = dict(config or {})

    def version(self) -> tuple[int, ...]:
        printed = subprocess.check_output([self._program, "version"], env=self.environment())
        return tuple(map(int, re.search(rb"v(\d+)\.(\d+)", printed).groups()))

    def command(self):
        config = {
            "server": True,
            "bootstrap": True,
            "node_name": self.node,
            "data_dir": str(self.directory / "data"),
            "bind_addr": LOOPBACK,
            "client_addr": LOOPBACK,
            "disable_update_check": True,
            "performance": {"raft_multiplier": 1},
            **self._config,
            "ports": self._ports | self._config.get("ports", {}),
        }
        if self.root_token:
            tokens = {"master": self.root_token, "agent": self.root_token}
            config["acl"] = {"enabled": True, "default_policy": "deny", "tokens": tokens}
        (self.directory / "config.json").write_text(json.dumps(config))
        return [self._program, "agent", "-config-file=config.json"]

    def environment(self):
        return {"CHECKPOINT_DISABLE": "1"}

    def ready(self) -> bool:
        if self.root_token:
            self.put("acl/token", {})  # Refused for a moment after the election.
        return bool(self.get("health/service/consul", passing="true", consistent="true"))

    def restart_empty(self) -> None:
        self.kill()
        shutil.rmtree(self.directory / "data")
        self.start()

    def get(self, path: str, **params: object) -> Any:
        """With every right. `path` follows /v1/."""
        return self.request("GET", path, params=params)

    def put(self, path: str, body: object = None, **params: object) -> Any:
        return self.request("PUT", path, json=body, params=params)

    def request(self, method: str, path: str, **options: Any) -> Any:
        headers = {"X-Consul-Token": self.root_token} if self.root_token else {}
        with direct_session() as session:
            url = f"{self.url}/v1/{path}"
            response = session.request(method, url, headers=headers, timeout=TIMEOUT, **options)
        if not response.ok:
            raise OSError(f"{method} {path}: {response.status_code} {response.text[:600]}")
        return response.json() if response.content else None

    def token(self, rules: str) -> str:
        """A new token with these HCL rules, such as `service_prefix "" { policy = "write" }`."""
        policy = self.put("acl/policy", {"Name": f"test-{secrets.token_hex(4)}", "Rules": rules})
        return self.put("acl/token", {"Policies": [{"ID": policy["ID"]}]})["SecretID"]

    def instances(self, service: str) -> list[dict]:
        """The entries of /v1/health/service: each has `Node`, `Service` and `Checks`."""
        return self.get(f"health/service/{service}")

    def addresses(self, service: str) -> set[tuple[str, int]]:
        """Where a caller that wants only passing instances is sent."""
        return {
            (entry["Service"]["Address"] or entry["Node"]["Address"], entry["Service"]["Port"])
            for entry in self.get(f"health/service/{service}", passing="true")
        }

    def srv(self, service: str) -> set[tuple[str, int]]:
        """The addresses and ports in Consul's answer to a DNS SRV query."""
        query = dns.message.make_query(f"{service}.service.consul.", "SRV")
        try:
            reply = dns.query.tcp(query, LOOPBACK, port=self.dns_port, timeout=TIMEOUT)
        except (dns.exception.Timeout, EOFError) as error:
            raise OSError(f"no answer from Consul's DNS: {error!r}") from error
        if reply.rcode() not in (dns.rcode.NOERROR, dns.rcode.NXDOMAIN):
            raise OSError(f"Consul's DNS answered {dns.rcode.to_text(reply.rcode())}")
        addresses = {
            records.name: records[0].address
            for records in reply.additional
            if records.rdtype in (dns.rdatatype.A, dns.rdatatype.AAAA)
        }
        return {
            (addresses.get(record.target) or record.target.to_text(True), record.port)
            for records in reply.answer
            for record in records
        }
