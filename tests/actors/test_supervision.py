"""Crashes, restarts, and the parts of Pykka that the runtime replaces."""

import gc
import threading
import weakref

import pykka
import pytest

from actors.instance import InstanceActor
from actors.messages import Signal
from actors.runtime.supervision import MAX_RESTARTS, RESTART_WINDOW
from tests.actors.world import addresses


@pytest.mark.parametrize("role", ["instance", "endpoint", "mirror"])
def test_a_crashed_actor_is_restarted_and_nothing_is_deregistered(web, role):
    victim = web.actors(role)[0]
    descendants = [actor for actor in web.actors() if actor.path.startswith(f"{victim.path}/")]
    bystanders = [actor for actor in web.actors() if actor not in (victim, *descendants)]
    web.crash(victim)
    web.run()
    assert [(e["path"], e["restarts"]) for e in web.events("actor restarted")] == [(victim.path, 1)]
    assert not any(actor.actor_ref.is_alive() for actor in descendants)
    assert all(actor.actor_ref.is_alive() for actor in bystanders)
    assert (web.stats.registered, web.store.sent("deregister")) == (3, [])
    assert web.stats.restarts == {role: 1}


def test_a_restarted_instance_goes_on_withdrawing(web):
    web.store.down = {"deregister"}
    web.put("web", ready=addresses(2))
    web.run().crash(next(a for a in web.actors("instance") if a.state == "withdrawing"))
    web.run().store.down = set()
    assert web.run(11).store.records == web.wanted()


def test_a_fenced_leader_renews_for_an_instance_that_was_restarted(web):
    web.fence.close()
    web.crash(web.actors("endpoint")[0])
    assert set(web.run(5).store.sent("renew")) == web.wanted().keys()


def test_a_child_that_keeps_failing_to_start_brings_down_the_root(web, monkeypatch):
    monkeypatch.setattr(InstanceActor, "on_start", lambda self: 1 / 0)
    web.put("web", ready=addresses(4))
    web.run(5)
    assert web.actors() == []
    assert "keeps crashing" in web.root.error
    assert web.store.sent("deregister") == []


def test_rare_crashes_never_use_up_the_budget(web):
    endpoint = web.actors("endpoint")[0]
    for _ in range(2 * MAX_RESTARTS):
        web.crash(endpoint.children["web-10.0.0.1"])
        web.run(RESTART_WINDOW / 2)
    assert endpoint.children["web-10.0.0.1"].restarts == 2 * MAX_RESTARTS
    assert endpoint.actor_ref.is_alive()


def test_actors_are_pykka_actors_with_no_thread_and_no_registry_entry(world):
    threads = set(threading.enumerate())
    world.put("web", ready=addresses(200))
    actors = world.run().actors()
    assert len(actors) == 203
    assert all(isinstance(a, pykka.Actor) for a in actors)
    assert set(threading.enumerate()) <= threads
    assert pykka.ActorRegistry.get_all() == []


def test_an_actor_ref_keeps_pykkas_promises(web):
    ref = web.root.actor_ref
    ref.tell(Signal.WRITE_SNAPSHOT)
    state = ref.proxy().state
    stopped = ref.stop(block=False)
    too_late = ref.ask(Signal.WRITE_SNAPSHOT, block=False)
    web.run()
    assert [event["actors"] for event in web.events("snapshot finished")] == [6]
    assert (state.get(timeout=0), stopped.get(timeout=0), ref.is_alive()) == (
        "running",
        True,
        False,
    )
    with pytest.raises(pykka.ActorDeadError):
        too_late.get(timeout=0)
    with pytest.raises(pykka.ActorDeadError):
        ref.tell(Signal.WRITE_SNAPSHOT)


def test_churn_leaves_no_actors_behind(world):
    for round_ in range(20):
        world.put("web", ready=addresses(10, first=10 * round_))
        world.run()
    world.run(31)
    gc.collect()
    alive = [o for o in gc.get_objects() if type(o) is InstanceActor and o.parent]
    assert len([actor for actor in alive if actor.system is world.root.system]) == 10


def test_a_subtree_that_was_stopped_is_freed_without_the_collector(web):
    stopped = [weakref.ref(actor) for actor in web.actors("endpoint") + web.actors("instance")]
    gc.disable()
    try:
        web.lead(False)
        web.run()
        assert [each() for each in stopped] == [None] * 4
    finally:
        gc.enable()
