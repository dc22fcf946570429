"""Two replicas, each with proxies of its own to the API server and to every registry."""

import itertools
import sys
import time
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

from scripts.programs.soak.checker import Checker
from scripts.programs.soak.wire import Tap
from scripts.programs.soak.workload import insist
from tests.harness.servers.tools import ROOT
from tests.harness.support.cluster import Cluster
from tests.harness.support.daemon import FROM_CHECKOUT, Svcmirror
from tests.harness.support.proxy import FaultProxy

_LEASE = "soak"


class Replica:
    def __init__(
        self, name: str, runner: Svcmirror, cluster: Cluster, checker: Checker, options: Mapping
    ) -> None:
        plane = cluster.control_plane
        self.proxy = FaultProxy(plane.port)
        kubeconfig = plane.kubeconfig(server=self.proxy.https_url, namespace=cluster.namespace)
        self._options = {**options, "--kubeconfig": kubeconfig, "--lease-name": _LEASE}
        self.taps: dict[str, Tap] = {}
        for registry in checker.registries:
            tap = Tap(registry.server.port, partial(checker.hear, registry))
            self.taps[registry.name] = tap
            for direction in ("to", "from"):
                self._options[f"--{direction}-{registry.name}"] = tap.url + registry.path
        self._identities = (f"{name}-{count}" for count in itertools.count(1))
        self._runner = runner
        self.start()

    def start(self, overrides: Mapping | None = None) -> None:
        self.identity = next(self._identities)
        options = {**self._options, "--lease-identity": self.identity, **(overrides or {})}
        words = [word for option in options.items() for word in option]
        env = {"PYTHONPATH": str(ROOT), "MALLOC_ARENA_MAX": "2"}  # As in the image.
        self.daemon = self._runner.start("--leader-elect", *words, env=env)


class Replicas:
    """The veteran is frozen and cut off but never ended, so that a leak has time to show."""

    def __init__(
        self, cluster: Cluster, checker: Checker, logs: Path, options: Mapping, sabotage: str | None
    ) -> None:
        saboteur = (sys.executable, "-m", "scripts.programs.soak.saboteur", sabotage)
        self._runner = Svcmirror(logs, saboteur if sabotage else FROM_CHECKOUT)
        self._cluster = cluster
        self.veteran = Replica("veteran", self._runner, cluster, checker, options)
        self.mortal = Replica("mortal", self._runner, cluster, checker, options)
        self.both = self.veteran, self.mortal
        self.api_proxies = [replica.proxy for replica in self.both]

    def taps(self, registry: str) -> list[Tap]:
        return [replica.taps[registry] for replica in self.both]

    def lease(self) -> dict:
        return insist(lambda: self._cluster.get("Lease", _LEASE))["spec"]

    def leader(self) -> Replica:
        return insist(lambda: [each for each in self.both if self._leads(each)])[0]

    def standby(self) -> Replica:
        return self.mortal if self.leader() is self.veteran else self.veteran

    def await_successor(self, leader: Replica) -> None:
        [other] = (each for each in self.both if each is not leader)
        insist(lambda: self._leads(other), what=f"{other.identity} to take over")

    def await_renewal(self) -> None:
        """Returns once somebody has shown that it leads."""
        seen = self.lease().get("renewTime")
        insist(lambda: self.lease().get("renewTime") != seen, what="a renewal of the Lease")

    def outwait_lease(self) -> None:
        """A leader that was cut off before this has stopped writing by the end of it."""
        time.sleep(self.lease()["leaseDurationSeconds"])

    def crashes(self) -> Iterator[str]:
        for replica in self.both:
            if not replica.daemon.running:
                yield f"{replica.identity} exited with status {replica.daemon.status}"

    def logged(self, *texts: str) -> Iterator[str]:
        """The lines, of any process so far, that hold all of these."""
        for daemon in self._runner.daemons:
            for line in daemon.output.splitlines():
                if all(text in line for text in texts):
                    yield f"{daemon.log.name}: {line[:300]}"

    def close(self) -> None:
        self._runner.close()
        for replica in self.both:
            for proxy in (replica.proxy, *replica.taps.values()):
                proxy.close()

    def _leads(self, replica: Replica) -> bool:
        """One that has exited is given for the leader, so that no wait outlasts it."""
        return not replica.daemon.running or self.lease().get("holderIdentity") == replica.identity
