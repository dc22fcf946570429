"""What each side is told when several namespaces want one name."""

from collections.abc import Iterable, Set
from itertools import islice

from adapters.controllers.names.rules import Allocation
from adapters.core.annotations import PREFIX
from adapters.core.model import Problem, Severity

ALLOW_ANNOTATION = f"{PREFIX}allow-namespaces"
MAX_NAMED = 3  # No text holds a count either, or each new rival would make a new Event.


def not_an_owner(name: str, namespace: str, owners: Set[str], rename: str) -> Problem:
    return Problem(
        "NameTaken",
        f"--name-owner gives the name {name!r} to {_namespaces(sorted(owners))}",
        f"{rename}, or have the operator add {namespace} to that --name-owner",
    )


def taken(name: str, namespace: str, allocation: Allocation, rename: str) -> Problem:
    holders = sorted(allocation.holders.keys() & allocation.admitted)
    if not holders:
        return Problem(
            "NameReserved",
            f"the name {name!r} is reserved for {_namespaces(sorted(allocation.holders))}, "
            "until --removal-hold after the last use there",
            f"wait, or {rename}, or run with --name-owner {name}={namespace}",
        )
    return Problem(
        "NameTaken",
        f"the name {name!r} belongs to {_namespaces(holders)}",
        f"{rename}, or have the holder add {namespace} to its {ALLOW_ANNOTATION}, "
        f"or run with --name-owner {name}=NAMESPACE",
    )


def contested(name: str, rivals: Iterable[str], rename: str) -> Problem:
    return Problem(
        "NameContested",
        f"the name {name!r} is also wanted by {_namespaces(rivals)}, and nobody holds it",
        f"choose with --name-owner {name}=NAMESPACE, or {rename}; to share the name, "
        f"list the others in the {ALLOW_ANNOTATION} of each",
    )


def wanted(name: str, refused: Iterable[str], *, by_operator: bool) -> Problem:
    """For the holder, which has nothing wrong with it."""
    where = "--name-owner" if by_operator else ALLOW_ANNOTATION
    return Problem(
        "NameWanted",
        f"its name {name!r} is also wanted by {_namespaces(refused)}, and is not registered there",
        f"nothing, unless callers should be balanced over both: then add that namespace to {where}",
        Severity.NORMAL,
    )


def shared(name: str, others: Iterable[str], rename: str) -> Problem:
    return Problem(
        "NameShared",
        f"the name {name!r} is held by {_namespaces(others)} too, "
        "so callers are balanced over both",
        f"choose with --name-owner {name}=NAMESPACE, or {rename}; if it is meant, "
        f"list the others in the {ALLOW_ANNOTATION} of each",
    )


def _namespaces(namespaces: Iterable[str]) -> str:
    first = list(islice(namespaces, MAX_NAMED + 1))
    if len(first) == 1:
        return f"namespace {first[0]}"
    more = " and others" if len(first) > MAX_NAMED else ""
    return f"namespaces {', '.join(first[:MAX_NAMED])}{more}"
