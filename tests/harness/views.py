"""Asks a view about an object as the work queue does, and shows what a view holds."""

from collections.abc import Mapping


def refreshed(view, ref, now):
    view.refresh(ref, now)
    return view.desired(ref, now)


def state_of(value, seen=None):
    """A deep copy, in plain values, of everything that can be reached from an object."""
    seen = {} if seen is None else seen
    if isinstance(value, str | bytes | int | float | None):
        return value
    if callable(value) or id(value) in seen:
        return type(value)
    seen[id(value)] = value
    if isinstance(value, Mapping):
        return [(state_of(key, seen), state_of(each, seen)) for key, each in value.items()]
    if isinstance(value, list | tuple | set | frozenset):
        return [state_of(each, seen) for each in value]
    names = [*getattr(value, "__dict__", ()), *getattr(value, "__slots__", ())]
    return {name: state_of(getattr(value, name, None), seen) for name in names}
