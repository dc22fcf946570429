"""What a failed call leaves behind is freed at once: full passes of the collector are rare."""

import contextlib
import gc
import weakref

import pytest

from actors.calls.call import Call, Priority, perform
from adapters.core.coroutines import gather
from adapters.core.errors import MirrorError, Rejected, Unavailable, without_frames
from adapters.core.informer import Informer
from adapters.core.interfaces import Target
from adapters.core.model import ObjectRef, Record
from adapters.core.write_fence import WriteFence
from adapters.http import HttpClient, ServerUrl, Tls
from adapters.http.connections import pool_manager
from adapters.http.multiplexer import CurlMultiplexer
from adapters.http.route import HttpRoute
from adapters.kube.client import KubeClient
from adapters.registries.eureka.client import EurekaClient
from adapters.registries.servicecomb.client import ServiceCombClient
from adapters.registries.servicecomb.descriptor import ServiceCombDescriptor
from tests.harness.support.ports import LOOPBACK, free_port
from tests.harness.support.waiting import TIMEOUT
from tests.http.scripted import ScriptedServer, answer

RECORD = Record("a", ObjectRef("Service", "shop", "cart"), None, "10.0.0.1")
FAULTS = {
    "hangs up": lambda connection: None,
    "cut short": lambda connection: connection.sendall(answer(200, b"12345")[:-2]),
    "not HTTP": lambda connection: connection.sendall(b"hello\r\n\r\n"),
    "broken gzip": answer(200, b"\x1f\x8bno", Content_Encoding="gzip"),
}


class Listing:
    """Stands for anything large."""


@pytest.fixture(autouse=True)
def _no_collector():
    gc.disable()
    yield
    gc.enable()


@pytest.fixture(params=["refuses", "no TLS", *FAULTS])
def broken_url(request):
    if request.param == "refuses":
        yield f"http://{LOOPBACK}:{free_port()}"
    elif request.param == "no TLS":
        with ScriptedServer(answer()) as server:
            # It hangs up at once, where the usual handler would wait for the end of a line.
            server.RequestHandlerClass = lambda connection, *_: connection.sendall(answer())
            yield server.url.replace("http", "https")
    else:
        with ScriptedServer(FAULTS[request.param]) as server:
            yield server.url


def outlives_its_caller(action):
    """Whether a variable of the action's caller stays after that has returned."""

    def caller():
        held = Listing()
        action()
        return weakref.ref(held)

    return caller()() is not None


def failing(call):
    def action():
        with contextlib.suppress(MirrorError):
            call()
            pytest.fail("it did not fail")

    return action


@pytest.mark.parametrize("method", ["GET", "PUT"])
def test_a_failed_request_to_a_registry(broken_url, method):
    http = HttpClient(broken_url, option="--x", fence=WriteFence(), timeout=TIMEOUT)
    assert not outlives_its_caller(failing(lambda: http.request(method, "/")))


def test_a_failed_request_among_many(broken_url):
    async def converse():
        with contextlib.suppress(Unavailable):
            await http.prepare("PUT", "/")
            pytest.fail("it did not fail")

    http = HttpClient(broken_url, option="--x", fence=WriteFence(), timeout=TIMEOUT)
    with contextlib.closing(CurlMultiplexer()) as multiplexer:
        assert not outlives_its_caller(lambda: gather(multiplexer, [converse()]))


def test_a_failed_request_to_the_api_server(broken_url, tmp_path):
    kubeconfig = tmp_path / "config"
    kubeconfig.write_text(
        f"""
        current-context: a
        contexts: [{{name: a, context: {{cluster: a, user: a}}}}]
        clusters: [{{name: a, cluster: {{server: "{broken_url}"}}}}]
        users: [{{name: a, user: {{}}}}]
        """
    )
    client = KubeClient(WriteFence(), kubeconfig=str(kubeconfig))
    with pytest.raises(Unavailable) as raised:
        client.request("GET", "/", timeout=TIMEOUT)
    # A generator's frame hides the callers here, but the library's error holds the connections.
    raised.value.__context__.held = held = Listing()
    kept = weakref.ref(held)
    del raised, held
    assert kept() is None


@pytest.mark.parametrize("kind", [Rejected, Unavailable])
def test_a_call_that_keeps_its_error(kind):
    class Refusing:
        register_all = Target.register_all

        def register(self, record):
            try:
                raise OSError("the cause")
            except OSError:
                raise kind("no") from None

    def action():
        batch = [Call(Priority.CHANGE, RECORD, None, 0)]
        perform(Refusing(), batch)
        assert isinstance(batch[0].error, kind)

    assert not outlives_its_caller(action)


def test_a_listing_of_eureka_while_one_node_is_down():
    with ScriptedServer(answer()) as server:
        urls = f"{server.url}/eureka,http://{LOOPBACK}:{free_port()}/eureka"
        client = EurekaClient(urls, option="--x", fence=WriteFence(), timeout=TIMEOUT)
        results, failures = client.on_each_node(lambda node: Listing())
    assert len(failures) == 1
    (listing,), results = map(weakref.ref, results.values()), None
    assert listing() is None


def test_an_error_that_an_informer_was_handed():
    class Failing(Informer):
        def read(self):
            if listings:
                return self.stop()
            held, outcome = Listing(), Unavailable("no")
            listings.append(weakref.ref(held))
            raise outcome

    listings, informer = [], Failing("things")
    informer.start()
    assert informer.stopping.wait(TIMEOUT)
    assert listings[0]() is None


def test_a_ping_of_servicecomb():
    with ScriptedServer(answer(400, b'{"errorCode": "400012"}')) as server:
        client = ServiceCombClient(server.url, option="--x", fence=WriteFence(), timeout=TIMEOUT)
        ServiceCombDescriptor.ping(None, client)
    pinged, client = weakref.ref(client), None
    assert pinged() is None


def test_new_credentials_make_no_new_classes():
    url = ServerUrl.parse(f"https://{LOOPBACK}", "--x")
    routes = [HttpRoute.from_environment(url, Tls(), "--x") for _ in range(3)]
    pools = [pool_manager(route, 1).connection_from_url(route.origin) for route in routes]
    assert len({(type(pool), pool.ConnectionCls) for pool in pools}) == 1


def test_errors_that_cause_each_other_lose_their_frames():
    with pytest.raises(OSError, match="first") as first:
        raise OSError("first")
    with pytest.raises(OSError, match="second") as second:
        raise OSError("second") from first.value
    first.value.__cause__ = second.value
    assert without_frames(second.value).__cause__.__traceback__ is None
