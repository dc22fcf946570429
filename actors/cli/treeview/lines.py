"""Finds our events in a log, whatever else is in it and whatever was put before them."""

import json
import re
from datetime import UTC, datetime
from typing import Any, NamedTuple

import orjson

_TIMESTAMP = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)"
_TEXT_HEAD = re.compile(rf"({_TIMESTAMP}) (DEBUG|INFO|WARNING|ERROR|CRITICAL) +(\S.*?)  (?=\w+=)")
_TEXT_KEY = re.compile(r"(\w+)=([A-Za-z/]\S*)?")
_NOT_THE_SOURCE = re.compile(rf"{_TIMESTAMP}|\x1b\[[0-9;]*m|\ufeff")
_PYTHON_ESCAPE = re.compile(r"\\(?:\\|x([0-9a-f]{2})|U(000[0-9a-f]{5}|0010[0-9a-f]{4}))")
_RUN = re.compile(r"[0-9a-f]{8}")
_JSON = json.JSONDecoder(strict=False)


class Line(NamedTuple):
    """One of svcmirror's log events, parsed."""

    source: str  # What kubectl or the like put before it: the name of a Pod, say.
    run: str
    at: float
    message: str
    fields: dict[str, Any]


def parse_line(text: str) -> Line | None:
    """None for a line that is not ours, or is cut short. Never raises."""
    try:
        prefix, fields = _json_event(text) or _text_event(text)
        run, message, at = fields["run"], fields["msg"], datetime.fromisoformat(fields["ts"])
        # `run` comes last, so a whole one shows that the line is whole.
        if not (_RUN.fullmatch(run) and isinstance(message, str)):
            return None
        seconds = at.replace(tzinfo=at.tzinfo or UTC).astimezone(UTC).timestamp()
    except (LookupError, TypeError, ValueError, OverflowError, RecursionError):
        return None
    source = _NOT_THE_SOURCE.sub("", prefix.partition("{")[0]).strip(" \t[]|") if prefix else ""
    return Line(source, run, seconds, message, fields)


def _json_event(text: str) -> tuple[str, dict[str, Any]] | None:
    # A process that was killed in mid-line leaves its successor's first line on the same one.
    for start in (text.find('{"'), text.rfind('{"ts"')):
        if start >= 0:
            try:
                return text[:start], orjson.loads(text[start:])
            except orjson.JSONDecodeError:
                continue
    return None


def _text_event(text: str) -> tuple[str, dict[str, Any]]:
    head = _TEXT_HEAD.search(text)
    if head is None or '{"' in text[: head.start()]:
        raise ValueError(text)
    fields = {"ts": head[1], "level": head[2].lower(), "msg": head[3]}
    pairs = _PYTHON_ESCAPE.sub(_unescape, text[head.end() :].rstrip())
    position = 0
    while position < len(pairs):
        pair = _TEXT_KEY.match(pairs, position)
        if pair is None:
            raise ValueError(text)
        value, end = (pair[2], pair.end()) if pair[2] else _JSON.raw_decode(pairs, pair.end())
        fields[pair[1]], position = value, end + 1
    return text[: head.start()], fields


def _unescape(escape: re.Match[str]) -> str:
    """The text format writes unprintable characters as Python does, which JSON does not take."""
    digits = escape[1] or escape[2]
    return chr(int(digits, 16)) if digits else escape[0]
