"""Memory follows the names that exist, not those that once did."""

import pickle

import pytest

from tests.imports.bench import HOLD, Bench, service


def size_of(view):
    """Of all that it refers to, functions aside."""

    class Sizer(pickle.Pickler):
        def persistent_id(self, value):
            is_opaque = callable(value) or type(value).__name__ == "Informer"
            return "" if is_opaque else None

    chunks = []
    Sizer(type("Sink", (), {"write": staticmethod(chunks.append)})).dump(view)
    return sum(map(len, chunks))


@pytest.mark.parametrize("can_read", [True, False], ids=["reading", "cut off from the registry"])
def test_neither_replica_grows_while_names_come_and_go(can_read):
    leader, standby = Bench("services", retain=10), Bench("services", retain=10)
    standby.writing = False

    def churn(numbers):
        for number in numbers:
            for listing in ([service(f"job-{number}", "10.0.0.1")], []):
                if number % 2:
                    leader.fails("eureka")
                standby.follow(leader.lists("eureka", *listing))
                if can_read:
                    standby.lists("eureka", *listing)
            for seconds in (HOLD, 10):
                standby.wait(seconds).follow(leader.wait(seconds))
        return size_of(leader.view), size_of(standby.view)

    assert churn(range(100, 110)) == churn(range(110, 150))
