"""A thread that dies fails /healthz, which names it."""

import pytest

from tests.harness.servers.tools import ROOT
from tests.harness.support.waiting import eventually_equal

# Python imports this as the daemon starts. It makes the threads with these names crash.
SITECUSTOMIZE = """
import threading

def run(self, run=threading.Thread.run):
    if self.name in {names!r}:
        raise MemoryError(self.name)
    run(self)

threading.Thread.run = run
"""


@pytest.fixture
def crashing(mirror, tmp_path):
    def start(names, *options):
        (tmp_path / "sitecustomize.py").write_text(SITECUSTOMIZE.format(names=names))
        return mirror(*options, env={"PYTHONPATH": f"{tmp_path}:{ROOT}"})

    return start


def test_every_thread_that_dies_is_named(crashing, eureka_fake):
    names = ["elector", "eureka-calls", "eureka-list", "eureka-ping", "events", "neighbours"]
    daemon = crashing(names, "--to-eureka", eureka_fake.url, "--leader-elect")
    expected = f"a thread has died: {', '.join(names)}\n"
    eventually_equal(lambda: daemon.get("/healthz").text, expected)
    assert daemon.probe("/healthz") == 503


def test_a_one_off_check_that_fails_is_no_reason_to_restart(crashing, eureka_fake):
    daemon = crashing(["namespaces"], "--to-eureka", eureka_fake.url)
    eventually_equal(lambda: "MemoryError: namespaces" in daemon.output, True)
    assert daemon.probe("/healthz") == 200
