"""Eureka's options, and how its client, target and reader are made from them."""

import math
from dataclasses import dataclass

import click

from adapters.core.errors import BadSetting
from adapters.core.model import OwnerMark
from adapters.core.options import DURATION, option
from adapters.core.write_fence import WriteFence
from adapters.http import SecretFile, Tls
from adapters.registries.descriptor import Intervals, RegistryDescriptor
from adapters.registries.eureka import shapes
from adapters.registries.eureka.client import EurekaClient
from adapters.registries.eureka.reader import EurekaReader
from adapters.registries.eureka.registration import Lease
from adapters.registries.eureka.registry import EurekaRegistry

_SHAPES = {"standard": shapes.standard, "eurekamirror": shapes.eurekamirror}
_READERS = 16  # Threads that may read at one time. Writes have connections of their own.
_MAX_LEASE = 24 * 3600


@dataclass(frozen=True)
class EurekaDescriptor(RegistryDescriptor[EurekaClient]):
    """Eureka, for --to-eureka and --from-eureka, which share credentials and certificates."""

    name = "eureka"
    title = "Eureka"
    position = 1
    takes_peers = True

    to_eureka: str | None = option(
        "Mirror Services there. Written like Spring's defaultZone: "
        "http://a:8761/eureka,http://b:8761/eureka.",
        metavar="URL",
    )
    from_eureka: str | None = option(
        "Import this Eureka's services. Written like Spring's defaultZone.", metavar="URL"
    )
    eureka_credentials_file: str | None = option(
        "Holds user:password, for URLs that have none; read again when it changes.", metavar="FILE"
    )
    eureka_ca_file: str | None = option("The CA that signed Eureka's certificate.", metavar="FILE")
    eureka_cert_file: str | None = option("Our client certificate.", metavar="FILE")
    eureka_key_file: str | None = option("Its key, unless it is in that file.", metavar="FILE")
    eureka_shape: str = option(
        "eurekamirror keeps that tool's ids and host names, with an instance for every port.",
        default="standard",
        type=click.Choice(list(_SHAPES), case_sensitive=False),
    )
    eureka_lease: float | None = option(
        "How long Eureka keeps a record that is not renewed. Default: three heartbeats, and at "
        "least 90s.",
        type=DURATION,
    )
    eureka_cache_lag: float = option(
        "How far Eureka's listing trails a write: its response-cache-update-interval-ms.",
        default="30s",
        type=DURATION,
    )
    eureka_timeout: float = option(
        "How long a node may be silent, or take over one record, before the next is tried.",
        default="5s",
        type=DURATION,
    )
    eureka_workers: int = option(
        "The most calls to Eureka at one time. Beyond 8, they follow the load.",
        default=128,
        type=click.IntRange(1, 256),
        metavar="N",
    )

    @property
    def every_port(self) -> bool:
        return self.eureka_shape == "eurekamirror"

    def client(self, url: str, option: str, fence: WriteFence) -> EurekaClient:
        return EurekaClient(
            url,
            option=option,
            fence=fence,
            tls=Tls("--eureka", self.eureka_ca_file, self.eureka_cert_file, self.eureka_key_file),
            credentials=self._credentials(),
            connections=_READERS,
            timeout=self.eureka_timeout,
        )

    def check_export(self, intervals: Intervals) -> None:
        self._lease(intervals.heartbeat)

    def target(self, client: EurekaClient, mark: OwnerMark, intervals: Intervals) -> EurekaRegistry:
        return EurekaRegistry(
            client,
            mark,
            shape=_SHAPES[self.eureka_shape],
            lease=self._lease(intervals.heartbeat),
            max_workers=self.eureka_workers,
            listing_lag=self.eureka_cache_lag,
        )

    def reader(self, client: EurekaClient, interval: float) -> EurekaReader:
        return EurekaReader(client, interval)

    def ping(self, client: EurekaClient) -> None:
        client.ping()

    def _credentials(self) -> SecretFile | None:
        path, name = self.eureka_credentials_file, "--eureka-credentials-file"
        if not path:
            return None
        credentials = SecretFile(path, name)
        if ":" not in credentials.read():
            raise BadSetting(f"{name} {path!r} must hold user:password")
        return credentials

    def _lease(self, heartbeat: float) -> Lease:
        duration = self.eureka_lease or max(3 * heartbeat, Lease().duration)
        if not 2 * heartbeat <= duration <= _MAX_LEASE:
            raise BadSetting(
                f"a Eureka lease of {duration:g}s cannot be used with --heartbeat-interval "
                f"{heartbeat:g}s: make --eureka-lease at least two heartbeats and at most 24h"
            )
        return Lease(math.ceil(heartbeat), math.ceil(duration))
