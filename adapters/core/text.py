"""Values as people type them, and users' text made safe to show."""

import re
from datetime import UTC, datetime
from urllib.parse import quote

_TRUE = frozenset({"true", "t", "yes", "y", "on", "1"})
_FALSE = frozenset({"false", "f", "no", "n", "off", "0"})
_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "h": 3600.0}
_UNITS = ((86400, "d"), (3600, "h"), (60, "m"), (1, "s"))
_DURATION_PART = re.compile(r"([0-9]{1,9}(?:\.[0-9]{0,9})?|\.[0-9]{1,9})(ns|us|µs|ms|s|m|h)")
_UNRESERVED = re.compile(r"[A-Za-z0-9_.~-]*").fullmatch
_SPACE_AROUND_UNIT = re.compile(r"(?<=[0-9]) (?=[a-zµ])|(?<=[a-z])\s+(?=[0-9])")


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
    """Seconds, from `500ms`, `30s`, `5m` or `1h30m`, in any case and with stray spaces."""
    seconds = go_seconds(_SPACE_AROUND_UNIT.sub("", unquoted(text).lower()))
    if seconds is None:
        raise ValueError(f"{text!r} is not a duration: write it like 500ms, 30s or 5m")
    return seconds


def go_seconds(text: str) -> float | None:
    """Seconds, from a duration in Go's exact form, which Consul demands. None for other text."""
    if not text or _DURATION_PART.sub("", text):
        return None
    return sum(float(number) * _SECONDS[unit] for number, unit in _DURATION_PART.findall(text))


def short_duration(seconds: float) -> str:
    """In its two largest units, such as `2h5m`."""
    rest, parts = max(0, int(seconds)), list[str]()
    for size, unit in _UNITS:
        count, rest = divmod(rest, size)
        if count or parts:
            parts.append(f"{count}{unit}")
    return "".join(parts[:2]) or "0s"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def utc_time(seconds: float) -> str:
    return datetime.fromtimestamp(int(seconds), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def path_segment(text: str) -> str:
    return text if _UNRESERVED(text) else quote(text, safe="")  # Most are, and `quote` is slow.


def printable(text: str) -> str:
    """With control characters escaped, so that it cannot forge a line or steer a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
