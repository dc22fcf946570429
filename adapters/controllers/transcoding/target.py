"""Our EnvoyFilters, and those that transflect left."""

from collections.abc import Callable, Sequence

from adapters.controllers.transcoding import envoy, filters
from adapters.controllers.transcoding.temporary import TemporaryObjects
from adapters.core.contents import Difference, differences
from adapters.core.model import ObjectRef, OwnerMark, Record
from adapters.kube.applied import AppliedObjects, Kind
from adapters.kube.client import KubeClient
from adapters.kube.resource import Json, Watches


class EnvoyFilters(AppliedObjects):
    """The target that stores EnvoyFilters.

    transflect's filters count as records, so those that are no longer wanted are removed.
    """

    def __init__(
        self,
        client: KubeClient | None,
        watches: Watches,
        mark: OwnerMark,
        namespaces: Sequence[str],
        temporary: TemporaryObjects | None,
    ) -> None:
        super().__init__(
            client,
            watches,
            mark,
            [Kind(envoy.API_VERSION, envoy.KIND, "envoyfilters")],
            namespaces,
            inherit=filters.transflects_source,
            selector=f"app={filters.APP}",
        )
        self.temporary = temporary

    def open(self, changed: Callable[[], None]) -> None:
        super().open(changed)
        if self.temporary:
            self.temporary.open()

    def close(self) -> None:
        super().close()
        if self.temporary:
            self.temporary.close()

    def differences(self, wanted: Record[Json], stored: Record[Json]) -> list[Difference]:
        """The inputs that differ, if any do: they say more than the descriptors made from them."""
        before, after = filters.inputs_of(stored), filters.inputs_of(wanted)
        inputs = list(differences(before, after)) if before and after else []
        return inputs or super().differences(wanted, stored)

    def filter_of(self, deployment: ObjectRef) -> Record[Json] | None:
        return self.stored(envoy.KIND, deployment.namespace, deployment.name + envoy.NAME_SUFFIX)
