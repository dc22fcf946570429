"""The baselines: one keep-alive `http.client` connection, sending bodies that are already made."""

import http.client
import multiprocessing
import os
import ssl
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import orjson

from adapters.core.model import Instance, ObjectRef, OwnerMark, record_id, unmarked
from adapters.registries.eureka import shapes
from adapters.registries.eureka.registration import Lease
from scripts.programs.benchmark.cluster import Connection, Login
from scripts.programs.benchmark.fleet import PORT, ZONE, Slice, pod_labels
from tests.harness.support.ports import LOOPBACK
from tests.harness.support.waiting import TIMEOUT

OWNER = "benchmark"

_HEADERS = {"Accept": "application/json", "Content-Type": "application/json"}
_SLICES = "/apis/discovery.k8s.io/v1/endpointslices"


class Request(NamedTuple):
    method: str
    path: str
    body: bytes | None = None


class Cost(NamedTuple):
    seconds: float
    cpu: float


def process() -> ProcessPoolExecutor:
    """For a baseline to run in, so that it never waits for our interpreter's lock."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _end_with_parent)


def _end_with_parent() -> None:
    def wait() -> None:
        multiprocessing.parent_process().join()
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()


def send(port: int, requests: Sequence[Request], ca_file: Path | None = None) -> Cost:
    with closing(_connect(port, ca_file)) as connection:
        began, cpu = time.monotonic(), time.thread_time()
        for request in requests:
            _call(connection, request)
        return Cost(time.monotonic() - began, time.thread_time() - cpu)


def watch(login: Login, port: int, writes: dict[tuple[str, bool], Request]) -> None:
    """Watches slices, and sends each write once, when its address takes that readiness.

    It registers the addresses first, when the watch is open. Each goes unready and comes back.
    """
    with closing(Connection(login)) as api, closing(_connect(port)) as registry:
        listed = orjson.loads(api.call("GET", f"{_SLICES}?limit=1").read())
        since = listed["metadata"]["resourceVersion"]
        events = api.call("GET", f"{_SLICES}?watch=true&resourceVersion={since}")
        awaited = {(address, ready) for address, ready in writes if not ready}
        for address, _ in awaited:
            _call(registry, writes[address, True])
        while awaited:
            for endpoint in orjson.loads(events.readline())["object"]["endpoints"]:
                address, ready = change = endpoint["addresses"][0], endpoint["conditions"]["ready"]
                if change in awaited:
                    _call(registry, writes[change])
                    awaited.remove(change)
                    if not ready:
                        awaited.add((address, True))


def _connect(port: int, ca_file: Path | None = None) -> http.client.HTTPConnection:
    if ca_file:
        context = ssl.create_default_context(cafile=ca_file)
        return http.client.HTTPSConnection(LOOPBACK, port, timeout=TIMEOUT, context=context)
    return http.client.HTTPConnection(LOOPBACK, port, timeout=TIMEOUT)


def _call(connection: http.client.HTTPConnection, request: Request) -> None:
    connection.request(*request, _HEADERS)
    reply = connection.getresponse()
    answer = reply.read()
    assert reply.status in (200, 204), f"{request[:2]}: {reply.status} {answer[:600]}"


def eureka_registrations(slices: Iterable[Slice], *, marked: bool = True) -> list[Request]:
    """Instances that are not `marked` as svcmirror's can be imported."""
    stamp = time.time_ns() // 1_000_000
    requests = []
    for record in _eureka_records(slices):
        instance = record.content.to_json(record.id, stamp)
        if not marked:
            instance["metadata"] = unmarked(instance["metadata"])
        body = orjson.dumps({"instance": instance})
        requests.append(Request("POST", f"/eureka/apps/{record.content.app}", body))
    return requests


def eureka_calls(method: str, slices: Iterable[Slice]) -> list[Request]:
    """PUT renews and DELETE deregisters. The ids are those that svcmirror writes."""
    return [
        Request(method, f"/eureka/apps/{record.content.app}/{record.id}")
        for record in _eureka_records(slices)
    ]


def consul_registrations(slices: Iterable[Slice]) -> list[Request]:
    """One catalog call for each instance, as consul-k8s makes them."""
    mark = OwnerMark(OWNER, "default", "consul")
    node = {"Node": "bare", "Address": LOOPBACK, "SkipNodeUpdate": True}
    services = (
        _consul_service(instance, record_id(mark, instance), mark.metadata(instance.source))
        for instance in _instances(slices)
    )
    return [
        Request("PUT", "/v1/catalog/register", orjson.dumps({**node, "Service": service}))
        for service in services
    ]


def consul_transactions(slices: Iterable[Slice]) -> Iterator[list[dict]]:
    """They fill a catalog with instances that bear no mark, and so can be imported."""
    for slice_ in slices:
        node = {"Node": slice_.name, "Address": LOOPBACK}
        services = (_consul_service(each, each.address, {}) for each in _instances([slice_]))
        yield [
            {"Node": {"Verb": "set", "Node": node}},
            *({"Service": {"Verb": "set", "Node": slice_.name, "Service": s}} for s in services),
        ]


def _consul_service(instance: Instance, service_id: str, mark: dict[str, str]) -> dict:
    return {
        "ID": service_id,
        "Service": instance.name,
        "Address": instance.address,
        "Port": instance.port,
        "Meta": {key.replace(".", "_"): value for key, value in instance.metadata.items()} | mark,
    }


def _eureka_records(slices: Iterable[Slice]):
    mark = OwnerMark(OWNER, "default", "eureka")
    return (shapes.standard(instance, mark, Lease()) for instance in _instances(slices))


def _instances(slices: Iterable[Slice]) -> Iterator[Instance]:
    for slice_ in slices:
        source = ObjectRef("Service", slice_.namespace, slice_.service)
        metadata = {**pod_labels(slice_.service), "zone": ZONE, "istio.protocol": "http"}
        for address in slice_.addresses:
            yield Instance(source, source.name, address, PORT, protocol="http", metadata=metadata)
