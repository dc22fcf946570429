"""Builds the flows, for the daemon and the subcommands alike.

The builders of `catalog.flow_builders` come in. Flows go out, to the actor tree or to a dry run.
"""

from collections.abc import Iterable, Sequence
from http import HTTPStatus
from typing import Any

from actors.app.flows.catalog import nothing_to_do
from actors.app.flows.wiring import FlowBuilder, Wiring
from actors.app.settings import ClusterSettings, Settings
from actors.context import Flow
from adapters.core.errors import BadSetting
from adapters.core.informer import Informer
from adapters.core.write_fence import WriteFence
from adapters.kube.client import ApiError, KubeClient, cluster_identity
from adapters.kube.cluster_watches import ClusterWatches
from adapters.kube.resource import Watches

_UNKNOWN_OWNER = "unknown"


def connect(builders: Sequence[FlowBuilder], settings: Settings, fence: WriteFence) -> KubeClient:
    """The cluster's client. Sends nothing; raises BadSetting, also if there is no flow to build."""
    if not builders:
        raise nothing_to_do()
    cluster = settings[ClusterSettings]
    return KubeClient(
        fence, kubeconfig=cluster.kubeconfig, context=cluster.context, server=cluster.kube_server
    )


def find_owner(settings: Settings, kube: KubeClient) -> str:
    """Raises Unavailable if it is worth asking again."""
    try:
        return settings[ClusterSettings].owner or cluster_identity(kube)
    except ApiError as error:
        if error.status not in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
            raise
        raise BadSetting(
            "the cluster's identity cannot be read: give --owner NAME, unique among the clusters "
            "that share a registry, or grant `get` on the namespace kube-system"
        ) from None


def cluster_flows(
    builders: Iterable[FlowBuilder],
    settings: Settings,
    fence: WriteFence,
    kube: KubeClient,
    owner: str,
) -> list[Flow]:
    watches = ClusterWatches(kube, settings[ClusterSettings].watch_timeout)
    wiring = Wiring(settings, fence, watches, kube, owner)
    return [builder.build(wiring) for builder in builders]


def offline_flows(
    builders: Iterable[FlowBuilder], settings: Settings, fence: WriteFence, manifests: Watches
) -> list[Flow]:
    """With manifests in place of a cluster."""
    owner = settings[ClusterSettings].owner or _UNKNOWN_OWNER
    wiring = Wiring(settings, fence, manifests, None, owner)
    return [builder.build(wiring) for builder in builders]


def eager_informers(flow: Flow) -> list[Informer[Any]]:
    return [*flow.source.informers, *flow.source.optional_informers]


def all_informers(flows: Iterable[Flow]) -> list[Informer[Any]]:
    return list(dict.fromkeys(informer for flow in flows for informer in flow.informers))


def close_flows(flows: Sequence[Flow]) -> None:
    for informer in all_informers(flows):
        informer.stop()
    for flow in flows:
        flow.target.close()
