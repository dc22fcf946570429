"""A client of gRPC server reflection."""

import contextlib
import queue
import re
from collections.abc import Iterator
from typing import Any

import grpc
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message import DecodeError
from grpc_reflection.v1alpha import reflection_pb2

from adapters.controllers.transcoding.any_types import declares
from adapters.controllers.transcoding.channel import (
    REFLECTION_SERVICES,
    ChannelConfig,
    NoReflection,
    Unreachable,
)
from adapters.core.errors import Rejected

# Far above what a filter can hold, since comments count here. It bounds what a server costs us.
_MAX_BYTES = 32 * 2**20
_MAX_QUOTE = 200
_PREAMBLE = re.compile(r"^failed to connect to all addresses; last error: \w+: (ipv[46]:\S+: )?")
_UNREACHABLE_CODES = frozenset(
    {
        grpc.StatusCode.UNAVAILABLE,
        grpc.StatusCode.CANCELLED,
        # What a mesh answers to a caller without the right identity.
        grpc.StatusCode.PERMISSION_DENIED,
        grpc.StatusCode.UNAUTHENTICATED,
    }
)


class _NotConnected(Unreachable):
    """It failed at once, as when the two ends disagree about TLS."""


class ReflectionClient:
    """A reflection stream. One server gives every answer, and one deadline bounds them all."""

    def __init__(self, config: ChannelConfig, channel: Any, service: str, timeout: float) -> None:
        self._address = config.address
        self._timeout = timeout
        self._files: dict[str, FileDescriptorProto] = {}
        self._received = 0
        self._requests: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._replies = channel.stream_stream(f"/{service}/ServerReflectionInfo")(
            iter(self._requests.get, None), timeout=timeout
        )

    def list_services(self) -> list[str]:
        reply = self._request(list_services="*")
        if not reply.HasField("list_services_response"):
            raise self._failed(f"it did not list its services: {_quote(reply)}")
        return sorted({service.name for service in reply.list_services_response.service})

    def file_of(self, service: str) -> FileDescriptorProto | None:
        self._request(file_containing_symbol=service)
        package, _, name = service.rpartition(".")
        for file in self._files.values():
            if file.package == package and any(each.name == name for each in file.service):
                return file
        return None

    def file_of_message(self, message: str) -> FileDescriptorProto | None:
        self._request(file_containing_symbol=message)
        return next((file for file in self._files.values() if declares(file, message)), None)

    def file_named(self, name: str) -> FileDescriptorProto | None:
        # Servers send imports unasked, and some send each file only once on a stream.
        if name not in self._files:
            self._request(file_by_filename=name)
        return self._files.get(name)

    def close(self) -> None:
        self._requests.put(None)
        self._replies.cancel()

    def _request(self, **fields: str) -> Any:
        self._requests.put(reflection_pb2.ServerReflectionRequest(**fields).SerializeToString())
        try:
            data = next(self._replies)
        except StopIteration:
            raise self._failed("it ended the call without an answer") from None
        except grpc.RpcError as error:
            raise self._translate(error) from None
        self._received += len(data)
        if self._received > _MAX_BYTES:
            raise self._failed(f"it sent more than {_MAX_BYTES} bytes")
        try:
            reply = reflection_pb2.ServerReflectionResponse.FromString(data)
            for encoded in reply.file_descriptor_response.file_descriptor_proto:
                file = FileDescriptorProto.FromString(encoded)
                self._files.setdefault(file.name, file)
        except DecodeError:
            raise self._failed("its answer cannot be decoded") from None
        return reply

    def _translate(self, error: Any) -> Rejected:
        code = error.code()
        status = f"{code.name}: {_PREAMBLE.sub('', error.details() or '')[:_MAX_QUOTE]}"
        if code is grpc.StatusCode.UNIMPLEMENTED:
            return NoReflection(self._address)
        if code is grpc.StatusCode.DEADLINE_EXCEEDED:
            return Unreachable(f"{self._address} did not answer within {self._timeout:.3g}s")
        if code in _UNREACHABLE_CODES:
            kind = _NotConnected if code is grpc.StatusCode.UNAVAILABLE else Unreachable
            return kind(f"{self._address} gave {status}")
        return self._failed(status)

    def _failed(self, cause: str) -> Rejected:
        return Rejected(
            f"reflection on {self._address} failed: {cause}",
            "check the server's reflection service, for example with grpcurl",
            "ReflectionFailed",
        )


@contextlib.contextmanager
def connect(config: ChannelConfig, timeout: float) -> Iterator[tuple[ReflectionClient, list[str]]]:
    """An open stream, and the services that the server lists. Raises Rejected."""
    allowed = {"plaintext": config.security.plaintext, "TLS": config.security.tls}
    failures: dict[str, list[str]] = {}
    for transport in filter(allowed.get, allowed):
        with contextlib.ExitStack() as stack:
            channel = stack.enter_context(_channel(config, tls=transport == "TLS"))
            try:
                opened = _open(config, channel, timeout, stack)
            except _NotConnected as error:
                failures.setdefault(str(error), []).append(transport)
                continue
            yield opened
            return
    raise Unreachable("; ".join(f"in {' and '.join(how)}, {why}" for why, how in failures.items()))


def _open(
    config: ChannelConfig, channel: Any, timeout: float, stack: contextlib.ExitStack
) -> tuple[ReflectionClient, list[str]]:
    for service in REFLECTION_SERVICES:
        reflection = ReflectionClient(config, channel, service, timeout)
        stack.callback(reflection.close)
        with contextlib.suppress(NoReflection):
            return reflection, reflection.list_services()
    raise NoReflection(config.address)


def _channel(config: ChannelConfig, *, tls: bool) -> Any:
    options: dict[str, Any] = {
        "grpc.max_receive_message_length": _MAX_BYTES,
        "grpc.enable_http_proxy": 0,  # A proxy named for registries cannot reach a Pod.
        "grpc.use_local_subchannel_pool": 1,  # Or an earlier failure's backoff would be shared.
        "grpc.service_config_disable_resolution": 1,
    }
    if config.authority:
        options["grpc.default_authority"] = config.authority
    target = f"dns:///{config.address}"
    if not tls:
        return grpc.insecure_channel(target, list(options.items()))
    options["grpc.ssl_target_name_override"] = config.server_name or config.address.host
    try:
        # Read each time, so that a rotated authority needs no restart.
        roots = config.security.ca_file.read_bytes() if config.security.ca_file else None
    except OSError as error:
        raise Unreachable(f"--grpc-ca-file cannot be read: {error}") from None
    return grpc.secure_channel(target, grpc.ssl_channel_credentials(roots), list(options.items()))


def _quote(reply: Any) -> str:
    return repr(reply.error_response.error_message[:_MAX_QUOTE])
