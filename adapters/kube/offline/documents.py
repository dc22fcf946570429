"""Reads YAML or JSON documents as tools and editors write them, within fixed limits."""

import codecs
import contextlib
import io
import json
import re
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any, BinaryIO, cast

import yaml

from adapters.kube.offline.limits import InputBudget

_CHUNK_BYTES = 64 * 1024
_STARTS_AS_JSON = re.compile(rb"\s*[{[]")
_MERGE = "<<"
_KEPT_TYPES = ("null", "bool", "int")
_BLANK = re.compile(r"\s*")


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Leaves dates, decimals and `=` as the text that they were written as."""

    yaml_implicit_resolvers = {  # noqa: RUF012 (PyYAML declares it)
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith(_KEPT_TYPES)]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


class Documents:
    """The documents of one file or pipe.

    Making it only measures them, so that all inputs can be checked before any is built.
    Both steps raise ValueError, whose one line says what is wrong and where.
    """

    def __init__(self, stream: BinaryIO, budget: InputBudget) -> None:
        self._budget = budget
        self._data = _read_as_utf8(stream, budget)
        self._json_values = 0
        if _STARTS_AS_JSON.match(self._data):
            self._json_values = budget.spend_on_json(self._data)
        else:
            self._measure_yaml()

    def build(self) -> list[Any]:
        if self._json_values:
            with contextlib.suppress(json.JSONDecodeError):
                return list(self._build_json())
            self._budget.spend(values=-self._json_values)  # YAML's flow style starts the same way.
            self._measure_yaml()
        with self._yaml_errors():
            return list(_build_yaml(_Loader(self._data)))

    def _build_json(self) -> Iterator[Any]:
        text, decoder, position = self._data.decode(), json.JSONDecoder(), 0
        while (blank := _BLANK.match(text, position)) and blank.end() < len(text):
            document, position = decoder.raw_decode(text, blank.end())
            if isinstance(document, dict | list):
                yield document
            else:
                self._budget.spend(values=1)  # `spend_on_json` does not count a bare scalar.

    def _measure_yaml(self) -> None:
        with self._yaml_errors():
            self._budget.spend_on_yaml(yaml.parse(self._data, Loader=_Loader))

    @contextlib.contextmanager
    def _yaml_errors(self) -> Iterator[None]:
        try:
            yield
        except yaml.MarkedYAMLError as error:
            mark = error.problem_mark or error.context_mark
            where = f"line {mark.line + 1}" if mark else "it"
            hint = ": if it is a Helm template, render it first" if b"{{" in self._data else ""
            raise ValueError(f"{where} is not valid YAML or JSON ({error.problem}){hint}") from None
        except yaml.YAMLError as error:
            cause = str(error).splitlines()[0]
            raise ValueError(f"it is not valid YAML or JSON ({cause})") from None


def _read_as_utf8(stream: BinaryIO, budget: InputBudget) -> bytes:
    """Returns bytes, since one emoji makes a whole `str` take four bytes a character."""
    data = stream.read(budget.bytes_left + 1)
    budget.spend(size=len(data))
    encoding = json.detect_encoding(data)  # Windows PowerShell redirects output as UTF-16.
    chunks = iter(partial(io.BytesIO(data).read, _CHUNK_BYTES), b"")
    out = io.BytesIO()
    try:
        out.writelines(map(str.encode, codecs.iterdecode(chunks, encoding)))
    except UnicodeDecodeError as error:
        line = (out.getvalue() + error.object[: error.start]).count(b"\n") + 1
        raise ValueError(f"line {line} is not UTF-8 text: save the file as UTF-8") from None
    # Files that were joined each bring their own BOM.
    return out.getvalue().replace(b"\n" + codecs.BOM_UTF8, b"\n")


def _build_yaml(loader: _Loader) -> Iterator[Any]:
    """From the parser's events: `yaml.load` first makes a node of 500 bytes for every value."""
    anchors: dict[str, Any] = {}

    def build() -> Any:
        event = loader.get_event()
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise _invalid(f"the alias {event.anchor} has no anchor", event)
            return anchors[event.anchor]
        if isinstance(event, yaml.ScalarEvent):
            value = _scalar(loader, event)
        else:
            items = []
            while not loader.check_event(yaml.SequenceEndEvent, yaml.MappingEndEvent):
                items.append(build())
            loader.get_event()
            value = _mapping(items, event) if isinstance(event, yaml.MappingStartEvent) else items
        if event.anchor:
            anchors[event.anchor] = value
        return value

    while loader.check_event():
        if isinstance(loader.get_event(), yaml.DocumentStartEvent):
            anchors.clear()
            yield build()


def _scalar(loader: _Loader, event: yaml.ScalarEvent) -> Any:
    tag = event.tag
    if tag in (None, "!"):
        tag = loader.resolve(yaml.ScalarNode, event.value, event.implicit)
    if tag == loader.DEFAULT_SCALAR_TAG:
        return sys.intern(event.value)  # Keys and many values repeat in every object.
    try:
        return loader.construct_document(yaml.ScalarNode(str(tag), event.value))
    except (LookupError, ValueError, AttributeError, yaml.YAMLError):  # As from `!!int many`.
        raise _invalid("a value does not fit its type", event) from None


def _mapping(items: list[Any], event: yaml.Event) -> dict[Any, Any]:
    """From keys and values in turn. Its own keys win over merged ones, and earlier merges too."""
    pairs = list(zip(items[::2], items[1::2], strict=True))
    try:
        mapping = dict(pairs)
        if _MERGE not in mapping:
            return mapping
        del mapping[_MERGE]
        merged: dict[Any, Any] = {}
        for value in (value for key, value in pairs if key == _MERGE):
            for each in reversed(value) if isinstance(value, list) else [value]:
                merged.update(each.items())
    except (TypeError, AttributeError):
        raise _invalid("a key must be text, and << needs mappings", event) from None
    return merged | mapping


def _invalid(problem: str, event: yaml.Event) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=cast(yaml.Mark, event.start_mark))
