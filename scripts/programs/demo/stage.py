"""The demo's servers: real where this machine can get them, and labelled where it cannot."""

import contextlib
import tempfile
from pathlib import Path

from scripts.programs.demo.narration import heading, say
from tests.harness.fakes.eureka import FakeEureka
from tests.harness.fakes.kubernetes import FakeControlPlane
from tests.harness.servers.consul import Consul
from tests.harness.servers.eureka import Eureka
from tests.harness.servers.kubernetes import ControlPlane
from tests.harness.servers.tools import Unavailable
from tests.harness.support.daemon import Svcmirror


class Stage:
    """Closing `running` stops everything."""

    def __init__(self, running: contextlib.ExitStack) -> None:
        self._running = running
        heading("Starting servers on loopback (the first run takes minutes to install them)")
        self.control_plane, self.kubernetes_label = self._start(
            "Kubernetes",
            "etcd, kube-apiserver and kube-controller-manager",
            ControlPlane,
            FakeControlPlane,
        )
        self.eureka, self.eureka_label = self._start(
            "Eureka", "Spring Cloud's Eureka server", Eureka, FakeEureka
        )
        self.consul, _ = self._start("Consul", "one server agent", Consul)
        home = running.enter_context(tempfile.TemporaryDirectory(prefix="svcmirror-demo-"))
        self.svcmirror = running.enter_context(contextlib.closing(Svcmirror(Path(home))))

    def _start(self, label, description, real, fake=None):
        say(f"Starting {label} ...")
        try:
            server = real()
        except Unavailable as reason:
            say(f"{label} is not available: {reason}")
            if fake is None:
                say(f"The demo goes on without {label}.")
                return None, label
            server, label = fake(), f"{label} (fake)"
            description = "an imitation from the tests, not the real server"
        self._running.enter_context(server)
        say(f"{label}: {description}, at {server.url}")
        return server, label
