"""Random events, failures, delays and crashes: the tree converges, and drops nothing wanted."""

import random
from collections import Counter

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from actors.calls.call import Priority
from actors.runtime.supervision import MAX_RESTARTS
from adapters.core.model import ObjectRef, Record
from tests.actors.toys import KIND, App
from tests.actors.world import World, addresses
from tests.harness.support.properties import repeatable

APPS = ["web", "cart", "pay"]
NAMES = st.sampled_from(APPS)
ALIASES = ["", "shared", "web"]
POOL = sorted(addresses(12))
ADDRESSES = st.frozensets(st.sampled_from(POOL))
VERBS = st.sets(st.sampled_from(["register", "renew", "deregister", "list"]))
OUT_OF_SCOPE = Record("theirs", ObjectRef(KIND, "elsewhere", "theirs"), "v1", POOL[0])


class Tree(RuleBasedStateMachine):
    @initialize(leased=st.booleans(), lag=st.sampled_from([0.0, 5.0]), full=st.booleans())
    def begin(self, leased, lag, full):
        world = self.world = World(
            leased=leased, listing_lag=lag, removal_hold=60.0, resync_interval=15.0
        )
        self.first_users, self.ids_have_collided = {"web": "web"}, False
        self.once_stored = set()  # Ids.
        self.once_gone = set()  # Endpoints, since the last calm spell.
        world.covers = lambda ref: ref.namespace == "shop"
        world.store.records[OUT_OF_SCOPE.id] = OUT_OF_SCOPE
        world.on_call, world.on_result = self.check_call, self.note_result
        self.restart(listed=True)
        for name in APPS if full else ():
            world.put(name, ready=frozenset(POOL))
        world.run(0.5)

    def check_call(self, call):
        key = call.record.id
        assert key not in self.in_flight, "two calls for one id"
        self.in_flight.add(key)
        assert self.world.store.leased or call.priority is not Priority.RENEW, (
            "there is no lease to renew"
        )
        if call.priority is Priority.WITHDRAW:
            assert self.world.informer.synced.is_set(), "removed before the source had listed"
            for name, app in self.world.informer.items().items():
                assert app.faulty or key not in app.records(name), "a wanted record was removed"
            name, address = call.record.source.name, call.record.address
            if (name, address) not in self.once_gone and not self.ids_have_collided:
                others = {f"{each}-{address}" for each in (name, f"new{name}", *ALIASES)} - {key}
                assert others & self.once_stored, "a ready endpoint was left without a record"

    def note_result(self, call):
        self.in_flight.remove(call.record.id)
        self.once_stored.update(self.world.store.records)

    def stored(self, condition):
        """The ids on "ready" or "unready" endpoints. One that two objects claim may be on both."""
        apps = self.world.informer.items()
        return {
            key
            for key, record in self.world.store.records.items()
            if record.address in getattr(apps.get(record.source.name, App()), condition)
            and not (self.ids_have_collided and key.startswith(("shared", "web")))
        }

    def check_leases(self, keys):
        world = self.world
        for key in keys if world.store.leased else ():
            assert world.now - world.store.renewed_at[key] <= 31, "a lease is running out"

    def heal(self):
        self.target_fails_or_recovers(set(), loses_replies=False)
        self.listing_goes_stale_or_fresh(frozen=False)
        self.lease_is_lost_or_regained(fenced=False)
        self.world.latency = lambda: 0.01
        self.world.lead(True)
        self.world.run(0).relist()
        self.note_what_would_excuse_a_removal()

    @rule()
    def all_is_calm_for_less_than_a_hold(self):
        self.heal()
        self.world.run(50)
        self.check_leases(self.stored("ready"))
        assert not self.stored("unready"), "a dead endpoint was kept"
        self.once_stored, self.once_gone = set(self.world.store.records), set()

    @rule(restarts=st.booleans())
    def source_wrongly_lists_nothing(self, restarts):
        self.all_is_calm_for_less_than_a_hold()
        live = self.stored("ready")
        if restarts:
            self.restart(listed=False)
        self.world.informer.replace({})
        self.note_what_would_excuse_a_removal()
        self.world.run(40)
        if len(live) >= 20:
            assert live <= self.world.store.records.keys(), "it was not held"
            self.check_leases(live)

    @rule(name=NAMES, ready=ADDRESSES, unready=ADDRESSES, announced=st.booleans())
    def endpoints_change(self, name, ready, unready, announced):
        self.world.put(name, ready=ready, unready=unready - ready, announced=announced)

    @rule(name=NAMES, label=st.sampled_from(["v1", "v2", "v3"]))
    def label_changes(self, name, label):
        self.world.put(name, label=label)

    @rule(name=NAMES, alias=st.sampled_from(ALIASES))
    def ids_change_and_may_collide(self, name, alias):
        self.world.put(name, alias=alias)
        if alias:
            self.ids_have_collided |= self.first_users.setdefault(alias, name) != name

    @rule(name=NAMES)
    def ids_change_while_registrations_fail(self, name):
        self.all_is_calm_for_less_than_a_hold()
        self.world.store.down = {"register"}
        self.world.put(name, alias=f"new{name}")
        self.world.run(0.3)

    @rule(name=NAMES, faulty=st.booleans())
    def typo_comes_or_goes(self, name, faulty):
        self.world.put(name, faulty=faulty)

    @rule(name=NAMES, announced=st.booleans())
    def object_is_deleted(self, name, announced):
        self.world.delete(name, announced=announced)

    @rule()
    def source_relists(self):
        self.world.relist()

    @rule(verbs=VERBS, loses_replies=st.booleans())
    def target_fails_or_recovers(self, verbs, loses_replies):
        self.world.store.down, self.world.store.loses_replies = verbs, loses_replies

    @rule(longest=st.sampled_from([0.01, 0.5, 4.0]), seed=st.integers(0, 9))
    def latency_changes(self, longest, seed):
        generator = random.Random(seed)
        self.world.latency = lambda: generator.uniform(0.001, longest)

    @rule(address=st.sampled_from(POOL), edit=st.booleans())
    def somebody_tampers(self, address, edit):
        records = self.world.store.records
        for record in [r for r in records.values() if r.address == address and r != OUT_OF_SCOPE]:
            records[record.id] = record._replace(content="edited")
            if not edit:
                del records[record.id]

    @rule(frozen=st.booleans())
    def listing_goes_stale_or_fresh(self, frozen):
        self.world.store.stale_listing = dict(self.world.store.records) if frozen else None

    @rule(fenced=st.booleans())
    def lease_is_lost_or_regained(self, fenced):
        self.world.fence.open_until(0 if fenced else float("inf"))

    @rule(leading=st.booleans())
    def leadership_changes(self, leading):
        self.world.lead(leading)

    @precondition(lambda self: self.mirror_crashes < MAX_RESTARTS)
    @rule(role=st.sampled_from(["instance", "endpoint", "mirror"]), pick=st.integers(0, 50))
    def actor_crashes(self, role, pick):
        if actors := self.world.actors(role):
            self.mirror_crashes += role == "mirror"
            self.world.crash(actors[pick % len(actors)])

    @rule(listed=st.booleans())
    def restart(self, listed):
        self.in_flight, self.mirror_crashes = set(), 0
        self.world.start(listed=listed)

    @rule(seconds=st.sampled_from([0.0, 0.005, 0.3, 3.0, 35.0]))
    def time_passes(self, seconds):
        self.world.run(seconds)

    @invariant()
    def note_what_would_excuse_a_removal(self):
        informer = self.world.informer
        for name in APPS if informer.synced.is_set() else ():
            ready = (informer.get(name) or App()).ready
            self.once_gone.update((name, address) for address in POOL if address not in ready)

    @invariant()
    def each_id_has_one_actor(self):
        ids = Counter(actor.key for actor in self.world.actors("instance"))
        assert max(ids.values(), default=1) == 1

    def teardown(self):
        world = self.world
        for name in list(world.apps):
            world.put(name, faulty=False, announced=False)
        self.heal()
        world.run(150)

        stored = dict(world.store.records)
        assert stored.pop(OUT_OF_SCOPE.id) == OUT_OF_SCOPE
        assert stored.keys() == world.wanted().keys()
        for key, record in stored.items():
            assert record == world.apps[record.source.name].records(record.source.name)[key]
        assert {actor.key: actor.state for actor in world.actors("instance")} == dict.fromkeys(
            stored, "registered"
        )
        assert (world.stats.wanted, world.stats.registered) == (len(stored), len(stored))
        assert world.stats.faulty_objects == sum(a.state == "faulty" for a in world.actors())
        assert world.stats.held == 0
        assert all("a bug" in event["error"] for event in world.events("actor crashed"))

        world.store.requests.clear()
        world.run(31)
        assert not world.store.sent("register") + world.store.sent("deregister")
        assert set(world.store.sent("renew")) == (stored.keys() if world.store.leased else set())


TestTree = Tree.TestCase
TestTree.settings = settings(repeatable(), stateful_step_count=60)
