"""The guard's table, row by row."""

import pytest

from adapters.core.deletion_guard import Absence, DeletionGuard

HOLD = 300.0


@pytest.fixture
def guard():
    return DeletionGuard(HOLD)


def report(guard, keys, absence=Absence.UNEXPLAINED, now=0.0):
    return [key for key in keys if guard.missing(key, absence, now)]


@pytest.mark.parametrize("absence", [Absence.CONFIRMED, Absence.REPLACED])
def test_what_is_explained_goes_however_much_it_is(guard, absence):
    assert report(guard, range(100), absence) == list(range(100))
    assert (guard.review(0, 100), guard.held) == ([], 0)


def test_an_announcement_ends_a_records_hold(guard):
    report(guard, ["vm"], Absence.AFTER_OUTAGE)
    assert (report(guard, ["vm"], Absence.CONFIRMED), guard.held) == (["vm"], 0)


def test_after_an_outage_even_one_record_waits_for_its_client(guard):
    assert report(guard, ["slow", "dead"], Absence.AFTER_OUTAGE) == []
    assert guard.review(HOLD - 1, 2) == []
    guard.forget("slow")
    assert guard.review(HOLD, 2) == ["dead"]


@pytest.mark.parametrize(
    ("missing", "total", "held"), [(11, 20, True), (10, 20, False), (19, 19, False), (1, 1, False)]
)
def test_over_half_of_twenty_or_more_is_held(guard, missing, total, held):
    assert report(guard, range(missing)) == []
    assert guard.review(0, total) == ([] if held else list(range(missing)))
    assert guard.review(HOLD, total) == (list(range(missing)) if held else [])


@pytest.mark.parametrize(("later", "held"), [(59, 10), (60, 0)])
def test_removals_within_a_minute_count_together(guard, later, held):
    report(guard, range(15))
    assert len(guard.review(0, 40)) == 15
    report(guard, range(15, 25), now=later)
    guard.review(later, 25)
    assert guard.held == held


def test_a_removal_waits_for_unread_feeds_only_if_they_could_make_it_a_mass_removal(guard):
    report(guard, range(10))
    assert guard.review(0, 30, unread=6) == []
    assert guard.review(0, 30, unread=5) == list(range(10))


def test_a_hold_does_not_run_out_while_its_source_cannot_be_read(guard):
    report(guard, ["vm"], Absence.AFTER_OUTAGE)
    assert guard.review(2 * HOLD, 1, is_current=lambda _: False) == []
    assert guard.review(2 * HOLD, 1) == ["vm"]


def test_a_release_covers_only_what_is_held_at_the_time(guard):
    report(guard, ["first"], Absence.AFTER_OUTAGE)
    guard.release()
    report(guard, ["second"], Absence.AFTER_OUTAGE)
    assert (guard.review(0, 2), guard.held) == (["first"], 1)
