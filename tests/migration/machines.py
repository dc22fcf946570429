"""The VMs that the service leaves."""

import time

from tests.harness.servers.eureka import Eureka
from tests.migration.application import DRAIN, PORT, Application


class Machines:
    """Each runs the application, and has a record of its own in Eureka."""

    def __init__(self, eureka: Eureka, service: str, count: int) -> None:
        self._eureka, self._service = eureka, service
        self._running = {ip: Application(ip) for ip in (f"10.9.0.{n + 1}" for n in range(count))}
        for address in self._running:
            eureka.register(service, f"vm-{address}", address, PORT)

    @property
    def addresses(self) -> list[str]:
        return list(self._running)

    def retire(self, addresses: list[str]) -> None:
        """As the guide says: go out of service, outlast callers' caches, and stop."""
        for address in addresses:
            self._eureka.set_status(self._service, f"vm-{address}", "OUT_OF_SERVICE")
        time.sleep(DRAIN)
        for address in addresses:
            self._running.pop(address).stop()
            self._eureka.evict(self._service, f"vm-{address}")
