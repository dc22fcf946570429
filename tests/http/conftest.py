import contextlib

import pytest

from adapters.core.coroutines import gather
from adapters.http import HttpClient
from adapters.http.multiplexer import CurlMultiplexer


@pytest.fixture(params=["requests", "libcurl", "multiplexer"])
def each_transport(request, monkeypatch):
    """Runs the test once for each way of sending, which then carries all of HttpClient's calls."""

    async def attempt(prepared):
        try:
            return await prepared
        except Exception as error:
            return error

    def send(client, method, path, **options):
        prepared = client.prepare(method, path, **options)
        prepared.transport = client._general if request.param == "requests" else client._per_record
        if request.param != "multiplexer":
            return prepared.send()
        (result,) = gather(multiplexer, [attempt(prepared)])
        if isinstance(result, Exception):
            raise result
        return result

    monkeypatch.setattr(HttpClient, "request", send)
    with contextlib.closing(CurlMultiplexer()) as multiplexer:
        yield request.param


@pytest.fixture
def each_blocking_transport(each_transport):
    if each_transport == "multiplexer":
        pytest.skip("it has one thread, and no pool to wait for")
