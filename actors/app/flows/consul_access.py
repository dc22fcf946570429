"""The options that every flow to or from Consul shares."""

import os
from dataclasses import dataclass

from adapters.core.options import Section, option
from adapters.core.write_fence import WriteFence
from adapters.registries.consul.client import ConsulAccess, ConsulClient


@dataclass(frozen=True)
class ConsulSettings(Section):
    title = "Access to Consul"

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

    def client(
        self, url: str, option: str, fence: WriteFence, *, connections: int = 8, local: bool = False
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
            connections=connections,
        )
