"""The baselines: one keep-alive `http.client` connection, sending bodies that are already made."""

import http.client
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

import orjson

from adapters.core.model import Instance, ObjectRef, OwnerMark, record_id
from adapters.registries.eureka import shapes
from adapters.registries.eureka.registration import Lease
from scripts.programs.benchmark.fleet import PORT, ZONE, Slice, pod_labels
from tests.harness.support.ports import LOOPBACK
from tests.harness.support.waiting import TIMEOUT

OWNER = "benchmark"

_HEADERS = {"Accept": "application/json", "Content-Type": "application/json"}


class Request(NamedTuple):
    method: str
    path: str
    body: bytes | None = None


class Cost(NamedTuple):
    seconds: float
    cpu: float


def send(port: int, requests: Sequence[Request]) -> Cost:
    with closing(http.client.HTTPConnection(LOOPBACK, port, timeout=TIMEOUT)) as connection:
        began, cpu = time.monotonic(), time.thread_time()
        for method, path, body in requests:
            connection.request(method, path, body, _HEADERS)
            reply = connection.getresponse()
            answer = reply.read()
            assert reply.status in (200, 204), f"{method} {path}: {reply.status} {answer[:600]}"
        return Cost(time.monotonic() - began, time.thread_time() - cpu)


def eureka_registrations(slices: Iterable[Slice]) -> list[Request]:
    stamp = time.time_ns() // 1_000_000
    return [
        Request(
            "POST",
            f"/eureka/apps/{record.content.app}",
            orjson.dumps({"instance": record.content.to_json(record.id, stamp)}),
        )
        for record in _eureka_records(slices)
    ]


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
