"""A real gRPC server on loopback, made from .proto text, whose reflection can misbehave."""

import functools
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
from google.api import annotations_pb2
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.rpc import error_details_pb2, status_pb2
from grpc_reflection.v1alpha import reflection, reflection_pb2
from grpc_tools import protoc

from tests.harness.support.ports import LOOPBACK, free_port

V1, V1ALPHA = "grpc.reflection.v1.ServerReflection", "grpc.reflection.v1alpha.ServerReflection"

BARE = {
    "bare.proto": 'syntax = "proto3"; message M {} service Bare { rpc Do(M) returns (M); }',
}

_TYPES = """
syntax = "proto3";
package shop;
message Query { string user_name = 1; int32 id = 2; Query inner = 3; }
message Answer { string reply_text = 1; int32 count = 2; }
"""


def shop(more_methods="", more=""):
    """Two services, in a file with imports of its own and of Google's."""
    return {
        "shop/types.proto": _TYPES,
        "shop/shop.proto": f"""
            syntax = "proto3";
            package shop;
            import "google/api/annotations.proto";
            import "shop/types.proto";
            {more}
            service Cart {{
              rpc Hello(Query) returns (Answer);
              rpc Count(Query) returns (stream Answer);
              rpc Shelf(Query) returns (Answer) {{
                option (google.api.http) = {{ get: "/v1/shelves/{{id}}" }};
              }}
              {more_methods}
            }}
            service Admin {{ rpc Wipe(Query) returns (Answer); }}
        """,
    }


def compile_protos(sources):
    """Their descriptors and those of their imports, by file name, imports first."""
    files = descriptor_pb2.FileDescriptorSet.FromString(_compile(tuple(sources.items()))).file
    return {file.name: file for file in files}


@functools.cache
def _compile(sources):
    well_known = Path(protoc.__file__).with_name("_proto")
    googleapis = Path(annotations_pb2.__file__).parents[2]
    with tempfile.TemporaryDirectory() as folder:
        for name, text in sources:
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_text(text)
        output = Path(folder, "set.bin")
        includes = [f"-I{path}" for path in (folder, well_known, googleapis)]
        options = ["--include_imports", f"--descriptor_set_out={output}"]
        assert protoc.main(["protoc", *includes, *options, *dict(sources)]) == 0
        return output.read_bytes()


class GrpcServer:
    """Every method answers `<method> <user_name> <id>`; the user `nobody` is NOT_FOUND.

    The user `invalid` gets an error with details: a BadRequest, and whatever is in `details`.

    Reflection is grpcio's own. `alter` may change each file that it sends, or withhold it by
    returning None. While `answering` is clear, reflection hangs.
    """

    def __init__(self, sources=None, *, host=LOOPBACK, port=None, versions=(V1ALPHA,), tls=None):
        self.host, self.port = host, port or free_port()
        self.address = f"{host}:{self.port}"
        self.reflections = 0
        self.details = []
        self.alter = lambda file: file
        self.answering = threading.Event()
        self.answering.set()
        self.pool = descriptor_pool.DescriptorPool()
        files = [self.pool.Add(file) for file in compile_protos(sources or shop()).values()]
        services = [service for file in files for service in file.services_by_name.values()]
        self.listed = [service.full_name for service in services] + list(versions)

        reflect = grpc.stream_stream_rpc_method_handler(
            self._reflect,
            reflection_pb2.ServerReflectionRequest.FromString,
            lambda reply: reply.SerializeToString(),
        )
        methods = {version: {"ServerReflectionInfo": reflect} for version in versions}
        for service in services:
            methods[service.full_name] = {
                each.name: _handler(each, self.details) for each in service.methods
            }
        self._server = grpc.server(
            ThreadPoolExecutor(32),
            [grpc.method_handlers_generic_handler(*each) for each in methods.items()],
        )
        if tls:
            pair = tls.private_key_pem.bytes(), tls.cert_chain_pems[0].bytes()
            self._server.add_secure_port(self.address, grpc.ssl_server_credentials([pair]))
        else:
            self._server.add_insecure_port(self.address)
        self._server.start()

    def withhold(self, name):
        self.alter = lambda file: None if file.name == name else file

    def pad(self, size):
        """Makes the descriptors that many bytes larger."""

        def alter(file):
            if file.name == "shop/types.proto":
                file.options.java_package = "x" * size
            return file

        self.alter = alter

    def message(self, name):
        return message_factory.GetMessageClass(self.pool.FindMessageTypeByName(name))

    def stop(self):
        self._server.stop(0).wait()
        self.answering.set()

    def _reflect(self, requests, context):
        self.reflections += 1
        self.answering.wait()
        servicer = reflection.ReflectionServicer(self.listed, self.pool)
        for reply in servicer.ServerReflectionInfo(requests, context):
            if reply.HasField("file_descriptor_response"):
                encoded = reply.file_descriptor_response.file_descriptor_proto
                files = [
                    self.alter(descriptor_pb2.FileDescriptorProto.FromString(e)) for e in encoded
                ]
                encoded[:] = [file.SerializeToString() for file in files if file]
                if files[0] is None:
                    reply.error_response.error_code = grpc.StatusCode.NOT_FOUND.value[0]
            yield reply


def _abort_with_details(context, details):
    status = status_pb2.Status(code=grpc.StatusCode.INVALID_ARGUMENT.value[0], message="bad name")
    violation = error_details_pb2.BadRequest(field_violations=[{"field": "user_name"}])
    for detail in (violation, *details):
        status.details.add().Pack(detail)
    context.set_trailing_metadata([("grpc-status-details-bin", status.SerializeToString())])
    context.abort(grpc.StatusCode.INVALID_ARGUMENT, status.message)


def _handler(method, details):
    query, answer = map(message_factory.GetMessageClass, (method.input_type, method.output_type))

    def once(request, context):
        if request.user_name == "nobody":
            context.abort(grpc.StatusCode.NOT_FOUND, "no such user")
        if request.user_name == "invalid":
            _abort_with_details(context, details)
        if "extra" in answer.DESCRIPTOR.fields_by_name:
            reply = answer()
            reply.extra.Pack(details[0])
            return reply
        return answer(reply_text=f"{method.name} {request.user_name} {request.id}")

    def stream(request, _):
        return (answer(reply_text=request.user_name, count=count) for count in range(3))

    if method.server_streaming:
        return grpc.unary_stream_rpc_method_handler(
            stream, query.FromString, answer.SerializeToString
        )
    return grpc.unary_unary_rpc_method_handler(once, query.FromString, answer.SerializeToString)
