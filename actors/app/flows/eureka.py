"""Kubernetes to Eureka."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import click

from actors.app.flows.export import export_flow
from actors.app.flows.wiring import FlowSection, Wiring
from actors.context import Flow
from actors.reconcile.timing import TimingSettings
from adapters.core.errors import BadSetting
from adapters.core.options import DURATION, option
from adapters.core.write_fence import WriteFence
from adapters.http import SecretFile, Tls
from adapters.registries.eureka import shapes
from adapters.registries.eureka.client import EurekaClient
from adapters.registries.eureka.registration import Lease
from adapters.registries.eureka.registry import EurekaRegistry

_FLOW = "eureka"
_SHAPES = {"standard": shapes.standard, "eurekamirror": shapes.eurekamirror}
_MAX_LEASE = 24 * 3600


@dataclass(frozen=True)
class EurekaSettings(FlowSection):
    title = "Eureka"

    to_eureka: str | None = option(
        "Mirror Services there. Written like Spring's defaultZone: "
        "http://a:8761/eureka,http://b:8761/eureka.",
        metavar="URL",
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
        "How long a silent node is waited for before the next is tried.",
        default="5s",
        type=DURATION,
    )
    eureka_workers: int = option(
        "Calls to Eureka at one time.", default=8, type=click.IntRange(1, 256), metavar="N"
    )

    def flows(self, wiring: Wiring) -> Iterable[Flow]:
        if self.to_eureka is None:
            return []
        shape = _SHAPES[self.eureka_shape]
        registry = EurekaRegistry(
            self.client(self.to_eureka, "--to-eureka", wiring.fence),
            wiring.mark(_FLOW),
            shape=shape,
            lease=self._lease(wiring.settings[TimingSettings].heartbeat_interval),
            workers=self.eureka_workers,
            listing_lag=self.eureka_cache_lag,
        )
        return [export_flow(wiring, _FLOW, registry, every_port=shape is shapes.eurekamirror)]

    def client(self, urls: str, option: str, fence: WriteFence) -> EurekaClient:
        """With the credentials and certificates that every Eureka URL shares."""
        return EurekaClient(
            urls,
            option=option,
            fence=fence,
            tls=Tls("--eureka", self.eureka_ca_file, self.eureka_cert_file, self.eureka_key_file),
            credentials=self._credentials(),
            connections=2 * self.eureka_workers + 1,  # Workers, the follower and the listing.
            timeout=self.eureka_timeout,
        )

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
