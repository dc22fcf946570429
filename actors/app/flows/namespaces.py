"""Finds the namespaces that the options name and the cluster does not have."""

from collections.abc import Iterator
from http import HTTPStatus
from typing import NamedTuple

from actors.app.flows.imports import ImportSettings
from actors.app.flows.names import NameSettings
from actors.app.settings import ClusterSettings, ReplicaSettings, Settings
from adapters.kube.client import ApiError, KubeClient


class MissingNamespace(NamedTuple):
    """A namespace that an option names and the cluster lacks, with what follows from that."""

    option: str
    name: str
    effect: str

    def __str__(self) -> str:
        return (
            f"{self.option} {self.name}: the cluster has no such namespace, so {self.effect}. "
            "Correct the name, or create the namespace"
        )


def missing_namespaces(settings: Settings, kube: KubeClient) -> list[MissingNamespace]:
    """Asks for each namespace by name, since a list in a missing one succeeds and is empty.

    A namespace that we have no right to `get` is taken to exist. Raises Unavailable.
    """
    return [each for each in _named(settings, kube) if _is_missing(kube, each.name)]


def _named(settings: Settings, kube: KubeClient) -> Iterator[MissingNamespace]:
    cluster, replicas = settings[ClusterSettings], settings[ReplicaSettings]
    imports = settings[ImportSettings]
    for name in dict.fromkeys(cluster.namespace):
        yield MissingNamespace("--namespace", name, "nothing is mirrored from it")
    for name in dict.fromkeys(cluster.exclude_namespace):
        yield MissingNamespace("--exclude-namespace", name, "this excludes nothing")
    rules = settings[NameSettings].name_owner
    for name in sorted({name for rule in rules for name in rule.namespaces}):
        yield MissingNamespace("--name-owner", name, "the names kept for it are not used")
    if any(registry.import_url for registry in settings.registries):
        yield MissingNamespace(
            "--import-namespace", imports.import_namespace, "nothing can be imported"
        )
    if replicas.leader_elect:
        name = replicas.lease_namespace or kube.namespace
        yield MissingNamespace("--lease-namespace", name, "no replica can lead")


def _is_missing(kube: KubeClient, name: str) -> bool:
    try:
        kube.request("GET", f"/api/v1/namespaces/{name}")
    except ApiError as error:
        if error.status not in (HTTPStatus.NOT_FOUND, HTTPStatus.FORBIDDEN):
            raise
        return error.status == HTTPStatus.NOT_FOUND and not error.kind_is_missing
    return False
