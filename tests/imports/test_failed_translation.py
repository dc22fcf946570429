"""A bug that strikes one imported service harms only that one, and keeps nothing dead."""

import pytest

from actors.reconcile.work_queue import WorkQueue
from adapters.controllers.imports.discovery.converter import ServiceConverter
from adapters.controllers.imports.naming.names import ServiceKey
from adapters.controllers.imports.rendering import translation
from adapters.core.interfaces import Source
from tests.imports.bench import POLL, Bench, InjectedBug, instance, service

A, B, C, D = (f"10.0.0.{n}" for n in range(1, 5))


@pytest.mark.parametrize("shape", ["entries", "services"])
@pytest.mark.parametrize("restarts", [False, True], ids=["running", "restarted"])
@pytest.mark.parametrize(
    "step", [(ServiceConverter, "convert"), (translation, "discovered")], ids=lambda s: s[1]
)
def test_its_dead_endpoints_leave_and_it_is_tried_again(shape, restarts, step, monkeypatch):
    bench = Bench(shape).lists("eureka", service("web", A, B, C), service("db", A))
    working = getattr(*step)

    def faulty(*arguments):
        if "'web'" in repr(arguments[1:3]):
            raise InjectedBug("a bug")
        return working(*arguments)

    monkeypatch.setattr(*step, faulty)
    if restarts:
        bench.restart()
    bench.lists("eureka", service("web", A, instance(B, healthy=False), D), service("db", A, B))
    assert (bench.addresses("web"), bench.addresses("db")) == ({A}, {A, B})
    assert "a bug" in bench.problems("web")["InternalError"].cause

    monkeypatch.undo()
    assert (bench.wait(POLL).addresses("web"), bench.problems("web")) == ({A, D}, {})


def test_the_mirror_reports_it_and_writes_the_last_good_objects(monkeypatch, caplog):
    bench = Bench().lists("eureka", service("web", A, B))
    informer, web = bench.informers["eureka"], bench.rules.ref("web")
    queue = WorkQueue(
        Source((web.kind,), lambda: bench.view, [informer]), lambda _: True, lambda: None
    )
    monkeypatch.setattr(translation, "discovered", None)
    informer.put(ServiceKey("", "web"), service("web", A, instance(B, healthy=False)))

    queue.read(bench.now)
    desired = queue.next_update(bench.now).desired

    [entry] = desired.records["web"].content.values()
    assert [each["address"] for each in entry["spec"]["endpoints"]] == [A]
    assert [problem.reason for problem in desired.problems] == ["InternalError"]
    assert (queue.translation_errors, caplog.messages) == (1, ["translation failed"])
