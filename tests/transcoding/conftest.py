import pytest

from tests.servers.grpc_server import GrpcServer


@pytest.fixture
def grpc_server():
    """Starts a GrpcServer, and stops it after the test."""
    servers = []

    def start(*args, **options):
        servers.append(GrpcServer(*args, **options))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()
