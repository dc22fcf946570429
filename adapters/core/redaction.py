"""The one redaction that every output passes through.

It hides the secrets that we hold, however a server has escaped or encoded them, and whatever has
the form of a login or a private key. Redact a text before cutting it.
"""

import base64
import contextlib
import re
import sys
import threading
import traceback
from pathlib import Path
from typing import Any, NamedTuple

_HIDDEN = "***"
# We keep the first secrets, which come from the settings, and the latest rotating tokens.
_FIRST_SECRETS = _LATEST_SECRETS = 48
_HEAD_LENGTH = 16  # A longer secret is known by its start, since a server may quote only that.

_URL_LOGIN = re.compile(r"(?<=://)(?:(?!://)\S)*@")
_BARE_LOGIN = re.compile(r'(?<![\w.%+-])[\w.%+-]+:(?!//)[^\s"]{1,256}@(?!sha256:)(?=[\w\[])')
# Messages quote users' values so, and there a password may hold spaces.
_QUOTED_LOGIN = re.compile(r"(?<=')(\w+://)?[\w.%+-]+:(?!//)[^'\n]{1,256}@(?!sha256:)(?=[\w\[])")
_PRIVATE_KEY = re.compile(r"(?<=PRIVATE KEY-----)(?:[\s\\]+[A-Za-z0-9+/=]+)+")

_ORDINARY_WORD = re.compile(r"[a-z]{1,11}|[0-9.]{1,15}|.{1,5}")
_LEADING_NAME = re.compile(r"(?:[\w.@-]*:|[a-z_.-]*).{0,4}")
_LABEL = r"(?i:token|password|secret|bearer|basic)(?:[^\w-]|&#?\w+;|%[0-9A-Fa-f]{2}){1,8}?"
# The end of an escape, as in `%20` or `\n`, is not part of the word after it.
_WORD_START = r"(?:(?<![\w-])|(?<=%[0-9A-Fa-f]{2})|(?<=\\[nrt])|(?<=\\u[0-9A-Fa-f]{4}))"
_WORD_END = r"(?![\w-])"
_PLAIN_PATH = re.compile(r"[~.]*(/[a-z0-9_.-]+){2,}|[\w./-]+\.(pem|crt|key|txt|json|ya?ml)")


class _Search(NamedTuple):
    literal: str  # Part of every match, and far quicker to look for than the pattern.
    pattern: re.Pattern[str]


_lock = threading.Lock()
_secrets: dict[str, list[_Search]] = {}  # The oldest is first.
_searches: tuple[_Search, ...] = ()


def register_secret(secret: str) -> None:
    """From now on, `redacted` hides it. Cheap to repeat, and safe on any thread.

    Repeat it at each use of a secret that may have been rotated in, or it is forgotten in time.
    """
    global _searches
    if not (secret := secret.strip()) or secret in _secrets:
        return
    with _lock:
        _secrets[secret] = [_search_for(secret), *map(_search_for_base64, _in_base64(secret))]
        if len(_secrets) > _FIRST_SECRETS + _LATEST_SECRETS:
            del _secrets[list(_secrets)[_FIRST_SECRETS]]
        longest_first = sorted(_secrets, key=len, reverse=True)  # One may contain another.
        _searches = tuple(dict.fromkeys(each for key in longest_first for each in _secrets[key]))


def redacted(text: str) -> str:
    """With our secrets, any login before an `@`, and any private key hidden."""
    for literal, pattern in _searches:
        if literal in text:
            text = pattern.sub(_hide, text)
    if "@" in text:
        text = _QUOTED_LOGIN.sub(rf"\1{_HIDDEN}@", text)
        text = _BARE_LOGIN.sub(f"{_HIDDEN}@", _URL_LOGIN.sub(f"{_HIDDEN}@", text))
    return _PRIVATE_KEY.sub(_HIDDEN, text) if "PRIVATE KEY" in text else text


