"""Equal values are held once."""

import weakref

from adapters.core.sharing import shared_mapping


def test_a_mapping_is_shared_however_many_others_came_between():
    first = [shared_mapping({"app": str(number)}) for number in range(10_000)]
    assert all(shared_mapping(dict(each)) is each for each in first)


def test_a_mapping_goes_with_its_last_user():
    reference = weakref.ref(shared_mapping({"app": "passing"}))
    assert reference() is None


def test_the_order_of_entries_is_kept():
    first = shared_mapping({"a": "1", "b": "2"})
    assert (list(first), list(shared_mapping({"b": "2", "a": "1"}))) == (["a", "b"], ["b", "a"])
