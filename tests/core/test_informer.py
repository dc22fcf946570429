"""What a reader of an informer is told."""

from adapters.core.informer import Change, Informer


def test_a_relist_tells_only_of_what_differs_and_keeps_the_rest():
    informer = Informer("Pod")
    informer.replace({"same": (same := [1]), "changed": [2], "gone": [3]})
    subscription = informer.subscribe(lambda: None)
    informer.drain(subscription)
    informer.replace({"same": [1], "changed": [4], "new": [5]})
    told = [("gone", None), ("changed", [4]), ("new", [5])]
    assert informer.drain(subscription) == ([Change("Pod", *each, False) for each in told], True)
    assert informer.items() == {"same": [1], "changed": [4], "new": [5]}
    assert informer.get("same") is same


def test_a_listing_that_is_read_in_parts_is_complete_only_with_the_last():
    informer, wakes = Informer("Pod"), []
    subscription = informer.subscribe(lambda: wakes.append(None))
    informer.replace(dict.fromkeys("abcde", 1))
    parts = []
    while wakes:
        wakes.pop()
        changes, is_complete = informer.drain(subscription, limit=2)
        parts.append(("".join(change.key for change in changes), is_complete))
    assert parts == [("ab", False), ("cd", False), ("e", True)]
