"""What the tree relies on in every target, real or fake.

A test class inherits `TargetContract` or `RegistryContract`, and supplies two fixtures. Each
returns a function `(mark, gate) -> Target`: `connect` for a working server, which other tests may
be using too, and `connect_nowhere` for one that is down (see the `dead_url` fixture).
"""

import contextlib
import socket
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from adapters.core.errors import Fenced, Unavailable
from adapters.core.model import OWNER_KEY, SOURCE_KEY, Instance, ObjectRef, OwnerMark
from adapters.core.write_fence import WriteFence
from tests.harness.support.waiting import eventually


def settles_on(target, *wanted):
    """Waits until the target lists those records and no others, and returns them by id."""
    __tracebackhide__ = True
    stored = {}

    def listed():
        try:
            found = target.records()
        except Unavailable as error:  # A target that watches has nothing to say at first.
            raise AssertionError(error) from None
        assert sorted(record.id for record in found) == sorted(record.id for record in wanted)
        stored.update({record.id: record for record in found})
        for record in wanted:
            assert target.matches(record, stored[record.id]), f"{record} != {stored[record.id]}"
        return True

    eventually(listed, what="the listing")
    return stored


class TargetContract:
    flow = "contract"
    keeps_a_trace = False  # Whether `deregistered` can always tell.

    def record(self, target, mark, name, version=1):
        """The record of the source object `name`. Its versions differ, but share one id.

        Other tests' records share the server, so its name there should include `mark.owner`.
        """
        raise NotImplementedError

    @pytest.fixture
    def mark(self):
        return OwnerMark(f"o{uuid.uuid4().hex[:10]}", "default", self.flow)

    @pytest.fixture
    def dead_url(self):
        with socket.socket() as unheard:
            unheard.bind(("127.0.0.1", 0))
            yield f"http://127.0.0.1:{unheard.getsockname()[1]}"

    @pytest.fixture
    def opened(self):
        with contextlib.ExitStack() as stack:

            def open_(target):
                stack.callback(target.close)
                target.open(lambda: None)
                return target

            yield open_

    @pytest.fixture
    def fence(self):
        return WriteFence()

    @pytest.fixture
    def target(self, connect, opened, mark, fence):
        target = opened(connect(mark, fence))
        settles_on(target)
        return target

    def test_a_registered_record_is_listed_as_it_was_written(self, target, mark):
        record = self.record(target, mark, "cart")
        target.register(record)
        stored = settles_on(target, record)[record.id]
        assert (stored.source, stored.address) == (record.source, record.address)

    def test_a_change_is_written_in_place(self, target, mark):
        first, second = (self.record(target, mark, "cart", version) for version in (1, 2))
        assert first.id == second.id
        target.register(first)
        assert not target.matches(second, settles_on(target, first)[first.id])
        target.register(second)
        assert not target.matches(first, settles_on(target, second)[first.id])

    def test_the_last_of_several_quick_changes_wins(self, target, mark):
        versions = [self.record(target, mark, "cart", version) for version in range(1, 6)]
        for record in versions:
            target.register(record)
        settles_on(target, versions[-1])

    def test_repeating_a_verb_is_harmless(self, target, mark):
        going, staying = (self.record(target, mark, name) for name in ("cart", "till"))
        for record in (going, going, staying, staying):
            target.register(record)
        settles_on(target, going, staying)
        target.deregister(going)
        target.deregister(going)
        settles_on(target, staying)

    def test_a_record_that_was_never_registered_is_already_gone(self, target, mark):
        target.deregister(self.record(target, mark, "cart"))
        later = self.record(target, mark, "till")
        target.register(later)
        settles_on(target, later)

    def test_a_withdrawn_record_can_return(self, target, mark):
        first, second = (self.record(target, mark, "cart", version) for version in (1, 2))
        target.register(first)
        target.deregister(first)
        target.register(second)
        settles_on(target, second)

    def test_a_successor_can_use_a_listed_record_for_every_verb(
        self, target, mark, connect, opened
    ):
        record = self.record(target, mark, "cart")
        target.register(record)
        successor = opened(connect(mark, WriteFence()))
        stored = settles_on(successor, record)[record.id]
        if successor.renewal_interval(stored, 30) is not None:
            assert successor.renew(stored)
        successor.deregister(stored)
        settles_on(successor)
        successor.register(stored)
        settles_on(successor, record)

    def test_a_renewal_tells_whether_the_record_is_known(self, target, mark):
        record = self.record(target, mark, "cart")
        interval = target.renewal_interval(record, 30)
        target.register(record)
        if interval is not None:
            assert interval > 0
            assert target.renew(record) is True
        target.deregister(record)
        if interval is not None:
            assert target.renew(record) is False
        settles_on(target)

    @pytest.mark.parametrize("part", OwnerMark._fields)
    def test_records_with_another_mark_are_neither_listed_nor_touched(
        self, target, mark, connect, opened, part
    ):
        other_mark = mark._replace(**{part: f"{getattr(mark, part)}x"})
        other = opened(connect(other_mark, WriteFence()))
        settles_on(other)
        ours, theirs = self.record(target, mark, "cart"), self.record(other, other_mark, "till")
        other.register(theirs)
        target.register(ours)
        target.deregister(settles_on(target, ours)[ours.id])
        settles_on(target)
        settles_on(other, theirs)

    def test_batches_from_every_worker_at_once_are_all_applied(self, target, mark):
        records = [self.record(target, mark, f"cart{number}") for number in range(12)]
        size = min(target.batch_size, 3)
        batches = [records[start : start + size] for start in range(0, len(records), size)]
        with ThreadPoolExecutor(target.workers) as workers:
            for verb, left in ((target.register_all, records), (target.deregister_all, [])):
                results = [result for batch in workers.map(verb, batches) for result in batch]
                assert results == [None] * len(records)
                settles_on(target, *left)

    def test_a_closed_gate_stops_changes_but_not_reads_or_renewals(self, target, mark, fence):
        kept, refused = (self.record(target, mark, name) for name in ("cart", "till"))
        target.register(kept)
        settles_on(target, kept)
        fence.close()
        with pytest.raises(Fenced):
            target.register(refused)
        with pytest.raises(Fenced):
            target.deregister(kept)
        if target.renewal_interval(kept, 30) is not None:
            assert target.renew(kept)
        settles_on(target, kept)

    def test_a_read_only_gate_stops_every_write(self, target, mark, connect, opened):
        record = self.record(target, mark, "cart")
        target.register(record)
        reader = opened(connect(mark, WriteFence(read_only=True)))
        settles_on(reader, record)
        for verb in _writing_verbs(reader, record):
            with pytest.raises(Fenced):
                verb(self.record(reader, mark, "cart", 2))

    def test_a_ping_only_reads(self, mark, connect, opened):
        reader = opened(connect(mark, WriteFence(read_only=True)))
        settles_on(reader)
        reader.ping()

    def test_a_withdrawal_is_never_taken_for_lost_data(self, target, mark, connect, opened):
        record = self.record(target, mark, "cart")
        target.register(record)
        successor = opened(connect(mark, WriteFence()))
        successor.deregister(settles_on(successor, record)[record.id])
        settles_on(target)
        answer = target.deregistered([record])
        assert answer == {record.id} or (answer is None and not self.keeps_a_trace)

    def test_what_the_target_never_held_was_not_withdrawn(self, target, mark):
        answer = target.deregistered([self.record(target, mark, "cart")])
        assert answer == set() or (answer is None and not self.keeps_a_trace)

    def test_an_outage_never_looks_like_success_or_emptiness(self, connect_nowhere, opened, mark):
        target = opened(connect_nowhere(mark, WriteFence()))
        record = self.record(target, mark, "cart")
        with pytest.raises(Unavailable):
            target.records()
        with pytest.raises(Unavailable):
            target.ping()
        if self.keeps_a_trace:
            with pytest.raises(Unavailable):
                target.deregistered([record])
        for verb in _writing_verbs(target, record):
            with pytest.raises(Unavailable):
                verb(record)


