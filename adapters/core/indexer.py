"""The bookkeeping that every view needs: items by key, and also by group."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Generic, TypeVar

GroupT = TypeVar("GroupT", bound=Hashable)
ItemT = TypeVar("ItemT")


class Indexer(Generic[GroupT, ItemT]):
    """Items by key, and also by the groups that `groups_of` puts each in."""

    def __init__(self, groups_of: Callable[[ItemT], Iterable[GroupT]]) -> None:
        self.items: dict[Hashable, ItemT] = {}
        self._groups_of = groups_of
        self._groups: dict[GroupT, dict[Hashable, ItemT]] = {}

    def put(self, key: Hashable, item: ItemT | None) -> set[GroupT]:
        """Store the item, or delete it if None. Returns the groups that it was or is in."""
        previous = self.items.pop(key, None)
        left = set() if previous is None else set(self._groups_of(previous))
        joined = set() if item is None else set(self._groups_of(item))
        for group in left - joined:
            del self._groups[group][key]
            if not self._groups[group]:
                del self._groups[group]
        if item is not None:
            self.items[key] = item
            for group in joined:
                self._groups.setdefault(group, {})[key] = item
        return left | joined

    def group(self, group: GroupT) -> Mapping[Hashable, ItemT]:
        return self._groups.get(group, {})
