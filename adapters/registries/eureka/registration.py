"""The content of a Eureka record: made from an InstanceInfo, and written as JSON."""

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
    def of(cls, stored: InstanceInfo) -> "Registration":
        override = stored.overridden_status or stored.overriddenstatus or "UNKNOWN"
        lease = stored.lease_info
        return cls(
            app=sys.intern(stored.app),
            host=stored.host_name,
            ip=stored.ip_addr,
            port=Port(stored.port.number, stored.port.enabled),
            secure_port=Port(stored.secure_port.number, stored.secure_port.enabled),
            metadata=stored.text_metadata(),
            lease=Lease(lease.renewal_interval_in_secs, lease.duration_in_secs),
            vip=sys.intern(stored.vip_address),
            secure_vip=sys.intern(stored.secure_vip_address),
            home_url=stored.home_page_url,
            status_url=stored.status_page_url,
            health_url=stored.health_check_url,
            secure_health_url=stored.secure_health_check_url,
            lapsed=stored.status in _NOT_SERVING and override == "UNKNOWN",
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
