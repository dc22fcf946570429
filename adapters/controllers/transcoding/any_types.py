"""Google's message types that travel in an `Any`, where no import leads to their files."""

import contextlib
from collections.abc import Iterable, Iterator

from google.protobuf import (
    any_pb2,
    duration_pb2,
    empty_pb2,
    field_mask_pb2,
    struct_pb2,
    timestamp_pb2,
    wrappers_pb2,
)
from google.protobuf.descriptor_pb2 import DescriptorProto, FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.rpc import error_details_pb2, status_pb2

ERROR_DETAILS = "google.rpc.BadRequest"  # Its file holds all the standard details.

_BUNDLED = {
    module.DESCRIPTOR.name: FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
    for module in (
        *(any_pb2, duration_pb2, empty_pb2, field_mask_pb2, struct_pb2, timestamp_pb2),
        *(wrappers_pb2, error_details_pb2, status_pb2),
    )
}


def declares(file: FileDescriptorProto, message: str) -> bool:
    return message in _names(f"{file.package}." if file.package else "", file.message_type)


def add_bundled(pool: DescriptorPool, message: str) -> list[FileDescriptorProto]:
    """Adds our copy of the message's file and of its imports, and returns those that were new.

    The server's files win: one that would clash with them is left out.
    """
    added = []
    for home in (file for file in _BUNDLED.values() if declares(file, message)):
        for file in (*(_BUNDLED[name] for name in home.dependency), home):
            try:
                pool.FindFileByName(file.name)
            except KeyError:
                with contextlib.suppress(TypeError, KeyError):
                    pool.Add(file)
                    pool.FindFileByName(file.name)
                    added.append(file)
    return added


def _names(scope: str, messages: Iterable[DescriptorProto]) -> Iterator[str]:
    for message in messages:
        yield scope + message.name
        yield from _names(f"{scope}{message.name}.", message.nested_type)
