"""The toy's options. Its imports are relative, since the test copies this folder elsewhere."""

from dataclasses import dataclass

from adapters.core.options import option
from adapters.registries.descriptor import RegistryDescriptor

from .client import ToyClient
from .reader import ToyReader
from .registry import ToyRegistry


@dataclass(frozen=True)
class ToyDescriptor(RegistryDescriptor[ToyClient]):
    name = "toy"
    title = "Toy"

    to_toy: str | None = option("Mirror Services into this directory.", metavar="URL")
    from_toy: str | None = option("Import this directory's services.", metavar="URL")
    toy_suffix: str = option("Ends the name of each instance's file.", default=".json")

    def client(self, url, option, fence):
        return ToyClient(url, option, fence, self.toy_suffix)

    def target(self, client, mark, intervals):
        return ToyRegistry(client, mark)

    def reader(self, client, interval):
        return ToyReader(client, interval)

    def ping(self, client):
        client.entries()
