"""One kubeconfig file: its YAML or JSON, and typed access to its fields.

No error quotes a value from the file, since it holds secrets.
"""

import base64
import contextlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import tenacity
import yaml

from adapters.core.errors import BadSetting
from adapters.kube.resource import Json

MAX_FILE_BYTES = 16 * 1024 * 1024

Pem = Path | bytes  # A file, or what a `-data` field holds.

_MAX_DEPTH = 100
_SafeLoader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_T = TypeVar("_T")
_TYPE_NAMES = {str: "text: put it in quotes", bool: "true or false", list: "a list", dict: "a map"}


class Fields:
    """A map in a kubeconfig. As in Go, a field that is null or absent reads as empty."""

    def __init__(self, values: object, label: str, path: Path) -> None:
        if not isinstance(values, dict | None):
            raise BadSetting(f"{label} is not laid out as a kubeconfig's")
        self.values: Json = values or {}
        self.label = label
        self.path = path  # Of the file that holds it.

    def __contains__(self, key: str) -> bool:
        return self.values.get(key) is not None

    def text(self, key: str) -> str:
        return self._typed(key, self.values.get(key), str)

    def flag(self, key: str) -> bool:
        return self._typed(key, self.values.get(key), bool)

    def texts(self, key: str) -> list[str]:
        return [self._typed(f"each of {key}", item, str) for item in self._list(key)]

    def map(self, key: str) -> "Fields":
        values = self._typed(key, self.values.get(key), dict)
        return Fields(values, f"{key} of {self.label}", self.path)

    def maps(self, key: str) -> list["Fields"]:
        return [Fields(item, f"an entry of {key}", self.path) for item in self._list(key)]

    def named(self, key: str) -> dict[str, "Fields"]:
        """The entries of a list such as `users`, by name."""
        entries = {}
        for entry in self.maps(key):
            if (name := entry.text("name")) in entries:
                raise BadSetting(f"two of the {key} in {self.path} are named {name!r}")
            entries[name] = entry
        return entries

    def file(self, key: str) -> Path | None:
        """A relative path starts at the kubeconfig that names it."""
        name = self.text(key)
        return Path(os.path.normpath(self.path.parent / name)) if name else None

    def data(self, key: str) -> bytes:
        try:
            return base64.b64decode("".join(self.text(key).split()), validate=True)
        except ValueError:
            raise BadSetting(f"{key} of {self.label} is not base64") from None

    def pem(self, key: str) -> Pem | None:
        file, data = self.file(key), self.data(f"{key}-data")
        if file and data:
            raise BadSetting(f"{self.label} has both {key} and {key}-data")
        return file or data or None

    def _list(self, key: str) -> list[Any]:
        return self._typed(key, self.values.get(key), list)

    def _typed(self, key: str, value: object, kind: type[_T]) -> _T:
        if value is None:
            return kind()
        if not isinstance(value, kind):
            raise BadSetting(f"{key} of {self.label} must be {_TYPE_NAMES[kind]}")
        return value


def read_bytes(source: Pem) -> bytes:
    if isinstance(source, bytes):
        return source
    with source.open("rb") as file:
        content = file.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise BadSetting(f"{source} is larger than {MAX_FILE_BYTES >> 20} MiB")
    return content


def read(path: Path) -> Fields:
    return _parse(read_bytes(path), path)


def update_auth_provider(path: Path, user: str, changes: Mapping[str, str]) -> None:
    """Rewrites the file in place, as kubectl does, so its links, mount, owner and mode stay."""
    with _kubectl_lock(path), path.open("r+b") as file:
        old = file.read()
        config = _parse(old, path)
        if (entry := config.named("users").get(user)) is None:
            raise BadSetting(f"{path} no longer has the user {user!r}")
        entry.map("user").map("auth-provider").map("config").values.update(changes)
        if old.lstrip().startswith(b"{"):
            new = json.dumps(config.values, indent=2).encode() + b"\n"
        else:
            new = yaml.dump(config.values, Dumper=_Dumper, sort_keys=False).encode()
        # Growing it first makes a full disk fail while the old content is still whole.
        file.write(b"\n" * (len(new) - len(old)))
        file.flush()
        file.seek(0)
        file.write(new.ljust(len(old), b"\n"))
        file.truncate(len(new))
        os.fsync(file.fileno())


@contextlib.contextmanager
def _kubectl_lock(path: Path) -> Iterator[None]:
    lock = path.with_name(f"{path.name}.lock")
    tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(FileExistsError),
        stop=tenacity.stop_after_attempt(10),
        wait=tenacity.wait_fixed(0.1),
        reraise=True,
    )(lock.touch, exist_ok=False)
    try:
        yield
    finally:
        lock.unlink(missing_ok=True)


def _parse(content: bytes, path: Path) -> Fields:
    try:
        # libyaml is the parser that kubectl's descends from. It too reads JSON, a BOM and UTF-16.
        document = next(yaml.load_all(content, _Loader), None)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise BadSetting(f"line {line} of {path} is not valid YAML") from None
    except (yaml.YAMLError, ValueError, RecursionError):
        raise BadSetting(f"{path} is not valid YAML") from None
    config = Fields(document, str(path), path)
    if config.text("kind") not in ("", "Config") or config.text("apiVersion") not in ("", "v1"):
        raise BadSetting(f"{path} must have kind Config and apiVersion v1")
    return config


class _Loader(_SafeLoader):  # type: ignore[misc]
    """Refuses deep nesting, which would overflow libyaml's stack."""

    def __init__(self, stream: bytes) -> None:
        depth = 0
        for event in yaml.parse(stream, _SafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > _MAX_DEPTH:
                raise RecursionError
        super().__init__(stream)


class _Dumper(yaml.SafeDumper):
    """Also quotes text that only Go would take for a boolean or a number, such as y or 1e3."""


_Dumper.add_implicit_resolver("!go", re.compile(r"[yYnN]$|[-+.0-9]"), None)
for _tag in ("timestamp", "value"):  # To kubectl, 2026-01-01 and = are text.
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _Loader.construct_yaml_str)
