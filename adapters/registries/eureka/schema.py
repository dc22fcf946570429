"""An instance as Eureka writes it in JSON, reduced to the fields that svcmirror reads.

Parsed JSON goes in, and an InstanceInfo comes out. The classes have the names of Eureka's own.
"""

import sys
from typing import Any

import msgspec
from msgspec import Struct, field


class EurekaStruct(Struct, rename="camel", frozen=True, gc=False):
    """A JSON object of Eureka's, whose keys are in camelCase. Other keys are skipped."""


class PortWrapper(EurekaStruct, frozen=True):
    """A port's number, and whether callers may use it."""

    number: int = field(name="$", default=0)
    enabled: bool = field(name="@enabled", default=False)


class LeaseInfo(EurekaStruct, frozen=True):
    """An instance's lease. Timestamps are in milliseconds, by the server's clock."""

    renewal_interval_in_secs: int = 0
    duration_in_secs: int = 0
    registration_timestamp: int = 0
    last_renewal_timestamp: int = 0


class DataCenterInfo(EurekaStruct, frozen=True):
    """Where an instance runs. Only Amazon's kind has metadata."""

    metadata: dict[str, Any] | None = None


class InstanceInfo(EurekaStruct, frozen=True):
    """One registered instance. `InstanceInfo()` stands for one that a node does not have."""

    instance_id: str = ""
    app: str = ""
    host_name: str = ""
    ip_addr: str = ""
    status: str = ""
    overridden_status: str = ""
    overriddenstatus: str = ""  # As older servers spell it.
    port: PortWrapper = PortWrapper()
    secure_port: PortWrapper = PortWrapper()
    vip_address: str = ""
    secure_vip_address: str = ""
    home_page_url: str = ""
    status_page_url: str = ""
    health_check_url: str = ""
    secure_health_check_url: str = ""
    lease_info: LeaseInfo = LeaseInfo()
    data_center_info: DataCenterInfo | None = None
    metadata: dict[str, Any] = {}
    is_coordinating_discovery_server: bool = False
    last_dirty_timestamp: int = 0
    action_type: str = ""  # In a delta: ADDED, MODIFIED or DELETED.

    @property
    def id(self) -> str:
        """The id by which Eureka knows it."""
        return self.instance_id or str(self.amazon_metadata.get("instance-id") or self.host_name)

    @property
    def amazon_metadata(self) -> dict[str, Any]:
        return (self.data_center_info.metadata if self.data_center_info else None) or {}

    @property
    def texts(self) -> tuple[str, ...]:
        """Its strings that may be of any length, except the metadata's."""
        return (
            self.id,
            self.app,
            self.host_name,
            self.ip_addr,
            self.status,
            self.vip_address,
            self.secure_vip_address,
            self.home_page_url,
            self.status_page_url,
            self.health_check_url,
            self.secure_health_check_url,
            self.cloud_zone,
        )

    @property
    def cloud_zone(self) -> str:
        amazon = self.data_center_info and self.data_center_info.metadata
        zone = amazon and amazon.get("availability-zone")
        return zone if isinstance(zone, str) else ""

    def text_metadata(self) -> dict[str, str]:
        """The metadata as strings, without the Java class that Eureka names in an empty map."""
        return {
            sys.intern(key): sys.intern(str(value))  # Most repeat across the instances of an app.
            for key, value in self.metadata.items()
            if key != "@class" and value is not None
        }


class Application(EurekaStruct, frozen=True):
    """One application in a listing."""

    name: str = ""
    instance: tuple[InstanceInfo, ...] = ()


_NESTED: dict[str, type[Struct]] = {
    "port": PortWrapper,
    "securePort": PortWrapper,
    "leaseInfo": LeaseInfo,
    "dataCenterInfo": DataCenterInfo,
}


def instance_info(stored: dict[str, Any]) -> InstanceInfo:
    """Never fails: a field of the wrong type reads as missing.

    Any client can register an instance, so a malformed one must not fail the whole listing.
    """
    try:
        return msgspec.convert(stored, InstanceInfo, strict=False)  # Eureka quotes some numbers.
    except (msgspec.ValidationError, UnicodeError):
        return msgspec.convert(_usable_fields(stored, InstanceInfo), InstanceInfo, strict=False)


def _usable_fields(stored: dict[str, Any], kind: type[Struct]) -> dict[str, Any]:
    usable: dict[str, object] = {}
    for key in kind.__struct_encode_fields__:
        if not (value := stored.get(key)):
            continue
        if key in _NESTED and isinstance(value, dict):
            usable[key] = _usable_fields(value, _NESTED[key])
        elif _fits(kind, key, value):
            usable[key] = value
        elif _fits(kind, key, str(value)):  # Old servers write a name such as "42" as a number.
            usable[key] = str(value)
    return usable


def _fits(kind: type[Struct], key: str, value: object) -> bool:
    try:
        msgspec.convert({key: value}, kind, strict=False)
    except (msgspec.ValidationError, UnicodeError):
        return False
    return True
