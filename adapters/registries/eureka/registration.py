"""The content of a Eureka record: made from an InstanceInfo, and written as JSON."""

import functools
import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

from adapters.registries.eureka.schema import InstanceInfo

_DATA_CENTER = {
    "@class": "com.netflix.appinfo.InstanceInfo$DefaultDataCenterInfo",
    "name": "MyOwn",
}
_NOT_SERVING = ("DOWN", "STARTING", "UNKNOWN")


class Port(NamedTuple):
    """A port's number, and whether callers may use it."""

    number: int = 0
    enabled: bool = False

    def to_json(self) -> dict[str, Any]:
        return {"$": self.number, "@enabled": "true" if self.enabled else "false"}


class Lease(NamedTuple):
    """A record's heartbeat interval and lease duration, in whole seconds."""

    renewal: int = 30
    duration: int = 90


_port, _lease = functools.lru_cache(Port), functools.lru_cache(Lease)  # Few are different.


class Registration(NamedTuple):
    """The fields of an instance that svcmirror writes, so a stored one equals the one sent."""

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
    def of(cls, stored: InstanceInfo, metadata: Mapping[str, str] | None = None) -> "Registration":
        """`metadata` is an equal copy of the stored one, if the caller has one to share."""
        override = stored.overridden_status or stored.overriddenstatus or "UNKNOWN"
        host, home_url, lease = stored.host_name, stored.home_page_url, stored.lease_info
        return cls(  # By position: a listing makes one for each record, and names cost a third.
            sys.intern(stored.app),
            host,
            host if stored.ip_addr == host else stored.ip_addr,
            _port(stored.port.number, stored.port.enabled),
            _port(stored.secure_port.number, stored.secure_port.enabled),
            metadata or stored.text_metadata(),
            _lease(lease.renewal_interval_in_secs, lease.duration_in_secs),
            sys.intern(stored.vip_address),
            sys.intern(stored.secure_vip_address),
            home_url,
            home_url if stored.status_page_url == home_url else stored.status_page_url,
            stored.health_check_url,
            stored.secure_health_check_url,
            stored.status in _NOT_SERVING and override == "UNKNOWN",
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
