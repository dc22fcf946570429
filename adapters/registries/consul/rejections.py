"""Reasons for refusing a service that hold in the catalog and on an agent alike."""

from adapters.core.errors import Rejected
from adapters.core.model import Problem

_MAX_DNS_LABEL = 63


def check_identity(service_id: str, name: str) -> None:
    if not service_id or not name:
        # To Consul, a removal without a service id is the removal of the whole node.
        raise Rejected("the record has an empty service id or name", "give it a name")


def check_name(name: str) -> None:
    if name.lower() == "consul":
        raise Rejected(
            "the service name 'consul' stands for Consul's own servers", "choose another name"
        )


def dns_problems(name: str) -> list[Problem]:
    """Consul stores such a name all the same, and its HTTP API finds it."""
    if "." in name:
        why = "takes what comes before a dot for a tag"
    elif len(name.encode()) > _MAX_DNS_LABEL:
        why = f"takes names of up to {_MAX_DNS_LABEL} characters"
    else:
        return []
    return [
        Problem(
            "NameNotInDns",
            f"Consul's DNS {why}, so only callers of its HTTP API find {name!r}",
            f"choose a name of up to {_MAX_DNS_LABEL} letters, digits and '-'",
        )
    ]


def denial(name: str) -> Rejected:
    return Rejected(
        f"Consul's ACLs deny the token service {name!r}",
        "grant it write on that service",
        "PermissionDenied",
    )
