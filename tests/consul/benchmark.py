"""How fast a real Consul's catalog fills, and what it costs to keep: `python -m` this module."""

import time
from concurrent.futures import ThreadPoolExecutor

from adapters.consul.catalog import ConsulCatalog
from adapters.model import Instance, Mark, ObjectRef
from tests.consul.support import client_of
from tests.servers.consul import Consul

INSTANCES = 10_000
HEARTBEAT = 30


def filled(consul, batch_size):
    catalog = ConsulCatalog(client_of(consul.url), Mark("bench", "default", "consul"))
    records = []
    for number in range(INSTANCES):
        name, address = f"app-{number // 20}", f"10.0.{number // 256}.{number % 256}"
        source, labels = ObjectRef("Service", "shop", name), {"app.kubernetes.io/name": name}
        records.append(catalog.shape(Instance(source, name, address, 8080, metadata=labels)))
    batches = [records[start : start + batch_size] for start in range(0, INSTANCES, batch_size)]
    started = time.monotonic()
    with ThreadPoolExecutor(catalog.workers) as workers:
        assert not any(map(any, workers.map(catalog.register_all, batches)))
    print(f"{batch_size:2} in a call: registered in {time.monotonic() - started:.1f} s")
    return catalog


def main():
    with Consul() as consul:
        filled(consul, 1)
    with Consul() as consul:
        catalog = filled(consul, ConsulCatalog.batch_size)
        for listing in ("changed listing", "unchanged listing"):
            started = time.process_time()
            assert len(catalog.records()) == INSTANCES
            spent = time.process_time() - started
            print(f"{listing}: {spent * 1000:.0f} ms of CPU, {spent / HEARTBEAT:.2%} of a core")


if __name__ == "__main__":
    main()
