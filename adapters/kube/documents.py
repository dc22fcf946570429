"""Reads YAML or JSON documents as tools and editors write them, within fixed limits."""

import codecs
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

import yaml

MAX_BYTES = 32 * 2**20
MAX_VALUES = 2_000_000
MAX_DEPTH = 100

_TOO_LARGE = f"it is larger than {MAX_BYTES // 2**20} MiB"
_TOO_MANY = f"it holds more than {MAX_VALUES:,} values"
_TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep"
_KEPT_TYPES = ("null", "bool", "int", "merge")
_BLANK = re.compile(r"\s*")


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Leaves dates, decimals and `=` as the text that they were written as."""

    yaml_implicit_resolvers = {  # noqa: RUF012 (PyYAML declares it)
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith(_KEPT_TYPES)]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


@dataclass(slots=True)
class _Size:
    """Of one value, with its aliases expanded."""

    values: int = 1
    characters: int = 0
    depth: int = 0


def read_documents(stream: BinaryIO) -> list[Any]:
    """Raises ValueError, whose one line says what is wrong and where."""
    data = stream.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise ValueError(_TOO_LARGE)
    text = _decode(data)
    if not text.lstrip().startswith(("{", "[")):
        return _read_yaml(text)
    try:
        return list(_read_json(text))
    except json.JSONDecodeError:
        return _read_yaml(text)  # Its flow style starts the same way.


def _decode(data: bytes) -> str:
    # Windows PowerShell redirects output as UTF-16.
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if wide else "utf-8")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not UTF-8 text: save the file as UTF-8") from None
    return re.sub("(?m)^\ufeff", "", text)  # Files that were joined each bring their own BOM.


def _read_json(text: str) -> Iterator[Any]:
    decoder, position, values = json.JSONDecoder(), 0, 0
    while (blank := _BLANK.match(text, position)) and blank.end() < len(text):
        try:
            document, position = decoder.raw_decode(text, blank.end())
        except RecursionError:
            raise ValueError(_TOO_DEEP) from None
        level, depth = [document], 0
        while level:
            values += len(level)
            parents = [each for each in level if isinstance(each, dict | list)]
            depth += bool(parents)
            if values > MAX_VALUES or depth > MAX_DEPTH:
                raise ValueError(_TOO_MANY if values > MAX_VALUES else _TOO_DEEP)
            level = [
                child
                for parent in parents
                for child in (parent.values() if isinstance(parent, dict) else parent)
            ]
        yield document


def _read_yaml(text: str) -> list[Any]:
    try:
        _check_limits(text)
        try:
            return list(yaml.load_all(text, Loader=_Loader))
        except (LookupError, ValueError, AttributeError) as error:  # As from `!!int many`.
            raise yaml.YAMLError(f"a value does not fit its type: {error}") from None
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        where = f"line {mark.line + 1}" if mark else "it"
        hint = ": if it is a Helm template, render it first" if "{{" in text else ""
        raise ValueError(f"{where} is not valid YAML or JSON ({error.problem}){hint}") from None
    except yaml.YAMLError as error:
        raise ValueError(f"it is not valid YAML or JSON ({str(error).splitlines()[0]})") from None


def _check_limits(text: str) -> None:
    """From the parser's events, before anything is built: the builder recurses, in C."""
    total = _Size(values=0)
    anchored: dict[str, _Size] = {}
    enclosing: list[tuple[str | None, _Size]] = []
    for event in yaml.parse(text, Loader=_Loader):
        anchor = None
        if isinstance(event, yaml.ScalarEvent):
            anchor, size = event.anchor, _Size(characters=len(event.value))
        elif isinstance(event, yaml.AliasEvent):
            if any(event.anchor == name for name, _ in enclosing):
                raise ValueError(f"{_TOO_DEEP}: an alias lies inside its own anchor")
            size = anchored.get(event.anchor or "", _Size())
        elif isinstance(event, yaml.CollectionStartEvent):
            enclosing.append((event.anchor, _Size(depth=1)))
            if len(enclosing) > MAX_DEPTH:
                raise ValueError(_TOO_DEEP)
            continue
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, size = enclosing.pop()
        else:
            continue
        if anchor:
            anchored[anchor] = size
        parent = enclosing[-1][1] if enclosing else total
        parent.values += size.values
        parent.characters += size.characters
        parent.depth = max(parent.depth, size.depth + 1)
        if parent.values > MAX_VALUES:
            raise ValueError(f"{_TOO_MANY}, counting what its aliases stand for")
        if parent.characters > MAX_BYTES:
            raise ValueError(f"{_TOO_LARGE}, counting what its aliases stand for")
        if size.depth > MAX_DEPTH:
            raise ValueError(f"{_TOO_DEEP}, counting what its aliases stand for")
