"""What an imported service is called. Callers and stored objects depend on every detail of this."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from adapters.core.text import printable
from adapters.registries.descriptor import MAX_REGISTRY_NAME

_MAX_LABEL = 63
_MAX_HOST = 253
_DIGEST_LENGTH = 10
_LONGEST_REGISTRY = "r" * MAX_REGISTRY_NAME
_DEFAULT_APPS = ("", "default")

_DNS_LABEL = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_PLAIN = re.compile(r"[a-z][a-z0-9]*(-[a-z0-9]+)*")  # No `--`, which joins a name to its app.
_DIGESTED = re.compile(rf".*-[0-9a-f]{{{_DIGEST_LENGTH}}}")


class ServiceKey(NamedTuple):
    """A service's identity within its registry, in the registry's spelling."""

    app: str
    name: str

    def __str__(self) -> str:
        return printable(f"{self.app}/{self.name}" if self.app else self.name)

    @property
    def parts(self) -> tuple[str, ...]:
        return (self.name,) if self.app in _DEFAULT_APPS else (self.name, self.app)

    @property
    def precedence(self) -> tuple[int, bool, "ServiceKey"]:
        """A sort key: of services that want one name at the same moment, the first gets it."""
        return len(self.parts), self.name != self.name.lower(), self


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:_DIGEST_LENGTH]


def is_host_name(text: str) -> bool:
    """By Istio's rule, which also keeps a mistyped IP address from being taken for a name."""
    labels = text.split(".")
    return (
        len(text) <= _MAX_HOST
        and all(_DNS_LABEL.fullmatch(label) for label in labels)
        and not labels[-1].isdigit()
    )


def check_host_template(template: str) -> str:
    if "{name}" not in template:
        raise ValueError(f"{template!r} would give every service one host: put {{name}} in it")
    if not is_host_name(_filled(template, "n" * _MAX_LABEL, _LONGEST_REGISTRY, "n")):
        raise ValueError(
            f"{template!r} does not make host names: write lower-case DNS labels, {{registry}} and "
            "{namespace} around {name}, which needs a label of its own, as in {name}.vm.internal"
        )
    return template


@dataclass(frozen=True)
class Naming:
    """The rules that give a service its object name and its host."""

    namespace: str
    host_template: str = "{name}"
    bridge: bool = False  # ServiceComb's bridge leaves the app out, and keeps dots.
    aliases: Mapping[str, str] = field(default_factory=dict)  # By `Alias.service`.

    @property
    def _by_registry(self) -> bool:
        return "{registry}" in self.host_template

    def _suffix(self, registry: str) -> str:
        return f".{registry}" if self._by_registry else ""

    def alias(self, registry: str, key: ServiceKey) -> str | None:
        alias = self.aliases.get("/".join(reversed(key.parts)).lower())
        return alias and alias + self._suffix(registry)

    def candidates(self, registry: str, key: ServiceKey) -> tuple[str, ...]:
        """A service's object names, the preferred first. The last is unique in its registry."""
        suffix, alias = self._suffix(registry), self.alias(registry, key)
        wanted = key.name.lower()
        if not (self.bridge and key.name.isascii() and self._fits_as_it_is(wanted)):
            wanted = _plain(key.parts) or _digested(key.parts, digest(*key.parts))
        own = wanted + suffix, _digested(key.parts, digest(registry, "only", *key)) + suffix
        return (alias, *own) if alias else own

    def host(self, name: str) -> str:
        stem, _, registry = name.rpartition(".") if self._by_registry else (name, "", "")
        return _filled(self.host_template, stem, registry, self.namespace)

    def _fits_as_it_is(self, name: str) -> bool:
        host = _filled(self.host_template, name, _LONGEST_REGISTRY, self.namespace)
        return is_host_name(name) and is_host_name(host) and not _DIGESTED.fullmatch(name)


def _plain(parts: tuple[str, ...]) -> str | None:
    name = "--".join(parts).lower()
    usable = all(part.isascii() and _PLAIN.fullmatch(part.lower()) for part in parts)
    return name if usable and len(name) <= _MAX_LABEL and not _DIGESTED.fullmatch(name) else None


def _digested(parts: tuple[str, ...], suffix: str) -> str:
    slug = "-".join(re.findall(r"[a-z0-9]+", " ".join(parts).lower()))
    if not slug[:1].isalpha():
        slug = f"x-{slug}"  # A Service's name starts with a letter.
    return f"{slug[: _MAX_LABEL - _DIGEST_LENGTH - 1].rstrip('-')}-{suffix}"


def _filled(template: str, name: str, registry: str, namespace: str) -> str:
    filled = template.replace("{registry}", registry).replace("{namespace}", namespace)
    return filled.replace("{name}", name)
