"""What it costs to import a registry in which nothing changes."""

import time
from collections.abc import Iterator
from contextlib import ExitStack

from scripts.programs.benchmark import bare
from scripts.programs.benchmark.bench import Bench, fake_eureka
from scripts.programs.benchmark.figures import Figure
from scripts.programs.benchmark.filling import LISTING_ON_DEMAND
from scripts.programs.benchmark.fleet import PORT, make_slices
from scripts.programs.benchmark.resting import Shares
from tests.harness.fakes.servicecomb import FakeServiceComb
from tests.harness.servers.consul import Consul
from tests.harness.servers.eureka import Eureka
from tests.harness.support.istio import install_crds

_REPLICAS = 3
_WITHOUT_DELTAS = "Eureka without deltas"
# Otherwise the registrations would stay in its delta for all of the row.
_SHORT_DELTAS = {
    "eureka.server.retention-time-in-m-s-in-delta-queue": 10_000,
    "eureka.server.delta-retention-timer-interval-in-ms": 1000,
    "eureka.server.response-cache-auto-expiration-in-seconds": 30,
}


def imports(bench: Bench) -> Iterator[Figure]:
    """Idle imports of a tenth as many services as instances, with three instances each."""
    plan, api, services = bench.plan, bench.cluster.plane.api, bench.plan.instances // 10
    slices = make_slices("away", services * _REPLICAS, _REPLICAS)
    renewals = bare.eureka_calls("PUT", slices)
    install_crds(api)
    with ExitStack() as stack:
        real = Eureka(properties=LISTING_ON_DEMAND | _SHORT_DELTAS)
        servers = (real, fake_eureka(), Consul(), FakeServiceComb())
        real, fake, consul, servicecomb = map(stack.enter_context, servers)
        for transaction in bare.consul_transactions(slices):
            consul.put("txn", transaction)
        for slice_ in slices:
            for address in slice_.addresses:
                servicecomb.add(slice_.service, f"rest://{address}:{PORT}")
        for eureka in (real, fake):
            bare.send(eureka.port, bare.eureka_registrations(slices, marked=False))

        def renew() -> None:
            """Heartbeats change a listing's bytes, though not what it means."""
            for eureka in (real, fake):
                bare.send(eureka.port, renewals)

        runs = {}
        for name, source in (
            ("Eureka", f"--from-eureka={real.url}"),
            (_WITHOUT_DELTAS, f"--from-eureka={fake.url}"),
            ("Consul", f"--from-consul={consul.url}"),
            ("ServiceComb", f"--from-servicecomb={servicecomb.url}"),
        ):
            namespace = f"import-{len(runs)}"
            api.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})
            options = (source, f"--import-namespace={namespace}", f"--namespace={namespace}")
            runs[name] = run = stack.enter_context(bench.mirror([], *options))
            run.until_registered(services)
            yield Figure(f"{name}: CPU to import {services:,}", [run.cpu], "s")
            renew()
        shares = Shares(runs)
        for _ in range(plan.repeats):
            with shares.window():
                for _ in range(2):
                    due = time.monotonic() + plan.heartbeat
                    renew()
                    time.sleep(max(0, due - time.monotonic()))
        yield from shares.figures({_WITHOUT_DELTAS: 1})
