"""Values as people type them, and users' text made safe to show."""

import re
from urllib.parse import quote

_TRUE = frozenset({"true", "t", "yes", "y", "on", "1"})
_FALSE = frozenset({"false", "f", "no", "n", "off", "0"})
_SECONDS = {"ms": 0.001, "s": 1.0, "m": 60.0, "h": 3600.0}
_DURATION_PART = re.compile(r"([0-9]{1,9}(?:\.[0-9]{1,9})?) ?(ms|s|m|h)")


def unquoted(text: str) -> str:
    """Without stray spaces, or the quotes that a template may leave around a value."""
    text = text.strip()
    if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'":
        return text[1:-1].strip()
    return text


def parse_bool(text: str) -> bool:
    word = unquoted(text).lower()
    if word not in _TRUE | _FALSE:
        raise ValueError(f"{text!r} is neither true nor false")
    return word in _TRUE


def parse_duration(text: str) -> float:
    """Seconds, from `500ms`, `30s`, `5m` or `1h30m`."""
    word = unquoted(text).lower()
    parts = _DURATION_PART.findall(word)
    if not parts or _DURATION_PART.sub("", word).strip():
        raise ValueError(f"{text!r} is not a duration: write it like 500ms, 30s or 5m")
    return sum(float(number) * _SECONDS[unit] for number, unit in parts)


def path_segment(text: str) -> str:
    return quote(text, safe="")


def printable(text: str) -> str:
    """With control characters escaped, so that it cannot forge a line or steer a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
