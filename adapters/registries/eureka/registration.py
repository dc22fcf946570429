"""What Eureka stores about one instance, to and from its JSON."""

import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

_DATA_CENTER = {
    "@class": "com.netflix.appinfo.InstanceInfo$DefaultDataCenterInfo",
    "name": "MyOwn",
}
_NOT_SERVING = ("DOWN", "STARTING", "UNKNOWN")


class Port(NamedTuple):
    number: int = 0
    enabled: bool = False

    @classmethod
    def from_json(cls, value: Any) -> "Port":
        if not isinstance(value, dict):
            return cls()
        return cls(whole_number(value.get("$")), str(value.get("@enabled")).lower() == "true")

    def to_json(self) -> dict[str, Any]:
        return {"$": self.number, "@enabled": "true" if self.enabled else "false"}


class Lease(NamedTuple):
    """In whole seconds."""

    renewal: int = 30
    duration: int = 90


class Registration(NamedTuple):
    """Only what we write, so that a stored one equals the one that was sent."""

    app: str
    host: str
    ip: str
    port: Port
    secure_port: Port
    metadata: Mapping[str, str]
    lease: Lease
    vip: str = ""
    secure_vip: str = ""
    home_url: str = ""
    status_url: str = ""
    health_url: str = ""
    secure_health_url: str = ""
    lapsed: bool = False  # Stored as not serving, and not because an operator said so.

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Registration":
        def text(key: str) -> str:
            return str(stored.get(key) or "")

        lease = _mapping(stored.get("leaseInfo"))
        # Older servers spell the key in lower case.
        override = text("overriddenStatus") or text("overriddenstatus") or "UNKNOWN"
        return cls(
            app=sys.intern(text("app")),
            host=text("hostName"),
            ip=text("ipAddr"),
            port=Port.from_json(stored.get("port")),
            secure_port=Port.from_json(stored.get("securePort")),
            metadata=metadata_of(stored),
            lease=Lease(
                whole_number(lease.get("renewalIntervalInSecs")),
                whole_number(lease.get("durationInSecs")),
            ),
            vip=sys.intern(text("vipAddress")),
            secure_vip=sys.intern(text("secureVipAddress")),
            home_url=text("homePageUrl"),
            status_url=text("statusPageUrl"),
            health_url=text("healthCheckUrl"),
            secure_health_url=text("secureHealthCheckUrl"),
            lapsed=text("status") in _NOT_SERVING and override == "UNKNOWN",
        )

    def to_json(self, instance_id: str, stamp: int) -> dict[str, Any]:
        """Always as UP: an operator's override outranks that on the server."""
        optional = {
            "vipAddress": self.vip,
            "secureVipAddress": self.secure_vip,
            "homePageUrl": self.home_url,
            "statusPageUrl": self.status_url,
            "healthCheckUrl": self.health_url,
            "secureHealthCheckUrl": self.secure_health_url,
        }
        return {
            "instanceId": instance_id,
            "app": self.app,
            "hostName": self.host,
            "ipAddr": self.ip,
            "status": "UP",
            "port": self.port.to_json(),
            "securePort": self.secure_port.to_json(),
            "dataCenterInfo": _DATA_CENTER,
            "leaseInfo": {
                "renewalIntervalInSecs": self.lease.renewal,
                "durationInSecs": self.lease.duration,
            },
            "metadata": self.metadata,
            "lastDirtyTimestamp": str(stamp),
            **{key: value for key, value in optional.items() if value},
        }


def id_of(stored: Mapping[str, Any]) -> str:
    """As Eureka chooses it. Of the kinds of data center, only Amazon's has an id to offer."""
    amazon_id = _mapping(_mapping(stored.get("dataCenterInfo")).get("metadata")).get("instance-id")
    return str(stored.get("instanceId") or amazon_id or stored.get("hostName") or "")


def metadata_of(stored: Mapping[str, Any]) -> dict[str, str]:
    """Without the name of the Java class that stands in for an empty one."""
    return {
        sys.intern(key): sys.intern(str(value))  # Most repeat across the instances of an app.
        for key, value in _mapping(stored.get("metadata")).items()
        if key != "@class" and value is not None
    }


def renewed_at(stored: Mapping[str, Any]) -> int:
    """By the server's clock, in milliseconds. Zero if it does not say."""
    return whole_number(_mapping(stored.get("leaseInfo")).get("lastRenewalTimestamp"))


def whole_number(value: Any) -> int:
    """Eureka writes some numbers as text. Zero for anything else."""
    try:
        return int(value)
    except (TypeError, ValueError, OverflowError):
        return 0


def _mapping(value: Any) -> Mapping[str, Any]:
    return value if isinstance(value, dict) else {}
