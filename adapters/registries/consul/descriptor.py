"""Consul's options, and how its client, target and reader are made from them."""

import os
from dataclasses import dataclass

from adapters.core.errors import BadSetting
from adapters.core.model import OwnerMark
from adapters.core.options import option
from adapters.core.write_fence import WriteFence
from adapters.registries.consul.catalog import ConsulCatalog
from adapters.registries.consul.client import ConsulAccess, ConsulClient
from adapters.registries.consul.reader import CONNECTIONS, ConsulReader
from adapters.registries.descriptor import Intervals, RegistryDescriptor

_WRITER_CONNECTIONS = 8


@dataclass(frozen=True)
class ConsulDescriptor(RegistryDescriptor[ConsulClient]):
    """Consul's catalog, for --to-consul and --from-consul. --consul-agent uses its clients too."""

    name = "consul"
    title = "Consul"
    position = 2
    consul_annotations = True

    to_consul: str | None = option("Mirror endpoints into this Consul's catalog.", metavar="URL")
    from_consul: str | None = option("Import this Consul's services.", metavar="URL")
    consul_token_file: str | None = option(
        "The ACL token, read again when it changes. "
        "Default: CONSUL_HTTP_TOKEN_FILE, then CONSUL_HTTP_TOKEN.",
        metavar="FILE",
    )
    consul_datacenter: str | None = option(
        "Whose catalog to use. Default: that of the agent called.", metavar="NAME"
    )
    consul_ca_file: str | None = option("A private CA. Default: CONSUL_CACERT.", metavar="FILE")
    consul_cert_file: str | None = option(
        "A client certificate. Default: CONSUL_CLIENT_CERT.", metavar="FILE"
    )
    consul_key_file: str | None = option("Its key. Default: CONSUL_CLIENT_KEY.", metavar="FILE")

    def __post_init__(self) -> None:
        if self.consul_datacenter and not (self.to_consul or self.from_consul):
            raise BadSetting(
                "--consul-datacenter needs --to-consul or --from-consul: "
                "--consul-agent registers in the agent's own datacenter"
            )

    def client(
        self, url: str, option: str, fence: WriteFence, *, local: bool = False
    ) -> ConsulClient:
        """A `local` client stays in the datacenter of the agent that it calls."""
        access = ConsulAccess.resolve(
            os.environ,
            token_file=self.consul_token_file,
            ca_file=self.consul_ca_file,
            cert_file=self.consul_cert_file,
            key_file=self.consul_key_file,
        )
        return ConsulClient(
            url,
            option=option,
            fence=fence,
            access=access,
            datacenter=None if local else self.consul_datacenter,
            connections=CONNECTIONS if option == self.import_flag() else _WRITER_CONNECTIONS,
        )

    def target(self, client: ConsulClient, mark: OwnerMark, intervals: Intervals) -> ConsulCatalog:
        return ConsulCatalog(client, mark, intervals.resync)

    def reader(self, client: ConsulClient, interval: float) -> ConsulReader:
        return ConsulReader(client, interval)

    def ping(self, client: ConsulClient) -> None:
        client.get("/status/leader")  # The catalog's own ping needs rights that a reader lacks.
