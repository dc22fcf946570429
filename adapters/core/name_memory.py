"""The holders of contested names, on their way between the views and the Lease."""

import itertools
import logging
import threading
from collections.abc import Mapping, Set

import orjson

from adapters.core.informer import Informer

log = logging.getLogger(__name__)

MAX_BYTES = (
    32 * 1024
)  # For each registry. A Lease whose annotations pass 256 KiB cannot be renewed.

Holders = dict[str, frozenset[str]]
"""Namespaces, by name."""


class HolderMemory(Informer[int]):
    """One registry's annotation on the Lease, such as `{"web":["prod"]}`. Safe on any thread.

    The view calls `remember` and `take_news`; the elector calls `annotation` and `recall`. As a
    feed it has one item, which changes to wake the view when there is news.
    """

    KIND = "NameHolders"

    def __init__(self, registry: str) -> None:
        super().__init__(self.KIND)
        self.key = f"svcmirror/name-holders.{registry}"
        self.suggested: Holders = {}  # From `suggest`, until a view has used them.
        self._known: Holders = {}
        self._recalled: Holders = {}
        self._news: Holders = {}
        self._left_out = False
        self._revisions = itertools.count()
        self._holders_lock = threading.Lock()

    @property
    def has_holders(self) -> bool:
        return bool(self._known)

    def suggest(self, text: str) -> None:
        """Take in an earlier run's annotation that, unlike a Lease, may be out of date."""
        self.suggested = _decode(text)

    def remember(self, name: str, holders: Set[str]) -> None:
        """With no holders, the name is forgotten."""
        with self._holders_lock:
            if holders:
                self._known[name] = frozenset(holders)
            else:
                self._known.pop(name, None)

    def take_news(self, *, everything: bool = False) -> Holders:
        """What other replicas have decided since the last call. A new view wants `everything`."""
        with self._holders_lock:
            news, self._news = self._news, {}
            return self._known | news if everything else news

    def recall(self, annotations: Mapping[str, str]) -> None:
        """Take in a Lease that another replica wrote, or an earlier run."""
        stored = _decode(annotations.get(self.key, "{}"))
        with self._holders_lock:
            news = dict(stored.items() - self._recalled.items())
            self._recalled = stored
            self._known |= news
            self._news |= news
        if news:
            self.wake()

    def wake(self) -> None:
        """Has the views look for news."""
        self.put(self.key, next(self._revisions))

    def annotation(self) -> tuple[str, str | None]:
        """What the leader writes with each renewal. None deletes the annotation."""
        with self._holders_lock:
            known = sorted(self._known.items(), key=lambda each: (len(each[1]), each[0]))
            entries, size = {}, 1
            for name, holders in known:
                size += len(orjson.dumps({name: list(holders)})) - 1
                if size > MAX_BYTES:
                    break
                entries[name] = sorted(holders)
            self._recalled = dict(known[: len(entries)])
        left_out = len(known) - len(entries)
        if left_out and not self._left_out:
            fields = {"annotation": self.key, "left_out": left_out}
            log.warning("too many contested names", extra=fields)
        self._left_out = bool(left_out)
        return self.key, orjson.dumps(entries).decode() if entries else None


def _decode(text: str) -> Holders:
    """Whatever is malformed counts for nothing, and the leader's next renewal replaces it."""
    try:
        entries = orjson.loads(text).items()
    except (ValueError, AttributeError):
        return {}
    return {
        name.lower(): frozenset(holders)
        for name, holders in entries
        if holders and isinstance(holders, list) and all(isinstance(ns, str) for ns in holders)
    }
