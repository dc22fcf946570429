"""The JSON that service-center answers with, reduced to the fields that svcmirror reads.

The server leaves out a field that is empty, hence the many defaults.
"""

from typing import Any

from msgspec import Struct


class ServiceCombStruct(Struct, rename="camel", frozen=True, gc=False):
    """A JSON object of service-center's, whose keys are in camelCase. Other keys are skipped."""


class MicroService(ServiceCombStruct, frozen=True):
    """The definition of one version of a service."""

    service_id: str
    app_id: str
    service_name: str
    version: str
    environment: str = ""
    timestamp: str | int = ""
    properties: dict[str, Any] | None = None


class HeartbeatSettings(ServiceCombStruct, frozen=True):
    """An instance's `healthCheck`."""

    interval: int = 30  # In seconds. This is the server's default.


class MicroServiceInstance(ServiceCombStruct, frozen=True):
    """One registered instance."""

    instance_id: str
    service_id: str = ""
    status: str = ""  # Optional, so that one instance without it fails no listing.
    version: str = ""
    host_name: str = ""
    timestamp: str | int = ""
    endpoints: list[str] | None = None
    properties: dict[str, Any] | None = None
    data_center_info: dict[str, Any] | None = None
    health_check: HeartbeatSettings | None = None


class ErrorResponse(ServiceCombStruct, frozen=True):
    """The body of a failed call."""

    error_code: str


class TokenResponse(ServiceCombStruct, frozen=True):
    """The answer to a login."""

    token: str


class ServiceIdResponse(ServiceCombStruct, frozen=True):
    """The answer to defining a service, or to asking whether it exists."""

    service_id: str


class InstanceIdResponse(ServiceCombStruct, frozen=True):
    """The answer to registering an instance."""

    instance_id: str


class InstanceResponse(ServiceCombStruct, frozen=True):
    """The answer to reading one instance."""

    instance: MicroServiceInstance


class HeartbeatResult(ServiceCombStruct, frozen=True):
    """What became of one heartbeat of a batch."""

    instance_id: str
    err_message: str = ""


class HeartbeatsResponse(ServiceCombStruct, frozen=True):
    """The answer to a batch of heartbeats, in any order. It is a 200 even if all have failed."""

    instances: list[HeartbeatResult]


class ServicesResponse(ServiceCombStruct, frozen=True):
    """The answer of /microservices, unless there are none: then it is `{}`."""

    services: list[MicroService]


class FindResult(ServiceCombStruct, frozen=True):
    """The instances of the service at `index` in a batch query."""

    index: int
    rev: str
    instances: list[MicroServiceInstance] | None = None


class FindFailure(ServiceCombStruct, frozen=True):
    """The services of a batch query that failed with one error."""

    indexes: list[int]
    error: ErrorResponse


class BatchFindResult(ServiceCombStruct, frozen=True):
    """The outcomes of a batch query. Each service that was asked for is in one of these."""

    not_modified: list[int] | None = None
    updated: list[FindResult] | None = None
    failed: list[FindFailure] | None = None


class BatchFindResponse(ServiceCombStruct, frozen=True):
    """The answer to a batch query."""

    services: BatchFindResult
