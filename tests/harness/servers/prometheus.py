"""A real Prometheus that scrapes one address on loopback."""

import json

from tests.harness.servers.base import Server, direct_session
from tests.harness.servers.tools import tool
from tests.harness.support.ports import LOOPBACK, free_port
from tests.harness.support.waiting import TIMEOUT


class Prometheus(Server):
    """Scrapes `target`, a HOST:PORT, several times a second, as the job `svcmirror`."""

    def __init__(self, target: str) -> None:
        self._program = tool("prometheus")
        super().__init__()
        self._address = f"{LOOPBACK}:{free_port()}"
        job = {"job_name": "svcmirror", "static_configs": [{"targets": [target]}]}
        config = {"global": {"scrape_interval": "500ms"}, "scrape_configs": [job]}
        (self.directory / "config.yaml").write_text(json.dumps(config))

    def command(self):
        return [
            self._program,
            "--config.file=config.yaml",
            "--storage.tsdb.path=data",
            f"--web.listen-address={self._address}",
        ]

    def ready(self) -> bool:
        return self._get("/-/ready").ok

    def api(self, path: str, parameters):
        reply = self._get(f"/api/v1/{path}", parameters)
        assert reply.ok, reply.text
        return reply.json()["data"]

    def _get(self, path, parameters=None):
        with direct_session() as session:
            return session.get(f"http://{self._address}{path}", params=parameters, timeout=TIMEOUT)
