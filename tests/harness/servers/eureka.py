"""A real Eureka server and real Spring Cloud clients, built from `eureka_apps` with Maven."""

import functools
import hashlib
import shutil
import subprocess
from pathlib import Path

from tests.harness.servers.base import Server, direct_session
from tests.harness.servers.consul import Consul
from tests.harness.servers.eureka_api import EurekaApi
from tests.harness.servers.tools import Unavailable, cache_lock, tool
from tests.harness.support.ports import LOOPBACK, free_port
from tests.harness.support.waiting import TIMEOUT

_SOURCES = Path(__file__).with_name("eureka_apps")
# Start-up time and memory matter here; peak speed does not.
_JVM = [
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-XX:-UsePerfData",
    "-Xms256m",
]


@functools.cache
def built_apps() -> Path:
    """Built once for each version of the sources."""
    tool("java")
    files = sorted(path for path in _SOURCES.rglob("*") if path.is_file())
    version = hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()[:12]
    with cache_lock(f"eureka-{version}") as folder:
        complete = folder / ".complete"
        if not complete.exists():
            _build(folder)
            complete.touch()
    return folder


def _build(folder: Path) -> None:
    command = [tool("mvn"), "--batch-mode", "--quiet", "compile"]
    shutil.rmtree(folder, ignore_errors=True)  # What an interrupted attempt left.
    shutil.copytree(_SOURCES, folder)
    result = subprocess.run(
        command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    if result.returncode:
        reason = (result.stdout or result.stderr).strip()[:1200]
        raise Unavailable(f"Maven could not build Eureka, which needs a JDK 17 or later: {reason}")


class SpringApp(Server):
    app: str
    heap = "512m"
    start_timeout = 300.0

    def __init__(self, properties: dict) -> None:
        self._target = built_apps() / self.app / "target"
        super().__init__()
        self.port = free_port()
        self.origin = f"http://{LOOPBACK}:{self.port}"
        self.properties = {"server.port": self.port, **properties}

    def command(self):
        return [
            tool("java"),
            *_JVM,
            f"-Xmx{self.heap}",
            f"-Djava.io.tmpdir={self.directory}",
            *("-cp", f"{self._target}/classes:{self._target}/dependency/*"),
            f"svcmirror.{self.app.title()}",
            *(f"--{name}={value}" for name, value in self.properties.items()),
        ]

    def _get(self, path: str):
        with direct_session() as session:
            accept = {"Accept": "application/json"}
            return session.get(self.origin + path, headers=accept, timeout=TIMEOUT)


class Eureka(EurekaApi, SpringApp):
    """Its listing trails writes by 0.1 s. With a `login`, Spring Security guards it."""

    app = "server"

    def __init__(self, login: tuple[str, str] | None = None, properties: dict | None = None):
        super().__init__(properties or {})
        self.login = login
        if login:
            self.properties |= {
                "secured": "true",
                "spring.security.user.name": login[0],
                "spring.security.user.password": login[1],
            }

    def peer_with(self, other: "Eureka") -> None:
        """Before either is started."""
        for server, peer in ((self, other), (other, self)):
            login = ":".join(peer.login) + "@" if peer.login else ""
            server.forward_to(peer.url.replace("//", f"//{login}"))

    def forward_to(self, url: str) -> None:
        self.properties["eureka.client.service-url.defaultZone"] = f"{url}/"


class SpringClient(SpringApp):
    """A caller that knows only Eureka's URL."""

    app = "client"

    def __init__(self, eureka_url: str) -> None:
        super().__init__({"eureka.client.service-url.defaultZone": eureka_url})

    def ready(self) -> bool:
        return self._get("/find/nothing").ok

    def find(self, service: str) -> list[dict]:
        """What DiscoveryClient knows: the `id`, `uri` and `metadata` of each instance."""
        return self._get(f"/find/{service}").json()

    def call(self, service: str) -> str:
        """The answer to `GET /` on an instance that LoadBalancer picks."""
        return self._get(f"/call/{service}").text


class BootAdmin(SpringApp):
    """Spring Boot Admin, finding one service through Spring Cloud's client for Consul or Eureka.

    It dials every instance of that service, so all of them must be on loopback.
    """

    app = "admin"

    def __init__(self, registry: Consul | Eureka, service: str) -> None:
        if isinstance(registry, Consul):
            client = {
                "spring.cloud.consul.enabled": "true",
                "spring.cloud.consul.host": LOOPBACK,
                "spring.cloud.consul.port": registry.port,
            }
        else:
            client = {
                "eureka.client.enabled": "true",
                "eureka.client.service-url.defaultZone": registry.url,
            }
        super().__init__({**client, "spring.boot.admin.discovery.services": service})
        self._service = service

    def ready(self) -> bool:
        return self._get("/instances").ok

    def instances(self) -> list[dict]:
        """Each has its `registration` and its `statusInfo`."""
        return self._get("/instances").json()

    def choose(self) -> str:
        """The URI of the instance that Spring's weighted load balancer picks next."""
        return self._get(f"/choose/{self._service}").text
