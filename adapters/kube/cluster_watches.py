"""Makes one informer for each resource and namespace, like client-go's SharedInformerFactory."""

from collections.abc import Sequence
from typing import Any

from adapters.core.informer import Informer, ItemT
from adapters.kube.client import KubeClient
from adapters.kube.resource import Resource
from adapters.kube.watcher import WatchInformer


class ClusterWatches:
    """The informers of one cluster. Flows that ask for the same resource share its watch."""

    def __init__(self, client: KubeClient, watch_timeout: float) -> None:
        self._client = client
        self._watch_timeout = watch_timeout
        self._informers: dict[tuple[Resource[Any], str | None], WatchInformer[Any]] = {}

    def informers(
        self, resource: Resource[ItemT], namespaces: Sequence[str] = ()
    ) -> Sequence[Informer[ItemT]]:
        scopes: Sequence[str | None] = namespaces if namespaces and resource.namespaced else [None]
        return [self._informer(resource, scope) for scope in dict.fromkeys(scopes)]

    def _informer(self, resource: Resource[ItemT], scope: str | None) -> Informer[ItemT]:
        key = resource.extends or resource, scope
        if key not in self._informers:
            self._informers[key] = WatchInformer(self._client, resource, scope, self._watch_timeout)
        elif resource.extends:
            self._informers[key].extend_to(resource)
        return self._informers[key]
