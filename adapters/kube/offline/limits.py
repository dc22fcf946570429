"""How much `plan -f` reads. Input is measured before it is built, which takes far more memory."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import yaml

MAX_BYTES = 32 * 2**20
MAX_VALUES = 2_000_000
MAX_DEPTH = 100
MAX_ANCHORS = 100_000

_TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep"
_EXPANDED = ", counting what its aliases stand for"

# Passes over scalars, to the next piece of structure. It matches anywhere, so it never backtracks.
_JSON_STRUCTURE = re.compile(
    rb"""(?: [^"\[\]{},]++ | "(?:[^"\\]++|\\.)*+"? )*+
    (?: (?P<empty>[\[{]\s*+[\]}]) | (?P<open>[\[{]) | (?P<close>[\]}]) | (?P<comma>,) | )""",
    re.VERBOSE | re.DOTALL,
)


@dataclass(slots=True)
class _Size:
    """Of one YAML value, with its aliases expanded."""

    values: int = 1
    characters: int = 0
    depth: int = 0
    key_is_next: bool | None = None  # None unless it is a mapping.

    def add(self, item: "_Size") -> None:
        self.values += item.values
        self.characters += item.characters
        self.depth = max(self.depth, item.depth + 1)
        if self.key_is_next is not None:
            self.key_is_next = not self.key_is_next


class InputBudget:
    """A count of the bytes and values in all inputs. Its methods raise ValueError past a limit."""

    def __init__(self) -> None:
        self._size = 0
        self._values = 0

    @property
    def bytes_left(self) -> int:
        return MAX_BYTES - self._size

    def spend(self, *, size: int = 0, values: int = 0, remark: str = "") -> None:
        self._size += size
        self._values += values
        if self._size > MAX_BYTES:
            raise ValueError(f"the input is larger than {MAX_BYTES // 2**20} MiB{remark}")
        if self._values > MAX_VALUES:
            raise ValueError(f"the input holds more than {MAX_VALUES:,} values{remark}")

    def spend_on_json(self, data: bytes) -> int:
        """Counts its values by their punctuation, and returns how many there are."""
        before, depth = self._values, 0
        for match in _JSON_STRUCTURE.finditer(data):
            piece = match.lastgroup
            if piece == "close":
                depth = max(depth - 1, 0)
            elif piece == "comma":
                self.spend(values=1)
            elif piece:
                if depth == MAX_DEPTH:
                    raise ValueError(_TOO_DEEP)
                # A document is a value, and so is the first item, which no comma announces.
                self.spend(values=(depth == 0) + (piece == "open"))
                depth += piece == "open"
        return self._values - before

    def spend_on_yaml(self, events: Iterable[yaml.Event]) -> None:
        anchored: dict[str | None, _Size] = {}
        enclosing: list[tuple[str | None, _Size]] = []
        for event in events:
            if isinstance(event, yaml.ScalarEvent):
                is_key = enclosing and enclosing[-1][1].key_is_next  # Not a value, as in JSON.
                anchor, size = event.anchor, _Size(0 if is_key else 1, len(event.value))
                self.spend(values=size.values)
            elif isinstance(event, yaml.AliasEvent):
                if any(event.anchor == name for name, _ in enclosing):
                    raise ValueError(f"{_TOO_DEEP}: an alias lies inside its own anchor")
                anchor, size = None, anchored.get(event.anchor, _Size())
                self.spend(size=size.characters, values=max(size.values, 1), remark=_EXPANDED)
                if len(enclosing) + size.depth > MAX_DEPTH:
                    raise ValueError(_TOO_DEEP + _EXPANDED)
            elif isinstance(event, yaml.CollectionStartEvent):
                self.spend(values=1)
                is_mapping = isinstance(event, yaml.MappingStartEvent)
                enclosing.append((event.anchor, _Size(depth=1, key_is_next=is_mapping or None)))
                if len(enclosing) > MAX_DEPTH:
                    raise ValueError(_TOO_DEEP)
                continue
            elif isinstance(event, yaml.CollectionEndEvent):
                anchor, size = enclosing.pop()
            else:
                anchored.clear()  # Between documents.
                continue
            if anchor:
                anchored[anchor] = size
                if len(anchored) > MAX_ANCHORS:
                    raise ValueError(f"a document holds more than {MAX_ANCHORS:,} anchors")
            if enclosing:
                enclosing[-1][1].add(size)
