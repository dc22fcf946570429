import pytest

from adapters.http.transports import RequestsTransport, Urllib3Transport

TRANSPORTS = [RequestsTransport, Urllib3Transport]


@pytest.fixture(params=TRANSPORTS)
def each_transport(request, monkeypatch):
    """Runs the test once for each transport, which then carries all of HttpClient's calls."""
    for transport in TRANSPORTS:
        monkeypatch.setattr(f"adapters.http.client.{transport.__name__}", request.param)
