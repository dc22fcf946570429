"""A standby that takes over while its last poll is older than the leader's."""

from types import SimpleNamespace

import pytest

from adapters.controllers.imports.writing.target import ImportTarget, host_record
from adapters.core.errors import Fenced
from adapters.core.write_fence import WriteFence
from tests.imports.bench import POLL, Bench, instance, service

OLD, NEW, OTHER, LATE = (f"10.0.0.{n}" for n in range(1, 5))


@pytest.fixture(params=["entries", "services"])
def leader(request):
    return Bench(request.param).lists("eureka", service("web", OLD))


@pytest.fixture
def standby(leader):
    standby = Bench()
    standby.rules, standby.stored, standby.writing = leader.rules, dict(leader.stored), False
    standby.restart()
    standby.lists("eureka", service("web", OLD))
    standby.follow(leader.lists("eureka", service("web", OLD, NEW), service("db", OTHER)))
    return standby


def test_instances_and_services_that_the_leader_added_are_kept(standby):
    assert standby.take_over().addresses() == {OLD, NEW, OTHER}
    standby.lists("eureka", service("web", OLD, NEW), service("db", OTHER)).wait(10 * POLL)
    assert standby.addresses() == {OLD, NEW, OTHER}


def test_so_are_those_that_the_watch_tells_of_only_after_the_takeover(leader, standby):
    standby.take_over()
    standby.follow(leader.lists("eureka", service("web", OLD, NEW, LATE), service("db", OTHER)))
    assert standby.take_over().addresses() == {OLD, NEW, OTHER, LATE}


def test_they_go_if_the_registry_never_speaks_of_them(standby):
    standby.take_over().wait(10 * POLL)
    assert (standby.addresses(), standby.names()) == ({OLD}, {"web"})


def test_they_stay_while_the_registry_cannot_be_read(standby):
    standby.informers["eureka"].error_log.failed("connection refused")
    standby.take_over().wait(10 * POLL)
    assert standby.addresses() == {OLD, NEW, OTHER}


def test_they_stay_while_a_read_of_the_registry_hangs(standby):
    standby.informers["eureka"].last_contact = standby.now
    standby.take_over().wait(10 * POLL)
    assert standby.addresses() == {OLD, NEW, OTHER}


def test_the_registrys_word_counts_at_once(standby):
    standby.take_over().lists("eureka", service("web", OLD, instance(NEW, healthy=False)))
    assert standby.addresses("web") == {OLD}


def test_what_the_leader_removed_again_does_not_return(leader, standby):
    standby.follow(leader.lists("eureka", service("web", OLD)))
    assert standby.take_over().addresses() == {OLD}


def test_what_the_standby_saw_leave_is_not_kept_for_a_leader_that_is_behind(leader, standby):
    standby.lists("eureka", service("web", NEW))
    standby.follow(leader.lists("eureka", service("web", OLD, NEW, OTHER)))
    assert standby.take_over().addresses() == {NEW, OTHER}


def test_a_write_that_only_repeats_them_does_not_keep_them_longer(leader, standby):
    standby.wait(2 * POLL)
    standby.follow(leader.lists("eureka", service("web", NEW)))
    standby.wait(2 * POLL)
    assert standby.take_over().addresses() == {OLD}


@pytest.mark.parametrize("verb", ["register", "deregister"])
def test_nothing_is_written_just_after_the_lease_is_won_or_won_back(leader, verb):
    written, clock = [], SimpleNamespace(now=0.0)
    stored = next(iter(leader.stored.values()))
    objects = SimpleNamespace(listing_lag=0, stored_for=lambda _: {})
    objects.register = objects.deregister = written.append
    objects.matches = lambda wanted, stored: wanted == stored
    fence = WriteFence(clock=lambda: clock.now)
    fence.close()
    write = getattr(ImportTarget(objects, leader.rules.renderer, lambda: fence.open_for), verb)
    record = host_record(stored.source, [stored])

    for term, clock.now in enumerate([0.0, 100.0]):
        fence.open_until(clock.now + 10)
        with pytest.raises(Fenced):
            write(record)
        clock.now += 3
        write(record)
        assert len(written) == term + 1
