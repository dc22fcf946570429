"""The tests own the clock, and run each attempt when they choose."""

from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from adapters.core import retry_queue
from adapters.core.retry_queue import RateLimit, RetryQueue


@pytest.fixture
def bench(monkeypatch):
    class Bench:
        def __init__(self, keys, **options):
            self.now, self._attempts, self._outcomes = 0.0, {}, {}
            monkeypatch.setattr(retry_queue, "time", SimpleNamespace(monotonic=lambda: self.now))
            monkeypatch.setattr(retry_queue, "MonitoredThread", self._thread)
            self.queue = RetryQueue("test", self._outcomes.pop, max_delay=8, **options)
            for key in keys:
                self.queue.add(key)

        def _thread(self, _name, attempt):
            def start():
                self._attempts[attempt.args[0]] = attempt
                self._started += attempt.args[0]

            return SimpleNamespace(start=start)

        def round(self, after=0):
            """The keys whose attempts start, that many seconds later."""
            self.now += after
            self._started = ""
            self.queue.dispatch(0)
            return self._started

        def end(self, keys, *, ok):
            for key in keys:
                self._outcomes[key] = ok
                self._attempts.pop(key)()

    return Bench


def test_keys_are_queued_once_and_run_in_order_within_the_bound(bench):
    work = bench("abac", workers=2)
    assert (work.round(), work.round()) == ("ab", "")
    work.end("ab", ok=True)
    assert work.round(after=60) == "c"


def test_the_delay_grows_up_to_its_limit_and_adding_again_resets_it(bench):
    work = bench("a")
    assert work.round() == "a"
    for failures, longest in enumerate([0.25, 0.5, 1, 2, 4, 8, 8], start=1):
        work.end("a", ok=False)
        assert work.queue.failures("a") == failures
        assert (work.round(after=longest * 0.49), work.round(after=longest * 0.52)) == ("", "a")
    work.end("a", ok=False)
    work.queue.add("a")
    assert (work.round(), work.queue.failures("a")) == ("a", 0)


@pytest.mark.parametrize("ok", [True, False])
def test_a_key_added_during_its_attempt_runs_once_more_afterwards(bench, ok):
    work = bench("a", workers=2)
    work.round()
    work.queue.add("a")
    assert work.round() == ""
    work.end("a", ok=ok)
    assert work.round() == "a"
    work.end("a", ok=True)
    assert work.round(after=60) == ""


def test_a_forgotten_key_is_dropped_whether_it_is_new_running_or_waiting(bench):
    work = bench("abc", workers=2)
    work.round()
    work.end("a", ok=False)
    for key in "abc":
        work.queue.forget(key)
    work.end("b", ok=False)
    assert work.round(after=60) == ""


def test_first_attempts_go_before_retries(bench):
    work = bench("ab")
    work.end(work.round(), ok=False)
    assert work.round(after=60) == "b"


def test_retries_that_hang_leave_the_other_workers_to_new_keys(bench):
    work = bench("ab", workers=2, retry_workers=1)
    work.end(work.round(), ok=False)
    assert work.round(after=60) in ("a", "b")
    for key in "cde":
        work.queue.add(key)
    assert work.round() == "cd"


def test_the_rate_limit_allows_a_burst_and_then_a_steady_pace(bench):
    work = bench("abcdef", workers=9, rate_limit=RateLimit(per_second=1, burst=3))
    assert [work.round(after) for after in (0, 0.5, 0.5, 1)] == ["abc", "", "d", "e"]


def test_a_shared_backoff_delays_new_keys_too(bench):
    work = bench("ab", shared_backoff=True)
    work.end(work.round(), ok=False)
    assert (work.round(), work.round(after=0.25)) == ("", "b")


def test_nothing_starts_after_a_stop(bench):
    work = bench("a")
    work.queue.stop()
    assert work.round() == ""


def test_a_key_stays_queued_if_its_thread_cannot_be_made(bench, monkeypatch):
    work = bench("a")
    with monkeypatch.context() as patch:
        patch.setattr(retry_queue, "MonitoredThread", Mock(side_effect=RuntimeError))
        with pytest.raises(RuntimeError):
            work.round()
    assert work.round() == "a"
