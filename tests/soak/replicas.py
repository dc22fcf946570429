"""Two replicas, each with a proxy of its own to the API server."""

import itertools
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from tests.servers.tools import ROOT
from tests.soak.workload import insist
from tests.support.cluster import Cluster
from tests.support.daemon import FROM_CHECKOUT, Svcmirror
from tests.support.proxy import FaultProxy

_LEASE = "soak"


class Replica:
    def __init__(self, name: str, runner: Svcmirror, cluster: Cluster, options: Sequence) -> None:
        plane = cluster.control_plane
        self.proxy = FaultProxy(plane.port)
        kubeconfig = plane.kubeconfig(server=self.proxy.https_url, namespace=cluster.namespace)
        self._options = [*options, "--kubeconfig", kubeconfig, "--leader-elect"]
        self._identities = (f"{name}-{count}" for count in itertools.count(1))
        self._runner = runner
        self.start()

    def start(self) -> None:
        self.identity = next(self._identities)
        lease = ["--lease-name", _LEASE, "--lease-identity", self.identity]
        env = {"PYTHONPATH": str(ROOT), "MALLOC_ARENA_MAX": "2"}  # As in the image.
        self.daemon = self._runner.start(*self._options, *lease, env=env)


class Replicas:
    """The veteran is frozen and cut off but never ended, so that a leak has time to show."""

    def __init__(
        self, cluster: Cluster, logs: Path, options: Sequence, sabotage: str | None
    ) -> None:
        saboteur = (sys.executable, "-m", "tests.soak.saboteur", sabotage)
        self._runner = Svcmirror(logs, saboteur if sabotage else FROM_CHECKOUT)
        self._cluster = cluster
        self.veteran = Replica("veteran", self._runner, cluster, options)
        self.mortal = Replica("mortal", self._runner, cluster, options)
        self.both = self.veteran, self.mortal

    def lease(self) -> dict:
        return insist(lambda: self._cluster.get("Lease", _LEASE))["spec"]

    def leader(self) -> Replica:
        return insist(lambda: [each for each in self.both if self._leads(each)])[0]

    def standby(self) -> Replica:
        return self.mortal if self.leader() is self.veteran else self.veteran

    def await_successor(self, leader: Replica) -> None:
        [other] = (each for each in self.both if each is not leader)
        insist(lambda: self._leads(other), what=f"{other.identity} to take over")

    def crashes(self) -> Iterator[str]:
        for replica in self.both:
            if not replica.daemon.running:
                yield f"{replica.identity} exited with status {replica.daemon.status}"

    def logged_errors(self) -> Iterator[str]:
        for daemon in self._runner.daemons:
            for line in daemon.output.splitlines():
                if "Traceback" in line:
                    yield f"{daemon.log.name}: {line[:300]}"

    def close(self) -> None:
        self._runner.close()
        for replica in self.both:
            replica.proxy.close()

    def _leads(self, replica: Replica) -> bool:
        """One that has exited is given for the leader, so that no wait outlasts it."""
        return not replica.daemon.running or self.lease().get("holderIdentity") == replica.identity