def without_secrets(data: Any) -> Any:
    """Redacts each text before it is serialised: escaping would disguise a secret."""
    if isinstance(data, dict):
        return {without_secrets(key): without_secrets(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [without_secrets(item) for item in data]
    return redacted(data) if isinstance(data, str) else data


def shown_path(path: str) -> str:
    """A file option's value, quoted for a message, unless it may be the secret and not its file."""
    file = Path(path)
    with contextlib.suppress(OSError):
        is_in_a_folder = file.parent.name and file.parent.is_dir()
        if _PLAIN_PATH.fullmatch(path) or is_in_a_folder or file.exists():
            return repr(path)
    return "(not shown: it must be a file's path, and may be the secret itself)"


def redact_tracebacks() -> None:
    """Makes Python redact what it prints of an exception that nothing caught, on any thread."""

    def show(_kind: Any, error: BaseException | None, _traceback: Any) -> None:
        if not isinstance(error, SystemExit | None):
            sys.stderr.write(redacted("".join(traceback.format_exception(error))))

    sys.excepthook = show
    threading.excepthook = lambda it: show(it.exc_type, it.exc_value, it.exc_traceback)
    sys.unraisablehook = lambda it: show(it.exc_type, it.exc_value, it.exc_traceback)


def _hide(match: re.Match[str]) -> str:
    label = match[1] if match.lastindex else ""
    return label + _HIDDEN


def _search_for(secret: str) -> _Search:
    # The start must reach past a name, as in `user:password`, which has other uses too.
    name = _LEADING_NAME.match(secret)
    head = secret[: max(_HEAD_LENGTH, name.end() if name else 0)]
    pattern = "".join(map(_spellings, head))
    if len(secret) >= _HEAD_LENGTH:
        pattern += _any_part_of(secret[len(head) :])
    elif _ORDINARY_WORD.fullmatch(secret):
        # Hiding the password `eureka` everywhere would garble names, and so give it away.
        pattern = f"({_LABEL}){pattern}{_WORD_END}"
    else:
        pattern = f"{_WORD_START}{pattern}{_WORD_END}"
    return _Search(_literal_part(head), re.compile(pattern))


def _any_part_of(tail: str) -> str:
    """A pattern for the rest of a word: letters, digits, and the signs and spaces in `tail`."""
    if not tail:
        return ""
    signs = sorted({char for char in tail if not _is_plain(char)} - {" "})
    word = f"(?:{'|'.join([*map(_spellings, signs), '[A-Za-z0-9]'])})*+"
    return f"{word}(?:{_spellings(' ')}{word}){{0,{tail.count(' ')}}}"


def _in_base64(secret: str) -> list[str]:
    """What it becomes at each of the three offsets that it can have within an encoded text."""
    if len(octets := secret.encode(errors="replace")) < 6:
        return []  # Too few characters to tell from any other text.
    # Those at either end also encode its neighbours, so they are left off.
    return [
        base64.b64encode(bytes(offset) + octets)[start : (offset + len(octets)) * 4 // 3].decode()
        for offset, start in enumerate((0, 2, 3))
    ]


def _search_for_base64(encoded: str) -> _Search:
    """In either alphabet, with the rest of the encoded text."""
    head = encoded[:_HEAD_LENGTH]
    signs = {"+": f"(?:{_spellings('+')}|-)", "/": f"(?:{_spellings('/')}|_)"}
    start = "".join(signs.get(char, char) for char in head)
    rest = f"(?:[A-Za-z0-9]|{'|'.join(signs.values())})*+{_spellings('=')}*"
    return _Search(_literal_part(head), re.compile(start + rest))


def _spellings(char: str) -> str:
    """A pattern for it as it is, and as a URL, JSON, Python or HTML may escape it."""
    if _is_plain(char):
        return char
    units = char.encode("utf-16-be", errors="replace").hex(" ", 2).split()
    escapes = [
        "".join(f"%(?:25)?{octet:02x}" for octet in char.encode(errors="replace")),
        "".join(rf"\\{{1,4}}u{unit}" for unit in units),
        f"&#0*{ord(char)};|&#x0*{ord(char):x};",
    ]
    if char in "&<>\"'" or not char.isascii():
        escapes.append("&[a-z]{2,8};")
    if char == " ":
        escapes.append(r"\+")
    backslashes = r"\\{0,7}" if char in "\\/\"'" else ""
    return f"(?:(?i:{'|'.join(escapes)})|{backslashes}{re.escape(char)})"


def _is_plain(char: str) -> bool:
    return char.isascii() and char.isalnum()


def _literal_part(text: str) -> str:
    """Its longest run of the characters that nobody escapes."""
    return max(re.split("[^A-Za-z0-9]", text), key=len)
