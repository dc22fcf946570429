"""Keeps one copy of the values that many objects repeat, such as the labels of a Service's Pods."""

import functools
import weakref
from collections.abc import Hashable, Mapping
from typing import Any


class _SharedDict(dict[str, str]):
    """A dict that can be referred to weakly."""

    __slots__ = ("__weakref__",)


# By the hash of their entries: the entries themselves would be a second, larger copy.
_mappings: weakref.WeakValueDictionary[int, _SharedDict] = weakref.WeakValueDictionary()


# A bounded cache, not sys.intern: that takes only strings, and Python 3.12 never frees them.
@functools.lru_cache(maxsize=16384, typed=True)
def shared(value: Hashable) -> Any:
    """An equal value that was seen lately, or else this one."""
    return value


def shared_mapping(entries: Mapping[str, str]) -> Mapping[str, str]:
    """The one read-only copy of these entries in this order, kept while anything uses it."""
    key = hash((*entries, *entries.values()))
    known = _mappings.get(key)
    if known is None or known != entries:
        pairs = zip(map(shared, entries), map(shared, entries.values()), strict=True)
        known = _mappings[key] = _SharedDict(pairs)
    return known
