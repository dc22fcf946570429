"""What goes on during the faults: rollouts in the cluster, and other programs in the registries."""

import contextlib
import functools
import random
import threading
from collections.abc import Callable, Iterator

from scripts.programs.soak.history import History
from scripts.programs.soak.registries import PORT, Entry
from tests.harness.support.cluster import Cluster, Pod, pod_address
from tests.harness.support.waiting import eventually

BULK = "bulk"
SPARE = "spare"
_APPS = ("cart", "pay", "search", "stock", "users", "web")
_OUTAGE_TIMEOUT = 900.0
_SETTLED = 6  # So many machines, the first, stay for as long as their registry does.

# Every step can be repeated, so it is, until its server is back.
insist = functools.partial(eventually, timeout=_OUTAGE_TIMEOUT)


def _do(step: Callable[..., object], *args: object) -> None:
    insist(lambda: step(*args) or True)


class Churn(threading.Thread):
    """Takes one step after another until it is stopped."""

    def __init__(self, step: Callable[[], None], pause: float) -> None:
        super().__init__(daemon=True)
        self.error: Exception | None = None
        self.stepping = threading.Lock()
        """Whoever holds it keeps the next step from beginning."""

        self._step, self._pause = step, pause
        self._stopping = threading.Event()

    def run(self) -> None:
        try:
            while not self._stopping.wait(self._pause):
                with self.stepping:
                    self._step()
        except Exception as error:
            self.error = error

    def stop(self) -> None:
        self._stopping.set()

    def close(self) -> None:
        """An interrupted run may leave a server frozen, and a step waiting for it."""
        self.stop()
        self.join(timeout=5)


class Fleet:
    """A large Service. Its slice is written directly, since Pods would be slow to make."""

    def __init__(self, cluster: Cluster, history: History, name: str, size: int) -> None:
        self.addresses: list[str] = []
        self._cluster, self._history, self._name, self._size = cluster, history, name, size
        self.uid = insist(lambda: cluster.service(name, selector=None))["metadata"]["uid"]
        self.roll()

    def roll(self) -> None:
        old, self.addresses = self.addresses, [pod_address() for _ in range(self._size)]
        with self._history.changing(*old, ending=True), self._history.changing(*self.addresses):
            _do(self._cluster.slice, self._name, self.addresses)

    def delete(self) -> None:
        with self._history.changing(*self.addresses, ending=True):
            for kind in ("Service", "EndpointSlice"):
                _do(self._cluster.delete, kind, self._name)


class Rollouts:
    """Services whose Pods keep changing, and two that only a fault changes: BULK and SPARE."""

    def __init__(self, cluster: Cluster, history: History, seed: int, bulk: int) -> None:
        self._cluster, self._history = cluster, history
        self._random = random.Random(seed)
        self._pods: dict[str, list[Pod]] = {}
        self._unready: set[Pod] = set()
        self._terminating: list[Pod] = []
        self.bulk = Fleet(cluster, history, BULK, bulk)
        for app in (*_APPS, SPARE):
            cluster.service(app)
            self._pods[app] = [self._start(app) for _ in range(4)]
        for app, pods in self._pods.items():
            insist(lambda app=app, pods=pods: len(cluster.ready_addresses(app)) == len(pods))

    def step(self) -> None:
        if self._history.paused:
            return
        steps = {self._roll: 12, self._flap: 4, self._relabel: 3, self._recreate: 1}
        [step] = self._random.choices(list(steps), list(steps.values()))
        step(self._random.choice(_APPS))
        while len(self._terminating) > 3:
            _do(self._cluster.remove, self._terminating.pop(0))

    def roll_spare(self) -> None:
        """Replaces every Pod, and returns once the Service's slices show that."""
        old, self._pods[SPARE] = self._pods[SPARE], [self._start(SPARE) for _ in range(4)]
        with self._history.changing(*(pod.ip for pod in old), ending=True):
            for pod in old:
                _do(self._cluster.remove, pod)
        addresses = {pod.ip for pod in self._pods[SPARE]}
        insist(lambda: self._cluster.ready_addresses(SPARE) == addresses)

    def _roll(self, app: str) -> None:
        self._pods[app].append(self._start(app))
        old = self._pods[app].pop(0)
        with self._history.changing(old.ip, ending=True):
            _do(self._cluster.terminate, old)
        self._unready.discard(old)
        self._terminating.append(old)

    def _flap(self, app: str) -> None:
        pod = self._pods[app][0]
        self._unready ^= {pod}
        with self._history.changing(pod.ip, ending=True):
            _do(self._cluster.set_ready, pod, pod not in self._unready)

    def _relabel(self, app: str) -> None:
        pod = self._random.choice(self._pods[app])
        with self._history.changing(pod.ip):
            _do(self._cluster.label, "Pod", pod.name, {"build": str(self._history.changes)})

    def _recreate(self, app: str) -> None:
        old = self._pods[app]
        with self._history.changing(*(pod.ip for pod in old), ending=True):
            _do(self._cluster.delete, "Service", app)
            for pod in old:
                _do(self._cluster.remove, pod)
            _do(self._cluster.service, app)
        self._unready -= set(old)
        self._pods[app] = [self._start(app) for _ in old]

    def _start(self, app: str) -> Pod:
        ip = pod_address()
        with self._history.changing(ip):
            pod = insist(lambda: self._cluster.pod(f"{app}-{ip}", app=app, ip=ip, ready=False))
            _do(self._cluster.set_ready, pod)
        return pod


