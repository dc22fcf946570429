"""Which source objects a process answers for."""

import hashlib
from dataclasses import dataclass
from typing import NamedTuple

from adapters.core.model import ObjectRef


class Shard(NamedTuple):
    """One of several processes that split the source objects between them by a hash."""

    number: int = 0
    total: int = 1

    def owns(self, namespace: str, name: str) -> bool:
        return self.total == 1 or shard_of(f"{namespace}/{name}", self.total) == self.number


def shard_of(key: str, total: int) -> int:
    """Rendezvous hashing: a new shard takes its share from the others, and nothing else moves."""
    return max(range(total), key=lambda shard: hashlib.sha256(f"{shard}/{key}".encode()).digest())


@dataclass(frozen=True)
class Scope:
    """The namespaces and the shard whose objects this process mirrors."""

    namespaces: tuple[str, ...] = ()  # Empty: all of them, except kube-system.
    excluded: frozenset[str] = frozenset()
    shard: Shard = Shard()  # noqa: RUF009 (it is immutable)

    def has_namespace(self, namespace: str) -> bool:
        if namespace in self.excluded:
            return False
        return namespace in self.namespaces if self.namespaces else namespace != "kube-system"

    def covers(self, ref: ObjectRef) -> bool:
        return self.has_namespace(ref.namespace) and self.shard.owns(ref.namespace, ref.name)
