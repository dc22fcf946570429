"""Finds our events in a log, whatever else is in it and whatever was put before them."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

_TIMESTAMP = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)"
_LEVEL = "(?:DEBUG|INFO|WARNING|ERROR|CRITICAL)"
_TEXT_HEAD = re.compile(rf"({_TIMESTAMP}) {_LEVEL} +(\S.*?)  (?=\w+=)")
_TEXT_KEY = re.compile(r"(\w+)=([A-Za-z/]\S*)?")
# Most lines of a text log, after their time. One match reads them several times as fast.
_PLAIN_TEXT_EVENT = re.compile(
    r"Z (?:INFO    |DEBUG   )([a-z][^ ]*+ ?[^ ]*+)  path=([a-z/][^ ]*+) role=[^ ]*+ "
    r'(?:state=([a-z][^ ]*+) |)run="?([^"]{8})(?:"|(?<=run=.{8}))\r?$'
)
_TIME_LENGTH = len("2026-12-25T09:01:52.070Z")
# What is left of a cut line, a time, a colour, or a byte order mark.
_NOT_THE_SOURCE = re.compile(rf"(?:{{|{_TIMESTAMP} {_LEVEL}).*|{_TIMESTAMP}|\x1b\[[0-9;]*m|\ufeff")
_PYTHON_ESCAPE = re.compile(r"\\(?:\\|x([0-9a-f]{2})|U(000[0-9a-f]{5}|0010[0-9a-f]{4}))")
_JSON = json.JSONDecoder(strict=False)


class Event(msgspec.Struct, gc=False):
    """The fields of a log event that tell of the tree. Those of type Any are not checked yet."""

    ts: str
    msg: str
    run: str  # It comes last in a line, so a whole one shows that the line is whole.
    prefix: str = msgspec.field(default="", name="")  # What kubectl or the like put before it.
    path: Any = None
    state: Any = None
    error: Any = None
    restarts: Any = 0
    snapshot: Any = None
    age: Any = None
    parent: Any = None
    children: Any = None
    actors: Any = None

    @property
    def source(self) -> str:
        """What the prefix names: a Pod, say."""
        return _NOT_THE_SOURCE.sub("", self.prefix).strip(" \t[]|")


_decode = msgspec.json.Decoder(Event).decode
_UNREADABLE = (msgspec.DecodeError, ValueError, RecursionError)


def events_in(lines: Sequence[str]) -> Iterable[Event]:
    """Passes over the lines that are not ours, or are cut short. Never raises."""
    try:
        return list(map(_decode, lines))  # Nothing but our JSON, as it was written.
    except _UNREADABLE:
        return filter(None, map(_event, lines))


def _event(text: str) -> Event | None:
    start = text.find('{"')
    if start < 0:
        return _text_event(text)
    while True:
        try:
            event = _decode(text[start:])
        except _UNREADABLE:
            # A process that was killed in mid-line leaves its successor's first on the same one.
            if (last := text.rfind('{"ts"')) <= start:
                return _any_text_event(text)
            start = last
        else:
            event.prefix = text[:start]
            return event


def _text_event(text: str) -> Event | None:
    if plain := _PLAIN_TEXT_EVENT.search(text):
        end = plain.start() + 1
        start = end - _TIME_LENGTH
        # After a field, it would be a user's text that looks like an event.
        if start >= 0 and "=" not in (prefix := text[:start]):
            message, path, state, run = plain.groups()
            return Event(text[start:end], message, run, prefix, path, state)
    return _any_text_event(text)


def _any_text_event(text: str) -> Event | None:
    head = _TEXT_HEAD.search(text)
    if head is None or '{"' in text[: head.start()]:
        return None
    fields = {"ts": head[1], "msg": head[2], "": text[: head.start()]}
    pairs = _PYTHON_ESCAPE.sub(_unescape, text[head.end() :].rstrip())
    position = 0
    try:
        while pair := _TEXT_KEY.match(pairs, position):
            value, end = (pair[2], pair.end()) if pair[2] else _JSON.raw_decode(pairs, pair.end())
            fields[pair[1]], position = value, end + 1
        return msgspec.convert(fields, Event) if position >= len(pairs) else None
    except _UNREADABLE:
        return None


def _unescape(escape: re.Match[str]) -> str:
    """The text format writes unprintable characters as Python does, which JSON does not take."""
    digits = escape[1] or escape[2]
    return chr(int(digits, 16)) if digits else escape[0]
