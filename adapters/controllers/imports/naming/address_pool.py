"""The addresses that imported hosts may be given, and the order in which a host tries them."""

import ipaddress
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Self
from urllib.parse import urlsplit

from adapters.controllers.imports.naming.names import digest
from adapters.core.conventions import IpAddress
from adapters.core.model import OwnerMark
from adapters.core.scope import Shard

Range = ipaddress.IPv4Network | ipaddress.IPv6Network

# Neither is routed on the internet.
DEFAULT_RANGES: tuple[Range, ...] = (
    ipaddress.IPv4Network("244.0.0.0/6"),
    ipaddress.IPv6Network("fd73:7663:6d72::/48"),
)

_BLOCK = 2**16
_USABLE = ("10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12", "192.168.0.0/16", "198.18.0.0/15")
_USABLE_RANGES = [ipaddress.ip_network(text) for text in (*_USABLE, "240.0.0.0/4", "fc00::/7")]
_ISTIODS_RANGES = [ipaddress.ip_network(text) for text in ("240.240.0.0/16", "2001:2::/48")]


def parse_range(text: str) -> Range:
    """Sidecars take over every address that is given out, so it must be one that nobody dials."""
    example = f"such as {DEFAULT_RANGES[0]}"
    try:
        network = ipaddress.ip_network(text)
    except ValueError as error:
        raise ValueError(f"{error}: write a range in CIDR notation, {example}") from None
    if network.num_addresses == 1:
        raise ValueError(f"{text!r} is one address: write a range in CIDR notation, {example}")
    if taken := next(filter(network.overlaps, _ISTIODS_RANGES), None):
        raise ValueError(f"{network} overlaps {taken}, from which istiod allocates: use another")
    if not any(network[0] in usable and network[-1] in usable for usable in _USABLE_RANGES):
        raise ValueError(
            f"{network} holds public or special addresses, whose traffic imports would capture: "
            f"use an unused part of {', '.join(map(str, _USABLE_RANGES))}"
        )
    return network


@dataclass(frozen=True)
class AddressRanges:
    """The networks of `--import-address-range`. With none, hosts get no addresses."""

    networks: Mapping[int, Range] = field(default_factory=dict)  # By IP version.
    versions: tuple[int, ...] = ()  # The IP versions that a host needs. It may keep others.

    @classmethod
    def of(cls, networks: Iterable[Range]) -> Self:
        by_version: dict[int, Range] = {network.version: network for network in networks}
        return cls(by_version, tuple(by_version))

    @classmethod
    def default(cls, api_server: str) -> Self:
        """Istio's DNS gives every Pod all addresses, so IPv6 is only for clusters that put it
        first. A Pod of such a cluster is given an IPv6 address for the API server.
        """
        is_ipv6_first = ":" in (urlsplit(api_server).hostname or "")
        return replace(cls.of(DEFAULT_RANGES), versions=(4, 6) if is_ipv6_first else (4,))

    def __contains__(self, address: IpAddress) -> bool:
        return any(address in network for network in self.networks.values())


@dataclass(frozen=True)
class AddressPool:
    """One process's share of the ranges.

    Writers share no lock, so they avoid collisions by layout: an installation starts in a block
    of its own, and of n shards each takes every nth address.
    """

    ranges: AddressRanges
    mark: OwnerMark
    namespace: str
    shard: Shard

    def candidates(self, name: str, version: int) -> Iterator[IpAddress]:
        """Every address of the share, from a hash of the name on, so `plan` picks the same."""
        network, shard = self.ranges.networks[version], self.shard
        block = int(digest(self.namespace, *self.mark), 16) * _BLOCK
        start = (block + int(digest(name), 16) % _BLOCK) % network.num_addresses
        for first, end in ((start, network.num_addresses), (0, start)):
            for index in range(first + (shard.number - first) % shard.total, end, shard.total):
                # Some clients will not dial what looks like a network or a broadcast address.
                if network[index].packed[-1] not in (0, 255):
                    yield network[index]
