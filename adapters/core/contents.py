"""A record's content as plain data, for comparing it and showing it."""

import dataclasses
import hashlib
import json
from collections.abc import Iterator, Mapping, Set
from typing import Any, NamedTuple


class Difference(NamedTuple):
    """One field in which a stored record is not as it is wanted. None stands for a missing one."""

    path: str  # Such as `metadata.version` or `spec.ports[0].number`.
    stored: Any
    wanted: Any


def plain(value: Any) -> Any:
    """A record's content as JSON data."""
    if hasattr(value, "_asdict"):
        value = value._asdict()
    elif dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | Set):
        return [plain(item) for item in (sorted(value) if isinstance(value, Set) else value)]
    return value if isinstance(value, str | int | float | None) else str(value)


def digest(value: Any) -> str:
    """The same in every process for equal contents."""
    return hashlib.sha256(json.dumps(plain(value), sort_keys=True).encode()).hexdigest()[:16]


def differences(stored: Any, wanted: Any, path: str = "") -> Iterator[Difference]:
    """The innermost fields that differ between two pieces of JSON data."""
    if isinstance(stored, dict) and isinstance(wanted, dict):
        for key in wanted | stored:
            yield from differences(stored.get(key), wanted.get(key), f"{path}.{key}".lstrip("."))
    elif isinstance(stored, list) and isinstance(wanted, list) and len(stored) == len(wanted):
        for index, pair in enumerate(zip(stored, wanted, strict=True)):
            yield from differences(pair[0], pair[1], f"{path}[{index}]")
    elif stored != wanted:
        yield Difference(path or "content", stored, wanted)
