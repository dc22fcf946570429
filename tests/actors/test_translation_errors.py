"""A bug in the translation of one Service, with the real view and tree, in virtual time."""

import pytest

from adapters.controllers.services.view import ExportView
from adapters.kube.objects import ENDPOINT_SLICES, PODS, SERVICES, Pod
from tests.actors.test_real_view import Cluster
from tests.services.scene import PlainFormat, endpoint

# For each step that may fail: the namespace that its argument is about.
STEPS = {
    "apply": (ExportView, lambda change: change.key[0]),
    "refresh": (ExportView, lambda ref: ref.namespace),
    "desired": (ExportView, lambda ref: ref.namespace),
    "shape": (PlainFormat, lambda instance: instance.source.namespace),
}


class Buggy(Cluster):
    """While `broken`, one step raises for whatever is in the namespace `bad`."""

    def __init__(self):
        super().__init__("bad", "good")
        self.objects[PODS.kind, "bad"] = {}
        self.broken = False
        self.raised = 0

    def pods(self, *ready, unready=(), namespace="bad", name="web"):
        entries = [
            endpoint(f"10.0.0.{n}", f"web-{n}", ready=n in ready) for n in (*ready, *unready)
        ]
        ports = [{"name": "http", "port": 80}]
        body = {"addressType": "IPv4", "endpoints": entries, "ports": ports}
        labels = {"kubernetes.io/service-name": "web"}
        self._put(ENDPOINT_SLICES, namespace, name, {"labels": labels}, body)
        return self

    def pod(self, number, *, terminating=False):
        pod = Pod(f"uid-web-{number}", {}, terminating)
        self.objects[PODS.kind, "bad"]["bad", f"web-{number}"] = pod
        self.informers[PODS.kind, "bad"].put(("bad", f"web-{number}"), pod)

    def remove(self, resource, name):
        del self.objects[resource.kind, "bad"]["bad", name]
        self.informers[resource.kind, "bad"].put(("bad", name), None)

    def registered(self, namespace="bad"):
        ours = (each for each in self.store.records.values() if each.source.namespace == namespace)
        return sorted(int(record.address.rpartition(".")[2]) for record in ours)


@pytest.fixture(params=STEPS)
def world(request, monkeypatch):
    """Pods 1 to 5 are registered. Pod 6 has come since the bug began to bite."""
    world = Buggy().start().run()
    owner, namespace_of = STEPS[request.param]
    step = getattr(owner, request.param)

    def failing(self, argument, *rest):
        if world.broken and namespace_of(argument) == "bad":
            world.raised += 1
            raise KeyError(f"bug {world.raised}")
        return step(self, argument, *rest)

    monkeypatch.setattr(owner, request.param, failing)
    for number in range(1, 7):
        world.pod(number)
    for namespace in ("bad", "good"):
        world.service(namespace, "web")
        world.pods(1, 2, 3, 4, 5, namespace=namespace)
    world.run(5).broken = True
    return world.pods(1, 2, 3, 4, 5, 6).run()


def test_dead_addresses_still_go_and_live_ones_stay(world):
    assert world.pods(2, 3, 4, 5, 6, unready=[1]).run(0.1).registered() == [2, 3, 4, 5]
    world.pod(2, terminating=True)
    assert world.run(0.1).registered() == [3, 4, 5]
    world.remove(PODS, "web-3")
    assert world.run(0.1).registered() == [4, 5]
    assert world.pods(5, 6).run(3).registered() == [5]
    assert world.run(600).registered() == [5]
    world.remove(SERVICES, "web")
    assert world.run(0.1).registered() == []
    assert world.pods(7, namespace="good").run(3).registered("good") == [7]


def test_an_endpoint_that_moves_between_slices_stays(world):
    world.pods(1, 2, 3, 4, 6).run().pods(5, name="other").run(60)
    assert world.store.sent("deregister") == []


def test_after_a_restart_its_stored_records_still_follow_readiness(world):
    world.start().run(10).pods(2, 3, 4, 5, 6, unready=[1])
    assert world.run(600).registered() == [2, 3, 4, 5]


def test_the_change_is_retried_with_backoff_until_it_works(world):
    assert 20 <= world.run(600).raised <= 50
    world.broken = False
    assert world.run(31).registered() == [1, 2, 3, 4, 5, 6]
    world.published.clear()
    assert "InternalError" not in {problem.reason for _, problem in world.run(600).published}


def test_a_retry_never_undoes_a_later_change(world):
    world.run(100).broken = False
    assert world.pods(7).run(60).registered() == [7]


def test_it_is_counted_and_reported_once(world, caplog):
    [mirror] = world.run(600).actors("mirror")
    assert mirror._queue.translation_errors == world.raised > 1
    [(subject, problem)] = {each for each in world.published if each[1].reason == "InternalError"}
    assert (subject.namespace, subject.name) == ("bad", "web")
    assert "KeyError: 'bug 1'" in problem.cause
    logged = [*caplog.get_records("setup"), *caplog.records]
    assert [each.message for each in logged if each.exc_info] == ["translation failed"]
