"""Judges every write as it is sent, and compares the cluster with the registries."""

import collections
import contextlib
import re
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tests.soak.history import History
from tests.soak.registries import DEREGISTER, PORT, REGISTER, UNKNOWN, Write
from tests.soak.workload import BULK, Tenants, insist
from tests.support.cluster import Cluster
from tests.support.kube_api import Json

LIVE = "a live record was removed"
FOREIGN = "a foreign record was touched"
CONVERGENCE = "it did not converge"
REFILL = "a refill was too fast"
GROWTH = "a resource grew"
CRASH = "something crashed"

_PAUSE_AFTER = 2.0
_ADDRESS = re.compile(r"10\.\d+\.\d+\.\d+")
_BYSTANDER = {
    "apiVersion": "networking.istio.io/v1alpha3",
    "kind": "ServiceEntry",
    "metadata": {"name": "bystander"},
    "spec": {"hosts": ["bystander.svcmirror.internal"]},
}


class Violation(NamedTuple):
    rule: str
    detail: str


class Checker:
    def __init__(
        self, cluster: Cluster, history: History, owner: str, tenants: Sequence[Tenants]
    ) -> None:
        self.violations: list[Violation] = []
        self.seen = collections.Counter[tuple[str, str]]()
        """Writes, by target and verb."""

        self.bulk_writes = collections.defaultdict[str, list[float]](list)
        """When each registration of the large Service was sent, by registry."""

        self.last_difference = ""
        """What the latest wait for convergence ended with."""

        self._cluster, self._history, self._owner, self._tenants = cluster, history, owner, tenants
        self._bystander = cluster.apply(_BYSTANDER)
        self._imported: dict[str, set[str]] = {}
        self._version = ""

    def report(self, rule: str, detail: str) -> None:
        self.violations.append(Violation(rule, f"{detail} (at {time.strftime('%X')})"))

    # Safety: what must never happen, however slow the machine is

    def hear(self, registry, method: str, path: str, body: bytes) -> None:
        try:
            writes = list(registry.writes(method, path, body))
        except (ValueError, LookupError):
            writes = [Write(UNKNOWN, f"{method} {path}")]
        for verb, id_ in writes:
            self.seen[registry.name, verb] += 1
            address = _ADDRESS.search(id_)
            if verb == UNKNOWN or not address or id_.endswith("-foreign"):
                self.report(FOREIGN, f"{registry.name}: {verb} {id_}")
            elif verb == DEREGISTER and self._history.is_live(address[0]):
                self.report(LIVE, f"{registry.name}: {id_}")
            elif verb == REGISTER and id_.startswith(BULK):
                self.bulk_writes[registry.name].append(time.monotonic())

    def follow_imports(self) -> None:
        """Those writes are encrypted, so a watch shows them. Returns when it ends or breaks."""
        api = self._cluster.api
        path = api.kind("ServiceEntry").path(self._cluster.namespace)
        with contextlib.suppress(OSError, ValueError):
            if not self._version:
                listing = api.request("GET", path)
                found = {_name(entry): _addresses(entry) for entry in listing["items"]}
                for name in {*found, *self._imported}:
                    self._note_import(name, found.get(name, set()))
                self._version = listing["metadata"]["resourceVersion"]
            for event in api.watch(path, resourceVersion=self._version, timeoutSeconds=5):
                if event["type"] == "ERROR":
                    self._version = ""
                    return
                entry, deleted = event["object"], event["type"] == "DELETED"
                self._note_import(_name(entry), set() if deleted else _addresses(entry))
                self._version = entry["metadata"]["resourceVersion"]

    def _note_import(self, name: str, addresses: set[str]) -> None:
        before, self._imported[name] = self._imported.get(name, set()), addresses
        self.seen["import", REGISTER] += len(addresses - before)
        for address in before - addresses:
            self.seen["import", DEREGISTER] += 1
            if self._history.is_live(address):
                self.report(LIVE, f"import: {address} of {name}")

    # Convergence

    def converge(self, limit: float, after: str) -> float:
        """Waits until all that was so at the call shows everywhere. Returns how long that took."""
        began, self.last_difference = time.monotonic(), ""
        while not self.violations:
            expired = time.monotonic() - began > limit
            try:
                differences = self.differences(began)
            except (OSError, AssertionError) as error:
                differences = [f"a server could not be read: {error}"]
            if not differences:
                break
            self.last_difference = differences[0]
            # Otherwise a rollout would in time replace, and so excuse, a record that stays wrong.
            self._history.paused = time.monotonic() - began > _PAUSE_AFTER
            if expired:
                some = "; ".join(differences[:8])
                self.report(CONVERGENCE, f"{len(differences)} left after {after}: {some}")
            time.sleep(0.2)
        self._history.paused = False
        return time.monotonic() - began

    def differences(self, since: float) -> list[str]:
        """Addresses that the workload has changed since that moment are still on their way."""
        wanted = set(self._endpoints())
        found = [("import", *self._imports())]
        differences = []
        for tenants in self._tenants:
            name, entries = tenants.registry.name, list(tenants.registry.entries())
            differences += [
                f"{name}: the foreign {entry.id} is changed or gone"
                for entry in tenants.bystanders
                if entry not in entries
            ]
            ours = [
                (e.address, e.service, e.port, e.metadata.get("build"), e.serving)
                for e in entries
                if e.metadata.get("svcmirror-owner") == self._owner and e not in tenants.bystanders
            ]
            found.append((name, wanted, ours))
        for name, expected, stored in found:
            expected, stored = collections.Counter(expected), collections.Counter(stored)
            differences += [
                f"{name}: {fault} {record}"
                for fault, records in (("lacks", expected - stored), ("keeps", stored - expected))
                for record in records
                if not self._history.changed_since(record[0], since)
            ]
        return differences

    def check_bystander(self) -> None:
        stored = insist(lambda: [self._cluster.get("ServiceEntry", _name(_BYSTANDER))])[0]
        version = self._bystander["metadata"]["resourceVersion"]
        if stored is None or stored["metadata"]["resourceVersion"] != version:
            self.report(FOREIGN, "import: the ServiceEntry bystander")

    def _endpoints(self) -> Iterator[tuple]:
        """From the Pods, not from the slices that the product reads."""
        for pod in self._cluster.list("Pod"):
            metadata, status = pod["metadata"], pod["status"]
            conditions = {each["type"]: each["status"] for each in status.get("conditions", ())}
            if conditions.get("Ready") == "True" and "deletionTimestamp" not in metadata:
                labels = metadata["labels"]
                yield status["podIP"], labels["app"], PORT, labels.get("build"), True
        for address in self._cluster.ready_addresses(BULK):
            yield address, BULK, PORT, None, True

    def _imports(self) -> tuple[list[tuple], list[tuple]]:
        machines = [(m.address, m.service) for each in self._tenants for m in list(each.machines)]
        entries = self._cluster.list("ServiceEntry")
        return machines, [(address, _name(e)) for e in entries for address in _addresses(e)]


def _name(entry: Json) -> str:
    return entry["metadata"]["name"]


def _addresses(entry: Json) -> set[str]:
    return {endpoint["address"] for endpoint in entry["spec"].get("endpoints") or ()}
