"""How much of an object's own text may be copied into each of its records."""

from collections.abc import Iterable, Mapping

MAX_ENTRIES = 100
MAX_BYTES = 8 * 1024
LIMIT = f"{MAX_ENTRIES} entries and {MAX_BYTES // 1024} KiB"


def size(texts: Iterable[str]) -> int:
    return len("".join(texts).encode(errors="replace"))


def fits(entries: Mapping[str, str]) -> bool:
    return len(entries) <= MAX_ENTRIES and size([*entries, *entries.values()]) <= MAX_BYTES


def shortest_that_fit(entries: Mapping[str, str]) -> Mapping[str, str]:
    """The short ones are those that callers route by, such as `app` and `version`."""
    if fits(entries):
        return entries
    kept, room = {}, MAX_BYTES
    for entry in sorted(entries.items(), key=lambda entry: (size(entry), entry))[:MAX_ENTRIES]:
        if (room := room - size(entry)) >= 0:
            kept[entry[0]] = entry[1]
    return kept
