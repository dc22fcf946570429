"""The settings that every flow shares."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any, TypeVar, cast

import click

from actors.telemetry.listen_address import ListenAddress
from adapters.core.errors import BadSetting
from adapters.core.options import DURATION, Parsed, Section, option, switch
from adapters.core.scope import Scope, Shard
from adapters.registries.descriptor import RegistryDescriptor, all_registries

SectionT = TypeVar("SectionT", bound=Section)


def _matching(name: str, pattern: str, rule: str) -> Parsed:
    def parse(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"{text!r} cannot be used: write {rule}")
        return text

    return Parsed(name, parse)


DNS_LABEL = _matching(
    "name",
    r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?",
    "up to 63 lower-case letters, digits and inner hyphens",
)
OWNER = _matching(
    "name",
    r"[A-Za-z0-9]([-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?",
    "up to 63 letters, digits and inner '-', '_' or '.'",
)


@dataclass(frozen=True)
class ClusterSettings(Section):
    """Which cluster and namespaces are read, and whose mark the records carry."""

    title = "Cluster and scope"

    kubeconfig: str | None = option(
        "Default: KUBECONFIG, then in-cluster, then ~/.kube/config.", metavar="FILE"
    )
    context: str | None = option("The kubeconfig context to use.", metavar="NAME")
    kube_server: str | None = option(
        "The API server, in place of the configured one.", metavar="URL"
    )
    watch_timeout: float = option(
        "A watch that is silent for this long is reopened.", default="45s", type=DURATION
    )
    namespace: tuple[str, ...] = option(
        "Look only here; repeatable. Default: everywhere but kube-system.",
        aliases=["-n"],
        type=DNS_LABEL,
        multiple=True,
    )
    exclude_namespace: tuple[str, ...] = option(
        "Never look here; repeatable.", type=DNS_LABEL, multiple=True
    )
    owner: str | None = option(
        "Tells clusters apart in a shared registry. Default: the UID of kube-system.",
        type=OWNER,
    )
    owner_hint: str | None = option(
        "Renew this owner's records until the cluster says who it is. Default: the last one seen.",
        type=OWNER,
    )
    installation: str = option(
        "Tells deployments in one cluster apart, and names their Leases.",
        default="default",
        type=DNS_LABEL,
    )


@dataclass(frozen=True)
class ReplicaSettings(Section):
    """How replicas elect a leader, and how shards split the work."""

    title = "Replicas"

    leader_elect: bool = switch("Write only while holding a Lease; other replicas stand by.")
    lease_namespace: str | None = option(
        "Where the Lease is. Default: the Pod's or the context's namespace.", type=DNS_LABEL
    )
    lease_name: str | None = option("Default: svcmirror-<installation>-<shard>.", type=DNS_LABEL)
    lease_identity: str | None = option(
        "This replica's name in the Lease. Default: the host name and a random suffix.",
        metavar="NAME",
    )
    lease_duration: float = option(
        "How long rivals wait for a silent leader, which stops writing after two thirds of it.",
        default="15s",
        type=DURATION,
    )
    shards: int = option(
        "How many shards split the work.", default=1, type=click.IntRange(min=1), metavar="N"
    )
    shard: int = option(
        "Which of them this is, from 0.", default=0, type=click.IntRange(min=0), metavar="I"
    )

    def __post_init__(self) -> None:
        if self.shard >= self.shards:
            raise BadSetting(
                f"--shard {self.shard} does not exist with --shards {self.shards}: "
                f"use 0 to {self.shards - 1}"
            )


@dataclass(frozen=True)
class OutputSettings(Section):
    """What is logged, and where probes and metrics are served."""

    title = "Logs, probes and metrics"

    listen: tuple[ListenAddress, ...] = option(
        "Serve /healthz, /readyz and /metrics here; repeatable.",
        type=Parsed("HOST:PORT", ListenAddress.parse),
        multiple=True,
    )
    admin_listen: ListenAddress | None = option(  # noqa: RUF009
        "Serve the read-only status page here. It lists every service and asks for no login, "
        "so use 127.0.0.1.",
        type=Parsed("HOST:PORT", ListenAddress.parse),
    )
    log_format: str | None = option(
        "Default: text on a terminal, else JSON lines.",
        type=click.Choice(["json", "text"], case_sensitive=False),
    )
    log_level: str = option(
        "debug adds every heartbeat; `svcmirror tree` needs info.",
        default="info",
        type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
    )
    snapshot_interval: float = option(
        "Between snapshots of the tree in the log.", default="5m", type=DURATION
    )

    def __post_init__(self) -> None:
        port = self.admin_listen.port if self.admin_listen else 0
        if port and any(each.port == port for each in self.listen):
            raise BadSetting(
                f"--admin-listen and --listen both have port {port}, which probes and scrapers "
                "must reach: give the status page a port of its own"
            )


class Settings:
    """All parsed options, with each section found by its class: `settings[TimingSettings]`."""

    def __init__(self, sections: Iterable[Section]) -> None:
        self._sections = {type(section): section for section in sections}

    @classmethod
    def parse(cls, sections: Iterable[type[Section]], values: Mapping[str, Any]) -> "Settings":
        return cls(
            section(**{field.name: values[field.name] for field in fields(section)})
            for section in sections
        )

    def __getitem__(self, section: type[SectionT]) -> SectionT:
        """A section that was not given has its defaults."""
        return cast(SectionT, self._sections.get(section) or section())

    def replacing(self, section: Section) -> "Settings":
        return Settings([*self._sections.values(), section])

    @property
    def registries(self) -> list[RegistryDescriptor[Any]]:
        """The options of every registry, whether or not a flow uses it."""
        return [self[registry] for registry in all_registries()]

    @property
    def lease_name(self) -> str:
        replicas, installation = self[ReplicaSettings], self[ClusterSettings].installation
        return replicas.lease_name or f"svcmirror-{installation}-{replicas.shard}"

    @property
    def scope(self) -> Scope:
        cluster, replicas = self[ClusterSettings], self[ReplicaSettings]
        return Scope(
            namespaces=tuple(dict.fromkeys(cluster.namespace)),
            excluded=frozenset(cluster.exclude_namespace),
            shard=Shard(replicas.shard, replicas.shards),
        )
