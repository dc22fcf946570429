"""The toy as the source of an import."""

from collections import defaultdict

from adapters.core.foreign import ForeignInstance, ForeignPort
from adapters.registries.polling import PollingReader, service_of


class ToyReader(PollingReader):
    registry = "toy"

    def __init__(self, client, interval):
        super().__init__(interval)
        self._client = client
        self._services = {}

    def poll(self, *, full):
        found = defaultdict(list)
        for key, entry in self._client.entries().items():
            ports = (ForeignPort(entry["port"]),)
            instance = ForeignInstance(key, entry["address"], ports, metadata=entry["metadata"])
            found[entry["name"]].append(instance)
        self._services = {
            name: service_of(name, instances, self._services.get(name))
            for name, instances in found.items()
        }
        return list(self._services.values())
