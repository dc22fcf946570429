"""The toy as the target of an export."""

from adapters.core.interfaces import Registry
from adapters.core.model import Instance, Record, record_id, unmarked
from adapters.core.neighbours import NeighbourInformer


class ToyRegistry(Registry):
    def __init__(self, client, mark):
        self._client = client
        self._mark = mark
        self.neighbours = NeighbourInformer(lambda name, known: (), max_age=60)

    def shape(self, instance):
        entry = {
            "name": instance.name,
            "address": instance.address,
            "port": instance.port,
            "metadata": instance.flat_metadata() | self._mark.metadata(instance.source),
        }
        return Record(record_id(self._mark, instance), instance.source, entry, instance.address)

    def instance_of(self, record):
        entry = record.content
        instance = Instance(record.source, entry["name"], entry["address"], entry["port"])
        return instance.with_flat_metadata(unmarked(entry["metadata"]))

    def register(self, record):
        self._client.put(record.id, record.content)

    def deregister(self, record):
        self._client.delete(record.id)

    def records(self):
        return [
            Record(key, source, entry, entry["address"])
            for key, entry in self._client.entries().items()
            if (source := self._mark.source_of(entry["metadata"]))
        ]
