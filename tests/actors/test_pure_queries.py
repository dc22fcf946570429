"""`View.desired` is a query: in every view, it changes nothing and starts no thread."""

import threading

import pytest

from adapters.controllers.imports.view import ImportView
from adapters.controllers.kube2consul.view import DeclarationsView
from adapters.controllers.services.view import ExportView
from adapters.controllers.transcoding.objects import Deployment
from adapters.controllers.transcoding.reflection_pool import ReflectionPool
from adapters.controllers.transcoding.view import SkipCounts, TranscodingView
from adapters.core.informer import Change
from adapters.core.model import ObjectRef, OwnerMark
from adapters.core.write_fence import WriteFence
from tests.harness.views import refreshed, state_of
from tests.imports.bench import Bench, service
from tests.kube2consul.objects import World, annotations
from tests.services.scene import PlainFormat, serving

A_DAY = 86400  # Every timer has run out by then.


def export():
    scene = serving(policy={"record_format": PlainFormat()})
    scene.slice("10.0.0.2")  # 10.0.0.1 starts its grace.
    scene.service("other", "rival", say={"name": "web"})
    scene.service(say={"name": "renamed"})
    ports = [{"name": "http", "port": 80, "nodePort": 30080}]
    scene.service(say={"address-mode": "node-port"}, type="NodePort", ports=ports)
    assert scene.node_informer.was_started
    scene.delete("Service", "web")


def imports():
    bench = Bench(retain=60).lists("eureka", service("ledger", "10.1.0.1", "10.1.0.2"))
    assert bench.addresses()
    bench.lists("eureka").wait(1)


def declarations():
    world = World()
    assert world.service("web", annotations(80, NAME="web")).records
    world.put("Service", "web", None)


def transcoding():
    ref = ObjectRef("Deployment", "shop", "cart")
    reflections = ReflectionPool(None, WriteFence(), workers=1, max_wait=1)
    mark = OwnerMark("here", "default", "transcoding")
    view = TranscodingView(mark, "", reflections, {}.get, SkipCounts())
    for port in ("9090", "typo", "0"):
        deployment = Deployment(ref, "uid", {"svcmirror/port": port})
        view.apply(Change("Deployment", ("shop", "cart"), deployment, announced=False), 0)
        assert refreshed(view, ref, 0).problems


@pytest.mark.parametrize(
    ("view_class", "story"),
    [
        (ExportView, export),
        (ImportView, imports),
        (DeclarationsView, declarations),
        (TranscodingView, transcoding),
    ],
)
def test_desired_changes_nothing_and_starts_no_thread(view_class, story, monkeypatch):
    desired, refresh, checked = view_class.desired, view_class.refresh, []

    def check(view, ref, now):
        before = state_of(view)
        with monkeypatch.context() as patch:
            patch.setattr(threading.Thread, "start", lambda _: pytest.fail("it started a thread"))
            assert desired(view, ref, now) == desired(view, ref, now)
            desired(view, ref, now + A_DAY)
        assert state_of(view) == before
        checked.append(ref)

    def checked_refresh(view, ref, now):
        """Before too: that is when there is work left, which a query might be tempted to do."""
        check(view, ref, now)
        refresh(view, ref, now)
        check(view, ref, now)

    monkeypatch.setattr(view_class, "refresh", checked_refresh)
    story()
    assert checked