def _writing_verbs(target, record):
    leased = target.renewal_interval(record, 30) is not None
    return [target.register, target.deregister, *([target.renew] if leased else [])]


class RegistryContract(TargetContract):
    """Nothing may dial these addresses: they are not on loopback."""

    def instance(self, mark, name="cart", **fields):
        source = ObjectRef("Service", "shop", name)
        plain = Instance(source, f"{name}-{mark.owner}", "10.0.0.1", 8080, protocol="http")
        return plain._replace(**fields)

    def record(self, target, mark, name, version=1):
        # Each version also drops a key, which a registry that merges would keep.
        metadata = {"version": str(version), f"only-in-{version}": "yes"}
        return target.shape(self.instance(mark, name, metadata=metadata))

    @pytest.mark.parametrize(
        "fields",
        [
            {},
            {"address": "fd00::1"},
            {"address": "lb.example.test"},
            {"secure": True, "protocol": "https", "port": 8443},
            {"protocol": ""},
            {"tags": ("blue", "a b"), "weight": 7, "health_path": "/up?deep=1"},
            {"metadata": {"app.kubernetes.io/name": "cart", "1_st": "", "istio.protocol": "http"}},
            {"metadata": {"note": "é 日本 \"<a>&' %2F ${x} \\ #?;"}},
        ],
        ids=["plain", "IPv6", "host", "TLS", "no protocol", "tags", "label keys", "text"],
    )
    def test_an_instance_is_stored_as_it_was_shaped(self, target, mark, fields):
        instance = self.instance(mark, **fields)
        record = target.shape(instance)
        assert (record.source, record.address) == (instance.source, instance.address)
        assert target.matches(record, target.shape(instance))
        target.register(record)
        stored = settles_on(target, record)[record.id]
        assert stored.address == instance.address
        assert target.shape(target.instance_of(stored)) == record
        target.deregister(stored)
        settles_on(target)

    def test_a_label_cannot_forge_the_mark(self, target, mark):
        forged = {OWNER_KEY: "someone-else", SOURCE_KEY: "Service/other/till"}
        record = target.shape(self.instance(mark, metadata=forged))
        target.register(record)
        assert settles_on(target, record)[record.id].source == ("Service", "shop", "cart")

    def test_instances_of_one_name_come_and_go_alone(self, target, mark):
        first = self.instance(mark)
        others = [
            first._replace(address="10.0.0.2"),
            first._replace(port=8081),
            first._replace(source=first.source._replace(namespace="other"), address="10.0.0.3"),
        ]
        going, *staying = records = [target.shape(instance) for instance in (first, *others)]
        for record in records:
            target.register(record)
        settles_on(target, *records)
        target.deregister(going)
        settles_on(target, *staying)
