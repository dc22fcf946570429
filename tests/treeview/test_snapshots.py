"""A large tree's snapshot is written in parts, while the tree changes."""

import json
import random

import pytest

from tests.treeview.puppets import Puppets, facts
from tests.treeview.test_replay import runs_of


def large_tree(endpoints, instances):
    puppets = Puppets()
    for endpoint in range(endpoints):
        for instance in range(instances):
            puppets.grow("eureka", f"shop/{endpoint}", str(instance))
    return puppets


def events(lines, message):
    return [json.loads(line) for line in lines if f'"msg":"{message}"' in line]


@pytest.mark.parametrize(("endpoints", "instances"), [(1, 2000), (1000, 1)])
def test_one_turn_writes_few_rows(endpoints, instances):
    puppets = large_tree(endpoints, instances)
    puppets.snapshot()
    written = 0
    while written < 1 + endpoints + endpoints * instances:
        rows = sum(len(part["children"]) for part in events(puppets.lines(), "snapshot part"))
        assert 0 < rows - written < 600
        written = rows
        puppets.wait(1)


@pytest.mark.parametrize("seed", range(8))
def test_the_tree_is_exact_whatever_happens_meanwhile_and_was_lost_before(seed, monkeypatch):
    monkeypatch.setattr("actors.runtime.snapshot._ROWS_PER_LINE", 3)
    monkeypatch.setattr("actors.runtime.snapshot._ROWS_PER_TURN", 3)
    puppets, chance = large_tree(8, 8), random.Random(seed)
    puppets.stop("eureka", "shop/0")
    before = puppets.lines()
    puppets.snapshot()
    while not events(puppets.lines(), "snapshot finished"):
        path = ("eureka", f"shop/{chance.randrange(1, 10)}", str(chance.randrange(10)))
        path = path[: chance.choices([1, 2, 3], [1, 10, 30])[0]]
        puppets.grow(*path).set_state("faulty", chance.choice([None, "why"]))
        chance.choice([puppets.grow, puppets.stop, puppets.crash])(*path)
        puppets.wait(1)
    kept = [line for line in before if chance.getrandbits(1)]
    [run] = runs_of(kept + puppets.lines()[len(before) :])
    assert facts(run.root) == facts(puppets.root)
    assert run.complete


def test_a_snapshot_waits_for_the_reader_and_a_second_request_waits_for_it(monkeypatch):
    monkeypatch.setattr("actors.runtime.snapshot._MAX_LOG_BACKLOG_BYTES", 1000)
    puppets = large_tree(1, 2000)
    puppets.lines()
    puppets.snapshot()
    backlog = puppets.log_writer.backlog_bytes
    for _ in range(10):
        puppets.snapshot()
        puppets.wait(1)
    assert puppets.log_writer.backlog_bytes == backlog

    for _ in range(15):
        lines = puppets.lines()
        puppets.wait(1)
    finished = events(lines, "snapshot finished")
    assert [(each["snapshot"], each["actors"]) for each in finished] == [(1, 2003), (2, 2003)]
