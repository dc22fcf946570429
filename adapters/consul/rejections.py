"""Reasons for refusing a service that hold in the catalog and on an agent alike."""

from adapters.errors import Rejected


def check_identity(service_id: str, name: str) -> None:
    if not service_id or not name:
        # To Consul, a removal without a service id is the removal of the whole node.
        raise Rejected("the record has an empty service id or name", "give it a name")


def check_name(name: str) -> None:
    if name.lower() == "consul":
        raise Rejected(
            "the service name 'consul' stands for Consul's own servers", "choose another name"
        )


def denial(name: str) -> Rejected:
    return Rejected(
        f"Consul's ACLs deny the token service {name!r}",
        "grant it write on that service",
        "PermissionDenied",
    )
