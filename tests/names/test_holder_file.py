"""Without a Lease, the state directory settles a contest that the registry cannot."""

import os
import time

import pytest

from actors.app.holder_file import HolderFile
from tests.names.site import Site


class Machine(Site):
    def new_source(self):
        source = super().new_source()
        self.file = HolderFile(self.memory, "one process")
        return source

    def run(self, seconds=1.0):
        super().run(seconds).file.save(self.now)
        return self

    def lose_everything(self):
        self.store.lose_data()
        return self.start()


@pytest.fixture(autouse=True)
def state(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    return tmp_path / "svcmirror"


@pytest.fixture
def held():
    return Machine().start().run(5).deploy("prod").run(5).deploy("dev").run(5)


def test_the_holder_lasts_through_a_restart_and_an_emptied_registry_each_time(held):
    for _ in range(2):
        assert held.lose_everything().run(5).under() == ["prod"]
    assert held.told("dev") == {"NameTaken"}


def test_it_lasts_through_a_run_that_never_reached_the_registry(held):
    held.store.down = {"list"}
    held.lose_everything().run(60).store.down = set()
    assert held.start().run(5).under() == ["prod"]


def test_it_lasts_when_the_registry_is_listed_before_the_cluster(held):
    held.store.lose_data()
    assert held.start(listed=False).run(5).relist(pause=1).run(5).under() == ["prod"]


@pytest.mark.parametrize("listing_takes", [0, 45])
def test_the_registry_outranks_a_file_that_is_out_of_date(held, state, listing_takes):
    [file] = state.iterdir()
    file.write_text('{"web":["dev"]}')
    held.slowness["list"] = listing_takes
    assert held.start().run(200).under() == ["prod"]
    assert not any("-10.1.0." in key for key in held.store.sent("register"))
    assert file.read_text() == '{"web":["prod"]}\n'


@pytest.mark.parametrize(
    "spoil",
    [
        lambda file: os.utime(file, (time.time() - 25 * 3600,) * 2),
        lambda file: file.write_bytes(b"\xff{"),
        lambda file: file.write_text('{"web":["gone"]}'),
    ],
    ids=["old", "damaged", "of another namespace"],
)
def test_a_file_that_cannot_be_believed_decides_nothing(held, state, spoil):
    spoil(*state.iterdir())
    assert held.lose_everything().told("prod") == {"NameContested"}


def test_a_file_stays_fresh_while_the_process_runs(held, state):
    os.utime(*state.iterdir(), (0, 0))
    assert held.run(3600).lose_everything().run(5).under() == ["prod"]


def test_there_is_a_file_only_during_a_contest(state):
    site = Machine().start().run(5).deploy("prod").run(5)
    assert not state.exists()
    site.deploy("dev").run(5).undeploy("dev").run(5)
    assert list(state.iterdir()) == []


def test_a_directory_that_cannot_be_written_is_reported_once(state, caplog):
    state.touch()
    assert Machine().start().run(5).deploy("prod").run(5).deploy("dev").run(5).run(5).under()
    assert [record.msg for record in caplog.records] == ["name holders not remembered"]


def test_a_write_that_failed_is_soon_tried_again(state):
    state.touch()
    site = Machine().start().run(5).deploy("prod").run(5).deploy("dev").run(5)
    state.unlink()
    assert site.run(15).lose_everything().run(5).under() == ["prod"]
