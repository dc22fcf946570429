"""From a server's reflection to a descriptor set that Envoy will load."""

import graphlib
from collections.abc import Iterable, Sequence

from google.api import annotations_pb2
from google.protobuf.descriptor_pb2 import (
    FileDescriptorProto,
    FileDescriptorSet,
    MethodDescriptorProto,
)
from google.protobuf.descriptor_pool import DescriptorPool

from adapters.controllers.transcoding import any_types, reflection, rules
from adapters.controllers.transcoding.annotations import Exposure
from adapters.controllers.transcoding.channel import REFLECTION_SERVICES, ChannelConfig
from adapters.controllers.transcoding.envoy import Api
from adapters.core.errors import Rejected

_EXCLUDE = "or leave the service out with exclude-grpc-services"
_MAX_NAMED = 10


def describe_api(config: ChannelConfig, exposure: Exposure, timeout: float) -> Api:
    """Blocks. Raises Rejected, or its subclass Unreachable."""
    with reflection.connect(config, timeout) as (server, offered):
        services = _choose(offered, exposure)
        service_files = {service: _file_of(server, service) for service in services}
        extras = filter(None, map(server.file_of_message, exposure.any_types))
        files = _with_imports(server, [*service_files.values(), *extras])
    methods = {
        f"{service}/{method.name}": method
        for service, file in service_files.items()
        for method in _methods(file, service)
    }
    for path, method in methods.items():
        rule = method.options.Extensions[annotations_pb2.http]
        if not (rule.WhichOneof("pattern") or rule.additional_bindings):
            rule.post, rule.body = f"{exposure.prefix}/{path}", "*"
    for file in files:
        file.ClearField("source_code_info")  # Comments, which can outweigh all the rest.

    pool = _load(files)
    files += _bundled_types(pool, exposure)
    for path, method in methods.items():
        rule = method.options.Extensions[annotations_pb2.http]
        service, _, name = path.partition("/")
        if fault := rules.fault_in(rule, pool.FindServiceByName(service).methods_by_name[name]):
            raise Rejected(
                f"Envoy would refuse the HTTP rule of {path}: {fault}",
                f"correct its google.api.http option, {_EXCLUDE}",
                "BadHttpRule",
            )
    return Api(FileDescriptorSet(file=files).SerializeToString(deterministic=True), services)


def _choose(offered: Sequence[str], exposure: Exposure) -> tuple[str, ...]:
    exposable = [service for service in offered if service not in REFLECTION_SERVICES]
    for option, names in (("include", exposure.include), ("exclude", exposure.exclude)):
        if unknown := sorted(set(names).difference(exposable, REFLECTION_SERVICES)):
            raise Rejected(
                f"{option}-grpc-services names {_listed(unknown)}, which the server does not offer",
                f"choose among {_listed(exposable)}" if exposable else "remove the list",
                "UnknownGrpcService",
            )
    return tuple(sorted(set(exposure.include or exposable) & set(exposable) - {*exposure.exclude}))


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MAX_NAMED} more" if len(names) > _MAX_NAMED else ""
    return ", ".join(names[:_MAX_NAMED]) + more


def _file_of(server: reflection.ReflectionClient, service: str) -> FileDescriptorProto:
    if (file := server.file_of(service)) is None:
        raise Rejected(
            f"the server lists {service}, but its reflection cannot supply the file that holds it",
            f"register that file with reflection, {_EXCLUDE}",
            "MissingDescriptor",
        )
    return file


def _methods(file: FileDescriptorProto, service: str) -> Iterable[MethodDescriptorProto]:
    return next(each for each in file.service if each.name == service.rpartition(".")[2]).method


def _with_imports(
    server: reflection.ReflectionClient, roots: Iterable[FileDescriptorProto]
) -> list[FileDescriptorProto]:
    """Each file once, after all that it imports. Reflection gives them the other way round."""
    files = {file.name: file for file in roots}
    unread = list(files.values())
    while unread:
        importer = unread.pop()
        for name in importer.dependency:
            if name in files:
                continue
            if (file := server.file_named(name)) is None:
                raise Rejected(
                    f"reflection cannot supply {name}, which {importer.name} imports",
                    f"register that file under exactly this name, {_EXCLUDE}",
                    "MissingDescriptor",
                )
            files[name] = file
            unread.append(file)
    imports = {name: files[name].dependency for name in sorted(files)}
    try:
        return [files[name] for name in graphlib.TopologicalSorter(imports).static_order()]
    except graphlib.CycleError as error:
        raise _unloadable(f"{_listed(error.args[1][1:])} import one another") from None


def _load(files: Iterable[FileDescriptorProto]) -> DescriptorPool:
    """Into a fresh pool, as Envoy will: ours could supply what the set lacks."""
    pool = DescriptorPool()
    for file in files:
        try:
            pool.Add(file)
            pool.FindFileByName(file.name)  # The pure-Python pool builds nothing until asked.
        except (TypeError, KeyError, ValueError) as error:
            raise _unloadable(f"{file.name}: {error}") from None
    return pool


def _bundled_types(pool: DescriptorPool, exposure: Exposure) -> list[FileDescriptorProto]:
    """What an `Any` may hold and the server did not supply. Envoy cannot print an unknown type."""
    details = [any_types.ERROR_DETAILS] if exposure.json_errors else []
    files = []
    for message in (*details, *exposure.any_types):
        files += any_types.add_bundled(pool, message)
    for message in exposure.any_types:
        try:
            pool.FindMessageTypeByName(message)
        except KeyError:
            raise Rejected(
                f"any-types names {message}, which is no message that reflection can supply",
                "correct the name, or register its file with reflection",
                "UnknownMessageType",
            ) from None
    return files


def _unloadable(cause: str) -> Rejected:
    return Rejected(
        f"the descriptors do not load: {cause}",
        f"correct the server's .proto files, {_EXCLUDE}",
        "BadDescriptors",
    )
