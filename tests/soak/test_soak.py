"""A short soak, and mirrors that break a rule on purpose. Nothing here judges time or trends."""

import time

import pytest

from scripts.programs.soak import checker
from scripts.programs.soak.soak import Soak, servers
from tests.harness.support.waiting import eventually

_GENEROUS = 240.0
_ROUNDS = [
    ["eureka: 500"],
    ["consul: cut replies"],
    ["servicecomb: restart empty"],
    ["api: reset"],
    ["eureka: 429", "leader: kill"],
    ["consul: freeze"],
]


@pytest.fixture(scope="module")
def own_servers(real_server):
    with servers() as started:
        yield started


@pytest.fixture
def soak(own_servers, tmp_path):
    with Soak(own_servers, tmp_path, seed=1, limit=_GENEROUS) as soak:
        yield soak


def broken_rules(soak):
    return {violation.rule for violation in list(soak.checker.violations)}


def test_rollouts_under_faults_break_no_rule(soak):
    soak.start(bulk=20, starved=True)
    for names in _ROUNDS:
        soak.suffer([soak.faults[name] for name in names])
    soak.finish()
    assert soak.checker.violations == []


@pytest.mark.parametrize(
    ("sabotage", "rule"), [("drop-live", checker.LIVE), ("take-foreign", checker.FOREIGN)]
)
def test_a_forbidden_write_is_caught_on_the_wire(soak, sabotage, rule):
    soak.start(bulk=1, sabotage=sabotage, starved=True)
    eventually(lambda: rule in broken_rules(soak), _GENEROUS)


def test_a_dead_record_that_is_kept_is_caught(soak):
    soak.start(bulk=1, sabotage="keep-dead", starved=True)
    soak.stop_workload()
    with soak.history.changing(*soak.cluster.ready_addresses("bulk"), ending=True):
        soak.cluster.slice("bulk", [])

    def only_dead_records_differ():
        differences = soak.checker.differences(time.monotonic())
        return differences and all(each.startswith("consul: keeps") for each in differences)

    eventually(only_dead_records_differ, _GENEROUS)
    soak.checker.converge(0, "the sabotage")
    assert checker.CONVERGENCE in broken_rules(soak)
