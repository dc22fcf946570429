"""A watch of Services that may fail, as it does under a role that predates it."""

import threading
from collections.abc import Sequence

from adapters.controllers.transcoding.services import SERVICES, SelectingService
from adapters.core.informer import Informer

_ERROR_POLL = 0.5  # An informer wakes nobody when it fails.


class ServiceInformer(Informer[SelectingService | str]):
    """Relays the watches' Services, and their errors as items, so that it never fails itself.

    An error's key is its watch's namespace, or None for all. It counts as synced once each watch
    has listed or failed: filters, readiness and the Lease then do not depend on Services.
    """

    def __init__(self, watches: Sequence[Informer[SelectingService]]) -> None:
        super().__init__(SERVICES.kind)
        self._woken = threading.Event()
        self._watches = {watch: watch.subscribe(self._woken.set) for watch in watches}

    def read(self) -> None:
        self._woken.clear()
        settled = True
        for watch, subscription in self._watches.items():
            watch.start()
            error = watch.error  # Read first: a listing may end it, and must be relayed by then.
            changes, listed = watch.drain(subscription)
            for change in changes:
                self.put(change.key, change.item)
            self.put(watch.namespace, error)
            settled &= listed or error is not None
        if settled and not self.synced.is_set():
            self.replace(self.items())
        self.touch()
        self._woken.wait(_ERROR_POLL)

    def stop(self) -> None:
        super().stop()
        self._woken.set()
        for watch in self._watches:
            watch.stop()