class Tenants:
    """The records in one registry that are not the mirror's.

    Machines are imported: four services have one each, and in a fifth they come and go.
    Bystanders look like orphans of a mirrored Service.
    """

    def __init__(self, registry, history: History, owner: str, namespace: str) -> None:
        self.registry = registry
        self.machines: list[Entry] = []
        self._history = history
        self._service = f"{owner}-{registry.name}"
        self._lock = threading.Lock()
        mark = {
            "svcmirror-owner": owner,
            "svcmirror-installation": "default",
            "svcmirror-flow": registry.name,
            "svcmirror-source": f"Service/{namespace}/cart",
        }
        marks = [{"team": "other"}, *(mark | {key: "other"} for key in list(mark)[:3])]
        self.bystanders = [self._entry("cart", metadata) for metadata in marks]
        self._move_in()

    def step(self) -> None:
        if self._history.paused or not self._lock.acquire(blocking=False):
            return
        try:
            self._add_machine(self._service)
            old = self.machines[_SETTLED]
            with self._history.changing(old.address, ending=True):
                _do(self.registry.remove, old)
                self.machines.remove(old)
        finally:
            self._lock.release()

    @contextlib.contextmanager
    def evicted(self) -> Iterator[None]:
        """For a registry that loses its data. Its machines are replaced by new ones."""
        with self._lock:
            with self._history.changing(*(each.address for each in self.machines), ending=True):
                yield
                self.machines = []
            self._move_in()

    def begin_return(self) -> tuple[Entry, list[Entry]]:
        """For a registry that has lost its data while its machines live on.

        The largest service registers again, with a new machine in place of one that has died.
        Returns that new one, and the machines that have yet to register.
        """
        dead = self.machines.pop(_SETTLED)
        with self._history.changing(dead.address, ending=True):
            late = [each for each in self.machines if each.service != self._service]
            for entry in (*self.bystanders, *self.machines):
                if entry not in late:
                    _do(self.registry.add, entry)
        return self._add_machine(self._service), late

    def _move_in(self) -> None:
        for entry in self.bystanders:
            _do(self.registry.add, entry)
        for number in range(4):
            self._add_machine(f"{self._service}-{number}")
        for _ in range(6):
            self._add_machine(self._service)

    def _add_machine(self, service: str) -> Entry:
        entry = self._entry(service, {"team": "machines"})
        with self._history.changing(entry.address):
            _do(self.registry.add, entry)
            self.machines.append(entry)
        return entry

    @staticmethod
    def _entry(service: str, metadata: dict[str, str]) -> Entry:
        address = pod_address()
        return Entry(f"{service}-{address}-{PORT}-foreign", service, address, metadata)
