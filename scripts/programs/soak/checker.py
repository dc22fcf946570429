"""Judges every write as it is sent, and compares the cluster with the registries."""

import collections
import contextlib
import re
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from scripts.programs.soak.history import History
from scripts.programs.soak.registries import (
    DEREGISTER,
    PORT,
    REGISTER,
    RENEW,
    UNKNOWN,
    Entry,
    Write,
)
from scripts.programs.soak.workload import BULK, Tenants, insist
from tests.harness.support.cluster import Cluster
from tests.harness.support.kube_api import Json

LIVE = "a live record was removed"
FOREIGN = "a foreign record was touched"
OBJECT = "an imported object was deleted"
LAPSE = "a lease was not renewed"
BREAKER = "one refused app opened the breaker"
SILENCE = "a refusal was not reported"
CONVERGENCE = "it did not converge"
REFILL = "a refill was too fast"
GROWTH = "a resource grew"
CRASH = "something crashed"

_PAUSE_AFTER = 2.0
_ADDRESS = re.compile(r"10\.\d+\.\d+\.\d+")
_WRITTEN_BY_US = "endpointslice.kubernetes.io/managed-by=tests"
_BYSTANDER = {
    "apiVersion": "networking.istio.io/v1alpha3",
    "kind": "ServiceEntry",
    "metadata": {"name": "bystander"},
    "spec": {"hosts": ["bystander.svcmirror.internal"]},
}


Concern = Callable[[str, str], bool]
"""Whether a comparison covers a target, such as "eureka" or "import", and a service there."""


def _everything(target: str, service: str) -> bool:
    return True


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

        self.renewed = collections.defaultdict[str, set[str]](set)
        """The ids that a heartbeat was sent for, by registry, since this was last cleared."""

        self.registries = [each.registry for each in tenants]
        self.last_difference = ""
        """What the latest wait for convergence ended with."""

        self._cluster, self._history, self._owner, self._tenants = cluster, history, owner, tenants
        self._bystander = cluster.apply(_BYSTANDER)
        self._imported: dict[str, set[str]] = {}
        self._uids: dict[str, str] = {}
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
            elif verb == RENEW:
                self.renewed[registry.name].add(id_)

    def follow_imports(self) -> None:
        """Those writes are encrypted, so a watch shows them. Returns when it ends or breaks."""
        api = self._cluster.api
        path = api.kind("ServiceEntry").path(self._cluster.namespace)
        with contextlib.suppress(OSError, ValueError):
            if not self._version:
                listing = api.request("GET", path)
                found = {_name(entry): entry for entry in listing["items"]}
                for name in {*found, *self._imported}:
                    self._note_import(name, found.get(name))
                self._version = listing["metadata"]["resourceVersion"]
            for event in api.watch(path, resourceVersion=self._version, timeoutSeconds=5):
                if event["type"] == "ERROR":
                    self._version = ""
                    return
                entry, deleted = event["object"], event["type"] == "DELETED"
                self._note_import(_name(entry), None if deleted else entry)
                self._version = entry["metadata"]["resourceVersion"]

    def _note_import(self, name: str, entry: Json | None) -> None:
        """No run lasts as long as --import-retain, so even an emptied object has to stay."""
        uid, addresses = (entry["metadata"]["uid"], _addresses(entry)) if entry else ("", set())
        if self._uids.get(name) not in (None, "", uid):
            self.report(OBJECT, name)
        self._uids[name] = uid
        before, self._imported[name] = self._imported.get(name, set()), addresses
        self.seen["import", REGISTER] += len(addresses - before)
        for address in before - addresses:
            self.seen["import", DEREGISTER] += 1
            if self._history.is_live(address):
                self.report(LIVE, f"import: {address} of {name}")

    # Convergence

    def converge(self, limit: float, after: str, concerns: Concern = _everything) -> float:
        """Waits until all that was so at the call shows everywhere. Returns how long that took."""
        since = time.monotonic()
        return self.expect(CONVERGENCE, lambda: self.differences(since, concerns), limit, after)

    def expect(self, rule: str, unmet: Callable[[], list[str]], limit: float, after: str) -> float:
        """Waits until `unmet` lists nothing. If it still does at the limit, the rule is broken."""
        began, self.last_difference = time.monotonic(), ""
        while not self.violations:
            expired = time.monotonic() - began > limit
            try:
                differences = unmet()
            except (OSError, AssertionError) as error:
                differences = [f"a server could not be read: {error}"]
            if not differences:
                break
            self.last_difference = differences[0]
            # Otherwise a rollout would in time replace, and so excuse, a record that stays wrong.
            self._history.paused = time.monotonic() - began > _PAUSE_AFTER
            if expired:
                some = "; ".join(differences[:8])
                self.report(rule, f"{len(differences)} left after {after}: {some}")
            time.sleep(0.1)
        self._history.paused = False
        return time.monotonic() - began

    def differences(self, since: float, concerns: Concern = _everything) -> list[str]:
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
                if self._is_ours(e, tenants)
            ]
            found.append((name, wanted, ours))
        for name, expected, stored in found:
            expected, stored = collections.Counter(expected), collections.Counter(stored)
            differences += [
                f"{name}: {fault} {record}"
                for fault, records in (("lacks", expected - stored), ("keeps", stored - expected))
                for record in records
                if concerns(name, record[1]) and not self._history.changed_since(record[0], since)
            ]
        return differences

    def unrenewed(self) -> list[str]:
        """The live records that have a lease, and are not among `renewed`."""
        return [
            f"{tenants.registry.name}: {entry.id}"
            for tenants in self._tenants
            if tenants.registry.has_leases
            for entry in tenants.registry.entries()
            if self._is_ours(entry, tenants) and self._history.is_live(entry.address)
            if entry.id not in self.renewed[tenants.registry.name]
        ]

    def is_imported(self, machine: Entry) -> bool:
        return machine.address in self._imported.get(machine.service, ())

    def check_bystander(self) -> None:
        stored = insist(lambda: [self._cluster.get("ServiceEntry", _name(_BYSTANDER))])[0]
        version = self._bystander["metadata"]["resourceVersion"]
        if stored is None or stored["metadata"]["resourceVersion"] != version:
            self.report(FOREIGN, "import: the ServiceEntry bystander")

    def _is_ours(self, entry: Entry, tenants: Tenants) -> bool:
        owner = entry.metadata.get("svcmirror-owner")
        return owner == self._owner and entry not in tenants.bystanders

    def _endpoints(self) -> Iterator[tuple]:
        """From the Pods, not from the slices that the product reads."""
        for pod in self._cluster.list("Pod"):
            metadata, status = pod["metadata"], pod["status"]
            conditions = {each["type"]: each["status"] for each in status.get("conditions", ())}
            if conditions.get("Ready") == "True" and "deletionTimestamp" not in metadata:
                labels = metadata["labels"]
                yield status["podIP"], labels["app"], PORT, labels.get("build"), True
        for fleet in self._cluster.list("EndpointSlice", _WRITTEN_BY_US):
            for endpoint in fleet["endpoints"] or ():
                yield endpoint["addresses"][0], _name(fleet), PORT, None, True

    def _imports(self) -> tuple[list[tuple], list[tuple]]:
        machines = [(m.address, m.service) for each in self._tenants for m in list(each.machines)]
        entries = self._cluster.list("ServiceEntry")
        return machines, [(address, _name(e)) for e in entries for address in _addresses(e)]


def _name(entry: Json) -> str:
    return entry["metadata"]["name"]


def _addresses(entry: Json) -> set[str]:
    return {endpoint["address"] for endpoint in entry["spec"].get("endpoints") or ()}
